#include "sweep/expectation.hpp"

#include <cstring>

#include "opdiff/fill.hpp"
#include "oracle/rules.hpp"

namespace opdiff {

Expectation::Expectation(const Space& space, std::size_t size)
    : space_(space), graph_(space.graph(size)), bytes_(size * size_of(space.dtype())) {
  for (ValueId id = 0; id < graph_.inputs().size() && !graph_.inputs()[id].constant; ++id)
    inputs_.push_back(exactly(Fill::ones.generate(space.dtype(), graph_.type(id).shape, 0)));
}

void Expectation::set_operand(std::size_t operand) {
  Elements& x = inputs_[operand].elements;
  const std::size_t size = x.size();
  evaluated_.clear();
  x = {};
  x = points_of(space_.dtype(), bytes_.data(), size);
}

void Expectation::move_to(std::uint64_t first) {
  for (std::size_t operand = 0; operand < space_.operands(); ++operand) {
    space_.write(first, operand, bytes_);
    set_operand(operand);
  }
}

void Expectation::move_to(std::span<const std::uint64_t> numbers) {
  const std::size_t size = size_of(space_.dtype());
  for (std::size_t operand = 0; operand < space_.operands(); ++operand) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const std::uint64_t bits = space_.bits(numbers[i], operand);
      std::memcpy(&bytes_[i * size], &bits, size);
    }
    set_operand(operand);
  }
}

const Ranges& Expectation::ranges(const Contract& contract) {
  for (const Evaluated& e : evaluated_) {
    if (e.contract == &contract || e.met.alike(*e.contract, contract)) return e.ranges;
  }
  Evaluated fresh{&contract};
  fresh.ranges = std::move(evaluate(graph_, inputs_, contract, Sums::quick, &fresh.met)[0]);
  return evaluated_.emplace_back(std::move(fresh)).ranges;
}

Ranges Expectation::ranges(const Contract& contract, std::span<const KnownIssue* const> issues) {
  const Node& node = graph_.nodes()[0];
  // A primitive has no node inside it, so its own ranges need only be widened.
  if (graph_.nodes().size() == 1 && !node.definition) {
    Ranges wider = ranges(contract);
    for (const KnownIssue* issue : issues) {
      for (const Allowance& allowance : issue->allowances) {
        if (concerns(allowance, graph_, node))
          allow(allowance, inputs_[node.inputs[allowance.operand]], true, wider);
      }
    }
    return wider;
  }
  Contract wider = contract;
  for (const KnownIssue* issue : issues)
    wider.allowances.insert(wider.allowances.end(), issue->allowances.begin(),
                            issue->allowances.end());
  return evaluate(graph_, inputs_, wider, Sums::quick)[0];
}

std::array<const double*, 2> Expectation::unusual_operands() {
  const Elements& first = inputs_[0].elements;
  const Elements& last = inputs_[space_.operands() - 1].elements;
  if (first.are_all_usual() && (&first == &last || last.are_all_usual())) return {};
  return {first.planes().value, last.planes().value};
}

}  // namespace opdiff
