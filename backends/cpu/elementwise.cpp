#include "backends/cpu/view.hpp"

namespace opdiff::cpu {
namespace {

template <class T>
std::vector<T> operand(const Call& call, std::size_t index, std::int64_t first,
                       std::int64_t count) {
  const View& view = call.in[index];
  return view.as(view.layout.broadcast_to(call.out.shape())).load<T>(first, count);
}

/// Stores `f` of the operands, which are read as the type that operand `typed` is computed in.
template <std::size_t Arity, class Function>
void map(const Call& call, Function f, std::size_t typed = 0) {
  in_type_of(call.in[typed].dtype, [&]<class T>(T) {
    in_chunks(call.out.count(), [&](std::int64_t first, std::int64_t count) {
      std::array<std::vector<T>, Arity> in;
      for (std::size_t k = 0; k < Arity; ++k) in[k] = operand<T>(call, k, first, count);
      for (std::int64_t i = 0; i < count; ++i) {
        in[0][i] = static_cast<T>(std::apply([&](const auto&... x) { return f(x[i]...); }, in));
      }
      call.out.store(first, in[0]);
    });
  });
}

template <class Function>
Kernel unary(Function) {
  return [](const Call& call) { map<1>(call, Function{}); };
}

template <class Function>
Kernel binary(Function) {
  return [](const Call& call) { map<2>(call, Function{}); };
}

template <class Function>
Kernel on_bits(Function) {
  return binary([](auto a, auto b) {
    return Function{}(static_cast<std::int64_t>(a), static_cast<std::int64_t>(b));
  });
}

// An integer divided by zero is not defined; it only must not trap.
constexpr auto divide = []<class T>(T a, T b) {
  return std::is_integral_v<T> && b == 0 ? 0 : a / b;
};
constexpr auto truncate_mod = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
};

}  // namespace

Kernels elementwise_kernels() {
  return {
      {"neg", unary([](auto x) { return -x; })},
      {"abs", unary([](auto x) { return std::abs(x); })},
      {"exp", unary([](auto x) { return std::exp(x); })},
      {"expm1", unary([](auto x) { return std::expm1(x); })},
      {"log", unary([](auto x) { return std::log(x); })},
      {"log1p", unary([](auto x) { return std::log1p(x); })},
      {"sqrt", unary([](auto x) { return std::sqrt(x); })},
      {"rsqrt", unary([](auto x) { return 1 / std::sqrt(x); })},
      {"reciprocal", unary([](auto x) { return divide(decltype(x){1}, x); })},
      {"sin", unary([](auto x) { return std::sin(x); })},
      {"cos", unary([](auto x) { return std::cos(x); })},
      {"tanh", unary([](auto x) { return std::tanh(x); })},
      {"asin", unary([](auto x) { return std::asin(x); })},
      {"acos", unary([](auto x) { return std::acos(x); })},
      {"atan", unary([](auto x) { return std::atan(x); })},
      {"sinh", unary([](auto x) { return std::sinh(x); })},
      {"cosh", unary([](auto x) { return std::cosh(x); })},
      {"asinh", unary([](auto x) { return std::asinh(x); })},
      {"acosh", unary([](auto x) { return std::acosh(x); })},
      {"atanh", unary([](auto x) { return std::atanh(x); })},
      {"erf", unary([](auto x) { return std::erf(x); })},
      {"floor", unary([](auto x) { return std::floor(x); })},
      {"ceil", unary([](auto x) { return std::ceil(x); })},
      {"round", unary([](auto x) { return std::nearbyint(x); })},
      {"cast", unary([](auto x) { return x; })},
      {"add", binary(Add{})},
      {"sub", binary(Wrapping<std::minus<>>{})},
      {"mul", binary(Multiply{})},
      {"div", binary(divide)},
      {"truncate_mod", binary(truncate_mod)},
      {"pow", binary([](auto a, auto b) { return std::pow(a, b); })},
      {"bitwise_and", on_bits(std::bit_and<>{})},
      {"bitwise_or", on_bits(std::bit_or<>{})},
      {"bitwise_xor", on_bits(std::bit_xor<>{})},
      {"shift_left", on_bits([](std::int64_t a, std::int64_t b) { return a << (b & 63); })},
      {"shift_right", on_bits([](std::int64_t a, std::int64_t b) { return a >> (b & 63); })},
      {"minimum", binary(smaller)},
      {"maximum", binary(larger)},
      {"equal", binary(std::equal_to<>{})},
      {"not_equal", binary(std::not_equal_to<>{})},
      {"less", binary(std::less<>{})},
      {"less_equal", binary(std::less_equal<>{})},
      {"greater", binary(std::greater<>{})},
      {"greater_equal", binary(std::greater_equal<>{})},
      {"select",
       [](const Call& call) {
         map<3>(call, [](auto c, auto a, auto b) { return c != 0 ? a : b; }, 1);
       }},
  };
}

}  // namespace opdiff::cpu
