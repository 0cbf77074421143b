#include "report/head.hpp"

#include <fmt/format.h>

#include <numeric>

namespace opdiff {
namespace {

constexpr const char* outputs_of = "the outputs of ";

template <class Value>
void merge_by_key(std::map<std::string, Value>& own, const std::map<std::string, Value>& other) {
  for (const auto& [key, value] : other) {
    if constexpr (std::is_arithmetic_v<Value>) {
      own[key] += value;
    } else {
      own[key].merge(value);
    }
  }
}

void merge_pair(std::vector<BackendPair>& pairs, const BackendPair& other) {
  const auto own = std::ranges::find(pairs, other.backends, &BackendPair::backends);
  if (own == pairs.end()) return pairs.push_back(other);
  own->distance.merge(other.distance);
  merge_by_key(own->ops, other.ops);
}

}  // namespace

std::int64_t Counts::total() const { return std::reduce(by_status.begin(), by_status.end()); }

void Counts::merge(const Counts& other) {
  std::ranges::transform(by_status, other.by_status, by_status.begin(), std::plus<>{});
}

void BackendSummary::count(const Record& record) {
  ++counts[record.status];
  if (!record.layout.empty()) ++layouts[record.layout][record.status];
  for (const Statistics& output : record.outputs)
    statistics[record.id.name() + "/" + record.id.dtype()].merge(output);
  for (const std::string& issue : record.known) ++known_needed[issue];
  for (const std::string& issue : record.reached) ++known_reached[issue];
  merge_by_key(known_calls, record.known_calls);
}

void BackendSummary::merge(const BackendSummary& other) {
  if (!other.ran()) return;
  unavailable.clear();
  for (const auto text :
       {&BackendInfo::version, &BackendInfo::isa, &BackendInfo::device, &BackendInfo::contract})
    list_both(this->*text, other.*text);
  counts.merge(other.counts);
  merge_by_key(layouts, other.layouts);
  merge_by_key(statistics, other.statistics);
  merge_by_key(known_needed, other.known_needed);
  merge_by_key(known_calls, other.known_calls);
  known_unneeded.insert(other.known_unneeded.begin(), other.known_unneeded.end());
}

void Farthest::merge(const Farthest& other) {
  if (id.text().empty() || other.ulp > ulp || (other.ulp == ulp && other.place < place))
    std::tie(id, place) = std::tie(other.id, other.place);
  Distance::merge(other);
}

void Head::count(const Records& records) {
  for (const auto& [index, record] : records) {
    backends.at(index).count(record);
    for (const auto& [other, distance] : record.distances) {
      merge_pair(pairs, {{backends.at(other).name, record.backend},
                         distance,
                         {{record.id.name(), {distance, record.id, record.place}}}});
    }
  }
}

void Head::merge(const Head& other) {
  seconds = std::max(seconds, other.seconds);
  interrupted |= other.interrupted;
  list_both(version, other.version);
  list_both(level, other.level);
  weights.insert(other.weights.begin(), other.weights.end());
  for (const auto& [kind, counts] : other.reached) merge_by_key(reached[kind], counts);
  for (const BackendSummary& theirs : other.backends) {
    const auto own = std::ranges::find(backends, theirs.name, &BackendInfo::name);
    own == backends.end() ? backends.push_back(theirs) : own->merge(theirs);
  }
  for (const BackendPair& pair : other.pairs) merge_pair(pairs, pair);
  for (const Named& run : other.named) {
    if (std::ranges::count(named, run) == 0) named.push_back(run);
  }
}

void Head::finish() {
  const bool is_shard = shard.count > 1;
  for (BackendSummary& backend : backends) {
    for (auto& [key, statistics] : backend.statistics) {
      statistics.worst = {};
      for (Distribution& errors : statistics.errors) errors.summarise(is_shard);
    }
    for (const auto& entry : backend.known_reached) backend.known_unneeded.insert(entry.first);
    for (const auto& entry : backend.known_needed) backend.known_unneeded.erase(entry.first);
  }
  const auto index_of = [&](const std::string& name) {
    return std::ranges::find(backends, name, &BackendInfo::name) - backends.begin();
  };
  std::ranges::stable_sort(pairs, {}, [&](const BackendPair& pair) {
    return std::pair(index_of(pair.backends[1]), index_of(pair.backends[0]));
  });
  for (BackendPair& pair : is_shard ? std::span<BackendPair>{} : pairs) {
    for (auto& entry : pair.ops) entry.second.place.reset();
  }
}

std::vector<std::string> Head::all_gaps() const {
  return gaps.empty() && interrupted ? std::vector<std::string>{"The run was interrupted."} : gaps;
}

bool Head::is_reference(const std::string& backend) const {
  return verdict.ends_with(outputs_of + backend);
}

std::string verdict_text(const std::optional<Tolerance>& tolerance, const std::string& reference) {
  if (!tolerance) return reference.empty() ? "derived" : outputs_of + reference;
  return fmt::format("rtol {:g} and atol {:g}{}", tolerance->relative, tolerance->absolute,
                     reference.empty() ? "" : ", around " + (outputs_of + reference));
}

}  // namespace opdiff
