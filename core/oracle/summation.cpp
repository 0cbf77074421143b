#include "oracle/summation.hpp"

#include <array>

#include "oracle/orders.hpp"
#include "oracle/wide.hpp"
#include "platform/own_work.hpp"

namespace opdiff {

/// Adds terms in the accumulator's type, in interleaved lanes, and notes how bad it gets.
class SimulatedSum {
 public:
  SimulatedSum(const Format& format, std::size_t lanes) : format_(&format), lanes_(lanes) {}

  void add(double term) {
    Lane& lane = state_[next_];
    next_ = next_ + 1 == lanes_ ? 0 : next_ + 1;
    const double added = lane.sum + term;
    const bool is_f32 = format_->precision == 24 && std::abs(added) <= format_->largest;
    const double rounded = is_f32                     ? static_cast<float>(added)
                           : format_->precision == 53 ? added
                                                      : format_->round(added);
    if (!std::isfinite(rounded)) return;
    lane.error += (rounded - added) - lost_in_adding(lane.sum, term, added);
    lane.sum = rounded;
    lane.drift = std::max(lane.drift, std::abs(lane.error));
    peak_ = std::max(peak_, std::abs(rounded));
  }

  void report(Tally& tally) const {
    double drift = 0;
    for (const Lane& lane : std::span(state_).first(lanes_)) drift += lane.drift;
    tally.peak = std::max(tally.peak, peak_);
    tally.drift = std::max(tally.drift, drift);
  }

  /// The largest error of adding `terms` in one lane, sorted up or down, by value or by magnitude.
  double error_when_sorted(const auto& terms) const {
    std::vector<double> sorted;
    for (const Range& term : terms) {
      if (std::isfinite(term.value)) sorted.push_back(format_->round(term.value));
    }
    double largest = 0;
    const auto both_ways = [&] {
      SimulatedSum up(*format_, 1);
      SimulatedSum down(*format_, 1);
      for (std::size_t i = 0; i < sorted.size(); ++i) {
        up.add(sorted[i]);
        down.add(sorted[sorted.size() - 1 - i]);
      }
      largest = std::max({largest, std::abs(up.state_[0].error), std::abs(down.state_[0].error)});
    };
    std::ranges::sort(sorted);
    both_ways();
    const auto positive = std::ranges::lower_bound(sorted, 0.0);
    std::reverse(sorted.begin(), positive);
    std::ranges::inplace_merge(sorted, positive, {}, [](double x) { return std::abs(x); });
    both_ways();
    return largest;
  }

 private:
  struct Lane {
    double sum = 0;
    double error = 0;
    double drift = 0;
  };

  const Format* format_;
  std::size_t lanes_;
  std::size_t next_ = 0;
  std::array<Lane, 16> state_{};
  double peak_ = 0;
};

namespace {

std::vector<SimulatedSum> simulations(const Summation& summation) {
  std::vector<SimulatedSum> all;
  if (!summation.simulates()) return all;
  for (const std::size_t lanes : lanes_to_simulate(summation.arithmetic().setting.sums))
    all.emplace_back(summation.arithmetic().format, lanes);
  return all;
}

}  // namespace

/// A sum so far.
class Summation::Running {
 public:
  explicit Running(const Summation& summation)
      : summation_(summation),
        arithmetic_(summation.arithmetic_),
        simulations_(simulations(summation)) {}

  void add(const Range& operand) {
    const Range term = arithmetic_.read(operand);
    ++count_;
    if (term.is_finite()) return add_finite(term);
    tally_.whole = 0;
    has_special_ = true;
    spoilt_ |= arithmetic_.spoils(term);
    may_be_nan_ |= term.may_be_nan;
    only_nan_ |= !term.has_numbers();
    if (!std::isfinite(term.value)) special_ += term.value;
    if (!term.has_numbers()) return;
    up_ = std::max(up_, term.low == infinity ? must : term.high == infinity ? may : cannot);
    down_ = std::max(down_, term.high == -infinity ? must : term.low == -infinity ? may : cannot);
    // The finite part of the term, as far as it goes.
    const double low = std::isfinite(term.low)    ? term.low
                       : std::isfinite(term.high) ? term.high
                                                  : 0;
    const double high = std::isfinite(term.high) ? term.high : low;
    const double value = std::isfinite(term.value) ? term.value : low;
    add_finite({value, std::min(low, value), std::max(high, value)});
  }

  /// Simulates `terms`, which have all been added, from the last to the first.
  void simulate_backward(const auto& terms) {
    if (arithmetic_.setting.sums == Sums::in_order) return;
    for (SimulatedSum& simulation : simulations(summation_)) {
      for (std::size_t i = terms.size(); i-- > 0;) simulation.add(terms[i].value);
      simulation.report(tally_);
    }
    // Sorting makes partial sums far larger than other orders do, so only its outcome counts.
    if (!simulations_.empty() && arithmetic_.setting.sums == Sums::simulated)
      tally_.drift = std::max(tally_.drift, simulations_[0].error_when_sorted(terms) / 2);
  }

  const Tally& tally() {
    for (const SimulatedSum& simulation : simulations_) simulation.report(tally_);
    tally_.value = value_.value();
    tally_.magnitude = positive_ + negative_;
    tally_.norm = norm_.value();
    return tally_;
  }

  /// Whether the `tally` alone gives its range.
  bool is_ordinary() const {
    const double reach = positive_ + negative_ + tally_.above + tally_.below;
    return !has_special_ &&
           2 * reach * (1 + (count_ * arithmetic_.roundoff)) < arithmetic_.format.largest;
  }

  Range result() {
    const double value = tally().value + special_;
    if (spoilt_) return Range::anything(value);
    if (only_nan_ || (up_ == must && down_ == must)) return Range::exactly(not_a_number);
    // Partial sums may overflow in one order and not in another.
    const double room = arithmetic_.format.largest / (1 + (count_ * arithmetic_.roundoff));
    const bool up = up_ != cannot || positive_ + tally_.above > room;
    const bool down = down_ != cannot || negative_ + tally_.below > room;
    const Tally& t = tally_;
    OneVector one;
    summation_.bound(
        {&t.value, &t.below, &t.above, &t.magnitude, &t.norm, &t.whole, &t.peak, &t.drift}, count_,
        1, one.planes());
    Range y = one.planes().get(0);
    if (!std::isfinite(tally_.value + tally_.magnitude) || std::isnan(y.low + y.high)) {
      y = {value, negative_ > 0 ? -infinity : 0, positive_ > 0 ? infinity : 0, false, true};
    }
    y.value = value;
    if (up) y.high = infinity;
    if (down) y.low = -infinity;
    if (up_ == must) y.low = infinity;
    if (down_ == must) y.high = -infinity;
    y.may_be_nan |= may_be_nan_ || (up && down);
    return y;
  }

  Range of(const auto& terms) {
    check_not_given_up();
    for (const Range& term : terms) add(term);
    simulate_backward(terms);
    return result();
  }

 private:
  enum Reach : std::uint8_t { cannot, may, must };

  void add_finite(const Range& term) {
    const double t = term.value;
    value_.add(t);
    norm_.add(t);
    (t > 0 ? positive_ : negative_) += std::abs(t);
    tally_.below += term.value - term.low;
    tally_.above += term.high - term.value;
    if (term.low != term.high || std::rint(term.value) != term.value) tally_.whole = 0;
    for (SimulatedSum& simulation : simulations_) simulation.add(term.value);
  }

  const Summation& summation_;
  const Arithmetic& arithmetic_;
  std::vector<SimulatedSum> simulations_;
  double count_ = 0;
  Tally tally_{.whole = 1};
  WideSum value_;
  WideNorm norm_;
  double positive_ = 0;
  double negative_ = 0;
  double special_ = 0;  ///< the sum of the right values that are not finite
  Reach up_ = cannot;   ///< whether a term is +inf
  Reach down_ = cannot;
  bool has_special_ = false;
  bool may_be_nan_ = false;
  bool only_nan_ = false;
  bool spoilt_ = false;
};

Summation::Summation(const Setting& setting, DType stored)
    : arithmetic_(setting, stored, setting.contract->narrow_sums),
      truncates_(setting.truncation > 0 || !setting.contract->rounds_to_nearest) {}

Range Summation::operator()(std::span<const Range> terms) const { return Running(*this).of(terms); }
Range Summation::operator()(const Elements& terms) const { return Running(*this).of(terms); }

void Summation::prefixes(const Elements& terms, const Planes& out) const {
  constexpr std::size_t chunk = 256;
  TallyOf<std::array<double, chunk>> t;
  Running running(*this);
  for (std::size_t first = 0; first < terms.size(); first += chunk) {
    check_not_given_up();
    const std::size_t count = std::min(chunk, terms.size() - first);
    std::size_t ordinary = 0;
    std::vector<Range> others;
    for (std::size_t i = 0; i < count; ++i) {
      running.add(terms[first + i]);
      if (!running.is_ordinary()) {
        others.push_back(running.result());
        continue;
      }
      const Tally& one = running.tally();
      t.value[i] = one.value;
      t.below[i] = one.below;
      t.above[i] = one.above;
      t.magnitude[i] = one.magnitude;
      t.norm[i] = one.norm;
      t.whole[i] = one.whole;
      t.peak[i] = one.peak;
      t.drift[i] = one.drift;
      ++ordinary;
    }
    bound({t.value.data(), t.below.data(), t.above.data(), t.magnitude.data(), t.norm.data(),
           t.whole.data(), t.peak.data(), t.drift.data(), true},
          static_cast<double>(first + 1), ordinary, out.from(first));
    for (std::size_t i = 0; i < others.size(); ++i) out.set(first + ordinary + i, others[i]);
  }
}

}  // namespace opdiff
