#include "sweep/findings.hpp"

#include "judge/message.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr std::size_t ranges_printed = 8;

std::string range_line(const Patterns& inputs, const Space& space) {
  const auto [first, last] = inputs;
  if (first == last) return fmt::format("{:#x}   {}", space.pattern(first), space.text(first));
  return fmt::format("{:#x}:{:#x}   {} to {}", space.pattern(first), space.pattern(last),
                     space.text(first), space.text(last));
}

std::string failure_text(const SweepFindings& f, const Rejection& first, const Space& space,
                         const std::string& basis) {
  const Graph graph = space.graph(1);
  const DType dtype = graph.type(graph.outputs()[0]).dtype;
  std::string text = fmt::format(
      "{} of {} inputs{} {}. The first:\n  input  {}   ({:#x})\n{}\nThe inputs, as bit patterns "
      "and as numbers:",
      f.rejected, f.values, space.is_sample() ? ", which are a sample," : "",
      first.cause == Cause::unwritten_output ? "have no result, or a wrong one"
                                             : "are beyond their bound",
      space.text(first.input), space.pattern(first.input),
      comparison_text(first.got, first.want, dtype, basis));
  for (std::size_t i = 0; i < std::min(f.ranges.size(), ranges_printed); ++i)
    text += "\n  " + range_line(f.ranges[i].inputs, space);
  if (f.ranges.size() > ranges_printed) {
    const std::uint64_t last = f.spans.rbegin()->second.inputs.last;
    text += "\n  The list is cut here. The last is " + range_line({last, last}, space);
  }
  return text;
}

}  // namespace

void Stretch::merge(const Stretch& other) {
  inputs = {std::min(inputs.first, other.inputs.first), std::max(inputs.last, other.inputs.last)};
  ulps = std::max(ulps, other.ulps);
  absolute = std::max(absolute, other.absolute);
}

void SweepFindings::merge(const SweepFindings& other) {
  values += other.values;
  rejected += other.rejected;
  excused += other.excused;
  worst_ratio = std::max(worst_ratio, other.worst_ratio);
  power.add_tile(other.power);
  peak.merge(other.peak);
  ranges_cut |= other.ranges_cut;
  for (const auto& [end, count] : other.histogram) histogram[end] += count;
  for (const Binade& theirs : other.binades) {
    Binade& own = binade(theirs.inputs.first);
    own = {theirs.inputs, std::max(own.ulps, theirs.ulps), theirs.text};
  }
  for (const auto& [start, span] : other.spans)
    spans.try_emplace(start, span).first->second.merge(span);
  std::vector<Stretch> all = std::move(ranges);
  all.insert(all.end(), other.ranges.begin(), other.ranges.end());
  std::ranges::sort(all, {}, [](const Stretch& s) { return s.inputs.first; });
  ranges.clear();
  for (const Stretch& next : all) {
    if (!ranges.empty() && ranges.back().inputs.last + 1 == next.inputs.first) {
      ranges.back().merge(next);
    } else if (ranges.size() < ranges_kept) {
      ranges.push_back(next);
    }
  }
  if (other.first && (!first || other.first->input < first->input)) first = other.first;
  needed.insert(other.needed.begin(), other.needed.end());
  reached.insert(other.reached.begin(), other.reached.end());
  libraries.insert(other.libraries.begin(), other.libraries.end());
  route = std::max(route, other.route);
  const auto severity = [](const Result& r) { return std::tie(r.status, r.message); };
  if (other.ended && (!ended || severity(*other.ended) > severity(*ended))) ended = other.ended;
}

Binade& SweepFindings::binade(std::uint64_t first_input) {
  const auto start = [](const Binade& b) { return b.inputs.first; };
  const auto at = std::ranges::lower_bound(binades, first_input, {}, start);
  return at != binades.end() && start(*at) == first_input
             ? *at
             : *binades.insert(at, Binade{.inputs = {first_input}});
}

void SweepFindings::cut_ranges() {
  ranges_cut |= ranges.size() > ranges_shown;
  ranges.resize(std::min(ranges.size(), ranges_shown));
}

SweepFindings in_patterns(SweepFindings f, const Space& space) {
  const auto patterns = [&](const Patterns& inputs) {
    return Patterns{space.pattern(inputs.first), space.pattern(inputs.last)};
  };
  f.is_sample = space.is_sample();
  f.cut_ranges();
  for (Stretch& range : f.ranges) range.inputs = patterns(range.inputs);
  for (Binade& b : f.binades)
    b = {patterns(space.binade(b.inputs.first)), b.ulps, space.text(b.inputs.first)};
  if (f.values > 0) f.peak = {f.peak.ulps, space.pattern(f.peak.input), space.text(f.peak.input)};
  return f;
}

Result result_of(const SweepFindings& findings, const Space& space, const std::string& basis) {
  Verdict verdict{.worst_ratio = findings.worst_ratio,
                  .powers = {findings.power},
                  .needed = findings.needed,
                  .reached = findings.reached};
  verdict.powers[0].count = static_cast<std::int64_t>(findings.values);
  Result result{.route = findings.route, .libraries = findings.libraries};
  if (findings.first) {
    result.op = space.name();
    verdict.fault = {findings.first->cause, failure_text(findings, *findings.first, space, basis)};
  }
  conclude(std::move(verdict), result);
  // The backend declined, or failed in a way that is not about single inputs.
  const Result ended = findings.ended.value_or(Result{.message = "no input was judged"});
  if (is_failure(ended.status) || (!findings.first && (findings.ended || findings.values == 0))) {
    result.status = ended.status;
    result.cause = ended.cause;
    result.message = ended.message;
    result.op.clear();
  }
  return result;
}

}  // namespace opdiff
