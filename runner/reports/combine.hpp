#pragma once

// Adds up what the shards of a run each have a part of.

#include "runner/reports/stored.hpp"

namespace opdiff {

/// Adds a shard's part of a sweep, which has the same id and backend.
void add_sweep(Json& whole, const Json& part);
/// After the last part: cuts its ranges to as many as a whole run gives, and adds the totals to its
/// message.
void finish_sweep(Json& whole);

/// Adds another report's head. Where the two describe a backend differently, both texts are kept.
void add_head(Json& whole, const Json& part);
/// Takes the medians from the bins, and drops what only shards need.
void finish_head(Json& whole);

/// The counts of a head, from the results themselves. A sweep is in many shards, and counts once.
class Recount {
 public:
  void add(const Json& result);
  void correct(Json& head) const;

 private:
  using Counts = std::array<std::int64_t, status_names.size()>;
  struct Backend {
    Counts counts{};
    std::map<std::string, std::int64_t> needed;
  };
  std::map<std::string, Backend> backends_;
};

}  // namespace opdiff
