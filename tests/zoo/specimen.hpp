#pragma once

// A specimen is a backend with one kernel of its own, and a switch for one fault. See
// docs/developing.md.

#include "opdiff/backend.hpp"
#include "tests/zoo/kernels.hpp"

namespace opdiff::zoo {

struct Specimen;

/// What a result names among its libraries once a specimen's own kernel has run.
inline constexpr const char* own_library = "zoo";

/// Runs the specimen's kernel where it fits, and leaves other ops to the cpu backend.
std::unique_ptr<Backend> host_backend(const Specimen& specimen, bool faulty);

struct Traits {
  /// The nodes that the kernel computes in one launch, if not just the case's op.
  std::vector<std::string> nodes;
  /// What it takes as its first operand.
  std::vector<DType> dtypes{DType::f32, DType::f16, DType::bf16};
  /// Whether it has a kernel for this graph of those nodes. A pool must also be a plain one.
  std::function<bool(const Graph&)> takes = [](const Graph&) { return true; };
  bool has_threads = false;
  bool keeps_subnormals = false;
  /// Whether only `Level::huge` can show the fault.
  bool huge = false;
  /// For a fault that lies in the backend around the kernel.
  std::function<std::unique_ptr<Backend>(const Specimen&, bool faulty)> backend = host_backend;
};

struct Specimen {
  std::string kind;
  std::string plant;  ///< what the switch does
  std::string op;     ///< the name of the cases that it meets
  std::function<void(const Call&)> kernel;
  std::string cause;  ///< empty where it depends on the trial that comes first
  Traits traits;
};

using Specimens = std::vector<Specimen>;

inline constexpr const char* unwritten = "unwritten output";
inline constexpr const char* stray_write = "write out of bounds";
inline constexpr const char* poison_read = "poison read";
inline constexpr const char* beyond_bound = "beyond the bound";
inline constexpr const char* wrong_special = "wrong special value";

Specimens layout_faults();
Specimens shape_faults();
Specimens memory_faults();
Specimens concurrency_faults();
Specimens value_faults();
Specimens gradient_faults();
Specimens fused_faults();
Specimens quantised_faults();
Specimens row_faults();
/// Here the switch picks between two kernels that are both right.
Specimens valid_subgradients();

}  // namespace opdiff::zoo
