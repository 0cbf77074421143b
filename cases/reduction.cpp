#include "cases/common.hpp"

namespace opdiff {
namespace {

using enum DType;

std::vector<Fill> factors() {
  return {Fill::near_one, Fill::minus_ones, Fill::binary(0.99), Fill::zeros};
}

/// Over the last axis with every length, and over every other subset of three axes.
void add_reduction(Cases& cases, const char* op, const std::vector<Fill>& fills,
                   const std::vector<DType>& more) {
  cases.add(op).shapes(row_shapes()).shapes(each({{3, 0}})).fills(fills).more_dtypes(more);
  for (const Shape& axes : std::vector<Shape>{{0}, {1}, {0, 1}, {0, -1}, {-2, -1}, {0, 1, 2}, {}}) {
    std::string label = "axes";
    for (const std::int64_t axis : axes) label += "_" + std::to_string(axis);
    cases.add(op, {{"axes", axes}, {"keep_dims", axes.size() == 1 ? 1 : 0}})
        .label(label)
        .shapes(block_shapes())
        .shapes(each({{2, 0, 3}}))
        .fills(fills[0], fills[1], fills.back());
  }
}

}  // namespace

void add_reduction_cases(Cases& cases) {
  add_reduction(cases, "sum", summands(), {i32, i64});
  add_reduction(cases, "mean", summands(), {});
  add_reduction(cases, "max", contenders(), {i32, i8, u8});
  add_reduction(cases, "min", contenders(), {i32, i8, u8});
  cases.add("sum", {{"axes", Shape{0}}})
      .label("long_columns")
      .shapes(each({{20011, 5}, {401, 5}}))
      .fills(Fill::positive, Fill::small_integers);
  cases.add("sum").label("huge").dtypes({f32}).huge_shapes(each({{32771, 32771}}));

  cases.add("prod").shapes(row_shapes()).shapes(each({{3, 0}})).fills(factors());
  cases.add("prod", {{"axes", Shape{0, 2}}})
      .label("axes_0_2")
      .shapes(each({{2, 17, 3}, {3, 9, 1, 5}}))
      .fills(Fill::normal, Fill::small_integers)
      .more_dtypes({i32});

  cases.add("cumprod").shapes(row_shapes()).fills(factors());
  cases.add("cumprod", {{"axis", 0}})
      .label("axis_0")
      .shapes(each({{9, 17}, {7, 3, 5}}))
      .fills(Fill::normal, Fill::small_integers);
  cases.add("logsumexp").shapes(row_shapes()).fills(logits());
  cases.add("logsumexp", {{"axes", Shape{0, 2}}, {"keep_dims", 1}})
      .label("axes_0_2")
      .shapes(block_shapes());
  cases.add("cumsum").shapes(row_shapes()).fills(summands()).more_dtypes({i32, i64});
  cases.add("cumsum", {{"axis", 1}}).label("axis_1").shapes(block_shapes());

  for (const char* op : {"argmax", "argmin"}) {
    cases.add(op).shapes(row_shapes()).fills(contenders()).more_dtypes({i32, u8});
    cases.add(op, {{"axis", 0}}).label("axis_0").shapes(block_shapes()).fills(Fill::small_integers);
  }
}

}  // namespace opdiff
