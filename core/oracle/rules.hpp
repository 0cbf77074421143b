#pragma once

// The value and the range of each primitive.

#include <functional>

#include "oracle/arithmetic.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

/// One node to evaluate. `result` comes with its dtype, its shape and room for its elements.
struct Evaluation {
  const Setting& setting;
  const Node& node;
  std::vector<const Ranges*> operands;
  Ranges& result;
};

using Rules = std::map<std::string, std::function<void(const Evaluation&)>, std::less<>>;

Rules elementwise_rules();
Rules movement_rules();
Rules reduction_rules();
Rules matmul_rules();

/// The elements of `x` that `view` picks, in its row-major order.
std::vector<Range> viewed(const Ranges& x, const Layout& view);

/// The elements of an operand, broadcast to a shape.
class Broadcast {
 public:
  Broadcast(const Ranges& x, const Shape& shape) : step_(x.elements.size() == 1 ? 0 : 1) {
    if (step_ == 1 && x.shape != shape)
      copy_ = viewed(x, Layout::dense(x.shape).broadcast_to(shape));
    first_ = copy_.empty() ? x.elements.data() : copy_.data();
  }

  const Range& operator[](std::size_t index) const { return first_[index * step_]; }

 private:
  std::vector<Range> copy_;
  const Range* first_;
  std::size_t step_;
};

/// The place that `index` names on an axis, or -1 if it is not one definite place.
inline std::int64_t place_of(const Range& index, std::int64_t size) {
  if (!index.is_point()) return -1;
  const std::int64_t place = static_cast<std::int64_t>(index.low) + (index.low < 0 ? size : 0);
  return place >= 0 && place < size ? place : -1;
}

}  // namespace opdiff
