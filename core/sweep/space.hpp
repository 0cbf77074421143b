#pragma once

// What a sweep tries: an op, a dtype, and a numbered list of inputs.

#include "contract/known.hpp"
#include "trial/id.hpp"

namespace opdiff {

/// The sweeps of one operand: each elementwise op of one, and its gradient, as NAME_grad.
std::vector<std::string> unary_sweeps();

class Space {
 public:
  /// With `range`, only those bit patterns. Throws `Error` if the op, dtype or range will not do.
  Space(std::string name, DType dtype, const std::string& range = {});

  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }
  /// Such as "exp/f32/4294967296/all/sweep".
  TrialId id() const;
  /// How many operands are swept. A further input of the graph is an upstream gradient of ones.
  std::size_t operands() const { return operands_; }
  /// Of `size` inputs at a time, with one output.
  Graph graph(std::int64_t size) const;

  /// The numbers of the inputs. Unless this is a sample, each is its bit pattern.
  Patterns numbers() const { return numbers_; }
  std::uint64_t count() const { return numbers_.last - numbers_.first + 1; }
  bool is_sample() const { return !sample_.empty(); }
  bool is_whole() const { return is_whole_; }
  /// Whether the right value rises, or falls, with the number of the input within each binade.
  bool is_monotone() const;

  std::uint64_t bits(std::uint64_t number, std::size_t operand) const;
  double value(std::uint64_t number, std::size_t operand) const;
  /// The operands' bits side by side. Those of two f64 do not fit, so that is the number itself.
  std::uint64_t pattern(std::uint64_t number) const;
  /// Such as "1.5", or "(1.5, -2)".
  std::string text(std::uint64_t number) const;
  /// Writes an operand of the inputs from `first` on. `first` is a multiple of their count, which
  /// is a power of two, and the numbers may go past the end.
  void write(std::uint64_t first, std::size_t operand, std::span<std::byte> to) const;

  /// The inputs whose first operand has the sign and exponent of this one's.
  Patterns binade(std::uint64_t number) const;

 private:
  std::string name_;
  DType dtype_;
  std::size_t operands_ = 1;
  int width_;                          ///< each operand has this many bits of an input's number
  std::vector<std::uint64_t> sample_;  ///< the patterns that each operand takes, if not all
  Patterns numbers_;
  bool is_whole_;
};

}  // namespace opdiff
