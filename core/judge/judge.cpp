#include "judge/judge.hpp"

#include <fmt/format.h>

#include "graph/op.hpp"
#include "judge/comparison.hpp"
#include "judge/message.hpp"
#include "judge/noise_test.hpp"

namespace opdiff {
namespace {

Contract at_grade(Contract contract, Grade grade) {
  contract.grade = grade;
  return contract;
}

/// Whether the proven bound of a sum, which is at most a third of its length times the likely one,
/// could be as wide as an element.
bool sums_may_blind(const Evidence& e, double looseness, double longest_sum) {
  for (const Tensor& y : e.outputs) looseness = std::max(looseness, tight_share(y.dtype()));
  return looseness * longest_sum > 3;
}

/// Whether the intervals have left nothing to look into.
bool is_settled(const Evidence& e, const Verdict& verdict, double looseness) {
  std::int64_t largest = 0;
  for (const Tensor& x : e.inputs) largest = std::max(largest, element_count(x.shape()));
  for (std::size_t i = 0; i < e.outputs.size(); ++i) {
    const DType dtype = e.outputs[i].dtype();
    const double resolution = verdict.powers[i].resolution;
    if (is_float(dtype) && resolution > tight_share(dtype) && resolution < infinity) return false;
  }
  return looseness == 0 && (!sums_may_blind(e, 0, static_cast<double>(largest)) ||
                            !sums_may_blind(e, 0, overview_of(e.graph, {}).longest_sum));
}

/// The tests of one set of outputs under one contract.
class Examination {
 public:
  Examination(const Evidence& evidence, const Contract& contract, Expectations& expected)
      : e_(evidence), contract_(contract), expected_(expected) {}

  /// The strictest grade that passes gives the verdict, and the slow simulations of sums come last.
  Verdict verdict() {
    Verdict verdict = search();
    return verdict.fault && e_.with_maps ? with_all_wrong_elements(std::move(verdict)) : verdict;
  }

  Verdict search() {
    Verdict rejection = test(Grade::strict, Sums::quick, Sums::quick);
    if (!rejection.fault) return rejection;
    bool by_intervals = by_intervals_;
    for (const Grade grade : std::span(overview().grades).subspan(1)) {
      Verdict wider = test(grade, Sums::quick, Sums::quick);
      if (overrules(wider, rejection)) return wider;
      if (!wider.fault) continue;
      rejection = std::move(wider);
      by_intervals = by_intervals_;
    }
    if (overview().longest_sum == 0) return rejection;
    Verdict last = with_simulated_sums(rejection, by_intervals);
    if (last.fault || last.grade == Grade::strict || overrules(last, rejection)) return last;
    Verdict strict = with_simulated_sums(test(Grade::strict, Sums::quick, Sums::quick), true);
    return strict.fault ? rejection : strict;
  }

  /// A check that could not have failed overrules one that did only if the errors are no larger
  /// than its own noise. The result is then inconclusive.
  bool overrules(const Verdict& wider, const Verdict& rejection) {
    if (wider.fault || wider.conclusive()) return !wider.fault;
    if (!rejection.fault->rejected) return false;
    const auto noise_at = [&](Grade grade) {
      const Contract contract = at_grade(contract_, grade);
      return NoiseTest(e_, expected_.ranges(contract, Sums::proven), expected_, contract,
                       Sums::simulated, NoiseTest::Swamped::tested);
    };
    const NoiseTest noise = noise_at(wider.grade);
    const std::size_t output = rejection.fault->rejected->output;
    double unknown = noise.blind_share(output);
    // What a NaN hides from the stricter grade too has no part in its rejection.
    if (unknown > Power::most_blind && unknown < 1)
      unknown -= noise_at(rejection.grade).blind_share(output);
    return unknown <= Power::most_blind && !noise.verdict().fault;
  }

  /// Counts the elements that are blind to `want`, and to the noise test if there was one.
  void count_blind(const std::vector<Ranges>& want, const Contract& contract, Sums sums,
                   const NoiseTest* noise, Verdict& verdict) {
    for (std::size_t o = 0; o < want.size(); ++o) {
      std::vector<BlindElement> blind = blind_elements(want[o], e_.outputs[o]);
      if (noise != nullptr)
        std::erase_if(blind, [&](const BlindElement& x) { return !noise->is_blind(o, x.index); });
      if (!blind.empty() && overview().has_jumps) {
        const Ranges& pinned = expected_.ranges(contract, sums, Jumps::pinned)[o];
        std::erase_if(blind, [&](const BlindElement& x) {
          return !is_too_wide(pinned.elements[x.index], x.size, format_of(pinned.dtype));
        });
      }
      verdict.powers[o].blind = std::ssize(blind);
      verdict.powers[o].astray = std::ranges::count_if(blind, &BlindElement::is_astray);
    }
  }

 private:
  const Overview& overview() {
    if (!overview_) overview_ = overview_of(e_.graph, contract_);
    return *overview_;
  }

  NoiseTest::Swamped swamped() {
    return overview().has_jumps ? NoiseTest::Swamped::blind_unless_at_jumps
                                : NoiseTest::Swamped::blind;
  }

  bool has_large_products() {
    return overview().product_terms > (e_.has_failed ? 0 : 2.0 * sampled_terms);
  }

  Verdict test(Grade grade, Sums of_intervals, Sums of_noise) {
    const Contract contract = at_grade(contract_, grade);
    const std::vector<Ranges>& want = expected_.ranges(contract, of_intervals);
    double looseness = 0;
    Verdict verdict = compare(e_, want, contract.name, &looseness);
    verdict.grade = grade;
    if (!verdict.fault) verdict.fault = check_balances(e_, contract);
    by_intervals_ = verdict.fault.has_value();
    if (verdict.fault || is_settled(e_, verdict, looseness)) return verdict;

    if (overview_of(e_.graph, contract).has_slack) {
      const NoiseTest noise(e_, want, expected_, contract, of_noise, swamped());
      verdict = noise.verdict();
      verdict.grade = grade;
      if (!verdict.fault) count_blind(want, contract, of_intervals, &noise, verdict);
      return verdict;
    }

    // Wrong outputs would have had their sums simulated, so those bounds say what could have
    // failed.
    const bool widens =
        of_intervals == Sums::quick && sums_may_blind(e_, looseness, overview().longest_sum);
    const Sums sums = widens ? Sums::proven : of_intervals;
    count_blind(expected_.ranges(contract, sums), contract, sums, nullptr, verdict);
    if (widens && std::ranges::any_of(verdict.powers, &Power::blind)) {
      const Sums finer =
          has_large_products() && verdict.conclusive() ? Sums::quick : Sums::simulated;
      count_blind(expected_.ranges(contract, finer), contract, finer, nullptr, verdict);
    }
    return verdict;
  }

  /// Wide intervals reject only the tip of a fault. The noise test shows the rest, for the message.
  Verdict with_all_wrong_elements(Verdict rejection) {
    const Contract contract = at_grade(contract_, rejection.grade);
    const std::optional<RejectedOutput>& why = rejection.fault->rejected;
    if (!why || why->basis != contract.name || rejection.fault->cause != Cause::beyond_bound ||
        !overview_of(e_.graph, contract).has_slack) {
      return rejection;
    }
    const Sums sums = has_large_products() ? Sums::quick : Sums::simulated;
    Verdict fuller =
        NoiseTest(e_, expected_.ranges(contract, sums), expected_, contract, sums, swamped())
            .verdict();
    if (!fuller.fault || fuller.outputs[why->output].rejected <=
                             rejection.outputs[why->output].rejected + why->unsure)
      return rejection;
    fuller.grade = rejection.grade;
    return fuller;
  }

  /// A large product is spared minutes of simulation once a sample of it is wrong.
  Verdict with_simulated_sums(Verdict quick, bool by_intervals) {
    if (!quick.fault) return quick;
    if (!by_intervals) return test(quick.grade, Sums::quick, Sums::simulated);
    if (!has_large_products()) return test(quick.grade, Sums::simulated, Sums::simulated);
    Verdict sure = test(quick.grade, e_.has_failed ? Sums::proven : Sums::sampled, Sums::simulated);
    if (!sure.fault)
      return e_.has_failed ? sure : test(quick.grade, Sums::simulated, Sums::simulated);
    if (std::optional<RejectedOutput>& why = sure.fault->rejected) {
      why->unsure = std::max<std::int64_t>(
          quick.outputs[why->output].rejected - sure.outputs[why->output].rejected, 0);
      if (quick.fault->rejected && quick.fault->rejected->output == why->output)
        why->pattern = quick.fault->rejected->pattern;
      sure.fault->maps = std::move(quick.fault->maps);
      describe(*sure.fault, sure.outputs[why->output]);
    }
    return sure;
  }

  const Evidence& e_;
  const Contract& contract_;
  Expectations& expected_;
  std::optional<Overview> overview_;
  bool by_intervals_ = false;  ///< whether it was they that rejected, in the last test
};

Verdict judge_with(const Evidence& e, Contract contract, const Issues& issues,
                   Expectations& expected) {
  contract.name += ", with its known issues";
  for (const KnownIssue* issue : issues)
    contract.allowances.insert(contract.allowances.end(), issue->allowances.begin(),
                               issue->allowances.end());
  Evidence plain = e;
  plain.with_statistics = false;
  return Examination(plain, contract, expected).verdict();
}

bool any_within(std::span<const double> values, const Allowance::Interval& interval) {
  return std::ranges::any_of(values,
                             [=](double x) { return x >= interval.low && x <= interval.high; });
}

/// Notes the issues that widen bounds where one of the inputs, and one of these right values, lie.
void note_reached(const Issues& issues, const Evidence& e, const Elements& want,
                  std::set<const KnownIssue*>& looked_at, Verdict& verdict) {
  if (e.graph.nodes().size() != 1) return;
  const std::vector<ValueId>& operands = e.graph.nodes()[0].inputs;
  for (const KnownIssue* issue : issues) {
    const Allowance& allowance = issue->allowances[0];
    if (!issue->causes.empty() || looked_at.contains(issue) || allowance.operand >= operands.size())
      continue;
    if (allowance.result && !any_within({want.planes().value, want.size()}, *allowance.result))
      continue;
    looked_at.insert(issue);
    if (!allowance.input ||
        any_within(e.inputs[operands[allowance.operand]].values(), *allowance.input))
      verdict.reached.insert(issue->name);
  }
}

/// The verdict of the strict intervals, a part at a time, if that needs no second look.
std::optional<Verdict> judge_in_parts(const Evidence& e, const Contract& contract,
                                      const Issues& issues) {
  const auto is_large = [](const Tensor& y) { return element_count(y.shape()) > 1 << 15; };
  const auto balances = [](const Node& node) { return static_cast<bool>(node.op->balance); };
  if (std::ranges::none_of(e.outputs, is_large) || std::ranges::any_of(e.graph.nodes(), balances))
    return std::nullopt;
  Verdict verdict;
  std::set<const KnownIssue*> looked_at;
  std::vector<Comparison> comparisons;
  for (std::size_t i = 0; i < e.outputs.size(); ++i) comparisons.emplace_back(e, i);
  evaluate_in_parts(e.graph, e.inputs, at_grade(contract, Grade::strict),
                    [&](std::size_t output, std::size_t first, const Elements& want) {
                      comparisons[output].add(first, want);
                      if (output == 0) note_reached(issues, e, want, looked_at, verdict);
                    });
  double looseness = 0;
  for (Comparison& comparison : comparisons) {
    if (comparison.rejects()) return std::nullopt;
    looseness = std::max(looseness, comparison.looseness());
    comparison.conclude(verdict);
  }
  return is_settled(e, verdict, looseness) ? std::optional(std::move(verdict)) : std::nullopt;
}

Verdict judge_whole(const Evidence& e, const Contract& contract, const Issues& issues,
                    Expectations& expected) {
  Verdict verdict = Examination(e, contract, expected).verdict();
  Issues wider = issues;
  std::erase_if(wider, [](const KnownIssue* issue) { return !issue->causes.empty(); });
  if (wider.empty() || e.outputs.empty()) return verdict;
  std::set<const KnownIssue*> looked_at;
  note_reached(wider, e,
               expected.ranges(at_grade(contract, Grade::strict), Sums::quick)[0].elements,
               looked_at, verdict);
  if (!verdict.fault) return verdict;

  Verdict excused = judge_with(e, contract, wider, expected);
  verdict.fault = std::move(excused.fault);
  if (verdict.fault) return verdict;
  verdict.grade = excused.grade;
  verdict.powers = std::move(excused.powers);
  for (Power& power : verdict.powers) power.is_excused = true;
  // Leave out each entry that the others can do without.
  for (std::size_t i = wider.size(); i-- > 0 && wider.size() > 1;) {
    Issues fewer = wider;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    if (!judge_with(e, contract, fewer, expected).fault) wider = fewer;
  }
  for (const KnownIssue* issue : wider) verdict.needed.insert(issue->name);
  return verdict;
}

/// The oracle carries an i64 in an f64, where neighbours this large are one number.
bool has_long_integers(const Tensor& tensor) {
  return tensor.dtype() == DType::i64 &&
         std::ranges::any_of(tensor.values(), [](double x) { return std::abs(x) >= 0x1p53; });
}

}  // namespace

Verdict judge(const Evidence& evidence, const Contract& contract, const Issues& issues,
              Expectations* kept) {
  std::optional<Verdict> verdict =
      kept == nullptr ? judge_in_parts(evidence, contract, issues) : std::nullopt;
  if (!verdict) {
    std::optional<Expectations> own;
    verdict = judge_whole(evidence, contract, issues,
                          kept != nullptr ? *kept : own.emplace(evidence.graph, evidence.inputs));
  }
  const bool in_inputs = std::ranges::any_of(evidence.inputs, has_long_integers);
  for (std::size_t i = 0; i < evidence.outputs.size(); ++i)
    verdict->powers[i].has_long_integers = in_inputs || has_long_integers(evidence.outputs[i]);
  return std::move(*verdict);
}

bool excuse(const Issues& issues, Verdict& verdict) {
  bool excused = false;
  for (const KnownIssue* issue : issues) {
    if (issue->causes.empty()) continue;
    verdict.reached.insert(issue->name);
    if (!verdict.fault || !issue->causes.contains(verdict.fault->cause)) continue;
    verdict.needed.insert(issue->name);
    verdict.fault.reset();
    // Nothing that the call wrote has been judged.
    verdict.powers = {{.count = 1, .blind = 1, .is_excused = true}};
    excused = true;
  }
  return excused;
}

Verdict judge_by_distance(const Evidence& evidence, const Contract& contract,
                          const std::optional<Tolerance>& tolerance,
                          const std::optional<Leader>& leader, Expectations& expected) {
  std::vector<Ranges> want = expected.ranges(contract, Sums::quick);
  for (std::size_t output = 0; output < want.size(); ++output) {
    const Format& format = format_of(want[output].dtype);
    const std::vector<double> centres =
        leader ? leader->outputs[output].values() : std::vector<double>{};
    std::vector<Range> elements = want[output].elements.unpacked();
    for (std::size_t i = 0; i < elements.size(); ++i) {
      Range& range = elements[i];
      const double centre = leader ? centres[i] : format.round(range.value);
      // Where the contract leaves a result free, two backends need not agree.
      if (!tolerance && !range.is_finite()) continue;
      const double width = range.low < range.high ? range.high - range.low : 0;
      range = Range::exactly(centre);
      range.widen(tolerance ? tolerance->absolute + (tolerance->relative * std::abs(centre))
                            : width);
      range.free_sign = true;
    }
    want[output].elements = elements;
  }
  std::string basis =
      tolerance ? fmt::format("rtol {:g} and atol {:g}", tolerance->relative, tolerance->absolute)
                : "the derived range's width";
  if (leader) basis += " around " + leader->name;
  Verdict verdict = compare(evidence, want, basis);
  if (tolerance) {
    for (Power& power : verdict.powers) power.overwrites = false;
  } else if (!verdict.fault) {
    Examination(evidence, contract, expected)
        .count_blind(want, contract, Sums::quick, nullptr, verdict);
  }
  return verdict;
}

}  // namespace opdiff
