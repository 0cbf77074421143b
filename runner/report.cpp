#include "runner/report.hpp"

#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "formats/json_reader.hpp"
#include "runner/console.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int report_format = 1;

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json value_json(double x) { return std::isfinite(x) ? Json(x) : Json(non_finite_text(x)); }
/// An error or a ratio stays a number: an infinite one is the largest that there is.
Json size_json(double x) { return std::min(x, std::numeric_limits<double>::max()); }

Json distance_json(const Distance& d) {
  return {{"absolute", size_json(d.absolute)}, {"ulp", size_json(d.ulp)}, {"special", d.special}};
}

Json statistics_json(const Statistics& s) {
  Json json{{"count", s.count}, {"rejected", s.rejected}};
  for (std::size_t m = 0; m < s.errors.size(); ++m) {
    const Distribution& d = s.errors[m];
    if (d.bins.empty()) continue;
    json[Statistics::measures[m]] = {
        {"min", size_json(d.min)}, {"median", size_json(d.median())}, {"max", size_json(d.max)}};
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

Json counts_json(const Counts& counts) {
  Json json;
  for (std::size_t i = 0; i < status_names.size(); ++i) json[status_names[i]] = counts.by_status[i];
  return json;
}

Json backend_json(const RunTally& tally, std::size_t index) {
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
            {"layouts", Json::object()},
            {"statistics", Json::object()}};
  for (const auto& [view, counts] : backend.by_view) json["layouts"][view] = counts_json(counts);
  for (const auto& [key, statistics] : backend.statistics) {
    json["statistics"][key] = statistics_json(statistics);
    json["statistics"][key].erase("worst");
  }
  return json;
}

Json pairs_json(const RunTally& tally) {
  Json pairs = Json::array();
  for (const auto& [index, backend] : tally.backends) {
    for (const auto& [other, by_name] : backend.distances) {
      Distance largest;
      Json ops;
      for (const auto& [name, pair] : by_name) {
        largest.merge(pair.distance);
        ops[name] = distance_json(pair.distance);
        ops[name]["id"] = tally.entries[pair.entry].id;
      }
      pairs.push_back({{"backends", {tally.infos[other].name, tally.infos[index].name}},
                       {"distance", distance_json(largest)},
                       {"ops", ops}});
    }
  }
  return pairs;
}

[[noreturn]] void cannot_write(const fs::path& path) {
  throw Error(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
}

/// A name that stays inside its folder.
std::string file_name(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return text.substr(0, 200);
}

}  // namespace

JsonReport::JsonReport(const fs::path& path) : path_(path) {
  std::error_code missing;
  if (fs::is_regular_file(path, missing)) path_ = fs::canonical(path);
  if (!fs::exists(path, missing) || fs::is_regular_file(path, missing)) {
    draft_ = fmt::format("{}.{}.part", path_.string(), getpid());
  }
  stream_.open(draft_.empty() ? path_ : draft_);
  if (!stream_) cannot_write(path);
}

JsonReport::~JsonReport() {
  std::error_code gone;
  if (!draft_.empty()) fs::remove(draft_, gone);
}

void JsonReport::add(std::size_t index, const Entry& entry, std::size_t backend,
                     const std::string& name, const Result& result) {
  Json json{{"id", entry.id},
            {"backend", name},
            {"tags", entry.tags},
            {"status", to_string(result.status)},
            {"route", to_string(result.route)},
            {"worst_ratio", size_json(result.worst_ratio)}};
  const auto add = [&](const char* key, const auto& value) {
    if (!value.empty()) json[key] = value;
  };
  add("cause", result.cause);
  add("op", result.op);
  add("message", result.message);
  add("libraries", result.libraries);
  add("known", result.known);
  add("layout", entry.view);
  add("crossed", result.crossed);
  if (result.control) json["control"] = distance_json(*result.control);
  for (const Statistics& output : result.outputs)
    json["outputs"].push_back(statistics_json(output));
  results_[{index, backend}] = dumped(json);
}

void JsonReport::write(const RunTally& tally, const Options& options, double seconds) {
  const std::string note = verdict_note(options);
  Json head{{"format", report_format},
            {"version", version()},
            {"seed", options.seed},
            {"level", to_string(options.level)},
            {"verdict", note.empty() ? "derived" : note},
            {"seconds", seconds},
            {"backends", Json::array()},
            {"pairs", pairs_json(tally)}};
  for (std::size_t i = 0; i < tally.infos.size(); ++i)
    head["backends"].push_back(backend_json(tally, i));
  stream_ << "{\n";
  for (const auto& [key, value] : head.items())
    stream_ << '"' << key << "\": " << dumped(value) << ",\n";
  stream_ << "\"results\": [";
  const char* separator = "\n";
  for (const auto& [place, result] : results_) stream_ << std::exchange(separator, ",\n") << result;
  stream_ << "\n]}\n";
  stream_.close();
  if (!stream_ || (!draft_.empty() && std::rename(draft_.c_str(), path_.c_str()) != 0))
    cannot_write(path_);
}

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot write {}: {}", folder.string(), error.message());
  if (access(folder.c_str(), W_OK) != 0) cannot_write(folder);
}

void save_artifacts(const RunTally& tally, const fs::path& folder) {
  for (const auto& [index, backend] : tally.backends) {
    for (const auto& [key, group] : backend.failures) {
      const fs::path place =
          folder / file_name(tally.infos[index].name + "-" + tally.entries[group.entry].id);
      for (const auto& [name, text] : group.result.artifacts) {
        prepare_folder(place);
        if (!(std::ofstream(place / file_name(name)) << text << std::flush))
          cannot_write(place / name);
      }
    }
  }
}

}  // namespace opdiff
