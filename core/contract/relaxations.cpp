#include "contract/contracts.hpp"
#include "graph/rebuild.hpp"
#include "tensor/number.hpp"

namespace opdiff {
namespace {

template <DType Wanted>
bool has(const Graph& graph) {
  return std::ranges::count(graph.types(), Wanted, &Type::dtype) > 0;
}
bool has_floats(const Graph& graph) {
  return std::ranges::any_of(graph.types(), is_float, &Type::dtype);
}
bool multiplies_f32(const Graph& graph) {
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    if (graph.type(id).dtype == DType::f32 && !graph.type(id).shape.empty())
      return uses_op(graph, "matmul");
  }
  return false;
}
bool multiplies_halves(const Graph& graph) {
  return (has<DType::f16>(graph) || has<DType::bf16>(graph)) && uses_op(graph, "matmul");
}

bool multiplies_fp8(const Graph& graph) {
  return std::ranges::any_of(graph.types(), is_tiny_float, &Type::dtype) &&
         uses_op(graph, "matmul");
}

bool multiplies_quantised(const Graph& graph) {
  return std::ranges::any_of(graph.types(), is_quantised_type, &Type::dtype) &&
         uses_op(graph, "matmul");
}

template <DType To, int Group>
void quantise_activations(Contract& contract) {
  contract.activations = {To, Group};
}

bool convolves(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const Node& node) { return node.name().starts_with("conv2d"); });
}

bool never(const Graph&) { return false; }

void narrow_sums(Contract& contract) { contract.narrow_sums = true; }
void narrow_all(Contract& contract) { contract.narrow_sums = contract.narrow_arithmetic = true; }

bool has_functions(const Graph& graph) {
  return std::ranges::any_of(Contract{}.ulps_f32,
                             [&](const auto& entry) { return uses_op(graph, entry.first); });
}

void truncate(Contract& contract, DType dtype) {
  if (std::ranges::count(contract.truncating_matmul, dtype) == 0)
    contract.truncating_matmul.push_back(dtype);
}

/// Only tensor cores take such operands, and they truncate as they add.
template <int Bits>
void shorten_operands(Contract& contract) {
  contract.matmul_bits = std::min(contract.matmul_bits, Bits);
  truncate(contract, DType::f32);
}

/// What GPUs' special function units give, as the CUDA guide lists it for the intrinsics.
void approximate(Contract& contract) {
  const std::vector<DType> dtypes{DType::f32, DType::f16, DType::bf16};
  const Allowance::Interval turn{-3.1416, 3.1416};
  for (const Allowance& allowance : std::vector<Allowance>{
           {.op = "exp", .dtypes = dtypes, .ulps_per_input = 1.173},
           {.op = "log", .dtypes = dtypes, .input = {{0.5, 2}}, .absolute = 0x1p-21},
           {.op = "sin", .dtypes = dtypes, .input = turn, .absolute = 0x1p-21},
           {.op = "cos", .dtypes = dtypes, .input = turn, .absolute = 0x1p-21}}) {
    if (std::ranges::count(contract.allowances, allowance) == 0)
      contract.allowances.push_back(allowance);
  }
  contract.ulps_f32["tanh"] = std::max(contract.ulps_f32["tanh"], 0x1p13);
}

}  // namespace

Contract Relaxation::applied_to(Contract contract) const {
  const Contract before = contract;
  change(contract);
  for (ContractScope& scope : contract.scopes) change(scope.contract);
  if (contract != before) contract.name += std::string(", with ") + words;
  return contract;
}

std::span<const Relaxation> relaxations() {
  static const std::vector<Relaxation> all{
      {"flush", "subnormals flushed to zero", [](Contract& c) { c.flushes_subnormals = true; },
       has_floats},
      {"unsigned-zero", "zeros of either sign", [](Contract& c) { c.keeps_sign_of_zero = false; },
       has_floats, true},
      {"no-nan", "NaN that does not propagate", [](Contract& c) { c.propagates_nan = false; },
       has_floats, true},
      {"tf32", "TF32 operands", shorten_operands<11>, multiplies_f32},
      {"winograd", "Winograd's convolution", [](Contract& c) { c.winograd = true; }, convolves},
      {"fp8-accumulators", "the 14-bit accumulators of fp8 tensor cores",
       [](Contract& c) { c.fp8_accumulator_bits = std::min(c.fp8_accumulator_bits, 14); },
       multiplies_fp8},
      {"tensor-cores", "the truncating accumulators of tensor cores",
       [](Contract& c) {
         truncate(c, DType::f16);
         truncate(c, DType::bf16);
       },
       multiplies_halves},
      {"q8-activations", "activations quantised to i8 in groups of 32",
       quantise_activations<DType::i8, 32>, multiplies_quantised},
      {"int8-activations", "activations quantised to i8 by rows",
       quantise_activations<DType::i8, 0>, multiplies_quantised},
      {"fp8-activations", "activations quantised to e4m3 by rows",
       quantise_activations<DType::e4m3, 0>, multiplies_quantised},
      {"fast-functions", "fast approximate functions", approximate, has_functions},
      {"truncation", "rounding toward zero", [](Contract& c) { c.rounds_to_nearest = false; },
       has_floats},
      {"f16-sums", "f16 sums", narrow_sums, has<DType::f16>},
      {"bf16-sums", "bf16 sums", narrow_sums, has<DType::bf16>},
      {"f16-arithmetic", "f16 arithmetic", narrow_all, has<DType::f16>},
      {"bf16-arithmetic", "bf16 arithmetic", narrow_all, has<DType::bf16>},
      {"bf16-operands", "bf16 operands", shorten_operands<8>, multiplies_f32},
      {"f16-rounding", "operands and results rounded to f16",
       [](Contract& c) { c.rounds_to = DType::f16; }, never},
      {"bf16-rounding", "operands and results rounded to bf16",
       [](Contract& c) { c.rounds_to = DType::bf16; }, never},
      {"strict", "the strict grade", [](Contract& c) { c.grade = Grade::strict; }, never},
  };
  return all;
}

}  // namespace opdiff
