#include "report/record.hpp"

namespace opdiff {

void Record::trim() {
  constexpr std::size_t most_maps = 8;
  maps.resize(is_failure(status) ? std::min(maps.size(), most_maps) : 0);
  if (!is_failure(status)) graph = {};
  for (Statistics& output : outputs) {
    for (Distribution& errors : output.errors) errors.summarise();
    if (Range& want = output.worst.want; !want.has_numbers()) want.low = want.high = not_a_number;
  }
}

void Record::merge(const Record& part) {
  SweepFindings& own = sweep ? *sweep : sweep.emplace();
  const SweepFindings theirs = part.sweep.value_or(SweepFindings{});
  const bool fails_earlier = !theirs.ranges.empty() && !own.ranges.empty() &&
                             theirs.ranges[0].inputs.first < own.ranges[0].inputs.first;
  if (part.status > status || (part.status == status && fails_earlier)) {
    std::tie(status, route, cause, op, message, again) =
        std::tie(part.status, part.route, part.cause, part.op, part.message, part.again);
  }
  const auto values = [](const SweepFindings& f) { return static_cast<double>(f.values); };
  const double blind_values =
      std::round(blind * values(own)) + std::round(part.blind * values(theirs));
  own.merge(theirs);
  blind = blind_values / std::max(values(own), 1.0);
  resolution = std::min(resolution, part.resolution);
  worst_ratio = std::max(worst_ratio, part.worst_ratio);
  list_both(isa, part.isa);
  known.insert(part.known.begin(), part.known.end());
  libraries.insert(part.libraries.begin(), part.libraries.end());
}

void list_both(std::string& list, const std::string& other) {
  if (other.empty() || (" | " + list + " | ").find(" | " + other + " | ") != std::string::npos)
    return;
  list += (list.empty() ? "" : " | ") + other;
}

}  // namespace opdiff
