#include "judge/examination.hpp"

#include "judge/comparison.hpp"
#include "judge/message.hpp"

namespace opdiff {
namespace {

/// Whether the proven bound of a sum, which is at most a third of its length times the likely one,
/// could be as wide as an element.
bool sums_may_blind(const Evidence& e, double looseness, double longest_sum) {
  for (const Tensor& y : e.outputs) looseness = std::max(looseness, tight_share(y.dtype()));
  return looseness * longest_sum > 3;
}

/// Marks the elements that `want` rejects, or with `only_worst` the worst of each output.
std::vector<Marks> suspects_of(const Evidence& e, const std::vector<Ranges>& want,
                               bool only_worst) {
  std::vector<Marks> all;
  for (std::size_t o = 0; o < want.size(); ++o) {
    const std::vector<double> got = e.outputs[o].values();
    Marks& marks = all.emplace_back(got.size());
    std::pair<double, std::size_t> worst;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const Range range = want[o].elements[i];
      if (range.accepts(got[i])) continue;
      marks[i] = only_worst ? 0 : 1;
      worst = std::max(worst, {ratio_of(range, got[i], false), i});
    }
    if (worst.first > 0) marks[worst.second] = 1;
  }
  return all;
}

/// `fresh`, but where it is not `marked`, `old`.
Elements updated(const Elements& old, const Elements& fresh, const Marks& marked) {
  Elements result(old.size(), Elements::Form::intervals);
  for (std::size_t i = 0; i < old.size(); ++i)
    result.planes().set(i, marked[i] != 0 ? fresh[i] : old[i]);
  return result;
}

/// Wide intervals reject only the tip of a fault. The noise test shows the rest, for the message.
bool may_hide_more(const Verdict& rejection) {
  const RejectedOutput& why = *rejection.fault->rejected;
  const Statistics& output = rejection.outputs[why.output];
  return rejection.fault->cause == Cause::beyond_bound &&
         output.rejected + why.unsure < output.count;
}

/// `sure`, with the pattern of all that a `stricter` test has rejected, and the count of the rest.
Verdict with_doubts(Verdict sure, Verdict stricter) {
  if (!stricter.fault || !stricter.fault->rejected) return sure;
  if (!sure.fault) sure.fault = stricter.fault;
  if (std::optional<RejectedOutput>& why = sure.fault->rejected) {
    why->unsure = std::max<std::int64_t>(
        stricter.outputs[why->output].rejected - sure.outputs[why->output].rejected, 0);
    if (stricter.fault->rejected->output == why->output)
      why->pattern = stricter.fault->rejected->pattern;
    sure.fault->maps = std::move(stricter.fault->maps);
    describe(*sure.fault, sure.outputs[why->output]);
  }
  return sure;
}

}  // namespace

bool has_long_sums(const Evidence& e) {
  std::int64_t largest = 0;
  for (const Tensor& x : e.inputs) largest = std::max(largest, element_count(x.shape()));
  return sums_may_blind(e, 0, static_cast<double>(largest)) &&
         sums_may_blind(e, 0, overview_of(e.graph, {}).longest_sum);
}

bool is_settled(const Evidence& e, const Verdict& verdict, double looseness) {
  for (std::size_t i = 0; i < e.outputs.size(); ++i) {
    const DType dtype = e.outputs[i].dtype();
    const double resolution = verdict.powers[i].resolution;
    if (is_float(dtype) && resolution > tight_share(dtype) && resolution < infinity) return false;
  }
  return looseness == 0 && !has_long_sums(e);
}

Verdict Examination::verdict() {
  if (course_.has_failed) return for_the_message();
  if (course_.grade != Grade::strict || course_.is_forced) {
    Verdict usual =
        test(course_.grade, Sums::quick, course_.noise, std::max(course_.noise, Noise::all));
    if (!usual.fault && (usual.conclusive() || course_.is_forced)) return usual;
  }
  Verdict verdict = search();
  if (e_.with_widest_resolution && !verdict.fault && verdict.noise && expected_.blocks() == 1) {
    const Verdict widest =
        test(overview().grades.back(), Sums::quick, Noise::drifting, Noise::drifting);
    for (std::size_t o = 0; o < verdict.powers.size() && !widest.fault; ++o) {
      double& resolution = verdict.powers[o].resolution;
      resolution = std::max(resolution, widest.powers[o].resolution);
    }
  }
  return verdict.fault && e_.with_maps ? with_all_wrong_elements(std::move(verdict)) : verdict;
}

const Overview& Examination::overview() {
  if (!overview_) overview_ = overview_of(e_.graph, contract_);
  return *overview_;
}

NoiseTest::Swamped Examination::swamped() {
  return overview().has_jumps ? NoiseTest::Swamped::blind_unless_at_jumps
                              : NoiseTest::Swamped::blind;
}

bool Examination::is_large() {
  return overview().all_terms > (expected_.blocks() > 1 ? 0 : 1 << 20);
}

/// The strictest grade that passes gives the verdict, and the slow simulations of sums come last.
Verdict Examination::search() {
  const auto quickly = [&](Grade grade) {
    return test(grade, Sums::quick, std::min(course_.noise, Noise::all), Noise::all);
  };
  Verdict rejection = quickly(Grade::strict);
  if (!rejection.fault) return rejection;
  bool by_intervals = by_intervals_;
  for (const Grade grade : std::span(overview().grades).subspan(1)) {
    Verdict wider = quickly(grade);
    if (overrules(wider, rejection)) return wider;
    if (!wider.fault) continue;
    rejection = std::move(wider);
    by_intervals = by_intervals_;
  }
  if (overview().longest_sum == 0) return rejection;
  Verdict last = with_simulated_sums(rejection, by_intervals);
  if (last.fault || last.grade == Grade::strict || overrules(last, rejection)) return last;
  Verdict strict = with_simulated_sums(quickly(Grade::strict), true);
  return strict.fault ? rejection : strict;
}

/// A check that could not have failed overrules one that did only if the errors are no larger than
/// its own noise. The result is then inconclusive.
bool Examination::overrules(const Verdict& wider, const Verdict& rejection) {
  if (wider.fault || wider.conclusive()) return !wider.fault;
  if (!rejection.fault->rejected) return false;
  const auto noise_at = [&](Grade grade) {
    const Contract contract = at_grade(contract_, grade);
    return NoiseTest(e_, expected_.ranges(contract, Sums::proven), expected_, contract,
                     Noise::drifting, NoiseTest::Swamped::tested);
  };
  const NoiseTest noise = noise_at(wider.grade);
  const std::size_t output = rejection.fault->rejected->output;
  double unknown = noise.blind_share(output);
  // What a NaN hides from the stricter grade too has no part in its rejection.
  if (unknown > Power::most_blind && unknown < 1)
    unknown -= noise_at(rejection.grade).blind_share(output);
  return unknown <= Power::most_blind && !noise.verdict().fault;
}

void Examination::count_blind(const std::vector<Ranges>& want, const Contract& contract, Sums sums,
                              const NoiseTest* noise, Verdict& verdict) {
  std::vector<Ranges> pinned;
  for (std::size_t o = 0; o < want.size(); ++o) {
    const auto stays_blind = [&](std::size_t i, double size) {
      if (noise != nullptr && !noise->is_blind(o, i)) return false;
      if (!overview().has_jumps) return true;
      if (pinned.empty()) pinned = expected_.ranges(contract, sums, Jumps::pinned);
      return is_too_wide(pinned[o].elements[i], size, format_of(pinned[o].dtype));
    };
    count_blind_elements(want[o], e_.outputs[o], stays_blind, verdict.powers[o]);
  }
}

/// Those to try in turn: `most`, but first any that is quicker and stricter, from `least` on. None
/// if the intervals are as tight.
std::vector<Noise> Examination::noises(const Contract& contract, Noise least, Noise most) {
  const Overview own = overview_of(e_.graph, contract);
  std::vector<Noise> tries;
  if (!own.has_slack) return tries;
  if (least == Noise::late && (course_.has_resolution || course_.has_failed)) {
    if (own.has_early_noise) tries.push_back(Noise::late);
    // The model of a rounding to 16 bits has no room to spare for that.
    if (contract.grade < Grade::operands) tries.push_back(Noise::few);
  }
  if (most >= Noise::all || tries.empty()) tries.push_back(std::max(most, Noise::all));
  return tries;
}

Verdict Examination::test(Grade grade, Sums sums, Noise least, Noise most) {
  return test(grade, sums, least, most, expected_.ranges(at_grade(contract_, grade), sums));
}

/// By the intervals `want`, and then by the noise test.
Verdict Examination::test(Grade grade, Sums sums, Noise least, Noise most,
                          std::vector<Ranges> want) {
  const Contract contract = at_grade(contract_, grade);
  double looseness = 0;
  Verdict verdict = compare(e_, want, contract.name, &looseness);
  verdict.grade = grade;
  if (!verdict.fault) verdict.fault = check_balances(e_, contract);
  by_intervals_ = verdict.fault.has_value();
  are_tight_ = is_settled(e_, verdict, looseness);
  if (verdict.fault || are_tight_) return verdict;

  if (const std::vector<Noise> tries = noises(contract, least, most); !tries.empty()) {
    for (const Noise noise : tries) {
      const NoiseTest second(e_, want, expected_, contract, noise, swamped());
      verdict = second.verdict();
      verdict.grade = grade;
      for (Power& power : verdict.powers) {
        if (noise < Noise::all) power.resolution = infinity;
      }
      if (!verdict.fault) count_blind(want, contract, sums, &second, verdict);
      if (!verdict.fault && second.judges_all()) break;
    }
    return verdict;
  }

  // Wrong outputs would have had their sums simulated, so those bounds say what could have failed.
  const bool widens = sums == Sums::quick && sums_may_blind(e_, looseness, overview().longest_sum);
  if (widens) {
    want.clear();
    want = expected_.ranges(contract, Sums::proven);
  }
  count_blind(want, contract, widens ? Sums::proven : sums, nullptr, verdict);
  if (widens && std::ranges::any_of(verdict.powers, &Power::blind)) {
    const Sums finer = !is_large()            ? Sums::simulated
                       : verdict.conclusive() ? Sums::quick
                                              : Sums::in_order;
    want.clear();
    count_blind(expected_.ranges(contract, finer), contract, finer, nullptr, verdict);
  }
  return verdict;
}

/// In a large block only the sums of rejected elements are simulated, in ever more orders. One
/// element that all orders reject settles it.
Verdict Examination::with_simulated_sums(Verdict quick, bool by_intervals) {
  constexpr Noise drifting = Noise::drifting;
  const Grade grade = quick.grade;
  if (!quick.fault) return quick;
  if (!by_intervals) return test(grade, Sums::quick, drifting, drifting);
  if (!is_large()) return test(grade, Sums::simulated, drifting, drifting);
  if (!quick.fault->rejected) return quick;

  const Contract contract = at_grade(contract_, grade);
  const auto simulated = [&](const std::vector<Marks>& marked, Sums sums, Sums rest) {
    return evaluate_marked(e_.graph, e_.inputs, contract, marked, sums, rest);
  };
  // There one element may depend on all sums, and the noise test rejects what is clearly wrong.
  const bool has_slack = overview_of(e_.graph, contract).has_slack;
  if (has_slack) {
    Verdict sure = test(grade, Sums::proven, drifting, drifting);
    if (sure.fault) return by_intervals_ ? with_doubts(std::move(sure), std::move(quick)) : sure;
  }
  std::vector<Ranges> want = expected_.ranges(contract, Sums::quick);
  for (const Sums sums : {Sums::in_order, Sums::in_lanes, Sums::simulated}) {
    // A near miss is most often honest.
    if (sums != Sums::in_order || (quick.worst_ratio > 8 && !has_slack)) {
      Verdict sure = compare(
          e_, simulated(suspects_of(e_, want, true), Sums::simulated, Sums::proven), contract.name);
      sure.grade = grade;
      if (sure.fault) return with_doubts(std::move(sure), std::move(quick));
    }
    const std::vector<Marks> suspects = suspects_of(e_, want, false);
    const std::vector<Ranges> finer = simulated(suspects, sums, Sums::quick);
    for (std::size_t o = 0; o < want.size(); ++o)
      want[o].elements = updated(want[o].elements, finer[o].elements, suspects[o]);
    quick = test(grade, Sums::quick, drifting, drifting, want);
    if (!quick.fault || !by_intervals_) break;
  }
  return quick;
}

Verdict Examination::with_all_wrong_elements(Verdict rejection) {
  const Contract contract = at_grade(contract_, rejection.grade);
  const std::optional<RejectedOutput>& why = rejection.fault->rejected;
  if (!why || why->basis != contract.name || !may_hide_more(rejection) ||
      !overview_of(e_.graph, contract).has_slack) {
    return rejection;
  }
  const std::vector<Ranges> want =
      expected_.ranges(contract, is_large() ? Sums::proven : Sums::simulated);
  Verdict fuller = NoiseTest(e_, want, expected_, contract, Noise::drifting, swamped()).verdict();
  if (!fuller.fault ||
      fuller.outputs[why->output].rejected <= rejection.outputs[why->output].rejected + why->unsure)
    return rejection;
  fuller.grade = rejection.grade;
  return fuller;
}

/// It costs what a pass does, and the proven bounds at most.
Verdict Examination::for_the_message() {
  const Contract contract = at_grade(contract_, course_.grade);
  Verdict quick = test(course_.grade, Sums::quick, course_.noise, course_.noise);
  if (!quick.fault || !quick.fault->rejected) return quick;
  const bool has_sums = overview().longest_sum > 0;
  const Sums sums = by_intervals_ && has_sums ? Sums::proven : Sums::quick;
  const std::vector<Noise> tries = noises(contract, course_.noise, course_.noise);
  if (by_intervals_ && !are_tight_ && may_hide_more(quick) && !tries.empty()) {
    quick = NoiseTest(e_, expected_.ranges(contract, Sums::quick), expected_, contract,
                      tries.back(), swamped())
                .verdict();
  } else if (!has_sums) {
    return quick;
  }
  Verdict sure;
  const std::vector<Ranges> want = expected_.ranges(contract, sums);
  for (std::size_t o = 0; o < want.size(); ++o) {
    Comparison comparison(e_, o);
    comparison.add(0, want[o].elements);
    comparison.conclude(sure);
  }
  return with_doubts(std::move(sure), std::move(quick));
}

}  // namespace opdiff
