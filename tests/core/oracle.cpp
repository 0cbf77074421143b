// The oracle's values and ranges, but for those of long sums.

#include <functional>

#include "graph/op.hpp"
#include "mpfr.hpp"
#include "support.hpp"

namespace opdiff {
namespace {

using Exact = std::function<int(mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr b)>;

Exact of(int (*f)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t)) {
  return [f](mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr) { return f(y, a, MPFR_RNDN); };
}

Exact of(int (*f)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t)) {
  return [f](mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr b) { return f(y, a, b, MPFR_RNDN); };
}

int reciprocal_of(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) { return mpfr_ui_div(y, 1, x, mode); }

/// MPFR's own gives +inf at -0, where IEEE 754 has -inf.
int rsqrt_of(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  return mpfr_zero_p(x) ? reciprocal_of(y, x, mode) : mpfr_rec_sqrt(y, x, mode);
}

const std::map<std::string, Exact> functions{
    {"neg", of(mpfr_neg)},        {"abs", of(mpfr_abs)},     {"floor", of(mpfr_rint_floor)},
    {"ceil", of(mpfr_rint_ceil)}, {"round", of(mpfr_rint)},  {"exp", of(mpfr_exp)},
    {"expm1", of(mpfr_expm1)},    {"log", of(mpfr_log)},     {"log1p", of(mpfr_log1p)},
    {"sqrt", of(mpfr_sqrt)},      {"rsqrt", of(rsqrt_of)},   {"reciprocal", of(reciprocal_of)},
    {"sin", of(mpfr_sin)},        {"cos", of(mpfr_cos)},     {"tanh", of(mpfr_tanh)},
    {"erf", of(mpfr_erf)},        {"add", of(mpfr_add)},     {"sub", of(mpfr_sub)},
    {"mul", of(mpfr_mul)},        {"div", of(mpfr_div)},     {"pow", of(mpfr_pow)},
    {"asin", of(mpfr_asin)},      {"acos", of(mpfr_acos)},   {"atan", of(mpfr_atan)},
    {"sinh", of(mpfr_sinh)},      {"cosh", of(mpfr_cosh)},   {"asinh", of(mpfr_asinh)},
    {"acosh", of(mpfr_acosh)},    {"atanh", of(mpfr_atanh)}, {"truncate_mod", of(mpfr_fmod)}};

/// Every pair of special values, then numbers of each size, and where exp leaves each format.
Tensors arguments(DType dtype, std::size_t count) {
  const Format& format = format_of(dtype);
  Numbers special{not_a_number};
  for (const double x : {0., 0.5, 1., 2., 3., format.ulp(0), format.largest, infinity}) {
    special.insert(special.end(), {x, -x});
  }
  std::array<Numbers, 2> lists;
  for (std::size_t i = 0; i < special.size() * (count == 1 ? 1 : special.size()); ++i) {
    lists[0].push_back(special[i % special.size()]);
    lists[1].push_back(special[i / special.size()]);
  }
  const std::vector<Fill> fills{Fill::whole_range,
                                Fill::normal,
                                Fill::wide,
                                Fill::near_one,
                                Fill::halves,
                                Fill::special,
                                Fill::uniform(709, 710),
                                Fill::uniform(-746, -707),
                                Fill::uniform(-105, 90)};
  for (std::size_t i = 0; i < fills.size() * fills.size(); ++i) {
    for (const std::size_t k : {0, 1}) {
      const Fill& fill = fills[k == 0 ? i % fills.size() : i / fills.size()];
      for (const double x : fill.generate(dtype, {12}, (2 * i) + k).values()) lists[k].push_back(x);
    }
  }
  return count == 1 ? Tensors{row(dtype, lists[0])}
                    : Tensors{row(dtype, lists[0]), row(dtype, lists[1])};
}

TEST_CASE("each function agrees with MPFR, and its correctly rounded result is accepted") {
  const Contract strict{.ulps_f32 = {}, .ulps_f64 = {{"exp", 1}}, .flushes_subnormals = false};
  for (const auto& [name, exact] : functions) {
    for (const DType dtype : {f64, f32, f16, bf16}) {
      const Tensors in = arguments(dtype, find_op(name).operands.size());
      const Ranges got = evaluate(node_graph(name, in), in, strict, Sums::quick)[0];
      const Numbers a = in.front().values();
      const Numbers b = in.back().values();
      int wrong = 0;
      for (std::size_t i = 0; i < a.size() && wrong < 3; ++i) {
        Big y;
        exact(y.get(), Big(a[i]).get(), Big(b[i]).get());
        const double want = y.rounded(f64);
        const Range& range = got.elements[i];
        const bool close =
            identical(range.value, want) ||
            (range.value != want &&
             std::abs(range.value - want) <= (dtype == f64 ? 1 : 4) * format_of(f64).ulp(want));
        if (close && range.accepts(y.rounded(dtype))) continue;
        ++wrong;
        FAIL_CHECK(name << " in " << to_string(dtype) << " of " << a[i] << ", " << b[i] << " is "
                        << want << ", not " << range.value << " from " << range.low << " to "
                        << range.high);
      }
    }
  }
}

TEST_CASE("sums and products of f64 are right where f64 itself would cancel or overflow") {
  const auto value_of = [](const char* op, const Numbers& terms) {
    const Tensors in{row(f64, terms)};
    return evaluate(node_graph(op, in), in, {.flushes_subnormals = false}, Sums::quick)[0]
        .elements[0]
        .value;
  };
  CHECK(value_of("sum", {1, 0x1p-60, -1}) == 0x1p-60);
  CHECK(value_of("sum", {0x1p1023, 0x1p1023, -0x1p1023, -0x1p1022}) == 0x1p1022);
  CHECK(value_of("sum", {0x1p901, -0x1p900, -0x1p900, 1}) == 1);
  CHECK(value_of("prod", {0x1p1000, 0x1p1000, 3, 0x1p-1000, 0x1p-1000}) == 3);
  CHECK(identical(value_of("prod", {0x1p-1000, 0x1p-1000, -0.0}), -0.0));

  const Numbers factors = Fill::near_one.generate(f64, {1000}, 1).values();
  Big exact(1);
  for (const double x : factors) mpfr_mul_d(exact.get(), exact.get(), x, MPFR_RNDN);
  CHECK(value_of("prod", factors) == exact.rounded(f64));
}

TEST_CASE("no function primitive is left out of the comparison with MPFR") {
  const Tensors in(2, row(f32, {1}));
  std::vector<std::string> others;
  for (const auto& [name, op] : all_ops()) {
    if (op.define || op.kind != Op::Kind::elementwise || functions.contains(name)) continue;
    if (!takes_floats(op)) continue;
    if (op.operands.size() == 2 && call(name, inputs_like(in)).dtype() == boolean) continue;
    others.push_back(name);
  }
  CHECK(others == std::vector<std::string>{"cast", "either", "maximum", "minimum", "select"});
}

/// The first element of an op's result, for operands that are rows of these ranges.
Range result_of(std::string_view op, const std::vector<std::vector<Range>>& operands,
                const Attributes& attributes = {}) {
  std::vector<Ranges> in;
  Values inputs;
  for (const auto& ranges : operands) {
    in.push_back({f32, {std::ssize(ranges)}, ranges});
    inputs.push_back(input("x", f32, in.back().shape));
  }
  return evaluate(Graph(inputs, call_all(op, inputs, attributes)), in, {}, {})[0].elements[0];
}

Range around(double x, double radius = 0) { return {x, x - radius, x + radius}; }

Range exact_result(std::string_view op, const Numbers& operands, DType dtype = f32,
                   const Attributes& attributes = {}) {
  Tensors in;
  for (const double x : operands) in.push_back(row(dtype, {x}));
  return evaluate(node_graph(op, in, attributes), in, {}, Sums::quick)[0].elements[0];
}

TEST_CASE("a function's bound is its ULPs in the contract, and no more") {
  for (const DType dtype : {f32, f64}) {
    const Contract contract;
    for (const auto& [name, ulps] : dtype == f32 ? contract.ulps_f32 : contract.ulps_f64) {
      const double x = name == "acosh" ? 1.7 : 0.7;
      const Range y = exact_result(name, Numbers(find_op(name).operands.size(), x), dtype);
      const double ulp = format_of(dtype).ulp(y.value);
      const double margin = dtype == f32 ? 0.01 : 3;  // in f64, the oracle's own error counts
      CAPTURE(name, to_string(dtype));
      for (const double side : {-ulp, ulp}) {
        CHECK(y.accepts(y.value + (ulps * side)));
        CHECK(!y.accepts(y.value + ((ulps + margin) * side)));
      }
    }
  }
  CHECK(!exact_result("add", {1, 0.5}).accepts(1.5 + 0x1p-23));
  CHECK(!exact_result("mul", {1.25, 1.5}, f16).accepts(1.875 + 0x1p-10));
  CHECK(exact_result("neg", {0.7}).is_point());
  CHECK(exact_result("cast", {1 + 0x1p-8}, f32, {{"dtype", "bf16"}}).high == 1);
}

/// Ranges of many widths, among them some that span zero, a pole or a jump.
Ranges inexact(const Shape& shape, Random& random) {
  std::vector<Range> x;
  const Fill fill = random.pick<Fill>({Fill::normal, Fill::halves, Fill::positive, Fill::wide});
  for (const double value : fill.generate(f32, shape, random.below(1000)).values()) {
    const auto reach = [&] { return random.pick<double>({0, 0, 0x1p-16, 0x1p-4, 0.5, 1, 4}); };
    x.push_back({value, value - reach(), value + reach()});
  }
  return {f32, shape, x};
}

Tensor somewhere_in(const Ranges& x, Random& random) {
  Numbers values;
  for (const Range& r : x.elements) {
    const double inside = r.low + ((r.high - r.low) * static_cast<double>(random.below(99)) / 99);
    const double whole = std::clamp(std::rint(inside) + 0.0, r.low, r.high);
    values.push_back(std::array{r.low, r.high, inside, whole}[random.below(4)]);
  }
  return {f64, x.shape, values};
}

TEST_CASE("any point within the operands' ranges gives a result within the range") {
  std::vector<std::pair<std::string, std::vector<Shape>>> ops{{"matmul", {{9, 3}, {3, 9}}},
                                                              {"layer_norm", {{20, 4}, {4}, {4}}},
                                                              {"max_grad", {{40, 3}, {40, 1}}}};
  for (const char* op :
       {"sum", "prod", "max", "min", "cumsum", "argmax", "softmax", "log_softmax"}) {
    ops.push_back({op, {{40, 3}}});
  }
  for (const auto& [name, op] : all_ops()) {
    if (op.kind != Op::Kind::elementwise || name == "select" || name == "dropout") continue;
    if (!takes_floats(op)) continue;
    ops.emplace_back(name, std::vector<Shape>(op.operands.size(), {64}));
  }
  Random random(1);
  for (const auto& [name, shapes] : ops) {
    for (int round = 0; round < 6; ++round) {
      std::vector<Ranges> in;
      Values inputs;
      for (const Shape& shape : shapes) {
        in.push_back(inexact(shape, random));
        inputs.push_back(input("x", f32, shape));
      }
      const Graph graph(inputs, {name == "cast" ? cast(inputs[0], f16) : call(name, inputs)});
      const Ranges ranges = evaluate(graph, in, {}, Sums::quick)[0];
      for (int pick = 0; pick < 4; ++pick) {
        Tensors points;
        for (const Ranges& x : in) points.push_back(somewhere_in(x, random));
        const Numbers y = right_values(evaluate(graph, points, {}, Sums::quick)[0]);
        for (std::size_t i = 0; i < y.size(); ++i) {
          const Range& r = ranges.elements[i];
          if (r.accepts(y[i])) continue;
          FAIL(name << " gives " << y[i] << " at " << i << " of round " << round << ", outside "
                    << r.low << " to " << r.high);
        }
      }
    }
  }
}

TEST_CASE("an evaluation is shared between contracts only where they give the same ranges") {
  const Contract keeps{.flushes_subnormals = false};
  const auto same = [](const Range& a, const Range& b) {
    return a.low == b.low && a.high == b.high && a.may_be_nan == b.may_be_nan;
  };
  std::map<bool, int> shared;
  for (const char* op : {"mul", "exp", "gelu", "sum", "prod", "max", "matmul", "softmax"}) {
    for (const Fill& fill : {Fill::normal, Fill::whole_range, Fill::special, Fill::rare_special}) {
      for (std::uint64_t seed = 0; seed < 10; ++seed) {
        const Tensors in(find_op(op).operands.size(), fill.generate(f32, {2, 2}, seed));
        const Graph graph = node_graph(op, in);
        Encounters met;
        const Ranges first = evaluate(graph, in, keeps, Sums::quick, &met)[0];
        for (const Contract& other : {Contract{}, Contract{.propagates_nan = false}}) {
          ++shared[met.alike(keeps, other)];
          if (!met.alike(keeps, other)) continue;
          CAPTURE(op, fill.name(), seed);
          CHECK(std::ranges::equal(first.elements,
                                   evaluate(graph, in, other, Sums::quick)[0].elements, same));
        }
      }
    }
  }
  CHECK(std::min(shared[false], shared[true]) > 100);
}

TEST_CASE("either side of a jump is accepted, but only near the jump") {
  const auto gives = [](const Range& y, double low, double high) {
    return y.low == low && y.high == high && !y.may_be_nan;
  };
  CHECK(gives(result_of("floor", {{around(2, 0.01)}}), 1, 2));
  CHECK(gives(result_of("floor", {{around(2.5, 0.01)}}), 2, 2));
  CHECK(gives(result_of("round", {{around(2.5, 0.01)}}), 2, 3));
  CHECK(gives(result_of("round", {{around(2.5)}}), 2, 2));
  CHECK(gives(result_of("cast", {{around(-3, 0.01)}}, {{"dtype", "i32"}}), -3, -2));
  CHECK(gives(result_of("less", {{around(1, 0.1)}, {around(1.05)}}), 0, 1));
  CHECK(gives(result_of("less", {{around(1, 0.1)}, {around(1.2)}}), 1, 1));
  CHECK(gives(result_of("equal", {{around(1, 0.1)}, {around(1.05)}}), 0, 1));
  CHECK(gives(result_of("argmax", {{around(0), around(5, 0.1), around(5.05)}}), 1, 2));
  CHECK(gives(result_of("argmax", {{around(0), around(5), around(5)}}), 1, 1));
  CHECK(gives(result_of("truncate_mod", {{around(6, 0.25)}, {around(3)}}), 0, 3));
  CHECK(gives(result_of("relu_grad", {{around(0)}, {around(7)}}), 0, 7));
  CHECK(gives(result_of("relu_grad", {{around(1e-9, 1e-8)}, {around(7)}}), 0, 7));
  CHECK(gives(result_of("relu_grad", {{around(1e-9)}, {around(7)}}), 7, 7));
  CHECK(gives(result_of("relu_grad", {{around(-1e-9)}, {around(7)}}), 0, 0));
}

TEST_CASE("NaN, infinities and the sign of zero must match") {
  CHECK(!exact_result("neg", {0}).accepts(0.0));
  CHECK(!exact_result("mul", {-1, 0}).accepts(0.0));
  CHECK(!exact_result("sub", {1, 1}).accepts(-0.0));
  CHECK(!exact_result("div", {1, -0.0}).accepts(infinity));
  CHECK(!exact_result("exp", {1}).accepts(not_a_number));
  for (const char* op : {"sum", "max", "relu", "softmax", "log"}) {
    CAPTURE(op);
    const Range y = exact_result(op, {not_a_number});
    CHECK((y.may_be_nan && !y.has_numbers()));
  }
  for (const char* op : {"sum", "max", "relu"}) {
    CAPTURE(op);
    const Range y = exact_result(op, {-0.0});
    CHECK((y.accepts(0.0) && y.accepts(-0.0)));
  }
  CHECK(!result_of("sum", {{around(infinity), around(-infinity)}}).has_numbers());
  const Range endless = result_of("sum", {{around(infinity), around(1)}});
  CHECK((endless.is_point() && endless.low == infinity));
}

TEST_CASE("overflow is accepted just where the result or a partial sum may overflow") {
  const double largest = format_of(f32).largest;
  CHECK(exact_result("add", {65504, 16}, f16).accepts(infinity));
  CHECK(!exact_result("add", {65504, 15}, f16).accepts(infinity));
  CHECK(!exact_result("exp", {88.7}).accepts(infinity));
  CHECK(exact_result("exp", {88.8}).accepts(infinity));
  CHECK(!exact_result("exp", {88.8}).accepts(largest));
  const Range sum = result_of("sum", {{around(0x1p127), around(0x1p127), around(-0x1p127)}});
  CHECK((sum.accepts(0x1p127) && sum.accepts(infinity) && !sum.accepts(0)));
}

}  // namespace
}  // namespace opdiff
