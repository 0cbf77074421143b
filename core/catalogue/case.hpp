#pragma once

// A case says what is tested. See docs/cases.md.

#include <deque>
#include <type_traits>

#include "opdiff/fill.hpp"
#include "opdiff/ops.hpp"

namespace opdiff {

/// One shape for each input. The last one also serves any inputs after it.
using Shapes = std::vector<Shape>;
using ShapeList = std::vector<Shapes>;

enum class Level : std::uint8_t { quick, full, huge };

/// An input that does not follow the trial's dtype or fill: indices, masks, variances.
struct Pin {
  std::function<Fill(const Shapes&)> fill;
  std::function<DType(DType)> dtype;
};

struct CaseData {
  std::string name;
  std::string label;
  std::vector<std::string> operands;
  std::size_t least_inputs = 0;
  std::function<Values(const Values&)> build;
  ShapeList shapes;
  ShapeList sampled;
  ShapeList huge;
  std::vector<Fill> fills{Fill::normal};
  std::vector<DType> dtypes{DType::f32, DType::f64, DType::f16, DType::bf16};
  std::map<std::size_t, Pin> pins;
  bool crossed = true;
  bool every_size = false;  ///< whether each shape, and not just one, is run after another
  int runs = 1;
};

class Case {
 public:
  explicit Case(CaseData data) : data_(std::move(data)) {}
  const CaseData& data() const { return data_; }

  /// Marks one of several cases of a name. At the default level it gets a sample of the variants.
  Case& label(std::string text);
  /// Adds shapes that always run.
  Case& shapes(const ShapeList& list);
  /// Adds shapes of which the seed picks a few. The full level runs them all.
  Case& sampled_shapes(const ShapeList& list);
  /// Adds shapes for `--level huge`, which run in the first dtype alone.
  Case& huge_shapes(const ShapeList& list);
  /// The first fill is the one that is crossed with shapes and layouts.
  Case& fills(std::vector<Fill> list);
  template <class... More>
  Case& fills(const Fill& first, const More&... more) {
    return fills(std::vector<Fill>{first, more...});
  }
  /// The first dtype is the one that is crossed with everything.
  Case& dtypes(std::vector<DType> list);
  Case& more_dtypes(const std::vector<DType>& list);

  Case& pin(std::size_t input, const Fill& fill);
  Case& pin(std::size_t input, DType dtype);
  Case& pin(std::size_t input, DType dtype, const Fill& fill);
  /// The input stays in f32 where the others are f16 or bf16, as parameters and statistics do.
  Case& keep_wide(std::size_t input);
  /// The input holds i32 indices into `axis` of input 0, negative ones too if `from_back`.
  Case& indices(std::size_t input, std::int64_t axis, bool from_back = false);

  /// No gradients, layouts or devices: only its shapes, fills and dtypes.
  Case& as_written();
  /// Every trial runs this often, and must give the same bits each time.
  Case& runs(int count);

 private:
  CaseData data_;
};

class Cases {
 public:
  /// A case of the op with this name.
  Case& add(const std::string& op, const Attributes& attributes = {});

  /// A case of the graph that `build` makes from one to eight values, and gives as one or many.
  template <class Build>
    requires(!std::is_convertible_v<Build, Attributes>)
  Case& add(const std::string& name, Build build) {
    return add_graph(name, build, std::make_index_sequence<1>{});
  }

  Case& add(CaseData data) { return cases_.emplace_back(std::move(data)); }

  const std::deque<Case>& all() const { return cases_; }

 private:
  template <std::size_t>
  using Input = const Value&;

  template <class Build, std::size_t... I>
  Case& add_graph(const std::string& name, Build build, std::index_sequence<I...>) {
    static_assert(sizeof...(I) <= 8, "a case's function takes one to eight Values");
    if constexpr (std::is_invocable_v<Build, Input<I>...>) {
      return add_graph(name, sizeof...(I),
                       [build](const Values& in) { return Values{build(in[I]...)}; });
    } else {
      return add_graph(name, build, std::make_index_sequence<sizeof...(I) + 1>{});
    }
  }

  Case& add_graph(const std::string& name, std::size_t inputs,
                  std::function<Values(const Values&)> build);

  std::deque<Case> cases_;
};

}  // namespace opdiff
