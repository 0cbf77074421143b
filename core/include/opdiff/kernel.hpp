#pragma once

// Checks one kernel, with no `Backend`. See docs/embedding.md.

#include "opdiff/check.hpp"

namespace opdiff {
struct KernelData;
}  // namespace opdiff

#pragma GCC visibility push(default)
namespace opdiff {

/// A tensor as a kernel gets it. Strides and offset count elements, not bytes.
struct TensorView {
  DType dtype = DType::f32;
  Shape shape;
  Shape strides;
  void* buffer = nullptr;   ///< host memory, CUDA device memory, or a `cl_mem`
  std::int64_t offset = 0;  ///< of the first element in `buffer`
  void* queue = nullptr;    ///< a `cudaStream_t` or a `cl_command_queue` for the work

  /// The first element, in host or CUDA memory. Throws `Error` if `T` has another size.
  template <class T>
  T* data() const {
    return static_cast<T*>(first_element(sizeof(T)));
  }
  std::int64_t count() const;
  /// The tensor as a matrix: the last axis is a row, and the others count the rows.
  std::int64_t rows() const;
  std::int64_t columns() const;
  /// Throws `Error` if the rows are not evenly spaced. Up to `Layouts::rows`, they are.
  std::int64_t row_stride() const;

 private:
  void* first_element(std::size_t element_size) const;
};

/// The layouts that a kernel takes. Each includes those before it.
enum class Layouts : std::uint8_t {
  aligned,   ///< row-major with no gaps, from a multiple of 64 bytes
  dense,     ///< the same from any element
  rows,      ///< rows with no gaps in them, `row_stride()` apart
  positive,  ///< any strides above zero
  any        ///< zero and negative strides too
};

class Kernel {
 public:
  /// `graph` takes a `Value` for each input, and gives what should come of them, as one or many.
  /// `forward` takes a `TensorView` for each input and then each output, and calls the kernel.
  template <class Build, class Run>
  Kernel(const std::string& name, Build graph, Run forward)
      : Kernel(Cases().add(name, graph), unpacked(forward, std::make_index_sequence<1>{})) {}

  /// `run` takes the inputs, the outputs, the upstream gradient of each float output, and then
  /// the gradient of each float input, which it writes.
  template <class Run>
  Kernel& backward(Run run) {
    return set_backward(unpacked(run, std::make_index_sequence<1>{}));
  }

  /// By default f32.
  Kernel& dtypes(std::vector<DType> list);
  /// By default `Layouts::dense`.
  Kernel& layouts(Layouts taken);
  /// It may be given an input's memory for its output, if its graph is one op that allows that.
  Kernel& in_place();
  /// Its tensors lie in the memory of this built-in backend: "cuda", "opencl", "opencl:1".
  Kernel& on(std::string backend);
  Kernel& contract(Contract promised);

  /// These replace what opdiff would choose.
  Kernel& shapes(const ShapeList& list);
  Kernel& fills(std::vector<Fill> list);
  /// This input has a dtype or a fill of its own: indices, a mask, a variance.
  Kernel& pin(std::size_t input, DType dtype);
  Kernel& pin(std::size_t input, const Fill& fill);

  /// Throws `Error` if the parts do not fit each other. An exception from the kernel is a failure.
  CheckResult check(const CheckOptions& options = {}) const;

  Kernel(const Kernel& other);
  Kernel& operator=(const Kernel& other);
  ~Kernel();

 private:
  friend struct KernelData;
  struct Call {
    std::size_t views = 0;
    std::function<void(const std::vector<TensorView>&)> run;
  };

  template <std::size_t>
  using View = const TensorView&;

  template <class Run, std::size_t... I>
  static Call unpacked(Run run, std::index_sequence<I...>) {
    if constexpr (std::is_invocable_v<Run&, View<I>...>) {
      return {sizeof...(I), [run](const std::vector<TensorView>& v) mutable { run(v[I]...); }};
    } else if constexpr (sizeof...(I) < 32) {
      return unpacked(run, std::make_index_sequence<sizeof...(I) + 1>{});
    } else {
      static_assert(sizeof(Run) == 0, "a kernel's function takes TensorViews, and at most 32");
    }
  }

  Kernel(const Case& what, Call forward);
  Kernel& set_backward(Call call);

  std::unique_ptr<KernelData> data_;
};

}  // namespace opdiff
#pragma GCC visibility pop
