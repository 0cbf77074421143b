#include <cmath>

#include "cases/common.hpp"
#include "io/function.hpp"
#include "tensor/number.hpp"

namespace opdiff {
namespace {

using enum DType;

void add_unary(Cases& cases) {
  const auto unary = [&](const char* op, const Attributes& attributes = {}) -> Case& {
    return cases.add(op, attributes).shapes(elementwise_shapes()).fills(any_number());
  };
  for (const char* op :
       {"exp",      "expm1", "reciprocal", "sin",   "cos",  "tanh",       "erf",         "sigmoid",
        "softplus", "gelu",  "gelu_tanh",  "silu",  "elu",  "leaky_relu", "hard_swish",  "tan",
        "atan",     "sinh",  "cosh",       "asinh", "mish", "selu",       "hard_sigmoid"}) {
    unary(op);
  }
  for (const char* op : {"log", "log1p", "sqrt", "rsqrt"}) unary(op).fills(positive_first());
  // The first fill lies within the domain.
  const auto within = [](const Fill& first) {
    return std::vector{first,      Fill::normal,      Fill::ones,     Fill::minus_ones,
                       Fill::tiny, Fill::whole_range, Fill::near_one, Fill::special};
  };
  for (const char* op : {"asin", "acos", "atanh"})
    unary(op).fills(within(Fill::uniform(-0.99, 0.99)));
  unary("acosh").fills(within(Fill::uniform(1.01, 9)));
  for (const char* op : {"neg", "abs", "sign", "relu", "clamp"}) unary(op).more_dtypes({i32, i8});
  for (const char* op : {"floor", "ceil", "round"}) {
    unary(op).fills(Fill::wide, Fill::halves, Fill::normal, Fill::tiny, Fill::whole_range,
                    Fill::near_one, Fill::special);
  }
  cases.add("elu", {{"alpha", 0.3}}).label("alpha").shapes(block_shapes());
  cases.add("leaky_relu", {{"alpha", 0.3}}).label("alpha").shapes(block_shapes());
  cases.add("clamp", {{"min", 0}, {"max", 2}})
      .label("0_2")
      .shapes(block_shapes())
      .fills(Fill::halves);

  // Past 2^32 elements, and past 2^31 elements and 2^32 bytes.
  cases.add("abs").label("huge").dtypes({i8}).huge_shapes(each({{65537, 65537}}));
  cases.add("neg").label("huge").dtypes({bf16}).huge_shapes(each({{(1LL << 31) + 4099}}));
  cases.add("relu").label("huge").dtypes({f32}).huge_shapes(each({{(1LL << 29) + 4099}}));
}

/// Numbers halfway between two neighbours of a narrower float, and a hair to either side.
Fill rounding_ties() {
  return {"ties", [](const Fill::Element& e) {
            const int bits = std::array{3, 4, 8, 11, 24}[e.bits % 5];
            const auto significand =
                static_cast<double>((e.bits >> (64 - bits)) | (1ULL << (bits - 1)));
            const double hair = std::array{0., 0., 0x1p-40, -0x1p-40}[(e.bits >> 8) % 4];
            const int exponent = static_cast<int>((e.bits >> 12) % 24) - 16;
            return std::ldexp(significand + 0.5, exponent - bits) * (1 + hair) *
                   (e.index % 2 == 0 ? 1 : -1);
          }};
}

void add_casts(Cases& cases) {
  const std::vector<Fill> fills{Fill::normal,   Fill::halves, Fill::wide,    Fill::whole_range,
                                Fill::near_one, Fill::tiny,   Fill::special, rounding_ties()};
  cases.add("cast", {{"dtype", "bf16"}})
      .shapes(elementwise_shapes())
      .fills(fills)
      .dtypes({f32, f64, f16, e4m3, e5m2, i32, i8});
  for (const DType to : {f64, f32, f16, e4m3, e5m2, i8, u8, i32, i64, boolean}) {
    std::vector<DType> from{f32, f64, f16, bf16, e4m3, e5m2, i32, i64, i8, u8, boolean};
    std::erase(from, to);
    const std::string name(to_string(to));
    cases.add("cast", {{"dtype", name}})
        .label("to_" + name)
        .shapes(each({{13, 161}}))
        .fills(fills)
        .dtypes(from);
  }
  const std::vector<DType> others{i16, u16, u32, u64, i4, u4, e2m1, e8m0};
  cases.add("cast")
      .label("from_others")
      .shapes(each({{13, 161}}))
      .fills(Fill::whole_range)
      .dtypes(others);
  // These are defined only within their ranges.
  for (const DType to : others) {
    const std::string name(to_string(to));
    cases.add("cast", {{"dtype", name}})
        .label("to_" + name)
        .shapes(each({{13, 161}}))
        .fills(to == e2m1 ? Fill::gaussian(0, 3)
                          : Fill::uniform(to == e8m0 || !is_signed(to) ? 1 : -8, 7.9))
        .dtypes({f32, bf16});
  }
  cases.add("cast", {{"dtype", "e2m1"}})
      .label("ties_e2m1")
      .shapes(each({{67}}))
      .dtypes({f32})
      .as_written()
      .fills(Fill{"quarters",
                  [](const Fill::Element& e) { return static_cast<double>(e.index - 33) / 4; }});
}

void add_binary(Cases& cases) {
  const auto binary = [&](const char* op, const Attributes& attributes = {}) -> Case& {
    return cases.add(op, attributes)
        .shapes(elementwise_shapes())
        .shapes(broadcast_pairs())
        .sampled_shapes(every_broadcast({2, 3, 4, 17}))
        .fills(any_number());
  };
  for (const char* op : {"add", "sub", "mul", "div", "minimum", "maximum", "truncate_mod", "less",
                         "less_equal", "greater", "greater_equal"}) {
    binary(op).more_dtypes(integer_dtypes);
  }
  for (const char* op : {"add", "mul", "div", "maximum", "less"})
    cases.add(op)
        .label("rare_integers")
        .shapes(each({{13, 161}}))
        .dtypes(rare_integer_dtypes)
        .as_written();
  binary("atan2").fills(Fill::normal, Fill::small_integers, Fill::zeros, Fill::wide, Fill::special);
  for (const char* op : {"equal", "not_equal"}) {
    binary(op)
        .fills(Fill::small_integers, Fill::normal, Fill::near_one, Fill::zeros, Fill::special)
        .more_dtypes(integer_dtypes);
  }
  binary("pow").fills(positive_first());
  binary("axpby", {{"alpha", 0.3}, {"beta", -1.7}});
  for (const char* op : {"logical_and", "logical_or", "logical_xor"}) {
    binary(op).dtypes({boolean}).fills(Fill::normal, Fill::zeros, Fill::ones);
  }
  cases.add("logical_not").shapes(elementwise_shapes()).dtypes({boolean});
  cases.add("add").label("huge").dtypes({f32}).huge_shapes({{{32771, 32771}, {32771}}});
}

void add_bit_operations(Cases& cases) {
  const auto on_bits = [&](const char* op) -> Case& {
    return cases.add(op)
        .shapes(elementwise_shapes())
        .dtypes({i32, i8, u8, i16, u16, u32})
        .fills(Fill::whole_range, Fill::normal, Fill::special);
  };
  on_bits("bitwise_not").more_dtypes({i64});
  for (const char* op : {"bitwise_and", "bitwise_or", "bitwise_xor"})
    on_bits(op).shapes(broadcast_pairs()).more_dtypes({i64, u64, u4});
  const Fill counts{"counts", [](const Fill::Element& e) {
                      return static_cast<double>(e.bits % format_of(e.dtype).bits);
                    }};
  on_bits("shift_left").pin(1, counts);
  on_bits("shift_right").pin(1, counts).more_dtypes({i64, u64});
}

void add_many_operands(Cases& cases) {
  cases.add("select")
      .shapes(elementwise_shapes())
      .shapes({{{5, 1}, {1, 33}, {}}, {{}, {5, 33}, {33}}, {{2, 1, 7}, {3, 1}, {2, 3, 7}}})
      .fills(Fill::normal, Fill::whole_range, Fill::special)
      .pin(0, boolean, Fill::binary(0.5))
      .more_dtypes({i32, i64, u8});
  const auto softsign = [](const Value& x) {
    const Value own = input("x", x.dtype(), x.shape());
    return call_function("softsign", Graph({own}, {own / (1 + abs(own))}), {x});
  };
  cases.add("function", softsign).shapes(elementwise_shapes()).fills(Fill::normal, Fill::wide);
  cases.add("dropout", {{"keep_probability", 0.7}})
      .shapes(elementwise_shapes())
      .fills(any_number())
      .pin(1, boolean, Fill::binary(0.7));
  cases.add("add_n")
      .shapes(each(elementwise_shapes(), [](const Shape& s) { return Shapes(3, s); }))
      .shapes({{{5, 33}}, Shapes(12, {67})})
      .fills(summands())
      .more_dtypes({i32});
}

void add_backward(Cases& cases) {
  for (const char* op : {"relu_grad", "gelu_grad"}) {
    cases.add(op).shapes(elementwise_shapes()).fills(any_number()).pin(1, Fill::normal);
  }
  const auto with_dz = [](ShapeList list) {
    for (Shapes& s : list) s = {s[0], s.back(), broadcast_shapes(s[0], s.back())};
    return list;
  };
  for (const char* op : {"minimum_grad", "maximum_grad"}) {
    cases.add(op)
        .shapes(elementwise_shapes())
        .shapes(with_dz(broadcast_pairs()))
        .fills(Fill::small_integers, Fill::normal, Fill::ones, Fill::wide)
        .pin(2, Fill::normal);
    for (const char* wanted : {"dx", "dy"}) {
      cases.add(op, {{"wanted", wanted}})
          .label(wanted)
          .sampled_shapes(with_dz(every_broadcast({3, 4, 17})))
          .fills(Fill::normal, Fill::small_integers)
          .pin(2, Fill::normal);
    }
  }
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  add_unary(cases);
  add_casts(cases);
  add_binary(cases);
  add_bit_operations(cases);
  add_many_operands(cases);
  add_backward(cases);
}

}  // namespace opdiff
