// What the catalogue's trials cover, whatever the seed.

#include "trial/covering.hpp"

#include <set>

#include "graph/op.hpp"
#include "support.hpp"
#include "trial/views.hpp"

namespace opdiff {
namespace {

using Words = std::set<std::string>;

std::vector<std::string> fields_of(const std::string& id) {
  std::vector<std::string> fields;
  for (std::size_t start = 0; start <= id.size(); start += fields.back().size() + 1) {
    fields.push_back(id.substr(start, id.find('/', start) - start));
  }
  return fields;
}

/// NAME/DTYPE/SHAPES/FILL/VARIANT, with nothing in it that a glob would read as a pattern.
bool is_well_formed(const Trial& trial, const CaseData& data) {
  const std::vector<std::string> fields = fields_of(trial.id.text());
  const auto plain = [](char c) {
    return std::isalnum(c) != 0 || std::string_view("/_.,+=-").find(c) != std::string_view::npos;
  };
  const auto listed = [](const std::string& tag) {
    return std::ranges::count(all_tags(), tag) > 0;
  };
  return fields.size() == 5 && std::ranges::count(fields, "") == 0 && fields[0] == data.name &&
         std::ranges::count(data.dtypes, parse_dtype(fields[1])) == 1 &&
         fields[4].starts_with(data.label) && std::ranges::all_of(trial.id.text(), plain) &&
         std::ranges::all_of(trial.tags, listed);
}

Words met_in_first_dtype(const std::vector<Trial>& trials, const CaseData& data) {
  Words met;
  std::set<std::int64_t> lengths;
  for (const Trial& trial : trials) {
    const std::vector<std::string> fields = fields_of(trial.id.text());
    if (fields[1] == "f32" && fields[3] == "normal" && fields[4] == "dense")
      met.insert("plain f32");
    if (fields[1] != to_string(data.dtypes[0])) continue;
    if (std::ranges::count(trial.tags, "grad") > 0) {
      met.insert("a gradient");
      continue;
    }
    met.insert({"fill " + fields[3], "layout " + trial.view});
    if (trial.runs > 1) met.insert("a repeat");
    for (const Type& type : trial.graph.types()) {
      if (element_count(type.shape) >= 100'000) met.insert("a large tensor");
      lengths.insert(type.shape.begin(), type.shape.end());
    }
  }
  for (const std::int64_t length : lengths) met.insert("length " + std::to_string(length));
  return met;
}

Words promised(const CaseData& data, const Graph& forward) {
  Words wanted{"a repeat", "a large tensor"};
  for (const Fill& fill : data.fills) wanted.insert("fill " + fill.name());
  for (const ViewKind& kind : view_kinds()) wanted.insert("layout " + kind.name);
  // These two take whole 16x16 tiles, and 257 tiles are 4,112 elements long.
  const bool tiled = data.name == "from_fractal" || data.name == "fractal_matmul";
  for (int width = 4; width <= (tiled ? 256 : 4096); width *= 2) {
    wanted.insert({"length " + std::to_string(width - 1), "length " + std::to_string(width + 1)});
  }
  if (is_float(data.dtypes[0])) wanted.insert("plain f32");
  const auto floats = [&](ValueId id) { return is_float(forward.type(id).dtype); };
  for (ValueId id = 0; id < forward.inputs().size(); ++id) {
    if (floats(id) && std::ranges::any_of(forward.outputs(), floats)) wanted.insert("a gradient");
  }
  return wanted;
}

TEST_CASE("the quick level covers each op's fills, layouts, lengths, repeat and gradient",
          "[catalogue]") {
  for (const std::uint64_t seed : {1, 987654321}) {
    CAPTURE(seed);
    Words ids;
    Words ops{"either"};  // a note to the oracle, which no backend sees
    for (std::size_t i = 0; i < catalogue().all().size(); ++i) {
      const CaseData& data = catalogue().all()[i].data();
      const std::vector<Trial> trials = trials_of(catalogue(), i, Level::quick, seed);
      for (const Trial& trial : trials) {
        if (!ids.insert(trial.id.text()).second) FAIL(trial.id.text() << " is given twice");
        if (!is_well_formed(trial, data)) FAIL(trial.id.text() << " is ill formed");
        for (const Node& node : trial.graph.nodes()) ops.insert(node.name());
      }
      if (!data.label.empty() || !all_ops().contains(data.name)) continue;
      const Words met = met_in_first_dtype(trials, data);
      Words missing = promised(data, trials.at(0).graph);
      std::erase_if(missing, [&](const std::string& word) { return met.contains(word); });
      CAPTURE(data.name, missing);
      CHECK(missing.empty());
    }
    for (const auto& [name, op] : all_ops()) {
      CAPTURE(name);
      CHECK(ops.contains(name));
    }
  }
}

TEST_CASE("the full level includes the quick one, with the same data and layouts", "[catalogue]") {
  // One piece of code crosses all cases, so a sample of them shows it.
  for (std::size_t i = 0; i < catalogue().all().size(); i += 11) {
    const std::uint64_t seed = 1 + (i % 5);
    std::map<std::string, Trial> full;
    for (Trial& trial : trials_of(catalogue(), i, Level::full, seed)) {
      const std::string id = trial.id.text();
      if (!full.emplace(id, std::move(trial)).second) FAIL(id << " is given twice");
    }
    for (const Trial& trial : trials_of(catalogue(), i, Level::quick, seed)) {
      const auto same = full.find(trial.id.text());
      CAPTURE(trial.id.text());
      REQUIRE((same != full.end() && same->second.seed == trial.seed &&
               std::ranges::equal(same->second.inputs, trial.inputs, {}, &Placement::layout,
                                  &Placement::layout)));
    }
  }
}

TEST_CASE("the seed picks the pairings and the data") {
  const auto ids = [](std::uint64_t seed) {
    Words all;
    for (const Trial& trial : trials_of(catalogue(), 0, Level::quick, seed))
      all.insert(trial.id.text());
    return all;
  };
  CHECK(ids(1) == ids(1));
  CHECK(ids(1) != ids(2));
  const Trial one = trials_of(catalogue(), 0, Level::quick, 1)[0];
  const Trial two = trials_of(catalogue(), 0, Level::quick, 2)[0];
  REQUIRE(one.id == two.id);
  CHECK(input_of(one, 0).values() != input_of(two, 0).values());
}

}  // namespace
}  // namespace opdiff
