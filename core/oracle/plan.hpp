#pragma once

// A graph with its definitions written out, as a list of steps. It also has a step for each
// liberty that the contract gives, so that the intervals and the noise test allow the same.

#include <set>

#include "oracle/rules.hpp"

namespace opdiff {

struct Plan {
  struct Step {
    /// All but a primitive pass on their last input, with more freedom or less.
    enum class Kind : std::uint8_t {
      primitive,
      free_signs,  ///< after a definition
      allowance,   ///< its inputs are the node's operands and then its result `result`
      narrowing,   ///< its input may be rounded to `narrow`
      quantising,  ///< its input, which is the operand `result` of a `matmul`, may be quantised
      addend,      ///< its first input may start the accumulator of `terms` products
      winograd,    ///< its inputs are a `matmul`'s operands and its result
      /// Its inputs are the operand of `node`, a `max` or a `min`, and where it equals that.
      winner
    };

    Kind kind = Kind::primitive;
    const Graph* graph = nullptr;
    const Node* node = nullptr;
    Setting setting;
    std::size_t first_input = 0;  ///< in `Plan::operands`
    std::size_t input_count = 0;
    ValueId output = 0;
    const Rule* rule = nullptr;
    const Allowance* allowance = nullptr;
    std::size_t result = 0;
    DType narrow = DType::f32;
    Quantisation quantisation;
    std::int64_t terms = 0;
    /// Of a `sub`: whether it takes away a statistic of its row, and whether that is a mean.
    bool centres = false;
    bool centres_on_mean = false;

    bool is_primitive() const { return kind == Kind::primitive; }
    bool is(std::string_view primitive) const {
      return is_primitive() && node->name() == primitive;
    }
    /// Whether it is a primitive that moves or selects elements, with no arithmetic.
    bool only_moves() const {
      return (is_primitive() && node->op->kind == Op::Kind::movement) || is("select");
    }
  };

  /// A tensor that is given, or a step's result.
  struct Slot {
    const Type* type = nullptr;
    const Tensor* constant = nullptr;
  };

  /// Slot `i` is input `i` of `graph`. Throws `Error` if one past `given` is not a constant.
  Plan(const Graph& graph, std::size_t given, const Setting& setting);

  std::span<const ValueId> inputs_of(const Step& step) const {
    return {operands.data() + step.first_input, step.input_count};
  }

  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<ValueId> operands;
  std::vector<ValueId> values;  ///< the slot of each of the graph's values
  std::vector<ValueId> outputs;
  std::set<Grade> grades{Grade::strict};  ///< those that some step is there for
};

/// How many terms a primitive may add for one result. 0 if it is no sum.
std::int64_t terms_of(const Graph& graph, const Node& node);

}  // namespace opdiff
