#include "judge/verdict.hpp"

#include "judge/message.hpp"
#include "oracle/steps.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

Status status_earned(const Verdict& verdict) {
  if (verdict.fault) return Status::fail;
  if (verdict.is_partial) {
    const bool checks_some = std::ranges::any_of(verdict.powers, &Power::is_conclusive);
    return checks_some || verdict.powers.empty() ? Status::partial : Status::inconclusive;
  }
  if (!verdict.conclusive()) return Status::inconclusive;
  return verdict.needed.empty() ? Status::pass : Status::known;
}

}  // namespace

Fault fault_of(const std::exception& error) {
  return {.cause = Cause::error, .message = error.what(), .ending = first_line(error.what())};
}

Result failure_of(Fault fault) {
  return {.status = Status::fail,
          .cause = fault.cause,
          .message = std::move(fault.message),
          .ending = std::move(fault.ending)};
}

bool Power::is_astray() const {
  return furthest > 0 &&
         !(furthest <= sharp_share * std::sqrt(squares / static_cast<double>(count)));
}

bool Power::is_conclusive() const {
  const bool may_be_untouched = overwrites && differs_from_untouched && !would_show_untouched;
  return is_excused ||
         (blind_share() <= most_blind && !is_astray() && !may_be_untouched && !has_long_integers);
}

void Power::add_tile(const Power& other) {
  name = other.name;
  count += other.count;
  blind += other.blind;
  astray += other.astray;
  furthest = std::max(furthest, other.furthest);
  squares += other.squares;
  resolution = std::min(resolution, other.resolution);
  overwrites = other.overwrites;
  would_show_untouched |= other.would_show_untouched;
  differs_from_untouched |= other.differs_from_untouched;
  has_long_integers |= other.has_long_integers;
  is_excused |= other.is_excused;
}

void Verdict::add_findings(const Verdict& other) {
  if (!fault) fault = other.fault;
  worst_ratio = std::max(worst_ratio, other.worst_ratio);
  grade = std::max(grade, other.grade);
  needed.insert(other.needed.begin(), other.needed.end());
  reached.insert(other.reached.begin(), other.reached.end());
}

void Verdict::add_tile(const Verdict& other) {
  if (fault && other.fault) {
    merge_maps(fault->maps, other.fault->maps);
    const std::optional<RejectedOutput>& more = other.fault->rejected;
    if (auto& ours = fault->rejected; ours && more && ours->output == more->output) {
      ours->unwritten += more->unwritten;
      ours->unsure += more->unsure;
      ours->pattern.merge(more->pattern);
    }
  }
  add_findings(other);
  outputs.resize(other.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].merge(other.outputs[i]);
  powers.resize(other.powers.size());
  for (std::size_t i = 0; i < powers.size(); ++i) powers[i].add_tile(other.powers[i]);
  if (fault && fault->rejected) describe(*fault, outputs[fault->rejected->output]);
}

void conclude(Verdict verdict, Result& result) {
  result.status = status_earned(verdict);
  if (verdict.fault) {
    result.cause = verdict.fault->cause;
    result.ending = std::move(verdict.fault->ending);
    result.message = std::move(verdict.fault->message);
    result.maps = std::move(verdict.fault->maps);
  } else if (!verdict.conclusive()) {
    result.message = doubt_text(*std::ranges::find_if_not(verdict.powers, &Power::is_conclusive));
  }
  result.worst_ratio = verdict.worst_ratio;
  result.grade = to_string(verdict.grade);
  result.blind = result.resolution = 0;
  for (const Power& power : verdict.powers) {
    result.blind = std::max(result.blind, power.blind_share());
    if (power.resolution < infinity || power.blind > 0)
      result.resolution = std::max(result.resolution, power.resolution);
  }
  result.outputs = std::move(verdict.outputs);
  result.known = std::move(verdict.needed);
  result.reached = std::move(verdict.reached);
}

const char* to_string(Status status) { return status_names[static_cast<std::size_t>(status)]; }

}  // namespace opdiff
