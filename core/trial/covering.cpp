#include "trial/covering.hpp"

#include <algorithm>
#include <set>

#include <map>
#include "graph/op.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"
#include "trial/recipe.hpp"

namespace opdiff {
namespace {

std::int64_t elements_of(const Shapes& shapes) {
  return element_count(std::ranges::max(shapes, {}, element_count));
}

ShapeList sized(const ShapeList& list, std::int64_t least, std::int64_t most) {
  ShapeList result = list;
  std::erase_if(result,
                [&](const Shapes& s) { return elements_of(s) < least || elements_of(s) > most; });
  return result;
}

bool is_elementwise(const Graph& graph) {
  return std::ranges::all_of(graph.nodes(), [](const Node& node) {
    const Attributes& a = node.attributes;
    const bool has_groups = a.entries().contains("group") && !a.integers("group").empty();
    return node.op->kind == Op::Kind::elementwise && !has_groups;
  });
}

/// Those whose rows end one element short of a whole vector.
ShapeList with_long_tails(ShapeList list) {
  std::erase_if(list, [](const Shapes& s) { return s[0].empty() || s[0].back() % 16 != 15; });
  return list;
}

/// Those in which all operands have one shape.
ShapeList unbroadcast(ShapeList list) {
  std::erase_if(list, [](const Shapes& s) { return std::ranges::count(s, s[0]) < std::ssize(s); });
  return list;
}

/// Kernels are chosen by dtype and by the kind of shape: one row, one column, a long axis. For each
/// kind that has an axis of over 4,096, the shapes in which that is longest.
ShapeList longest_of_each_kind(const ShapeList& list) {
  std::map<std::string, std::pair<std::int64_t, Shapes>> kinds;
  for (const Shapes& shapes : sized(list, 1, 120'000)) {
    std::string kind;
    std::int64_t longest = 0;
    for (const Shape& shape : shapes) {
      for (const std::int64_t size : shape) {
        kind += size == 1 ? '1' : size > 4096 ? 'L' : 'n';
        longest = std::max(longest, size);
      }
      kind += ',';
    }
    if (longest > std::max<std::int64_t>(kinds[kind].first, 4096)) kinds[kind] = {longest, shapes};
  }
  ShapeList result;
  for (const auto& entry : kinds) {
    if (entry.second.first > 0) result.push_back(entry.second.second);
  }
  return result;
}

/// With each axis longer by `extra`, except those that broadcast.
Shapes grown(Shapes shapes, std::int64_t extra) {
  for (Shape& shape : shapes) {
    for (std::int64_t& size : shape) size += size > 1 ? extra : 0;
  }
  return shapes;
}

/// What is fixed is covered whatever the seed. The seed picks what each is paired with.
class Covering {
 public:
  Covering(const CaseData& data, const CaseData* sibling, std::uint64_t seed)
      : data_(data),
        maker_(data, sibling, seed),
        random_(random_key(seed, data.name + "/" + data.label)),
        base_{.dtype = data.dtypes[0], .fill = data.fills[0]},
        thorough_(data.label.empty()) {
    const ShapeList all = joined(data.shapes, data.sampled);
    small_ = sized(all, 1, small_limit);
    if (small_.empty()) small_ = all;
    roomy_ = sized(all, 48, small_limit);
    if (roomy_.empty()) roomy_ = small_;
    large_ = sized(data.shapes, 50'000, INT64_MAX);
  }

  std::vector<Trial> trials(Level level) {
    round();
    if (level >= Level::full) {
      thorough_ = true;
      round();
      round();
      every_pair();
    }
    for (const Shapes& shapes : level == Level::huge ? data_.huge : ShapeList{}) {
      if (add(base_, {shapes})) trials_.back().tags.emplace_back("huge");
    }
    return std::move(trials_);
  }

 private:
  static constexpr std::int64_t small_limit = 2100;
  static constexpr std::size_t few_samples = 16;  ///< the masks of one operand of rank 4

  /// Adds `recipe` on one of `shapes` that it applies to.
  bool add(Recipe recipe, const ShapeList& shapes) {
    for (const Shapes& candidate : random_.shuffled(shapes)) {
      recipe.shapes = candidate;
      std::optional<Trial> trial = maker_.make(recipe);
      if (!trial) continue;
      if (ids_.insert(trial->id).second) trials_.push_back(std::move(*trial));
      return true;
    }
    return false;
  }

  /// On a shape large enough to reach vector code, or else on any small one.
  void add(const Recipe& recipe) {
    if (!add(recipe, roomy_) && recipe.view != nullptr) add(recipe, small_);
  }

  /// Groups of scales may not divide the longer axes.
  Shapes grown_if_valid(const Shapes& shapes, std::int64_t extra) const {
    try {
      data_.graph(grown(shapes, extra), base_.dtype);
      return grown(shapes, extra);
    } catch (const Error&) {
      return shapes;
    }
  }

  /// `recipe`, in the case's first dtype and with its first fill.
  Recipe usual(Recipe recipe) const {
    recipe.dtype = base_.dtype;
    recipe.fill = base_.fill;
    return recipe;
  }

  /// All of `items` for an op's main case, and a few for a labelled one.
  template <class T>
  std::vector<T> some(const std::vector<T>& items, std::size_t few) {
    std::vector<T> chosen = thorough_ ? items : random_.shuffled(items);
    if (!thorough_ && chosen.size() > few)
      chosen.erase(chosen.begin() + static_cast<std::ptrdiff_t>(few), chosen.end());
    return chosen;
  }

  const ViewKind* any_view() { return &view_kinds()[random_.below(view_kinds().size())]; }

  std::vector<Fill> fills_for(DType dtype) const {
    if (is_float(dtype) || dtype == base_.dtype) return data_.fills;
    std::vector<Fill> fills{Fill::normal, Fill::small_integers};
    if (std::ranges::count(data_.fills, "special", &Fill::name) > 0) fills.push_back(Fill::special);
    return fills;
  }

  void round() {
    if (small_.empty()) return;
    values();
    long_shapes();
    if (!data_.crossed) return;
    views();
    memory();
    if (maker_.graph({roomy_[0], base_.dtype, base_.fill, true}) != nullptr) gradients();
  }

  void values() {
    for (const Shapes& shapes : data_.shapes) {
      // Only large tensors are split among blocks, and a GPU has no `threads` trial to repeat them.
      const bool twice = data_.crossed && std::ranges::count(large_, shapes) > 0;
      add(usual({.least_runs = twice ? 2 : 1}), {shapes});
    }
    if (thorough_ && data_.sampled.size() <= few_samples) {
      for (const Shapes& shapes : data_.sampled) add(base_, {shapes});
    } else {
      for (int i = 0; i < 6; ++i) add(base_, data_.sampled);
    }
    if (thorough_ && data_.crossed) add({.dtype = base_.dtype, .fill = Fill::normal}, {roomy_[0]});
    // Each fill meets the largest small shape. Long rows and rare inputs need more than that.
    const Shapes largest = std::ranges::max(small_, {}, elements_of);
    std::set<std::string> on_large{"wide"};
    if (!is_elementwise(*maker_.graph({roomy_[0], base_.dtype})))
      on_large.insert({"positive", "ones"});
    for (const Fill& fill : data_.fills) {
      const Recipe recipe{.dtype = base_.dtype, .fill = fill};
      add(recipe, {largest});
      if (thorough_ && (fill.name() != "special" || !add(recipe, with_long_tails(small_))))
        add(recipe, small_);
      if (thorough_ && on_large.contains(fill.name())) add(recipe, large_);
    }
    for (const DType dtype : std::span(data_.dtypes).subspan(1)) {
      std::vector<Fill> fills = random_.shuffled(fills_for(dtype));
      // Of an integer's fills, only this one has values that a float or a narrower type cannot
      // hold.
      if (thorough_ && !is_float(dtype)) std::ranges::stable_partition(fills, &Fill::is_special);
      if (fills.size() > 2) fills.erase(fills.begin() + (thorough_ ? 2 : 1), fills.end());
      if (thorough_ && is_float(dtype)) fills.push_back(base_.fill);
      for (const Fill& fill : fills) {
        const bool limits = !is_float(dtype) && fill.is_special();
        add({.dtype = dtype, .fill = fill}, limits ? ShapeList{largest} : roomy_);
      }
      // A narrow accumulator shows on many terms of one sign.
      if (!thorough_ || !is_half(dtype)) continue;
      if (std::ranges::count(data_.fills, "positive", &Fill::name) == 0) continue;
      add({.dtype = dtype, .fill = Fill::positive}, sized(data_.shapes, 2000, 20'000));
    }
  }

  /// A reduction that stops short may do so in just one dtype's kernel for one kind of shape.
  void long_shapes() {
    ShapeList kinds = longest_of_each_kind(data_.shapes);
    const bool reduces = !is_elementwise(*maker_.graph({roomy_[0], base_.dtype}));
    if (kinds.size() > 1 && !reduces) kinds = {std::ranges::min(kinds, {}, elements_of)};
    for (const DType dtype : std::span(data_.dtypes).subspan(1)) {
      for (const Shapes& shapes : reduces || is_float(dtype) ? kinds : ShapeList{})
        add({.dtype = dtype, .fill = fills_for(dtype)[0]}, {shapes});
    }
  }

  void views() {
    const Graph& graph = *maker_.graph({roomy_[0], base_.dtype});
    const int tensors = static_cast<int>(graph.inputs().size() + graph.outputs().size());
    const bool broadcasts = is_elementwise(graph);
    std::int64_t turn = random_.below(2);
    for (const ViewKind& kind : some(view_kinds(), 3)) {
      ++turn;
      Recipe recipe = usual({.view = &view_kind(kind.name)});
      add(recipe);
      // Past four tensors, as in optimisers, the seed picks those that get each layout alone.
      const int first = static_cast<int>(random_.below(tensors));
      for (int i = 0; i < std::min(tensors, thorough_ ? 4 : 1); ++i) {
        recipe.viewed = (first + i) % tensors;
        // Fast paths are for operands of one shape, so each tensor meets those in every other turn.
        const bool alike = broadcasts && (turn + recipe.viewed) % 2 == 0;
        if (!alike || !add(recipe, unbroadcast(roomy_))) add(recipe);
      }
    }
    for (const Shapes& shapes : some(sized(data_.shapes, 2, small_limit), 2)) {
      if (std::ranges::max(shapes, {}, &Shape::size).size() < 4) continue;
      for (const char* kind : {"transposed", "sliced"}) {
        add(usual({.view = &view_kind(kind)}), {shapes});
      }
    }
    // Channels-last has kernels of its own, which must meet every setting of the attributes.
    if (!thorough_) return add(usual({.view = &view_kind("channels_last")}));
    fixed_views(graph);
    add(usual({.view = any_view()}), large_);
    add({.dtype = random_.pick(data_.dtypes), .fill = base_.fill, .view = any_view()});
  }

  void fixed_views(const Graph& graph) {
    const bool broadcasts = graph.inputs().size() > 1 && is_elementwise(graph);
    // A graph file, or a graph with a constant tensor, takes no sizes but its own.
    const auto is_sized = [](const Graph::Input& x) {
      return x.constant && !x.constant->shape().empty();
    };
    const std::int64_t step =
        data_.every_size || std::ranges::any_of(graph.inputs(), is_sized) ? 0 : 1;
    for (const Shapes& shapes : sized(data_.shapes, 2, small_limit)) {
      add(usual({.view = &first_half, .viewed = 0}), {shapes});
      if (!broadcasts || shapes[0].size() > 5) continue;
      // On sizes of their own: a kernel cache that ignores the strides of size-1 axes would serve
      // them the dense trial's kernel, and the library's choice would go untested.
      add(usual({.view = &units_outermost}), {grown_if_valid(shapes, step)});
      add(usual({.view = &units_innermost}), {grown_if_valid(shapes, 2 * step)});
    }
  }

  void memory() {
    add(usual({.twin = Recipe::Twin::attribute}));
    add(usual({.in_place = true}));
    if (!thorough_) return;
    add(usual({.in_place = true}), with_long_tails(roomy_));
    add(usual({.overwrites = 1, .in_place = true}));
    add(usual({.view = &view_kind("padded"), .in_place = true}));
    add(usual({.same_operand = true}));
    add(usual({.in_place = true, .same_operand = true}));
    add(usual({.repeat = true}));
    add(usual({.twin = Recipe::Twin::layout}));
    add(usual({.twin = Recipe::Twin::dtype}));
    const Recipe resized = usual({.twin = Recipe::Twin::size});
    add(resized);
    for (const Shapes& shapes : data_.every_size ? data_.shapes : ShapeList{})
      add(resized, {shapes});
    for (const Shapes& shapes : large_) {
      add(usual({.repeat = true, .threads = random_.pick<int>({3, 5, 7})}), {shapes});
    }
    add(usual({.remote = Recipe::Remote::inputs}));
    for (int i = 0; i < 2; ++i) {
      add(usual({.view = any_view(), .remote = Recipe::Remote::inputs}));
    }
  }

  void gradients() {
    const Recipe plain = usual({.gradient = true});
    add(plain);
    // Few distinct values give ties and kinks. No gradient is promised at special values.
    for (const Fill& fill : data_.fills) {
      const bool ties = fill.name() == "small_integers";
      const bool ordinary = !fill.is_special() && fill.name() != "whole_range";
      const Recipe filled{.dtype = base_.dtype, .fill = fill, .gradient = true};
      if (ties || (thorough_ && ordinary && random_.below(4) == 0)) add(filled);
      // A broadcast operand's gradient sums many ties, and then its bounds say little.
      if (ties && thorough_ && !data_.sampled.empty()) add(filled, unbroadcast(roomy_));
    }
    const Graph& forward = *maker_.graph({roomy_[0], base_.dtype});
    const int upstream = static_cast<int>(forward.inputs().size());
    for (const ViewKind& kind : some(view_kinds(), 1)) {
      const int viewed = !kind.writable || random_.below(3) == 0 ? upstream : Recipe::every;
      add(usual({.gradient = true, .view = &view_kind(kind.name), .viewed = viewed}));
    }
    if (!thorough_) return;
    add(plain, small_);
    add(plain, sized(data_.shapes, 0, 0));
    if (upstream > 1)
      add(usual({.gradient = true, .wanted = static_cast<int>(random_.below(upstream))}));
    add({.dtype = random_.pick(data_.dtypes), .fill = base_.fill, .gradient = true});
    add(usual({.gradient = true, .remote = Recipe::Remote::inputs}));
    add(usual({.gradient = true, .view = any_view(), .remote = Recipe::Remote::upstream}));
  }

  /// The full level: each small shape with each layout and its gradient, each dtype with each fill.
  void every_pair() {
    for (const Shapes& shapes : data_.sampled) add(base_, {shapes});
    for (const DType dtype : data_.dtypes) {
      for (const Fill& fill : fills_for(dtype)) add({.dtype = dtype, .fill = fill}, small_);
    }
    if (!data_.crossed || small_.empty()) return;
    add(usual({.gradient = true}), large_);
    const Graph& graph = *maker_.graph({roomy_[0], base_.dtype});
    const int tensors = static_cast<int>(graph.inputs().size() + graph.outputs().size());
    for (const ViewKind& kind : view_kinds()) {
      for (int i = 0; i < tensors; ++i) add(usual({.view = &kind, .viewed = i}));
      add(usual({.view = &kind, .viewed = 0}), large_);
    }
    for (const Shapes& shapes : small_) {
      add(usual({.gradient = true}), {shapes});
      if (std::ranges::max(shapes, {}, &Shape::size).size() < 3) continue;
      for (const ViewKind& kind : view_kinds()) add(usual({.view = &kind}), {shapes});
    }
  }

  const CaseData& data_;
  TrialMaker maker_;
  Random random_;
  Recipe base_;
  bool thorough_;
  ShapeList small_;
  ShapeList roomy_;
  ShapeList large_;
  std::set<TrialId> ids_;
  std::vector<Trial> trials_;
};

}  // namespace

std::vector<Trial> trials_of(const Cases& cases, std::size_t index, Level level,
                             std::uint64_t seed) {
  const CaseData& data = cases.all().at(index).data();
  if (data.own_trials) return data.own_trials(level, seed);
  require(!data.shapes.empty() || !data.sampled.empty() || !data.huge.empty(),
          "the case '{}' has no shapes", data.name);
  for (std::size_t earlier = 0; earlier < index; ++earlier) {
    const CaseData& other = cases.all()[earlier].data();
    require(other.name != data.name || other.label != data.label,
            "a second case of '{}' needs a label of its own, or their ids would clash", data.name);
  }
  return Covering(data, nearest_sibling(cases, index), seed).trials(level);
}

const std::vector<std::string>& all_tags() {
  static const std::vector<std::string> tags{"grad",  "view",    "device",  "repeat", "inplace",
                                             "alias", "threads", "special", "graph",  "huge"};
  return tags;
}

}  // namespace opdiff
