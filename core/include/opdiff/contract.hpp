#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "opdiff/tensor.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

/// Extra error that one op may have over part of its domain. See docs/contracts.md.
struct Allowance {
  /// Both ends are included.
  struct Interval {
    double low = 0;
    double high = 0;
    bool operator==(const Interval&) const = default;
  };

  std::string op;
  std::vector<DType> dtypes;       ///< of the operand; empty for all
  std::size_t operand = 0;         ///< the operand that `input` is about
  std::optional<Interval> input;   ///< only results that depend on an input in here
  std::optional<Interval> result;  ///< only results whose right value is in here
  double ulps = 0;
  double ulps_per_input = 0;  ///< times the magnitude of the input
  double absolute = 0;
  bool anything = false;  ///< any result at all, NaN included

  bool operator==(const Allowance&) const = default;
};

/// The liberties that honest fused kernels take. Each includes those before it.
enum class Grade : std::uint8_t {
  strict,  ///< only the result that a node stores is rounded to 16 bits
  /// A bias may start a product's accumulator, and 16-bit products may run on tensor cores.
  accumulators,
  operands,  ///< in a 16-bit graph, the operands of a product may be rounded to 16 bits
  products   ///< and so may the result of a matrix product
};

/// Each group of elements is scaled so that its largest magnitude fills `dtype`, and is rounded.
struct Quantisation {
  DType dtype = DType::i8;
  std::int64_t group = 0;  ///< how many elements, along the axis that is summed; 0 for all

  bool operator==(const Quantisation&) const = default;
};

struct ContractScope;

/// What a backend promises of its arithmetic. The oracle derives every bound from it.
struct Contract {
  using Ulps = std::map<std::string, double, std::less<>>;

  std::string name = "the default contract";

  /// OpenCL C's table, for f32 or f64.
  static const Ulps& default_ulps(DType dtype);

  /// The largest error of each function, in ULPs from the exact value. A function that is not
  /// listed is correctly rounded.
  Ulps ulps_f32 = default_ulps(DType::f32);
  Ulps ulps_f64 = default_ulps(DType::f64);
  std::vector<Allowance> allowances;

  /// Whether f16 and bf16 are computed, or summed, in their own type and not in f32.
  bool narrow_arithmetic = false;
  bool narrow_sums = false;
  /// The significand bits that an f32 matrix product keeps of its operands: 11 for TF32.
  int matmul_bits = 24;
  /// The operand dtypes whose matrix products truncate as they add, as tensor cores do.
  std::vector<DType> truncating_matmul;
  bool rounds_to_nearest = true;
  /// Whether subnormals of the compute type may be read, or written, as zero.
  bool flushes_subnormals = true;
  /// If not, a result that depends on a NaN may be anything.
  bool propagates_nan = true;
  bool keeps_sign_of_zero = true;
  /// Whether a second run gives the same bits.
  bool deterministic = true;
  /// For block-scaled storage: each stored tensor is rounded to a grid of at most this step.
  double absolute_step = 0;
  /// Whether a NaN that a unary op makes of a NaN has the same payload. Sweeps check it.
  bool keeps_nan_payload = false;

  /// The widest grade that is accepted. A result says which one it needed.
  Grade grade = Grade::products;
  /// Whether a convolution with stride 1 may use Winograd's algorithm.
  bool winograd = false;
  /// The significand bits that a product of fp8 operands keeps as it adds: 14 on Hopper and Ada.
  int fp8_accumulator_bits = 24;
  /// A narrower float to which each op may round its operands and results, as a table does.
  std::optional<DType> rounds_to;
  /// How a matrix product with quantised weights may quantise its other operand.
  std::optional<Quantisation> activations;
  /// Other contracts, for some ops or nodes. The first that names a node holds for it.
  std::vector<ContractScope> scopes;

  bool operator==(const Contract& other) const;
};

/// A contract for part of a graph. The allowances of the whole graph's contract hold there too.
struct ContractScope {
  std::vector<std::string> ops;
  std::vector<std::size_t> nodes;  ///< indices into the nodes of the graph that is judged
  /// As a graph file or a model names them. `runner judge` turns these into `nodes`.
  std::vector<std::string> node_names;
  Contract contract;

  bool operator==(const ContractScope&) const = default;
};

inline bool Contract::operator==(const Contract&) const = default;

}  // namespace opdiff
#pragma GCC visibility pop
