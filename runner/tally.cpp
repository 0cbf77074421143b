#include "runner/tally.hpp"

#include <numeric>

namespace opdiff {
namespace {

void add_distances(BackendTally& tally, const Entry& entry, const Answer& answer) {
  for (const auto& [other, distance] : answer.distances) {
    const auto [found, is_new] = tally.distances[other].try_emplace(entry.name());
    PairDistance& pair = found->second;
    const double before = pair.distance.ulp;
    if (is_new || distance.ulp > before ||
        (distance.ulp == before && entry.place < pair.entry.place))
      pair.entry = entry;
    pair.distance.merge(distance);
  }
}

void add_failure(BackendTally& tally, const Entry& entry, const Result& result,
                 const Answers& answers) {
  FailureGroup& group = tally.failures[{entry.name(), result.cause}];
  if (group.count++ > 0 && entry.place > group.entry.place) return;
  group = {group.count, entry, result};
  for (const auto& [other, answer] : answers) {
    if (answer.result.status == Status::pass) group.right_on.push_back(other);
  }
}

void add_caveat(BackendTally& tally, const Entry& entry, const Result& result) {
  const Caveat caveat{entry, result.route == Route::partial, result.message};
  Caveat& first = tally.caveats.try_emplace(entry.name(), caveat).first->second;
  if (std::pair(!caveat.partial, entry.place) < std::pair(!first.partial, first.entry.place))
    first = caveat;
}

}  // namespace

std::int64_t Counts::total() const { return std::reduce(by_status.begin(), by_status.end()); }

RunTally::RunTally(std::vector<BackendInfo> found, const std::vector<std::size_t>& used)
    : infos(std::move(found)) {
  for (const std::size_t index : used) backends.try_emplace(index);
}

void RunTally::add(const Entry& entry, const Answers& answers) {
  ++trials;
  const std::string name = entry.name();
  for (const auto& [backend, answer] : answers) {
    const Result& result = answer.result;
    BackendTally& tally = backends.at(backend);
    ++tally.counts[result.status];
    ++tally.by_name[name][result.status];
    if (!entry.view.empty()) ++tally.by_view[entry.view][result.status];
    for (const Statistics& output : result.outputs)
      tally.statistics[entry.id.substr(0, entry.id.find('/', name.size() + 1))].merge(output);
    for (const std::string& issue : result.known) ++tally.needed[issue];
    for (const std::string& issue : result.reached) ++tally.reached[issue];
    for (const auto& [issue, calls] : result.known_calls) tally.known_calls[issue].merge(calls);
    add_distances(tally, entry, answer);
    if (is_failure(result.status)) add_failure(tally, entry, result, answers);
    if (!is_failure(result.status) && !result.message.empty()) add_caveat(tally, entry, result);
  }
}

Counts RunTally::total() const {
  Counts sum;
  for (const auto& [index, tally] : backends) {
    std::ranges::transform(sum.by_status, tally.counts.by_status, sum.by_status.begin(),
                           std::plus<>{});
  }
  return sum;
}

std::vector<std::string> RunTally::unneeded(std::size_t backend) const {
  const BackendTally& tally = backends.at(backend);
  std::vector<std::string> names;
  for (const auto& [issue, count] : tally.reached) {
    if (!tally.needed.contains(issue)) names.push_back(issue);
  }
  return names;
}

}  // namespace opdiff
