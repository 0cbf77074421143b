#include "cases/random_graphs.hpp"

#include <fmt/ranges.h>

#include <set>

#include "cases/random_growth.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "oracle/oracle.hpp"
#include "tensor/number.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

using enum DType;

bool chance(Random& random, std::int64_t percent) { return random.below(100) < percent; }

/// A few lengths for the whole graph, so that its tensors often fit one another. They lie at and
/// around vector widths.
Shape draw_sizes(bool large, Random& random) {
  Shape sizes;
  for (int i = 0; i < 3; ++i) sizes.push_back(random.pick<std::int64_t>({1, 2, 2, 3, 3, 4, 5, 7}));
  for (int i = 0; i < 2; ++i) {
    const std::int64_t width = std::int64_t{8} << random.below(large ? 6 : 3);
    sizes.push_back(width + random.between(-1, 1));
  }
  return sizes;
}

Arrangement draw_arrangement(Random& random) {
  Arrangement arrangement;
  if (chance(random, 45)) return arrangement;
  const bool alike = chance(random, 30);
  for (std::int64_t count = alike ? 1 : random.between(1, 2); count > 0; --count) {
    // The first two, which permute axes, are the ones that libraries have kernels for.
    const std::vector<ViewKind>& kinds = view_kinds();
    arrangement.kinds.push_back(&kinds[random.below(chance(random, 25) ? 2 : kinds.size())]);
  }
  arrangement.percent = alike ? 100 : random.pick<std::int64_t>({30, 60});
  if (alike) arrangement.key = random.below(INT64_MAX);
  return arrangement;
}

/// A product or an elementwise op, and then only elementwise ops: what libraries run as one kernel.
void grow_chain(Growth& growth, const Motifs& motifs, std::int64_t size, Random& random) {
  const auto& heads = chance(random, 65) ? motifs.products : motifs.elementwise;
  while (!growth.start(*random.pick(heads), 1)) {
  }
  for (int attempt = 0; attempt < 12 && growth.nodes() < size; ++attempt)
    growth.chain(*random.pick(motifs.elementwise), 1);
}

void grow_any(Growth& growth, const Motifs& motifs, std::int64_t size, bool for_gradients,
              Random& random) {
  const auto& heads = for_gradients && chance(random, 35) ? motifs.with_backward : motifs.all;
  while (!growth.start(*random.pick(heads), size)) {
  }
  for (std::int64_t attempt = 0; attempt < 3 * size && growth.nodes() < size; ++attempt) {
    const auto& families = chance(random, 35) ? motifs.elementwise : motifs.all;
    growth.branch(*random.pick(families), size - growth.nodes());
  }
}

struct Outline {
  Graph graph;
  std::map<ValueId, Leaf> leaves;  ///< for each input that is no constant
};

/// With the gradients of some inputs, unless that is too large or cannot be checked.
std::optional<Outline> differentiated(Outline outline, const Arrangement& arrangement,
                                      Random& random) {
  const auto computable = [&](ValueId id) {
    return is_arithmetic_float(outline.graph.type(id).dtype);
  };
  std::vector<ValueId> wanted;
  for (const auto& entry : outline.leaves) {
    if (computable(entry.first) && chance(random, 70)) wanted.push_back(entry.first);
  }
  if (wanted.empty() || std::ranges::none_of(outline.graph.outputs(), computable))
    return std::nullopt;
  try {
    outline.graph = with_gradients(outline.graph, wanted);
  } catch (const Error&) {
    return std::nullopt;  // nothing adds gradients in a dtype that is only for storage
  }
  const Graph& graph = outline.graph;
  if (std::ssize(graph.nodes()) > most_random_nodes) return std::nullopt;
  std::vector<Ranges> inputs;
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    const Graph::Input& source = graph.inputs()[id];
    if (!source.constant && !outline.leaves.contains(id)) {
      outline.leaves.emplace(
          id, make_leaf(source.name, graph.type(id), Fill::normal, arrangement, random));
    }
    inputs.push_back(source.constant ? exactly(*source.constant) : outline.leaves.at(id).ranges);
  }
  // Every result is looked at: a later node may hide the infinite slope of sqrt at 0.
  const Values sources = sources_of(graph);
  const Values values = replay(graph, sources);
  const Graph open(sources, {values.begin() + std::ssize(sources), values.end()});
  const std::vector<Ranges> results = evaluate(open, std::move(inputs), {}, Sums::quick);
  return std::ranges::all_of(results, is_checkable) ? std::optional(outline) : std::nullopt;
}

/// Lets an elementwise node overwrite an input that nothing else reads.
bool overwrite_an_input(Trial& trial) {
  const Graph& graph = trial.graph;
  const std::vector<int> readers = uses_of(graph);
  for (const Node& node : graph.nodes()) {
    const ValueId id = node.inputs[0];
    const auto output = std::ranges::find(graph.outputs(), node.outputs[0]);
    if (node.op->kind != Op::Kind::elementwise || output == graph.outputs().end() ||
        id >= graph.inputs().size() || graph.inputs()[id].constant || readers[id] > 1 ||
        graph.type(id) != graph.type(*output) || contains(trial.inputs[id].layout.strides, 0)) {
      continue;
    }
    trial.outputs[output - graph.outputs().begin()] = {trial.inputs[id].layout, id};
    return true;
  }
  return false;
}

Trial placed(const Outline& outline, const Arrangement& arrangement, Random& random) {
  Trial trial = plain_trial({}, outline.graph, Fill::zeros);
  std::set<std::string> views;
  // A backend with one device skips such a trial, so they are few.
  const bool crosses = chance(random, 5);
  for (const auto& [id, leaf] : outline.leaves) {
    trial.fills[id] = leaf.fill;
    trial.inputs[id] = {leaf.layout, std::nullopt, crosses && (id == 0 || chance(random, 40))};
    views.insert(leaf.view);
  }
  const bool in_place = chance(random, 20) && overwrite_an_input(trial);
  for (Placement& output : trial.outputs) {
    if (output.shares) continue;
    std::string view;
    std::tie(output.layout, view) = arrangement.draw(output.layout.shape, true, random);
    views.insert(view);
  }
  views.erase("");
  trial.view = fmt::format("{}", fmt::join(views, "+"));
  trial.runs = chance(random, 4) ? 2 : 1;
  for (const auto& [tag, has] : {std::pair{"view", !views.empty()},
                                 {"device", crosses},
                                 {"repeat", trial.runs > 1},
                                 {"inplace", in_place},
                                 {"graph", trial.graph.nodes().size() > 1}}) {
    if (has) trial.tags.emplace_back(tag);
  }
  return trial;
}

}  // namespace

Trial random_trial(const Motifs& motifs, std::uint64_t seed, std::int64_t number) {
  Random random(random_bits(random_key(seed, "fuzz"), number));
  const bool is_chain = chance(random, 25);
  const bool wants_gradients = !is_chain && chance(random, 35);
  std::int64_t size = random.between(2, 4);
  if (!is_chain) {
    const std::int64_t most = random.pick<std::int64_t>({4, 10, most_random_nodes});
    size = random.between(most / 3, most);
    if (wants_gradients) size = (size + 3) / 4;
  }
  const bool large = size <= 4 && chance(random, 15);
  Site site;
  site.dtype = random.pick<DType>({f32, f32, f32, f32, f32, f32, f32, f64, f16, bf16, bf16, i32});
  site.sizes = draw_sizes(large, random);
  site.may_be_empty = size <= 3 && chance(random, 25);
  const Arrangement arrangement = draw_arrangement(random);

  Growth growth(site, arrangement, large ? 20'000 : 1'500, random);
  if (is_chain) {
    grow_chain(growth, motifs, size, random);
  } else {
    grow_any(growth, motifs, size, wants_gradients, random);
  }
  Outline outline;
  Values inputs;
  for (const Leaf& leaf : growth.leaves()) {
    outline.leaves.emplace(inputs.size(), leaf);
    inputs.push_back(leaf.value);
  }
  outline.graph = Graph(inputs, growth.outputs(is_chain ? 3 : 12));
  const std::optional<Outline> backward =
      wants_gradients ? differentiated(outline, arrangement, random) : std::nullopt;

  Trial trial = placed(backward ? *backward : outline, arrangement, random);
  if (backward) trial.tags.insert(trial.tags.begin(), "grad");
  const Type& first = trial.graph.type(0);
  trial.id = {"fuzz", first.dtype, to_string(first.shape), trial.fills[0].name(),
              fmt::format("graph{}", number)};
  trial.seed = seed;
  trial.may_be_partial = true;
  return trial;
}

}  // namespace opdiff
