#include "backends/kernels/source.hpp"

#include <fmt/format.h>

#include "embedded.hpp"

namespace opdiff::kernels {
namespace {

using Table = std::map<std::string_view, const char*>;

const char* find(const Table& table, std::string_view key) {
  const auto entry = table.find(key);
  return entry == table.end() ? nullptr : entry->second;
}

const Table expressions{{"neg", "-{0}"},
                        {"abs", "fabs({0})"},
                        {"exp", "exp({0})"},
                        {"expm1", "expm1({0})"},
                        {"log", "log({0})"},
                        {"log1p", "log1p({0})"},
                        {"sqrt", "sqrt({0})"},
                        {"rsqrt", "rsqrt({0})"},
                        {"reciprocal", "1 / {0}"},
                        {"sin", "sin({0})"},
                        {"cos", "cos({0})"},
                        {"tanh", "tanh({0})"},
                        {"asin", "asin({0})"},
                        {"acos", "acos({0})"},
                        {"atan", "atan({0})"},
                        {"sinh", "sinh({0})"},
                        {"cosh", "cosh({0})"},
                        {"asinh", "asinh({0})"},
                        {"acosh", "acosh({0})"},
                        {"atanh", "atanh({0})"},
                        {"erf", "erf({0})"},
                        {"floor", "floor({0})"},
                        {"ceil", "ceil({0})"},
                        {"round", "rint({0})"},
                        {"cast", "{0}"},
                        {"add", "{0} + {1}"},
                        {"sub", "{0} - {1}"},
                        {"mul", "{0} * {1}"},
                        {"div", "{0} / {1}"},
                        {"pow", "POW({0}, {1})"},
                        {"truncate_mod", "fmod({0}, {1})"},
                        {"bitwise_and", "{0} & {1}"},
                        {"bitwise_or", "{0} | {1}"},
                        {"bitwise_xor", "{0} ^ {1}"},
                        {"shift_left", "(i64)((u64){0} << ({1} & 63))"},
                        {"shift_right", "{0} >> ({1} & 63)"},
                        {"minimum", "{1} < {0} || {1} != {1} ? {1} : {0}"},
                        {"maximum", "{1} > {0} || {1} != {1} ? {1} : {0}"},
                        {"equal", "{0} == {1}"},
                        {"not_equal", "{0} != {1}"},
                        {"less", "{0} < {1}"},
                        {"less_equal", "{0} <= {1}"},
                        {"greater", "{0} > {1}"},
                        {"greater_equal", "{0} >= {1}"},
                        {"select", "{0} != 0 ? {1} : {2}"}};

// An integer divided by zero is not defined; it only must not trap.
const Table integer_expressions{{"abs", "{0} < 0 ? -{0} : {0}"},
                                {"div", "{1} == 0 ? 0 : {0} / {1}"},
                                {"truncate_mod", "{1} == 0 ? 0 : {0} % {1}"}};

const Table bodies{
    // n: elements
    {"copy", R"(
  EACH(i, n[0]) move(TENSOR(0), i, TENSOR(1), i);
)"},
    // n: results, terms in each. The planner defines START and JOIN.
    {"reduce_short", R"(
  EACH(row, n[0]) {
    T total = START;
    for (i64 i = 0; i < n[1]; ++i) {
      const T term = LOAD(TENSOR(0), row * n[1] + i);
      total = JOIN(total, term);
    }
    STORE(TENSOR(1), row, total);
  }
)"},
    {"reduce_long", R"(
  SHARED T partial[LANES];
  for (i64 row = GROUP; row < n[0]; row += GROUPS) {
    T total = START;
    for (i64 i = LANE; i < n[1]; i += LANES) {
      const T term = LOAD(TENSOR(0), row * n[1] + i);
      total = JOIN(total, term);
    }
    partial[LANE] = total;
    BARRIER();
    if (LANE == 0) {
      for (int i = 1; i < LANES; ++i) total = JOIN(total, partial[i]);
      STORE(TENSOR(1), row, total);
    }
    BARRIER();
  }
)"},
    // n: rows, terms in each
    {"scan", R"(
  EACH(row, n[0]) {
    T total = START;
    for (i64 i = row * n[1]; i < (row + 1) * n[1]; ++i) {
      total = JOIN(total, LOAD(TENSOR(0), i));
      STORE(TENSOR(1), i, total);
    }
  }
)"},
    // n: rows, elements in each, whether it descends, and 0 for values, 1 for indices or 2 for
    // ranks. A stable merge sort goes to and fro between the halves of each row's scratch memory.
    {"order", R"(
  EACH(row, n[0]) {
    const i64 count = n[1], base = row * count;
    GLOBAL i64* from = (GLOBAL i64*)m1 + 2 * base;
    GLOBAL i64* to = from + count;
    for (i64 i = 0; i < count; ++i) from[i] = i;
    for (i64 run = 1; run < count; run *= 2) {
      for (i64 start = 0; start < count; start += 2 * run) {
        const i64 middle = start + run < count ? start + run : count;
        const i64 end = middle + run < count ? middle + run : count;
        for (i64 i = start, j = middle, k = start; k < end; ++k) {
          bool second = i == middle;
          if (!second && j < end) {
            const T a = LOAD(TENSOR(0), base + from[n[2] != 0 ? i : j]);
            const T b = LOAD(TENSOR(0), base + from[n[2] != 0 ? j : i]);
            second = a < b || (b != b && a == a);
          }
          to[k] = second ? from[j++] : from[i++];
        }
      }
      GLOBAL i64* done = to;
      to = from;
      from = done;
    }
    for (i64 i = 0; i < count; ++i) {
      if (n[3] == 0) move(m0, p, base + from[i], TENSOR(2), base + i);
      if (n[3] != 0) store_l(TENSOR(2), base + (n[3] == 1 ? i : from[i]), n[3] == 1 ? from[i] : i);
    }
  }
)"},
    // n: results, M, N, K
    {"matmul", R"(
  EACH(i, n[0]) {
    const i64 row = i / n[2], column = row / n[1] * n[3] * n[2] + i % n[2];
    T total = 0;
    for (i64 k = 0; k < n[3]; ++k) {
      total += LOAD(TENSOR(0), row * n[3] + k) * LOAD(TENSOR(1), column + k * n[2]);
    }
    STORE(TENSOR(2), i, total);
  }
)"},
    // n: results, places on the axis, indices, elements after the axis
    {"gather", R"(
  EACH(i, n[0]) {
    const i64 place = place_of(load_l(TENSOR(1), i / n[3] % n[2]), n[1]);
    move(TENSOR(0), (i / n[3] / n[2] * n[1] + place) * n[3] + i % n[3], TENSOR(2), i);
  }
)"},
    // n: lines along the axis, then as for gather. One work-item has each line, so none races.
    {"scatter_add", R"(
  EACH(line, n[0]) {
    const i64 block = line / n[3], inner = line % n[3];
    GLOBAL T* sums = (GLOBAL T*)m3 + line * n[1];
    for (i64 i = 0; i < n[1]; ++i) sums[i] = LOAD(TENSOR(0), (block * n[1] + i) * n[3] + inner);
    for (i64 j = 0; j < n[2]; ++j) {
      const i64 place = place_of(load_l(TENSOR(1), j), n[1]);
      sums[place] += LOAD(TENSOR(2), (block * n[2] + j) * n[3] + inner);
    }
    for (i64 i = 0; i < n[1]; ++i) STORE(TENSOR(4), (block * n[1] + i) * n[3] + inner, sums[i]);
  }
)"}};

}  // namespace

std::string prelude(Language language) {
  return fmt::format("{}#define LANES {}\n#define TENSOR(k) m##k, p + k * {}\n\n{}\n",
                     language == Language::opencl ? opencl_text : cuda_text, lanes,
                     tensor_parameters, tensor_text);
}

const char* type_of(DType dtype) {
  return dtype == DType::f64 ? "double" : is_float(dtype) ? "float" : "i64";
}
char suffix_of(DType dtype) { return dtype == DType::f64 ? 'd' : is_float(dtype) ? 'f' : 'l'; }

std::string kernel_text(std::size_t tensors, const std::string& body, DType dtype) {
  std::string memories;
  for (std::size_t k = 0; k < tensors; ++k) memories += fmt::format(", Memory m{}", k);
  return fmt::format(
      "#define T {0}\n#define LOAD load_{1}\n#define STORE store_{1}\n"
      "KERNEL void {2}(Tensor parameters, i64 first{3}) {{\n"
      "  Tensor p = parameters + first, n = p + {4};{5}}}\n",
      type_of(dtype), suffix_of(dtype), kernel_name, memories, tensors * tensor_parameters, body);
}

const char* expression_of(std::string_view op, DType operand) {
  const char* special = is_float(operand) ? nullptr : find(integer_expressions, op);
  return special != nullptr ? special : find(expressions, op);
}

const char* body_of(std::string_view name) { return find(bodies, name); }

}  // namespace opdiff::kernels
