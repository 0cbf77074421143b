#pragma once

#include "check/judge.hpp"

namespace opdiff {

/// One output against its ranges, which may come a part at a time.
class Comparison {
 public:
  Comparison(const Evidence& evidence, std::size_t output);

  /// `want` are the ranges of the elements from `first` on.
  void add(std::size_t first, const Elements& want);
  bool rejects() const { return statistics_.rejected > 0; }
  /// Adds this output to the verdict, once all parts are in. `basis` says where they come from.
  void conclude(const std::string& basis, Verdict& verdict);

 private:
  void note_blindness(std::size_t first, const Elements& want);
  void describe_worst();

  const Evidence& evidence_;
  std::size_t output_;
  const Tensor& tensor_;
  Statistics statistics_;
  Verdict::Blindness blindness_;
  std::int64_t unwritten_ = 0;
  std::int64_t worst_index_ = 0;
};

}  // namespace opdiff
