// Results and tallies as the report has them.

#include <nlohmann/json.hpp>
#include <ranges>

#include "formats/json_reader.hpp"
#include "runner/report.hpp"

namespace opdiff {
namespace {

Json value_json(double x) { return std::isfinite(x) ? Json(x) : Json(non_finite_text(x)); }
/// An error or a ratio stays a number: an infinite one is the largest that there is.
Json size_json(double x) { return std::min(x, std::numeric_limits<double>::max()); }

Json distance_json(const Distance& d) {
  return {{"absolute", size_json(d.absolute)}, {"ulp", size_json(d.ulp)}, {"special", d.special}};
}

Json statistics_json(const Statistics& s, bool with_bins = false) {
  Json json{{"count", s.count}, {"rejected", s.rejected}};
  for (std::size_t m = 0; m < s.errors.size(); ++m) {
    const Distribution& d = s.errors[m];
    if (d.bins.empty()) continue;
    json[Statistics::measures[m]] = {
        {"min", size_json(d.min)}, {"median", size_json(d.median())}, {"max", size_json(d.max)}};
    if (with_bins) json[Statistics::measures[m]]["bins"] = d.bins;
  }
  const Worst& w = s.worst;
  if (w.ratio < 0) return json;
  Json inputs = Json::array();
  for (const double input : w.inputs) inputs.push_back(value_json(input));
  const bool numbers = w.want.has_numbers();
  json["worst"] = {{"index", w.index},
                   {"inputs", inputs},
                   {"got", value_json(w.got)},
                   {"want", value_json(w.want.value)},
                   {"low", value_json(numbers ? w.want.low : not_a_number)},
                   {"high", value_json(numbers ? w.want.high : not_a_number)},
                   {"ratio", size_json(w.ratio)}};
  return json;
}

void add_pictures(Json& json, const Result& result) {
  constexpr std::size_t most_maps = 8;
  for (const HeatMap& map : result.maps | std::views::take(most_maps)) {
    json["maps"].push_back({{"output", map.output},
                            {"shape", map.shape},
                            {"cell", {map.cell_rows, map.cell_columns}},
                            {"rows", map.cells}});
  }
  for (const Sketch::Box& box : result.graph.boxes) {
    Json item{{"kind", box.kind}, {"name", box.name}, {"type", box.type}};
    if (!box.note.empty()) item["note"] = box.note;
    if (!box.from.empty()) item["from"] = box.from;
    if (box.node > 0) item["node"] = box.node;
    if (box.output) item["output"] = true;
    if (box.wrong) item["wrong"] = true;
    json["graph"]["boxes"].push_back(std::move(item));
  }
  if (result.graph.omitted > 0) json["graph"]["omitted"] = result.graph.omitted;
}

Json counts_json(const Counts& counts) {
  Json json;
  for (std::size_t i = 0; i < status_names.size(); ++i) json[status_names[i]] = counts.by_status[i];
  return json;
}

Json backend_json(const RunTally& tally, std::size_t index, bool is_shard) {
  const BackendInfo& info = tally.infos[index];
  if (!tally.backends.contains(index))
    return {{"name", info.name}, {"unavailable", info.unavailable}};
  const BackendTally& backend = tally.backends.at(index);
  Json json{{"name", info.name},
            {"version", info.version},
            {"isa", info.isa},
            {"device", info.device},
            {"contract", info.contract},
            {"counts", counts_json(backend.counts)},
            {"known_needed", backend.needed},
            {"known_unneeded", tally.unneeded(index)},
            {"known_calls", Json::object()},
            {"layouts", Json::object()},
            {"statistics", Json::object()}};
  for (const auto& [issue, calls] : backend.known_calls)
    json["known_calls"][issue] = {{"matched", calls.matched}, {"needed", calls.needed}};
  for (const auto& [view, counts] : backend.by_view) json["layouts"][view] = counts_json(counts);
  for (const auto& [key, statistics] : backend.statistics) {
    json["statistics"][key] = statistics_json(statistics, is_shard);
    json["statistics"][key].erase("worst");
  }
  return json;
}

Json pairs_json(const RunTally& tally, bool is_shard) {
  Json pairs = Json::array();
  for (const auto& [index, backend] : tally.backends) {
    for (const auto& [other, by_name] : backend.distances) {
      Distance largest;
      Json ops;
      for (const auto& [name, pair] : by_name) {
        largest.merge(pair.distance);
        ops[name] = distance_json(pair.distance);
        ops[name]["id"] = pair.entry.id;
        if (is_shard) ops[name]["place"] = pair.entry.place;
      }
      pairs.push_back({{"backends", {tally.infos[other].name, tally.infos[index].name}},
                       {"distance", distance_json(largest)},
                       {"ops", ops}});
    }
  }
  return pairs;
}

}  // namespace

Json result_json(const Entry& entry, const std::string& backend, const Result& result) {
  Json json{{"id", entry.id},
            {"backend", backend},
            {"tags", entry.tags},
            {"status", to_string(result.status)},
            {"route", to_string(result.route)},
            {"worst_ratio", size_json(result.worst_ratio)},
            {"blind", result.blind},
            {"resolution", size_json(result.resolution)}};
  const auto add = [&](const char* key, const auto& value) {
    if (!value.empty()) json[key] = value;
  };
  add("grade", result.grade);
  add("cause", result.cause);
  add("op", result.op);
  add("message", result.message);
  add("libraries", result.libraries);
  add("known", result.known);
  add("layout", entry.view);
  add("crossed", result.crossed);
  for (const auto& [node, reason] : result.skipped)
    json["skipped"].push_back({{"node", node}, {"reason", reason}});
  if (result.control) json["control"] = distance_json(*result.control);
  for (const Statistics& output : result.outputs)
    json["outputs"].push_back(statistics_json(output));
  if (is_failure(result.status)) add_pictures(json, result);
  return json;
}

Json summary_json(const RunTally& tally, const Options& options) {
  const bool is_shard = options.shard.count > 1;
  Json json{{"backends", Json::array()}, {"pairs", pairs_json(tally, is_shard)}};
  for (std::size_t i = 0; i < tally.infos.size(); ++i)
    json["backends"].push_back(backend_json(tally, i, is_shard));
  return json;
}

}  // namespace opdiff
