#pragma once

// A case says what is tested. See docs/backends.md.

#include <deque>
#include <type_traits>

#include "opdiff/fill.hpp"
#include "opdiff/ops.hpp"

namespace opdiff {
struct CaseData;
}  // namespace opdiff

#pragma GCC visibility push(default)
namespace opdiff {

/// One shape for each input. The last one also serves any inputs after it.
using Shapes = std::vector<Shape>;
using ShapeList = std::vector<Shapes>;

enum class Level : std::uint8_t { quick, full, huge };

class Case {
 public:
  /// These two are for opdiff itself. `Cases::add` makes a case.
  explicit Case(CaseData data);
  const CaseData& data() const { return *data_; }

  Case(const Case& other);
  Case& operator=(const Case& other);
  ~Case();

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
  /// With a fill that depends on the shapes of all inputs.
  Case& pin(std::size_t input, std::function<Fill(const Shapes&)> fill);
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
  std::unique_ptr<CaseData> data_;
};

class Cases {
 public:
  /// A case of the op with this name.
  Case& add(const std::string& op, const Attributes& attributes = {});

  /// A case of the graph that `build` makes from one to eight values, and gives as one or many.
  template <class Build>
    requires(!std::is_convertible_v<Build, Attributes>)
  Case& add(const std::string& name, Build build) {
    return add_graph(name, std::move(build), std::make_index_sequence<1>{});
  }

  /// For opdiff itself.
  Case& add(CaseData data);

  const std::deque<Case>& all() const { return cases_; }

 private:
  template <std::size_t>
  using Input = const Value&;

  template <class Build, std::size_t... I>
  Case& add_graph(const std::string& name, Build build, std::index_sequence<I...>) {
    static_assert(sizeof...(I) <= 8, "a case's function takes one to eight Values");
    if constexpr (std::is_invocable_v<Build, Input<I>...>) {
      return add_graph(name, sizeof...(I), [build = std::move(build)](const Values& in) {
        return Values{build(in[I]...)};
      });
    } else {
      return add_graph(name, std::move(build), std::make_index_sequence<sizeof...(I) + 1>{});
    }
  }

  Case& add_graph(const std::string& name, std::size_t inputs,
                  std::function<Values(const Values&)> build);

  std::deque<Case> cases_;
};

/// The built-in cases. What is added to them, before any trial runs, is run like them.
Cases& catalogue();

/// One entry for each of `shapes`, in which every input has that shape.
ShapeList each(const std::vector<Shape>& shapes);
/// One entry for each of `list`, made from its first shape.
ShapeList each(const ShapeList& list, const std::function<Shapes(const Shape&)>& operands);
/// One entry for each length 2^k - 1 and 2^k + 1, up to 4,097.
ShapeList around_vector_widths(const std::function<Shapes(std::int64_t)>& operands);
/// Every rank, empty ones, vector tails, and a large one.
ShapeList elementwise_shapes();
/// Rows of each length, few and many, and a large one each way.
ShapeList row_shapes();

}  // namespace opdiff
#pragma GCC visibility pop
