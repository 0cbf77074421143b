// Sorting. The k-th value is monotone in each element, so it lies between the k-th of their lower
// ends and the k-th of their upper ends. Elements whose ranges overlap may come in any order.

#include <algorithm>
#include <set>

#include "oracle/rules.hpp"

namespace opdiff {
namespace {

/// Where a number stands in the order. NaN comes after all others, or before them if it descends.
using SortKey = std::pair<double, double>;

class SortedRow {
 public:
  SortedRow(const Elements& row, const Arithmetic& arithmetic, bool descends)
      : sign_(descends ? -1 : 1) {
    for (const Range& given : row) {
      const Range x = arithmetic.read(given);
      is_free_ = is_free_ || arithmetic.spoils(x);
      const SortKey least = key_of(x.has_numbers() ? x.low : not_a_number);
      const SortKey most = key_of(x.may_be_nan ? not_a_number : x.high);
      values_.push_back(key_of(x.value));
      firsts_.push_back(std::min(least, most));
      lasts_.push_back(std::max(least, most));
    }
    order_ = axis_range(0, std::ssize(values_));
    std::ranges::stable_sort(order_, {}, [&](std::int64_t i) { return values_[i]; });
    sorted_firsts_ = sorted(firsts_);
    sorted_lasts_ = sorted(lasts_);
  }

  bool is_free() const { return is_free_; }

  std::vector<Range> values() const {
    std::vector<Range> all;
    for (std::size_t k = 0; k < order_.size(); ++k) {
      Range& y = all.emplace_back(Range{.value = number_of(values_[order_[k]]), .free_sign = true});
      y.include(number_of(sorted_firsts_[k]));
      y.include(number_of(sorted_lasts_[k]));
      if (y.may_be_nan && y.has_numbers()) y.include(infinity);
    }
    return all;
  }

  std::vector<Range> ranks(bool is_stable) const {
    const bool is_sure = is_stable && firsts_ == lasts_;
    std::vector<Range> all(order_.size());
    for (std::size_t k = 0; k < order_.size(); ++k) {
      const std::int64_t i = order_[k];
      all[i] = Range::exactly(static_cast<double>(k));
      if (is_sure) continue;
      all[i].low = static_cast<double>(std::ranges::lower_bound(sorted_lasts_, firsts_[i]) -
                                       sorted_lasts_.begin());
      all[i].high = static_cast<double>(std::ranges::upper_bound(sorted_firsts_, lasts_[i]) -
                                        sorted_firsts_.begin() - 1);
    }
    return all;
  }

  /// Each reaches from the first element that may have its rank to the last.
  std::vector<Range> indices(bool is_stable) const {
    const std::vector<Range> rank = ranks(is_stable);
    std::vector<Range> all;
    for (const std::int64_t i : order_) all.push_back(Range::exactly(static_cast<double>(i)));
    for (const bool backward : {false, true}) {
      std::set<double> open;
      for (const Range& own : rank) {
        if (!own.is_point()) open.insert(own.value);
      }
      for (std::size_t n = 0; n < rank.size() && !open.empty(); ++n) {
        const std::size_t i = backward ? rank.size() - 1 - n : n;
        for (auto k = open.lower_bound(rank[i].low); k != open.end() && *k <= rank[i].high;
             k = open.erase(k))
          all[static_cast<std::size_t>(*k)].include(static_cast<double>(i));
      }
    }
    return all;
  }

 private:
  SortKey key_of(double x) const {
    return std::isnan(x) ? SortKey{sign_, 0} : SortKey{0, sign_ * x};
  }
  double number_of(const SortKey& key) const {
    return key.first != 0 ? not_a_number : sign_ * key.second;
  }
  static std::vector<SortKey> sorted(std::vector<SortKey> keys) {
    std::ranges::sort(keys);
    return keys;
  }

  double sign_;
  bool is_free_ = false;
  std::vector<SortKey> values_, firsts_, lasts_, sorted_firsts_, sorted_lasts_;
  Shape order_;
};

void order_rule(const Evaluation& e) {
  const Attributes& a = e.node.attributes;
  const Arithmetic arithmetic(e.setting, e.operands[0]->dtype, false);
  const std::string& gives = a.text("gives");
  const bool is_stable = a.integer("stable") != 0 || e.setting.jumps == Jumps::pinned;
  map_rows(e, [&](const Elements& elements, const Planes& out) {
    const SortedRow row(elements, arithmetic, a.integer("descending") != 0);
    std::vector<Range> results = gives == "values"  ? row.values()
                                 : gives == "ranks" ? row.ranks(is_stable)
                                                    : row.indices(is_stable);
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i].free_sign = true;
      out.set(i, row.is_free() ? Range::anything(results[i].value) : results[i]);
    }
  });
}

}  // namespace

Rules order_rules() { return {{"order", order_rule}}; }

}  // namespace opdiff
