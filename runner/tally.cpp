#include "runner/tally.hpp"

#include <numeric>

namespace opdiff {

std::int64_t Counts::total() const { return std::reduce(by_status.begin(), by_status.end()); }

RunTally::RunTally(const std::vector<Entry>& selected, const std::vector<BackendInfo>& found,
                   const std::vector<std::size_t>& used)
    : entries(selected), infos(found) {
  for (const std::size_t index : used) backends[index].passed.resize(entries.size());
}

void RunTally::add(std::size_t entry, std::size_t backend, const Answer& answer) {
  const Result& result = answer.result;
  const std::string& id = entries[entry].id;
  const std::string name = entries[entry].name();
  BackendTally& tally = backends.at(backend);
  ++tally.counts[result.status];
  ++tally.by_name[name][result.status];
  if (!entries[entry].view.empty()) ++tally.by_view[entries[entry].view][result.status];
  tally.passed[entry] = result.status == Status::pass;
  for (const Statistics& output : result.outputs) {
    tally.statistics[id.substr(0, id.find('/', name.size() + 1))].merge(output);
  }
  for (const std::string& issue : result.known) ++tally.needed[issue];
  for (const std::string& issue : result.reached) ++tally.reached[issue];
  for (const auto& [other, distance] : answer.distances) {
    const auto [pair, is_new] = tally.distances[other].try_emplace(name, PairDistance{{}, entry});
    const double before = pair->second.distance.ulp;
    if (distance.ulp > before || (distance.ulp == before && entry < pair->second.entry))
      pair->second.entry = entry;
    pair->second.distance.merge(distance);
  }
  if (!is_failure(result.status)) return;
  FailureGroup& group = tally.failures[{name, result.cause}];
  if (group.count++ == 0 || entry < group.entry) {
    group.entry = entry;
    group.result = result;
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
