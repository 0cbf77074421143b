#include "runner/judge_files.hpp"

#include <fmt/ranges.h>

#include "runner/judge_graphs.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Names = NamedGraph::Names;

const std::string gradient_suffix = ".grad";

bool has(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

struct Sorted {
  Arrays values;
  Arrays gradients;  ///< by the name of their value
};

/// Each array is one of `values`, or the gradient of one of `others`.
Sorted sorted(const Arrays& arrays, const char* kind, const Names& values, const Names& others) {
  Sorted result;
  for (const auto& [name, array] : arrays) {
    const std::string stem = name.substr(0, name.rfind('.'));
    if (has(values, name)) {
      result.values[name] = array;
    } else if (name == stem + gradient_suffix && has(others, stem)) {
      result.gradients[stem] = array;
    } else {
      throw Error(fmt::format(
          "{}: {}{}", array.source, unknown_name(kind, name, values).what(),
          has(others, name)
              ? ". Are --input and --output swapped? NAME=FILE takes one member of an archive"
              : ""));
    }
  }
  return result;
}

NamedGraph::Sizes sizes_of(const Options& options, const NamedGraph& graph) {
  NamedGraph::Sizes sizes;
  for (const auto& [symbol, given] : options.dims) {
    if (!has(graph.symbols, symbol)) throw unknown_name("dimension", symbol, graph.symbols);
    require(given.size() == 1, "--dim {}: `runner judge` takes one size", symbol);
    sizes[symbol] = given[0];
  }
  return sizes;
}

/// The names of `arrays`, in the order of `all`.
Names in_order(const Arrays& arrays, const Names& all) {
  Names names;
  for (const std::string& name : all) {
    if (arrays.contains(name) && !has(names, name)) names.push_back(name);
  }
  return names;
}

/// One for each output of `graph`.
std::vector<Tensor> read_outputs(const Graph& graph, const Arrays& arrays, const Names& names) {
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < names.size(); ++i)
    tensors.push_back(arrays.at(names[i]).as(graph.type(graph.outputs()[i]), names[i]));
  return tensors;
}

Claim with_gradients_given(const Claim& forward, const Arrays& upstream, const Arrays& gradients) {
  for (std::size_t i = 0; i < forward.output_names.size(); ++i) {
    const std::string& name = forward.output_names[i];
    require(is_float(forward.graph.type(forward.graph.outputs()[i]).dtype),
            "{}: '{}' is not a float, so it has no gradient", upstream.at(name).source, name);
  }
  const Names wanted = keys_of(gradients);
  Claim claim =
      gradient_claim(forward, read_outputs(forward.graph, upstream, forward.output_names), wanted);
  claim.outputs = read_outputs(claim.graph, gradients, wanted);
  for (const std::string& name : wanted) claim.output_names.push_back(name + gradient_suffix);
  return claim;
}

}  // namespace

Submission read_submission(const Options& options) {
  require(options.operands.size() == 1,
          "`runner judge` takes one graph: runner judge GRAPH --input x=x.npy --output y=y.npy");
  const std::string& file = options.operands[0];
  const NamedGraph graph = open_graph(file);
  Names sources = graph.inputs;
  sources.insert(sources.end(), graph.defaults.begin(), graph.defaults.end());
  const Sorted in =
      sorted(open_arrays(options.inputs, read_proto), "input", sources, graph.results);
  const Sorted out =
      sorted(open_arrays(options.outputs, read_proto), "output", graph.results, sources);

  Names missing = graph.inputs;
  std::erase_if(missing, [&](const std::string& name) { return in.values.contains(name); });
  require(missing.empty(),
          "{}: there are no values for its input '{}'; give each with --input NAME=FILE", file,
          fmt::join(missing, "', '"));
  require(!options.outputs.empty(),
          "{}: there is no output to judge; give '{}' with --output NAME=FILE", file,
          fmt::join(graph.outputs, "', '"));
  require(in.gradients.empty() == out.gradients.empty(),
          "{}: gradients need both --input OUTPUT.grad=FILE and --output INPUT.grad=FILE", file);

  Submission submission{.left_out = graph.outputs};
  std::erase_if(submission.left_out, [&](const auto& name) { return out.values.contains(name); });
  submission.only_intermediates = submission.left_out == graph.outputs && out.gradients.empty();
  const auto claim_about = [&](const Arrays& arrays) {
    return graph.claim(in.values, sizes_of(options, graph), in_order(arrays, graph.results));
  };
  if (!out.values.empty()) {
    Claim whole = claim_about(out.values);
    whole.outputs = read_outputs(whole.graph, out.values, whole.output_names);
    submission.first = whole.graph.type(0);
    submission.claims = split(whole);
  }
  // A backward kernel may keep or recompute forward values as it likes, so none is taken as given.
  if (!out.gradients.empty()) {
    submission.claims.push_back(
        with_gradients_given(claim_about(in.gradients), in.gradients, out.gradients));
    submission.first = submission.claims.back().graph.type(0);
  }
  return submission;
}

}  // namespace opdiff
