#include "load/submission.hpp"

#include <fmt/ranges.h>

#include "load/named_graph.hpp"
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

NamedGraph::Sizes sizes_of(const Dimensions& dims, const NamedGraph& graph) {
  NamedGraph::Sizes sizes;
  for (const auto& [symbol, given] : dims) {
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

ExternalOutputs with_gradients_given(const ExternalOutputs& forward, const Arrays& upstream,
                                     const Arrays& gradients) {
  for (std::size_t i = 0; i < forward.output_names.size(); ++i) {
    const std::string& name = forward.output_names[i];
    require(is_float(forward.graph.type(forward.graph.outputs()[i]).dtype),
            "{}: '{}' is not a float, so it has no gradient", upstream.at(name).source, name);
  }
  const Names wanted = keys_of(gradients);
  ExternalOutputs external = external_gradients(
      forward, read_outputs(forward.graph, upstream, forward.output_names), wanted);
  external.outputs = read_outputs(external.graph, gradients, wanted);
  for (const std::string& name : wanted) external.output_names.push_back(name + gradient_suffix);
  return external;
}

Names output_names(const Submission& submission) {
  Names names;
  for (const ExternalOutputs& external : submission.externals)
    names.insert(names.end(), external.output_names.begin(), external.output_names.end());
  return names;
}

std::string first_few(const Names& names) {
  const auto few = std::span(names).first(std::min<std::size_t>(names.size(), 6));
  const std::size_t more = names.size() - few.size();
  return fmt::format("'{}'{}", fmt::join(few, "', '"),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string scope_of(const Submission& submission) {
  std::int64_t count = 0;
  for (const ExternalOutputs& external : submission.externals) {
    for (const Tensor& output : external.outputs) count += element_count(output.shape());
  }
  std::string text = fmt::format("Judged: {} ({} element{}).", first_few(output_names(submission)),
                                 count, count == 1 ? "" : "s");
  if (!submission.left_out.empty())
    text += fmt::format("\nNot given, so not judged: {}.", first_few(submission.left_out));
  return text;
}

TrialId id_of(const std::filesystem::path& file, const Graph& graph) {
  return {file.stem().string(), graph.type(0).dtype, to_string(graph.type(0).shape), "given",
          "dense"};
}

}  // namespace

Submission read_submission(const GraphFiles& given, const Names& outputs) {
  require(given.files.size() == 1,
          "`runner judge` takes one graph: runner judge GRAPH --input x=x.npy --output y=y.npy");
  const std::string& file = given.files[0];
  const NamedGraph graph = open_graph(file);
  Names sources = graph.inputs;
  sources.insert(sources.end(), graph.defaults.begin(), graph.defaults.end());
  const Sorted in = sorted(open_arrays(given.inputs), "input", sources, graph.results);
  const Sorted out = sorted(open_arrays(outputs), "output", graph.results, sources);

  Names missing = graph.inputs;
  std::erase_if(missing, [&](const std::string& name) { return in.values.contains(name); });
  require(missing.empty(),
          "{}: there are no values for its input '{}'; give each with --input NAME=FILE", file,
          fmt::join(missing, "', '"));
  require(!outputs.empty(), "{}: there is no output to judge; give '{}' with --output NAME=FILE",
          file, fmt::join(graph.outputs, "', '"));
  require(in.gradients.empty() == out.gradients.empty(),
          "{}: gradients need both --input OUTPUT.grad=FILE and --output INPUT.grad=FILE", file);

  Submission submission{.left_out = graph.outputs};
  std::erase_if(submission.left_out, [&](const auto& name) { return out.values.contains(name); });
  submission.only_intermediates = submission.left_out == graph.outputs && out.gradients.empty();
  const auto outputs_of = [&](const Arrays& arrays) {
    return graph.external(in.values, sizes_of(given.dims, graph), in_order(arrays, graph.results));
  };
  if (!out.values.empty()) {
    ExternalOutputs whole = outputs_of(out.values);
    whole.outputs = read_outputs(whole.graph, out.values, whole.output_names);
    submission.id = id_of(file, whole.graph);
    submission.externals = split(whole);
  }
  // A backward kernel may keep or recompute forward values as it likes, so none is taken as given.
  if (!out.gradients.empty()) {
    submission.externals.push_back(
        with_gradients_given(outputs_of(in.gradients), in.gradients, out.gradients));
    submission.id = id_of(file, submission.externals.back().graph);
  }
  return submission;
}

Result judge(const Submission& submission, const Contract& contract,
             const std::vector<KnownIssue>& known, bool with_statistics) {
  Result result = judge_external(submission.externals, contract, known, with_statistics);
  if (submission.only_intermediates &&
      (result.status == Status::pass || result.status == Status::known)) {
    result.status = Status::partial;
    result.message = "No output of the graph was given, and no gradient";
  }
  result.message += (result.message.empty() ? "" : "\n") + scope_of(submission);
  const Names names = output_names(submission);
  for (std::size_t i = 0; i < result.outputs.size(); ++i) result.outputs[i].name = names[i];
  return result;
}

}  // namespace opdiff
