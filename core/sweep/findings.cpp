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

std::string failure_text(const Findings& f, const Rejection& first, const Space& space,
                         const std::string& basis) {
  const Graph graph = space.graph(1);
  const DType dtype = graph.type(graph.outputs()[0]).dtype;
  std::string text = fmt::format(
      "{} of {} inputs{} {}. The first:\n  input  {}   ({:#x})\n{}\nThe inputs, as bit patterns "
      "and as numbers:",
      f.rejected, f.values, space.is_sample() ? ", which are a sample," : "",
      first.cause == "unwritten output" ? "have no result, or a wrong one"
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

void Findings::merge(const Findings& other) {
  values += other.values;
  rejected += other.rejected;
  excused += other.excused;
  worst_ratio = std::max(worst_ratio, other.worst_ratio);
  power.add_tile(other.power);
  for (std::size_t bin = 0; bin < histogram.size(); ++bin) histogram[bin] += other.histogram[bin];
  for (const auto& [binade, peak] : other.binades) binades[binade].merge(peak);
  for (const auto& [binade, span] : other.spans)
    spans.try_emplace(binade, span).first->second.merge(span);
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

Peak Findings::peak() const {
  Peak largest;
  for (const auto& entry : binades) largest.merge(entry.second);
  return largest;
}

Result result_of(const Findings& findings, const Space& space, const std::string& basis) {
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
