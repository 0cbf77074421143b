#include "judge/judge.hpp"

#include <fmt/format.h>

#include <atomic>

#include "graph/op.hpp"
#include "judge/blockwise.hpp"
#include "judge/comparison.hpp"
#include "judge/message.hpp"

namespace opdiff {
namespace {

bool widens(const KnownIssue* issue) { return issue->causes.empty(); }

Verdict judge_with(const Evidence& e, Contract contract, const Issues& issues,
                   Expectations& expected, const Course& course, bool with_statistics = false) {
  contract.name += ", with its known issues";
  for (const KnownIssue* issue : issues)
    contract.allowances.insert(contract.allowances.end(), issue->allowances.begin(),
                               issue->allowances.end());
  Evidence plain = e;
  plain.with_statistics = with_statistics;
  return Examination(plain, contract, expected, course).verdict();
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
  if (std::ranges::none_of(e.outputs, is_large) || std::ranges::any_of(e.graph.nodes(), balances) ||
      has_long_sums(e)) {
    return std::nullopt;
  }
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
                    Expectations& expected, const Course& course) {
  Verdict verdict = Examination(e, contract, expected, course).verdict();
  Issues wider = issues;
  std::erase_if(wider, std::not_fn(widens));
  if (wider.empty() || e.outputs.empty()) return verdict;
  std::set<const KnownIssue*> looked_at;
  note_reached(wider, e,
               expected.ranges(at_grade(contract, Grade::strict), Sums::quick)[0].elements,
               looked_at, verdict);
  if (!verdict.fault && !course.needs_issues) return verdict;

  Verdict excused = judge_with(e, contract, wider, expected, course);
  verdict.fault = std::move(excused.fault);
  if (verdict.fault) {
    // Its message is made from these, and must name an element that no issue excuses.
    verdict.outputs = judge_with(e, contract, wider, expected, course, e.with_statistics).outputs;
    return verdict;
  }
  verdict.grade = excused.grade;
  verdict.moments = course.needs_issues ? std::move(excused.moments) : std::vector<Moments>{};
  verdict.powers = std::move(excused.powers);
  for (Power& power : verdict.powers) power.is_excused = true;
  // Leave out each entry that the others can do without.
  for (std::size_t i = wider.size(); i-- > 0 && wider.size() > 1 && !course.needs_issues;) {
    Issues fewer = wider;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    if (!judge_with(e, contract, fewer, expected, course).fault) wider = fewer;
  }
  for (const KnownIssue* issue : wider) verdict.needed.insert(issue->name);
  return verdict;
}

/// The oracle carries an integer in an f64, where neighbours this large are one number.
bool has_long_integers(const Tensor& tensor) {
  return is_long_integer(tensor.dtype()) &&
         std::ranges::any_of(tensor.values(), [](double x) { return std::abs(x) >= 0x1p53; });
}

Verdict by_distance(const Evidence& evidence, const Contract& contract,
                    const std::optional<Tolerance>& tolerance, const std::optional<Leader>& leader,
                    Expectations& expected) {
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

}  // namespace

Verdict judge(const Evidence& evidence, const Contract& contract, const Issues& issues,
              Expectations* kept) {
  // It gives the verdict that the long way does, so it need only be tried while it works.
  std::atomic<bool> tries_parts = true;
  const auto judge_block = [&](const Evidence& e, const Course& course, double blocks) {
    Expectations* shared = blocks == 1 ? kept : nullptr;
    std::optional<Verdict> verdict;
    if (shared == nullptr && tries_parts && course.grade == Grade::strict)
      verdict = judge_in_parts(e, contract, issues);
    if (!verdict) {
      std::optional<Expectations> own;
      verdict =
          judge_whole(e, contract, issues,
                      shared != nullptr ? *shared : own.emplace(e.graph, e.inputs, blocks), course);
      tries_parts = !verdict->fault && !verdict->noise && verdict->needed.empty();
    }
    const bool in_inputs = std::ranges::any_of(e.inputs, has_long_integers);
    for (std::size_t i = 0; i < e.outputs.size(); ++i)
      verdict->powers[i].has_long_integers = in_inputs || has_long_integers(e.outputs[i]);
    return std::move(*verdict);
  };
  return judge_in_course(evidence, contract, std::ranges::any_of(issues, widens), judge_block);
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
                          const std::optional<Leader>& leader, Expectations* kept) {
  return judge_each_block(evidence, contract, [&](const Evidence& part, const GraphBlock& block) {
    std::optional<Leader> share = leader;
    for (std::size_t i = 0; share && i < share->outputs.size(); ++i)
      share->outputs[i] = block.share_of(share->outputs[i], block.graph.outputs()[i]);
    Expectations own(part.graph, part.inputs);
    return by_distance(part, contract, tolerance, share,
                       kept != nullptr && &part == &evidence ? *kept : own);
  });
}

std::vector<Statistics> errors_of(const Evidence& evidence, const Contract& contract) {
  return judge_each_block(evidence, contract,
                          [&](const Evidence& part, const GraphBlock&) {
                            Verdict verdict = compare(
                                part, evaluate(part.graph, part.inputs, contract, Sums::quick), "");
                            verdict.fault.reset();
                            return verdict;
                          })
      .outputs;
}

}  // namespace opdiff
