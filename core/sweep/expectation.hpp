#pragma once

// Some of a sweep's inputs, and what their results should be.

#include <list>

#include "oracle/oracle.hpp"
#include "sweep/space.hpp"

namespace opdiff {

class Expectation {
 public:
  /// For `size` inputs at a time.
  Expectation(const Space& space, std::size_t size);

  /// Moves to the inputs from `first` on, which is a multiple of the size.
  void move_to(std::uint64_t first);
  /// Moves to these inputs.
  void move_to(std::span<const std::uint64_t> numbers);

  DType dtype() const { return graph_.type(graph_.outputs()[0]).dtype; }
  /// Evaluated once for all the contracts that agree on these inputs.
  const Ranges& ranges(const Contract& contract);
  /// The same, with the allowances of these known issues.
  Ranges ranges(const Contract& contract, std::span<const KnownIssue* const> issues);
  /// The values of each swept operand, or nulls if all are normal numbers of f32.
  std::array<const double*, 2> unusual_operands();

 private:
  struct Evaluated {
    const Contract* contract;
    Encounters met;
    Ranges ranges;
  };

  void set_operand(std::size_t operand);

  const Space& space_;
  Graph graph_;
  std::vector<std::byte> bytes_;
  std::vector<Ranges> inputs_;
  std::list<Evaluated> evaluated_;
};

}  // namespace opdiff
