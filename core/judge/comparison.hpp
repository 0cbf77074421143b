#pragma once

// Outputs against ranges, element by element.

#include "judge/verdict.hpp"

namespace opdiff {

/// Bounds that are within this share of an element's size leave nothing for the noise test to
/// find. For a narrow dtype it includes the last rounding.
double tight_share(DType dtype);

/// One output against its ranges, which may come a part at a time.
class Comparison {
 public:
  Comparison(const Evidence& evidence, std::size_t output);

  /// `want` are the ranges of the elements from `first` on.
  void add(std::size_t first, const Elements& want);
  bool rejects() const { return statistics_.rejected > 0; }
  /// Among 16 values, some wrong ones are the poison by chance.
  std::int64_t unwritten() const {
    return is_packed(tensor_.dtype()) && unwritten_ < statistics_.rejected ? 0 : unwritten_;
  }
  /// The largest radius over its element's size, among the elements that are not just right. It is
  /// 0 where all are within `tight_share`.
  double looseness() const { return looseness_; }
  /// Adds this output to the verdict, once all parts are in.
  void conclude(Verdict& verdict);

 private:
  void note_untouched(std::size_t first, const Elements& want);
  void describe_worst();

  const Evidence& evidence_;
  std::size_t output_;
  const Tensor& tensor_;
  Statistics statistics_;
  Power power_;
  double looseness_ = 0;
  std::int64_t unwritten_ = 0;
  std::int64_t worst_index_ = 0;
};

/// Judges by `ranges` alone, and leaves blind elements uncounted. `basis` says where they come
/// from. `looseness` gets the largest of the outputs'.
Verdict compare(const Evidence& evidence, const std::vector<Ranges>& ranges,
                const std::string& basis, double* looseness = nullptr);

/// Makes this output the verdict's fault.
void reject(const Evidence& evidence, std::size_t output, RejectedOutput why, Verdict& verdict);
/// The same, with the pattern of its errors, if the verdict has no fault yet. It adds a heat map.
void reject(const Evidence& evidence, std::size_t output, const Ranges& want, RejectedOutput why,
            Verdict& verdict);

/// For each node that may share a gradient among ties, if its results are outputs: whether the
/// shares add up. The bounds cannot tell, since each share may be anything up to the whole.
std::optional<Fault> check_balances(const Evidence& evidence, const Contract& contract);

}  // namespace opdiff
