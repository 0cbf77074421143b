// From rejected inputs to entries of a known-issue file.

#include <nlohmann/json.hpp>

#include "io/json_reader.hpp"
#include "sweep/findings.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t most_entries = 12;

/// An error of many ULPs comes from cancellation, and is better told as an absolute one.
const char* key_of(const Stretch& s) {
  return s.ulps <= 1000 ? "ulps" : s.ulps < infinity ? "absolute" : "anything";
}

/// Up to three digits, and above `x`.
double rounded_up(double x) {
  return std::stod(fmt::format("{:.2e}", std::max(x * 1.006, 1e-300)));
}

std::string glob_for(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '[' || c == '\\' || c == '*'; }, '?');
  return text;
}

/// Whether an interval of values can name these inputs.
bool is_interval(const Patterns& inputs, const Space& space) {
  const double first = space.value(inputs.first, 0);
  const double last = space.value(inputs.last, 0);
  return space.operands() == 1 && space.graph(1).nodes().size() == 1 &&
         space.graph(1).nodes()[0].name() == space.name() && !std::isnan(first) &&
         !std::isnan(last) && std::signbit(first) == std::signbit(last);
}

/// The ranges if they are few. Otherwise each run of binades that are wrong in the same way.
std::vector<Stretch> stretches_of(const SweepFindings& f, const Space& space) {
  if (f.ranges.size() <= most_entries) return f.ranges;
  std::vector<Stretch> all;
  for (const auto& [binade, span] : f.spans) {
    const bool joins = !all.empty() && space.binade(all.back().inputs.last).last + 1 == binade &&
                       std::string_view(key_of(all.back())) == key_of(span) &&
                       is_interval(all.back().inputs, space) ==
                           is_interval({all.back().inputs.first, span.inputs.last}, space);
    joins ? all.back().merge(span) : all.push_back(span);
  }
  return all;
}

Json entry_of(const Stretch& s, const Space& space, const std::string& version) {
  const std::uint64_t first = space.pattern(s.inputs.first);
  Json entry{{"name", fmt::format("{}_{}_{:x}", space.name(), to_string(space.dtype()), first)},
             {"reason", "Found by a sweep."},
             {"ops", {space.name()}},
             {"dtypes", {to_string(space.dtype())}}};
  if (!version.empty()) entry["version"] = glob_for(version);
  if (!is_interval(s.inputs, space)) {
    entry["patterns"] = {fmt::format("{:#x}:{:#x}", first, space.pattern(s.inputs.last))};
    entry["anything"] = true;
    return entry;
  }
  const auto [low, high] =
      std::minmax({space.value(s.inputs.first, 0), space.value(s.inputs.last, 0)});
  entry["input"] = Json::array({number_json(low), number_json(high)});
  const std::string key = key_of(s);
  entry[key] =
      key == "anything" ? Json(true) : Json(rounded_up(key == "ulps" ? s.ulps : s.absolute));
  return entry;
}

}  // namespace

std::string entries_for(const SweepFindings& findings, const Space& space,
                        const std::string& version) {
  if (!findings.first || findings.first->cause == Cause::unwritten_output) return {};
  const std::vector<Stretch> stretches = stretches_of(findings, space);
  std::string text;
  for (std::size_t i = 0; i < std::min(stretches.size(), most_entries); ++i) {
    text +=
        (i == 0 ? "" : ",\n") +
        entry_of(stretches[i], space, version).dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  if (stretches.size() > most_entries)
    text += fmt::format("\n// The list is cut: with these, sweep again for {} more.",
                        stretches.size() - most_entries);
  return text;
}

}  // namespace opdiff
