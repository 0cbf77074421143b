// RNN, GRU and LSTM, unrolled in time.

#include <sstream>

#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

constexpr std::int64_t most_steps = 4096;

/// One direction's weights and activations.
class Cell {
 public:
  Cell(Call& c, std::int64_t direction, std::int64_t gates, std::vector<std::string> activations)
      : c_(c),
        direction_(direction),
        activations_(std::move(activations)),
        clip_(c.real("clip", 0)) {
    require(c[2].rank() == 3 && c[1].rank() == 3, "W and R have three axes");
    size_ = c[2].shape()[2];
    require(c.integer("hidden_size", size_) == size_, "'hidden_size' is not that of R");
    require_shape(own(2), {gates * size_, size_}, "each direction of R");
    const Value bias = c.has(3) ? own(3) : broadcast(number(0, own(2)), {2 * gates * size_});
    input_bias = sliced(bias, 0, 0, gates * size_);
    state_bias = sliced(bias, 0, gates * size_, gates * size_);
    state_weights = own(2);
  }

  /// This direction's part of an input that has the directions along `axis`.
  Value own(std::size_t input, std::int64_t axis = 0) const {
    require(c_[input].rank() > axis && c_[input].shape()[axis] > direction_,
            "input {} lacks a direction", input);
    return gather(wide(c_[input]), indices({}, {direction_}), axis);
  }
  Value gate(const Value& all, std::int64_t index) const {
    return sliced(all, all.rank() - 1, index * size_, size_);
  }
  Value activated(std::size_t which, const Value& x) const {
    return call(activations_[which], {clip_ > 0 ? minimum(maximum(x, -clip_), clip_) : x});
  }
  Value activated_as_is(std::size_t which, const Value& x) const {
    return call(activations_[which], {x});
  }
  Value from_state(const Value& h) const {
    return call("gemm", {h, state_weights, state_bias}, {{"transpose_b", 1}});
  }
  std::int64_t size() const { return size_; }

  Value input_bias, state_bias, state_weights;

 private:
  Call& c_;
  std::int64_t direction_;
  std::vector<std::string> activations_;
  double clip_;
  std::int64_t size_ = 0;
};

/// From the input's part of the gates and the state, the next state: h, and for an LSTM also c.
using Advance = Values (*)(Call& c, const Cell& cell, const Value& x, const Values& state);

Values plain_step(Call&, const Cell& cell, const Value& x, const Values& state) {
  return {cell.activated(0, x + cell.from_state(state[0]))};
}

Values gru_step(Call& c, const Cell& cell, const Value& x, const Values& state) {
  const Value own = cell.from_state(state[0]);
  const Value update = cell.activated(0, cell.gate(x, 0) + cell.gate(own, 0));
  const Value reset = cell.activated(0, cell.gate(x, 1) + cell.gate(own, 1));
  const Value kept = c.flag("linear_before_reset")
                         ? reset * cell.gate(own, 2)
                         : cell.gate(cell.from_state(reset * state[0]), 2);
  return {((1 - update) * cell.activated(1, cell.gate(x, 2) + kept)) + (update * state[0])};
}

Values lstm_step(Call& c, const Cell& cell, const Value& x, const Values& state) {
  const Value all = x + cell.from_state(state[0]);
  const auto gate = [&](std::int64_t index, const Value& memory) {
    return cell.activated(0, c.has(7)
                                 ? cell.gate(all, index) + (cell.gate(cell.own(7), index) * memory)
                                 : cell.gate(all, index));
  };
  const Value takes = gate(0, state[1]);
  const Value keeps = c.flag("input_forget") ? 1 - takes : gate(2, state[1]);
  const Value memory = (keeps * state[1]) + (takes * cell.activated(1, cell.gate(all, 3)));
  return {gate(1, memory) * cell.activated_as_is(2, memory), memory};
}

std::vector<std::string> activations_of(Call& c, const std::string& usual, std::int64_t direction) {
  const auto count = std::ranges::count(usual, ',') + 1;
  std::istringstream words(lower_case(c.text("activations", (usual + "," + usual).c_str())));
  std::vector<std::string> all;
  for (std::string word; std::getline(words, word, ',');) {
    require(word == "sigmoid" || word == "tanh" || word == "relu",
            "the activation '{}' is not supported", word);
    all.push_back(word);
  }
  require(std::ssize(all) >= (direction + 1) * count, "it needs {} activations for each direction",
          count);
  return {all.begin() + (direction * count), all.begin() + ((direction + 1) * count)};
}

Value stacked(Values parts, std::int64_t axis) {
  for (Value& x : parts) {
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis, 1);
    x = reshape(x, shape);
  }
  // A concat's definition is as large as its result for each of its operands.
  while (parts.size() > 1) {
    Values pairs;
    for (std::size_t i = 0; i < parts.size(); i += 2)
      pairs.push_back(i + 1 == parts.size()
                          ? parts[i]
                          : call("concat", {parts[i], parts[i + 1]}, {{"axis", axis}}));
    parts = pairs;
  }
  return parts[0];
}

/// One direction's Y [steps, batch, size], and then its last state.
Values unrolled(Call& c, const Cell& cell, Advance advance, std::size_t states, bool is_backward) {
  const bool batch_first = c.flag("layout");
  const Value x = batch_first ? transpose(wide(c[0]), {1, 0, 2}) : wide(c[0]);
  require(x.rank() == 3 && x.shape()[0] > 0 && x.shape()[0] <= most_steps,
          "only 1 to {} steps are supported", most_steps);
  const Value gates = call("gemm", {x, cell.own(1), cell.input_bias}, {{"transpose_b", 1}});
  Values state;
  for (std::size_t input = 5; state.size() < states; ++input) {
    state.push_back(c.has(input) ? cell.own(input, batch_first ? 1 : 0)
                                 : broadcast(number(0, x), {x.shape()[1], cell.size()}));
  }
  Values ys(x.shape()[0]);
  for (std::int64_t step = 0; step < std::ssize(ys); ++step) {
    const std::int64_t t = is_backward ? std::ssize(ys) - 1 - step : step;
    Values next = advance(c, cell, gather(gates, indices({}, {t}), 0), state);
    ys[t] = next[0];
    if (c.has(4)) {
      const Value is_within = along(c[4], 0, 2) > static_cast<double>(t);
      ys[t] = select(is_within, next[0], 0);
      for (std::size_t i = 0; i < states; ++i) next[i] = select(is_within, next[i], state[i]);
    }
    state = next;
  }
  state.insert(state.begin(), stacked(ys, 0));
  return state;
}

Rule recurrent(Advance advance, std::int64_t gates, const std::string& activations,
               const std::string& attributes) {
  const auto convert = [=](Call& c) {
    const std::string direction = c.text("direction", "forward");
    const std::size_t states = advance == lstm_step ? 2 : 1;
    std::vector<Values> by_result(1 + states);
    for (std::int64_t d = 0; d < (direction == "bidirectional" ? 2 : 1); ++d) {
      const Cell cell(c, d, gates, activations_of(c, activations, d));
      const Values own = unrolled(c, cell, advance, states, d == 1 || direction == "reverse");
      for (std::size_t i = 0; i < own.size(); ++i) by_result[i].push_back(own[i]);
    }
    Values results;
    for (const Values& parts : by_result) {
      const bool is_y = results.empty();
      const Value all = cast(stacked(parts, is_y ? 1 : 0), c[0].dtype());
      results.push_back(c.flag("layout") ? transpose(all, is_y ? Shape{2, 0, 1, 3} : Shape{1, 0, 2})
                                         : all);
    }
    return results;
  };
  return {convert, "activations clip direction=forward|reverse|bidirectional hidden_size layout " +
                       attributes};
}

}  // namespace

Rules recurrent_rules() {
  return {{"GRU", recurrent(gru_step, 3, "sigmoid,tanh", "linear_before_reset")},
          {"LSTM", recurrent(lstm_step, 4, "sigmoid,tanh,tanh", "input_forget")},
          {"RNN", recurrent(plain_step, 1, "tanh", "")}};
}

}  // namespace opdiff::onnx_import
