// A step's noise comes from its own interval around exact operands, so that whatever a contract or
// a known issue allows there, it allows here too. Only matrix products have a model of their own.

#include "oracle/noise/sources.hpp"

#include "oracle/orders.hpp"
#include "oracle/summation.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

using Step = Plan::Step;

/// Members are computed in f64, so the noise of f64 itself has to be coarser than it really is.
constexpr double f64_coarsening = 0x1p12;
/// The likely bound of a sum lies this many deviations out.
constexpr double deviations_of_a_bound = 5;
/// Kernels that keep 16-bit sums most often keep only those of a few parts so, as split-K does.
constexpr double usual_narrow_sums = 64;

/// Numbers as the rules take them. They compute in f32 where the tensor is narrower.
Ranges as_points(const Ranges& x, bool widens) {
  return {
      widens ? compute_type(x.dtype) : x.dtype, x.shape,
      points_of(DType::f64, reinterpret_cast<const std::byte*>(numbers_of(x)), x.elements.size())};
}

/// Empty if all are points.
Elements radii_of(const Elements& x) {
  if (x.planes().are_points() && !x.has_flag(Planes::nan_flag)) return {};
  Elements radii = Elements::numbers(x.size());
  double* to = numbers_of(radii);
  bool any = false;
  const Planes p = x.planes();
  const bool are_usual = x.are_all_usual();
  for (std::size_t i = 0; i < x.size(); ++i) {
    to[i] = std::max(p.value[i] - p.low[i], p.high[i] - p.value[i]);
    if (p.low[i] == p.high[i]) to[i] = 0;
    if (!are_usual || !std::isfinite(p.value[i])) {
      const Range r = p.get(i);
      if (r.low != r.high && !std::isfinite(r.value)) to[i] = infinity;
      if (r.may_be_nan) to[i] = not_a_number;
    }
    any = any || to[i] != 0;
  }
  return any ? radii : Elements{};
}

void scale(Elements& x, double factor) {
  for (double& number : std::span(numbers_of(x), x.size())) number *= factor;
}

/// Whether a primitive's result is one of its operands, or a whole number near one.
bool keeps_its_dtype_exactly(const Step& step) {
  static const std::set<std::string_view> choices{"neg", "abs", "minimum", "maximum",
                                                  "max", "min", "order"};
  return step.only_moves() || choices.contains(step.node->name()) || is_jump(step);
}

/// The drift of real sums, for the rows whose first sums drift more than chance explains. Only
/// rows and columns that both have a pattern do that. An accumulator that truncates also loses more
/// than its usual bias where small terms of one sign follow a large one.
void add_drift(Operands x, const Format& format, double truncation, NoiseSource& source) {
  constexpr std::size_t sample = 16;
  const Shape& shape = source.right.shape;
  const Shape batch = batch_of(shape);
  const Layout lefts = matrices_of(*x[0], batch);
  const Layout rights = matrices_of(*x[1], batch);
  const std::size_t m = shape[batch.size()];
  const std::size_t k = x[0]->shape.back();
  const std::size_t n = shape.back();
  const bool is_small = source.size.size() * k <= std::size_t{1} << 26;
  std::vector<double> drift(n);
  for (std::size_t row = 0; row * n < source.size.size(); ++row) {
    const std::span a(numbers_of(*x[0]) + (((lefts.position(row / m) * m) + (row % m)) * k), k);
    const double* b = numbers_of(*x[1]) + (rights.position(row / m) * k * n);
    double* size = numbers_of(source.size) + (row * n);
    double* bias = numbers_of(source.bias) + (row * n);
    const std::size_t tried = std::min(n, sample);
    // The whole loss is then two deviations.
    const auto simulate_loss = [&](std::size_t count) {
      simulate_truncation(a, b, n, count, 2 * truncation, drift.data());
      bool is_larger = false;
      for (std::size_t j = 0; j < count; ++j) {
        if (!(drift[j] / 2 > std::max(std::abs(bias[j]), size[j]))) continue;
        bias[j] = std::copysign(drift[j] / 2, bias[j]);
        is_larger = true;
      }
      return is_larger;
    };
    if (truncation > 0 && (is_small || simulate_loss(tried))) simulate_loss(n);
    if (!is_small) {
      simulate_drift(a, b, n, tried, format, drift.data());
      if (std::equal(size, size + tried, drift.begin(),
                     [](double s, double x) { return x < 2 * s; }))
        continue;
    }
    simulate_drift(a, b, n, n, format, drift.data());
    for (std::size_t j = 0; j < n; ++j) {
      size[j] += drift[j];
      bias[j] += std::copysign(drift[j], bias[j]);
    }
  }
}

NoiseSource source_of_product(const Step& step, Operands x, DType dtype) {
  NoiseSource source{matrix_products(*x[0], *x[1], Product::Terms::as_they_are)};
  if (!is_float(dtype)) return source;
  const Contract& contract = *step.setting.contract;
  const Format& format = Summation(step.setting, dtype).arithmetic().format;
  const auto k = static_cast<double>(x[0]->shape.back());
  const double u = format.unit_roundoff * (dtype == DType::f64 ? f64_coarsening : 1);
  const bool few = format.precision < 24 && step.setting.sums == Sums::quick;
  const double chance = 3 / deviations_of_a_bound *
                        std::sqrt(1 + (few ? std::min(k, usual_narrow_sums) : k)) *
                        std::max(u, step.setting.truncation);
  const double truncation =
      k * std::max(step.setting.truncation, contract.rounds_to_nearest ? 0 : 4 * u);
  const bool shortens =
      dtype == DType::f32 && step.setting.f32_means == DType::f32 && contract.matmul_bits < 24;
  const double operand_step = shortens ? std::ldexp(2.0, -contract.matmul_bits) : 0;
  const double underflow = k * format_of(compute_type(dtype)).least_normal;

  source.size = matrix_products(*x[0], *x[1], Product::Terms::squares).elements;
  const bool drifts = step.setting.sums != Sums::quick && dtype != DType::f64;
  if (truncation + operand_step > 0 || drifts) source.bias = Elements::numbers(source.size.size());
  for (std::size_t i = 0; i < source.size.size(); ++i) {
    const double v = numbers_of(source.right)[i];
    double& size = numbers_of(source.size)[i];
    const double norm = std::sqrt(size);
    size = (chance * (std::abs(v) + norm)) +
           (((0.05 * truncation) + (0.45 * operand_step)) * norm) + (norm > 0 ? underflow : 0) +
           (contract.absolute_step / 2);
    if (!(std::sqrt(k) * norm < format.largest) || (norm == 0 && v != 0)) size = not_a_number;
    if (source.bias.empty()) continue;
    // Terms of one sign all lose by truncation in the same direction.
    const double alike = norm > 0 ? std::min(1.0, 1.6 * std::abs(v) / (std::sqrt(k) * norm)) : 0;
    numbers_of(source.bias)[i] =
        v * ((truncation * (0.04 + (0.16 * alike))) + (0.72 * operand_step));
  }
  if (drifts) add_drift(x, format, step.setting.truncation, source);
  return source;
}

/// How a step's interval divides into noise.
void weigh(const Step& step, DType dtype, NoiseSource& source) {
  const Contract& contract = *step.setting.contract;
  const auto terms =
      static_cast<double>(step.is_primitive() ? terms_of(*step.graph, *step.node) : step.terms);
  if (step.kind == Step::Kind::allowance) {
    source.own = source.shared = 0.7;
    return;
  }
  if (terms > 0) {
    const bool is_quick = step.setting.sums == Sums::quick;
    const bool few = is_quick && Summation(step.setting, dtype).arithmetic().format.precision < 24;
    source.own =
        std::sqrt(few ? std::min(1.0, usual_narrow_sums / terms) : 1) / deviations_of_a_bound;
    // Neighbours in a scan share their errors.
    if (!is_quick || step.node->name() == "cumsum" || !contract.rounds_to_nearest)
      source.shared = source.own;
  } else if (contract.ulps_f32.contains(step.node->name()) || step.node->name().ends_with("prod") ||
             !contract.rounds_to_nearest) {
    source.own = source.shared = 0.5;
  }
  if (dtype == DType::f64) scale(source.size, f64_coarsening);
}

/// A factor may be distributed over `x - statistic`, which rounds `x` once more.
void add_centring(const Ranges& x, NoiseSource& source) {
  if (source.size.empty()) source.size = Elements::zeros(source.right.elements.size());
  const Elements all = x.broadcast_to(source.right.shape);
  const double u = format_of(compute_type(x.dtype)).unit_roundoff;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const double magnitude = std::abs(numbers_of(all)[i]);
    if (magnitude < infinity) numbers_of(source.size)[i] += 2 * u * magnitude;
  }
}

NoiseSource source_of_interval(Step step, Operands right, bool are_exact, const Type& type) {
  const bool converts = step.is("cast");
  // The rules would round an operand that is a point, and not those that its members stand for.
  const bool widens = !(converts && are_exact) && step.kind != Step::Kind::allowance;
  if (widens && !converts && is_half(type.dtype)) step.setting.f32_means = type.dtype;
  step.setting.jumps = Jumps::open;

  std::vector<Ranges> points;
  for (const Ranges* x : right) points.push_back(as_points(*x, widens));
  std::vector<const Ranges*> operands;
  for (const Ranges& x : points) operands.push_back(&x);
  Ranges result{widens ? compute_type(type.dtype) : type.dtype, type.shape};
  if (converts && !are_exact && is_float(type.dtype)) {
    result.elements = points[0].elements;
    const Format& f32 = format_of(DType::f32);
    if (points[0].dtype != DType::f32 && type.dtype != DType::f64)
      widen_by(points[0], f32.unit_roundoff, f32.least_normal, result);
  } else {
    take_step(step, operands, result);
  }

  NoiseSource source{{type.dtype, type.shape,
                      step.is_primitive() ? values_of(result.elements) : right.back()->elements}};
  // These have rules of their own for the members.
  if (!step.is("either") && !step.is("order")) source.size = radii_of(result.elements);
  // Where a NaN has left a whole row free, the intervals decide.
  for (std::size_t i = 0; step.is("order") && i < result.elements.size(); ++i) {
    const Range range = result.elements[i];
    if (range.may_be_nan && range.low < range.high && !range.is_finite())
      numbers_of(source.right.elements)[i] = not_a_number;
  }
  if (step.centres && step.is_primitive() && is_float(type.dtype)) add_centring(*right[0], source);
  weigh(step, type.dtype, source);
  return source;
}

/// The right values alone.
Elements values_of_step(const Step& step, Operands right, const Type& type) {
  if (!step.is_primitive() || (step.is("cast") && is_float(type.dtype)))
    return right.back()->elements;
  if (step.is("either")) return right[0]->broadcast_to(type.shape);
  if (step.is("matmul"))
    return matrix_products(*right[0], *right[1], Product::Terms::as_they_are).elements;
  if (step.node->op->kind == Op::Kind::elementwise && is_float(type.dtype) && !step.is("select"))
    return function_values(step.node->name(), right, type.shape);
  Ranges result{compute_type(type.dtype), type.shape};
  take_step(step, right, result);
  return values_of(result.elements);
}

}  // namespace

Elements values_of(const Elements& x) {
  Elements copy = Elements::numbers(x.size());
  std::copy_n(numbers_of(x), x.size(), numbers_of(copy));
  return copy;
}

std::size_t salt_of(const Elements& right, double blocks) {
  std::uint64_t salt = 0;
  for (std::size_t i = 0; i < right.size() && blocks > 1; i += 1 + (right.size() / 37)) {
    const double x = numbers_of(right)[i];
    if (std::isnormal(x)) salt = random_bits(salt, std::bit_cast<std::uint64_t>(x));
  }
  return salt;
}

NoiseSource source_of_input(const Tensor& values, const Contract& contract) {
  Ranges x = exactly(values);
  NoiseSource source{{x.dtype, x.shape, values_of(x.elements)}};
  if (is_float(x.dtype) && contract.absolute_step > 0) {
    snap_to_grid(x, contract);
    source.size = radii_of(x.elements);
  }
  source.is_exact = source.size.empty();
  return source;
}

NoiseSource source_of_step(const Step& step, Operands right, bool are_exact, const Type& type,
                           bool is_noisy) {
  NoiseSource source;
  bool may_be_exact = are_exact;
  if (step.kind == Step::Kind::free_signs || step.kind == Step::Kind::narrowing ||
      step.kind == Step::Kind::winner) {
    source.right = *right.back();
  } else if (!is_noisy && (!are_exact || (step.is("matmul") && is_float(type.dtype)))) {
    source.right = {type.dtype, type.shape, values_of_step(step, right, type)};
    may_be_exact = false;
  } else if (step.is("matmul")) {
    source = source_of_product(step, right, type.dtype);
  } else {
    source = source_of_interval(step, right, are_exact, type);
  }
  if (step.kind == Step::Kind::narrowing) source.rounded_to = step.narrow;
  if (step.is_primitive() && compute_type(type.dtype) != type.dtype &&
      !keeps_its_dtype_exactly(step) && !(step.node->name() == "cast" && are_exact)) {
    source.rounded_to = type.dtype;
  }
  source.is_exact = may_be_exact && source.size.empty() && !source.rounded_to &&
                    !step.is("either") && !step.is("order");
  if (!is_noisy) source.size = {};
  return source;
}

}  // namespace opdiff
