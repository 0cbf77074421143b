#pragma once

// A trial that is prepared once, to judge outputs that were computed elsewhere.

#include <iterator>

#include "opdiff/contract.hpp"
#include "opdiff/fill.hpp"
#include "opdiff/ops.hpp"
#include "opdiff/result.hpp"

namespace opdiff {
struct PreparedState;
}  // namespace opdiff

#pragma GCC visibility push(default)
namespace opdiff {

/// A tensor's elements in your own memory, row-major with no gaps. It does not own them.
class HostElements {
 public:
  /// From a `std::vector`, `std::span` or array, of the elements or of their bytes.
  template <class Range>
    requires std::is_trivially_copyable_v<
        std::remove_pointer_t<decltype(std::data(std::declval<const Range&>()))>>
  HostElements(const Range& range)
      : bytes_(std::as_bytes(std::span(std::data(range), std::size(range)))) {}
  /// Throws `Error` if the tensor has gaps or another order.
  HostElements(const Tensor& tensor);

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::span<const std::byte> bytes_;
};

/// Any number of threads may use one at the same time. Copies share their data.
class PreparedTrial {
 public:
  struct Argument {
    std::string name;
    bool is_output = false;
    /// What its buffer should hold before a run: an input's values, or the poison by which an
    /// unwritten output is known.
    Tensor values;
  };

  /// Of one output. All three are f64.
  struct Expected {
    Tensor value;
    Tensor low;
    Tensor high;
  };

  /// Every input is filled by `fill`.
  explicit PreparedTrial(const Graph& graph, const Fill& fill = Fill::normal,
                         std::uint64_t seed = 1, const Contract& contract = {});
  /// With your own values, which are copied, for each input that is not a constant.
  PreparedTrial(const Graph& graph, const std::vector<HostElements>& inputs,
                const Contract& contract = {});

  /// The inputs that are not constants, and then the outputs.
  const std::vector<Argument>& arguments() const;
  /// The right values, and the interval of each. `judge` also tests an output for honest noise.
  Expected expected(std::size_t output) const;
  /// Throws `Error` if the number or the size of the outputs is wrong.
  TrialResult judge(const std::vector<HostElements>& outputs) const;

 private:
  std::shared_ptr<const PreparedState> state_;
};

}  // namespace opdiff
#pragma GCC visibility pop
