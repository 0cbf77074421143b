#include "shrink/saved_failure.hpp"

#include <unistd.h>

#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "backend/pool.hpp"
#include "io/array.hpp"
#include "io/json_reader.hpp"
#include "io/output_file.hpp"
#include "opdiff/graph_file.hpp"
#include "platform/system.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int failure_format = 1;
constexpr std::size_t longest_name = 160;
constexpr std::size_t most_repeats = 10'000;

void write_text(const fs::path& file, const std::string& text) {
  std::ofstream stream(file);
  stream << text;
  stream.close();
  require(stream.good(), "cannot write {}: {}", file.string(), std::strerror(errno));
}

std::string npy_name(const char* kind, std::size_t index) {
  return fmt::format("{}{}.npy", kind, index);
}

Json place_json(const Placement& place) {
  Json json{{"strides", place.layout.strides}, {"offset", place.layout.offset}};
  if (place.shares) json["shares"] = *place.shares;
  if (place.remote) json["remote"] = true;
  return json;
}

/// Writes the graph and the inputs, and gives the rest.
Json save_trial(const MaterialisedTrial& materialised, const fs::path& folder) {
  prepare_folder(folder);
  // Constants go to .npy files too, as a model's weights are too large for JSON.
  MaterialisedTrial open = materialised;
  open.twin.reset();
  for (MaterialisedTrial::Input& in : open.inputs) in.constant = false;
  const Trial trial = trial_of(open);
  save_graph(trial.graph, folder / "graph.json");
  Json json{{"id", materialised.id.text()}, {"inputs", Json::array()}, {"outputs", Json::array()}};
  for (const MaterialisedTrial::Input& in : materialised.inputs) {
    write_npy(in.values, folder / npy_name("input", json["inputs"].size()));
    json["inputs"].push_back(place_json(in.place));
    if (in.constant) json["inputs"].back()["constant"] = true;
  }
  for (const MaterialisedTrial::Output& output : materialised.outputs)
    json["outputs"].push_back(place_json(output.place));
  if (!trial.node_names.empty()) json["node_names"] = trial.node_names;
  json.update({{"runs", materialised.runs},
               {"threads", materialised.threads},
               {"partial", materialised.may_be_partial}});
  if (materialised.twin) {
    json["twin"] = save_trial(*materialised.twin, folder / "twin");
    json["twin_is_resized"] = materialised.twin_is_resized;
  }
  return json;
}

bool flag(const JsonPlace& place, const char* key) { return place.has(key) && place[key].flag(); }

std::vector<std::string> texts(const JsonPlace& place, const char* key) {
  std::vector<std::string> all;
  for (const JsonPlace& item : place.optional_items(key)) all.push_back(item.text());
  return all;
}

Placement placement_of(const JsonPlace& place, const Shape& shape) {
  Placement result{{shape, {}, place["offset"].integer()}};
  for (const JsonPlace& stride : place["strides"].items())
    result.layout.strides.push_back(stride.integer());
  if (place.has("shares")) result.shares = place["shares"].count();
  result.remote = flag(place, "remote");
  return result;
}

MaterialisedTrial load_trial(const JsonPlace& place, const fs::path& folder) {
  const Graph graph = load_graph(folder / "graph.json");
  const std::vector<JsonPlace> inputs = place["inputs"].items();
  const std::vector<JsonPlace> outputs = place["outputs"].items();
  if (inputs.size() != graph.inputs().size() || outputs.size() != graph.outputs().size())
    place.refuse("it has other numbers of inputs and outputs than graph.json");
  std::vector<Tensor> values;
  for (ValueId id = 0; id < inputs.size(); ++id) {
    values.push_back(
        open_npy(folder / npy_name("input", id)).as(graph.type(id), graph.inputs()[id].name));
  }
  Trial plain = plain_trial(place["id"].text(), graph, Fill::zeros);
  plain.node_names = texts(place, "node_names");
  MaterialisedTrial materialised = materialise(plain);
  for (ValueId id = 0; id < inputs.size(); ++id) {
    materialised.inputs[id] = {graph.inputs()[id].name, values[id],
                               placement_of(inputs[id], values[id].shape()),
                               flag(inputs[id], "constant")};
  }
  for (std::size_t i = 0; i < outputs.size(); ++i)
    materialised.outputs[i].place = placement_of(outputs[i], graph.type(graph.outputs()[i]).shape);
  const auto small_count = [&](const char* key) {
    if (place[key].count() > most_repeats) place[key].refuse("it is too large");
    return static_cast<int>(place[key].count());
  };
  materialised.runs = small_count("runs");
  materialised.threads = small_count("threads");
  materialised.may_be_partial = flag(place, "partial");
  if (place.has("twin")) {
    materialised.twin =
        std::make_shared<MaterialisedTrial>(load_trial(place["twin"], folder / "twin"));
    materialised.twin_is_resized = flag(place, "twin_is_resized");
  }
  place.checked([&] { trial_of(materialised); });
  return materialised;
}

void write_artifacts(const Result& result, const fs::path& folder) {
  for (const auto& [name, text] : result.artifacts)
    write_text(folder / plain_file_name(name), text);
}

void write_failure(const MaterialisedTrial& materialised, const FailureNotes& notes,
                   const fs::path& folder) {
  const Result& result = notes.result;
  const BackendInfo& backend = notes.backend;
  write_artifacts(result, folder);
  Json got = Json::array();
  for (const Tensor& output : result.values) {
    const std::string name = npy_name("output", got.size());
    write_npy(output, folder / name);
    got.push_back(name);
  }
  write_text(folder / "test.cpp", catch2_test(materialised, notes));
  Json json{{"format", failure_format},
            {"version", version()},
            {"seed", notes.seed},
            {"backend",
             {{"name", backend.name},
              {"version", backend.version},
              {"isa", backend.isa},
              {"device", backend.device},
              {"contract", backend.contract},
              {"plugins", notes.plugins},
              {"settings", notes.settings},
              {"known", backend.known}}},
            {"timeout", notes.timeout},
            {"result",
             {{"status", to_string(result.status)},
              {"cause", to_string(result.cause)},
              {"op", result.op},
              {"message", result.message},
              {"only_when", notes.only_when},
              {"fails_alone", notes.fails_alone},
              {"libraries", result.libraries},
              {"outputs", got}}},
            {"trial", save_trial(materialised, folder)}};
  if (notes.tolerance)
    json.update({{"rtol", notes.tolerance->relative}, {"atol", notes.tolerance->absolute}});
  if (!notes.reference.empty()) json["reference"] = notes.reference;
  write_text(folder / failure_file,
             json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

/// Whether `earlier` has each file of `fresh`, unchanged. A build log may differ from run to run.
bool holds_copy(const fs::path& earlier, const fs::path& fresh) {
  return std::ranges::all_of(fs::recursive_directory_iterator(fresh), [&](const auto& file) {
    if (file.is_directory() || file.path().extension() == ".log") return true;
    std::ifstream ours(file.path());
    std::ifstream theirs(earlier / file.path().lexically_relative(fresh));
    using Bytes = std::istreambuf_iterator<char>;
    return theirs && std::equal(Bytes(ours), Bytes(), Bytes(theirs), Bytes());
  });
}

/// A folder gets its name only once it is whole. Renaming fails on a name that is taken, so shards
/// can share one --out.
fs::path save_as(const fs::path& wanted, const std::function<void(const fs::path&)>& write) {
  const fs::path fresh = fmt::format("{}.{}.part", wanted.string(), getpid());
  try {
    fs::remove_all(fresh);
    prepare_folder(fresh);
    write(fresh);
    for (int number = 1;; ++number) {
      fs::path folder = wanted;
      if (number > 1) folder += fmt::format("-{}", number);
      if (std::rename(fresh.c_str(), folder.c_str()) == 0) return folder;
      if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR) cannot_write(folder);
      if (!holds_copy(folder, fresh)) continue;
      fs::remove_all(fresh);
      return folder;
    }
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(fresh, ignored);
    throw;
  }
}

}  // namespace

bool is_setting_of(const std::string& setting, const std::string& backend) {
  return setting.starts_with(backend_name(backend) + ".");
}

std::string plain_file_name(std::string text) {
  const std::size_t hash = std::hash<std::string>{}(text);
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-'; };
  std::ranges::replace_if(text, std::not_fn(plain), '_');
  if (text.empty() || text[0] == '.') text.insert(0, "_");
  return text.size() > longest_name || !is_ascii
             ? fmt::format("{}_{:x}", text.substr(0, longest_name), hash)
             : text;
}

void save_artifacts(const Result& result, const fs::path& folder) {
  if (!result.artifacts.empty()) save_as(folder, std::bind_front(write_artifacts, result));
}

fs::path save_failure(const MaterialisedTrial& materialised, const FailureNotes& notes,
                      const fs::path& folder) {
  return save_as(folder, [&](const fs::path& into) { write_failure(materialised, notes, into); });
}

FailureNotes load_notes(const fs::path& folder) {
  const JsonFile file(folder / failure_file, failure_format);
  const JsonPlace top = file.top();
  const JsonPlace backend = top["backend"];
  const JsonPlace cause = top["result"]["cause"];
  FailureNotes notes{.backend = {.name = backend["name"].text(),
                                 .version = backend["version"].text(),
                                 .isa = backend["isa"].text(),
                                 .contract = backend["contract"].text(),
                                 .known = texts(backend, "known")},
                     .plugins = texts(backend, "plugins"),
                     .settings = texts(backend, "settings"),
                     .timeout = top["timeout"].number(),
                     .result = {.cause = cause.checked([&] {
                       return parse_name<Cause>("cause", cause.text(), cause_names);
                     })},
                     .only_when = top["result"]["only_when"].text(),
                     .fails_alone = top["result"]["fails_alone"].flag()};
  if (!(notes.timeout > 0 && notes.timeout <= 1e6)) top["timeout"].refuse("it is out of range");
  if (top.has("rtol")) notes.tolerance = {top["rtol"].number(), top["atol"].number()};
  if (top.has("reference")) notes.reference = top["reference"].text();
  return notes;
}

MaterialisedTrial load_materialised(const fs::path& folder) {
  const JsonFile file(folder / failure_file, failure_format);
  return load_trial(file.top()["trial"], folder);
}

}  // namespace opdiff
