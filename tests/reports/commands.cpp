// Heat maps, `runner merge` and `runner diff`.

#include <fmt/format.h>

#include "tests/reports/support.hpp"

namespace {

const std::string some_trials =
    " --filter 'softmax/f32/*/normal/[dt]*' --filter 'neg/*/*/special/*'";

/// The cells beyond the bound, as row and column.
std::vector<std::pair<int, int>> wrong_cells(const Json& map) {
  std::vector<std::pair<int, int>> cells;
  for (int row = 0; row < std::ssize(map["rows"]); ++row) {
    const std::string line = map["rows"][row];
    for (int column = 0; column < std::ssize(line); ++column) {
      if (line[column] >= '3') cells.emplace_back(row, column);
    }
  }
  return cells;
}

Json failure_of_neg(Scratch& s, const Json& shape, const std::string& fault) {
  const Json graph{{"format", 1},
                   {"inputs", {{{"name", "x"}, {"shape", shape}}}},
                   {"nodes", {{{"op", "neg"}, {"inputs", "x"}, {"outputs", "y"}}}},
                   {"outputs", "y"}};
  s.write("g.json", graph.dump());
  REQUIRE(s.run(with_fault(fault) + " check g.json --filter '*/normal/dense' --json r.json") == 1);
  const Json results = s.report()["results"];
  CHECK(!results[0].contains("maps"));
  CHECK(!results[0].contains("graph"));
  return results[1];
}

}  // namespace

TEST_CASE("a heat map shows one wrong element in its place, at any size") {
  Scratch s;
  // The last two are judged in tiles.
  for (const std::vector<int>& shape : std::vector<std::vector<int>>{
           {}, {1027}, {3, 5, 67}, {300, 1000}, {1100, 1027}, {1'100'000}}) {
    CAPTURE(shape);
    const Json map = failure_of_neg(s, shape, "one")["maps"][0];
    int count = 1;
    for (const int size : shape) count *= size;
    const int columns = shape.size() > 1 ? shape.back() : 1;
    const int cell_rows = map["cell"][0];
    const int cell_columns = map["cell"][1];
    const int wrong = count * 2 / 3;
    CHECK(map["shape"] == shape);
    CHECK(std::ssize(map["rows"]) == (count / columns + cell_rows - 1) / cell_rows);
    CHECK(map.dump().size() < 6000);
    CHECK(wrong_cells(map) ==
          std::vector{std::pair{wrong / columns / cell_rows, wrong % columns / cell_columns}});
  }
}

TEST_CASE("a wrong tail shows in the last column, in every tile") {
  Scratch s;
  const Json failure = failure_of_neg(s, {1100, 1027}, "tail");
  const auto cells = wrong_cells(failure["maps"][0]);
  CHECK(cells.size() == failure["maps"][0]["rows"].size());
  for (const auto& [row, column] : cells) CHECK(column == 64);
  CHECK(failure["graph"]["boxes"][0]["type"] == "f32[1100x1027]");
  CHECK(failure["graph"]["boxes"][1]["name"] == "neg");
}

TEST_CASE("the graph of a failure shows the wrong node, however late it comes") {
  Scratch s;
  // Only f32 outputs are spoilt, and the last node is the first to have one.
  Json nodes = Json::array();
  for (int i = 0; i < 100; ++i)
    nodes.push_back(
        {{"op", "neg"}, {"inputs", fmt::format("v{}", i)}, {"outputs", fmt::format("v{}", i + 1)}});
  nodes.push_back(
      {{"op", "cast"}, {"inputs", "v100"}, {"outputs", "y"}, {"attributes", {{"dtype", "f32"}}}});
  s.write("g.json", Json{{"format", 1},
                         {"inputs", {{{"name", "v0"}, {"dtype", "f64"}, {"shape", {9}}}}},
                         {"nodes", nodes},
                         {"outputs", "y"}}
                        .dump());
  REQUIRE(s.run(with_fault("one") + " check g.json --filter '*/normal/dense' --json r.json") == 1);
  const Json graph = s.report()["results"][1]["graph"];
  CHECK(graph["boxes"].size() <= 80);
  CHECK(graph["omitted"] > 0);
  CHECK(graph["boxes"][0]["kind"] == "earlier");
  CHECK(graph["boxes"].back()["node"] == 101);
  CHECK(graph["boxes"].back()["wrong"] == true);
}

/// Each shard groups its own failures, so only the groups' total is the same as in a whole run.
Json ungrouped(Json report) {
  int failures = 0;
  for (Json& result : report["results"]) {
    failures += result.value("alike", 0);
    result.erase("alike");
    result.erase("nodes");
  }
  report["failures"] = failures;
  report.erase("seconds");
  return report;
}

TEST_CASE("merged shards are the whole run") {
  Scratch s;
  const std::string run = with_fault("tail") + some_trials + " --no-shrink";
  REQUIRE(s.run(run + " --json whole.json") == 1);
  s.run("for i in 1 2 3; do " + run + " --shard $i/3 --json $i.json; done");

  REQUIRE(s.run("runner merge 3.json 1.json 2.json --json r.json") == 1);
  const Json whole = ungrouped(parsed(s, "whole.json"));
  REQUIRE(whole["results"].size() > 50);
  REQUIRE(whole["failures"] > 3);
  CHECK(Json::diff(whole, ungrouped(s.report())) == Json::array());

  const auto refused = [&](const std::string& files, const std::string& why) {
    CHECK(s.run("runner merge " + files) == 2);
    CHECK_THAT(s.output, ContainsSubstring(why));
  };
  refused("1.json 3.json --json part.json", "Missing: shard 2/3");
  refused("part.json", "Missing: shard 2/3");
  refused("1.json 2.json 2.json 3.json", "shard 2/3 is doubled");
  refused("1.json whole.json", "whole.json does not belong with 1.json");
  refused("whole.json r.json", "is doubled: it is in whole.json and in r.json");
  refused("1.json 2.json 3.json --json 2.json", "would overwrite");
  for (const char* other : {" --seed 2", " --tags view"}) {
    s.run(run + other + " --shard 2/3 --json foreign.json");
    refused("1.json foreign.json 3.json", "foreign.json does not belong with 1.json");
  }
  Json cut = parsed(s, "2.json");
  cut["interrupted"] = true;
  s.write("cut.json", cut.dump());
  refused("1.json cut.json 3.json", "Shard 2/3 (cut.json) was interrupted");
  Json lame = parsed(s, "2.json");
  lame["backends"][1] = {{"name", "blemish"}, {"unavailable", "no device"}};
  s.write("lame.json", lame.dump());
  refused("1.json lame.json 3.json", "Shard 2/3 (lame.json) ran without blemish");

  REQUIRE(s.run(R"(sed 's/"blemish"/"blemish:1"/g' 2.json > other_device.json
                   runner merge 1.json other_device.json 3.json --json r.json)") == 1);
  CHECK(Json::diff(whole, ungrouped(s.report())) == Json::array());
}

TEST_CASE("merge replaces its earlier report, and not one that it could have joined") {
  Scratch s;
  for (const std::string name : {"a", "b", "c"})
    s.write(name + ".json", report_of({result(name + "/1", "pass")}));
  const std::string first = s.read("a.json");
  CHECK(s.run("runner merge --json [abc].json") == 2);
  CHECK(s.read("a.json") == first);
  CHECK(s.run("runner merge --json r.json a.json b.json") == 0);
  CHECK(s.run("runner merge --json r.json [abc].json") == 0);
}

TEST_CASE("merged shards of a sweep are the whole sweep") {
  Scratch s;
  // One wrong result in each of five chunks, over two binades.
  const std::string run = with_fault("one") + " sweep neg exp --range 0x3f7e0000:0x3f82ffff";
  REQUIRE(s.run(run + " --json whole.json") == 1);
  s.run("for i in 1 2 3; do " + run + " --shard $i/3 --json $i.json; done");
  REQUIRE(s.run("runner merge 3.json 2.json 1.json --json r.json") == 1);
  Json whole = parsed(s, "whole.json");
  const Json merged = s.report();
  whole["seconds"] = merged["seconds"];
  for (const int failed : {1, 3}) {
    const Json& message = merged["results"][failed]["message"];
    CHECK_THAT(message, ContainsSubstring("In all shards, 5 of 327680 inputs"));
    whole["results"][failed]["message"] = message;
  }
  CHECK(Json::diff(whole, merged) == Json::array());
}

TEST_CASE("the ranges of a sweep's shards join, and are cut as the whole's are") {
  Scratch s;
  const std::uint64_t top = UINT64_MAX;
  Json many = Json::array();
  for (unsigned i = 0; i < 63; ++i) many.push_back({10 * i, 10 * i + 1});
  const auto merged = [&](const Json& first, const Json& second) {
    for (const int shard : {1, 2}) {
      s.write(fmt::format("{}.json", shard),
              report_of({result("x", "fail", {{"ranges", shard == 1 ? first : second}})},
                        {{"command", "sweep"}, {"shard", {shard, 2}}}));
    }
    REQUIRE(s.run("runner merge 1.json 2.json --json r.json") == 1);
    return s.report()["results"][0];
  };
  CHECK(merged({{1, 2}, {top - 1, top}}, {{3, 3}, {5, top - 2}})["ranges"] ==
        Json{{1, 3}, {5, top}});
  const Json cut = merged(many, {{5, 5}, {7, 7}});
  CHECK(cut["ranges"].size() == 64);
  CHECK(cut["ranges"][1] == Json{5, 5});
  CHECK(cut["ranges_cut"] == true);
}

TEST_CASE("merge joins whole runs, and exits as a run would") {
  Scratch s;
  s.write("a.json", report_of({result("a/1", "pass")}));
  s.write("b.json", report_of({result("b/1", "known")}));
  s.write("skip.json", report_of({result("c/1", "skip")}));
  s.write("crash.json", report_of({result("d/1", "crash")}));
  CHECK(s.run("runner merge a.json b.json skip.json --json r.json") == 0);
  CHECK(s.report()["results"].size() == 3);
  CHECK(s.run("runner merge a.json crash.json") == 1);
  CHECK(s.run("runner merge skip.json") == 3);
  CHECK(s.run("runner merge") == 2);
}

TEST_CASE("merge keeps each result's instruction set, and adds up the rest") {
  Scratch s;
  const auto write_shard = [&](int shard, const char* isa, const char* weights) {
    const Json backend{
        {"name", "b"}, {"isa", isa}, {"known_calls", {{"k", {{"matched", 3}, {"needed", shard}}}}}};
    s.write(
        fmt::format("{}.json", shard),
        report_of({result("x", "pass",
                          {{"blind", shard / 100.0}, {"values", 100}, {"resolution", 1.0 / shard}}),
                   result(isa, "pass")},
                  {{"command", "sweep"},
                   {"shard", {shard, 2}},
                   {"backends", {backend}},
                   {"weights", {{"m.onnx@1", weights}}}}));
  };
  write_shard(1, "avx2", "a");
  write_shard(2, "sse41", "a");
  REQUIRE(s.run("runner merge 1.json 2.json --json r.json") == 0);
  CHECK_THAT(s.output, ContainsSubstring("b ran on several instruction sets: avx2, sse41"));
  const Json merged = s.report();
  CHECK(merged["backends"][0]["known_calls"]["k"] == Json{{"matched", 6}, {"needed", 3}});
  CHECK(merged["results"][0]["isa"] == "avx2 | sse41");
  CHECK(merged["results"][0]["blind"] == 0.015);
  CHECK(merged["results"][0]["resolution"] == 0.5);
  CHECK(merged["results"][1]["isa"] == "avx2");
  CHECK(merged["results"][2]["isa"] == "sse41");

  write_shard(2, "avx2", "b");
  CHECK(s.run("runner merge 1.json 2.json") == 2);
  CHECK_THAT(s.output, ContainsSubstring("m.onnx with other external weights"));
}

TEST_CASE("a report of the first release opens whole") {
  Scratch s;
  CHECK(s.run("runner merge " + first_format + " --json r.json") == 1);
  // Keys that later releases have are added, and nothing is changed or lost.
  for (const Json& change : Json::diff(parsed(s, HERE "/first-format.json"), s.report())) {
    CAPTURE(change);
    CHECK((change["op"] == "add" && !change["path"].get<std::string>().starts_with("/results")));
  }
  CHECK(s.run("(printf '\\xef\\xbb\\xbf'; sed 's/$/\\r/' r.json) > saved.json; runner diff " +
              first_format + " saved.json") == 0);
  CHECK_THAT(s.output, ContainsSubstring("13 judged in both, of which 3 failed in both"));
}

TEST_CASE("merge keeps the keys of a later release") {
  Scratch s;
  const Json later{{"list", {1, "two"}}};
  s.write("a.json", report_of({result("a/1", "pass", {{"later", later}})}, {{"later", later}}));
  REQUIRE(s.run("runner merge a.json --json r.json") == 0);
  CHECK(s.report()["later"] == later);
  CHECK(s.report()["results"][0]["later"] == later);
}

TEST_CASE("a bad report is refused with its cause, and an earlier page stays") {
  Scratch s;
  REQUIRE(s.run("runner merge " + first_format + " --html page.html") == 1);
  const std::string earlier = s.read("page.html");
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "parse error at line 1"},
      {s.read(HERE "/first-format.json").substr(0, 9000), "parse error"},
      {R"({"format": 2, "results": [{"of": "another form"}]})", "version 2 is not known"},
      {R"({"format": 1, "inputs": [], "nodes": []})", "it is not a report"},
      {R"({"results": []})", "'format' is missing"},
      {"[1]", "it must be an object"},
      {R"({"format": 1, "results": 3})", "results: it must be a list"},
      {R"({"format": 1, "results": [{"id": "a", "status": "pass"}]})", "'backend' is missing"},
      {report_of({result("a", "passed")}), "results[0].status: unknown name 'passed'"},
      {report_of({result("a", "fail", {{"ranges", {{1}}}})}), "ranges[0]: it must have 2 items"},
      {report_of({}, {{"shard", {3, 2}}}), "shard: it must be [I, N]"},
      {R"({"format": 1, "results": )" + std::string(100'000, '['), "nested more than"}};
  for (const auto& [text, cause] : files) {
    s.write("bad.json", text);
    for (const std::string& line :
         {std::string("merge bad.json --html page.html"), "diff " + first_format + " bad.json"}) {
      CHECK(s.run("runner " + line) == 2);
      CHECK_THAT(s.output, ContainsSubstring("bad.json: ") && ContainsSubstring(cause));
    }
  }
  CHECK(s.read("page.html") == earlier);
}

TEST_CASE("diff says what a change of backend did") {
  Scratch s;
  for (const char* fault : {"none", "tail", "drift", "decline"})
    s.run(fmt::format("{} --filter 'exp/f32/*/normal/dense' --json {}.json", with_fault(fault),
                      fault));
  const auto says = [&](const std::string& files, int status, const std::string& words) {
    CHECK(s.run("runner diff " + files) == status);
    CHECK_THAT(s.output, ContainsSubstring(words));
  };
  says("none.json none.json", 0, "0 newly failing, 0 no longer judged, 0 less accurate, 0 changed");
  says("none.json tail.json", 1, "blemish  pass -> fail");
  says("none.json tail.json --backends cpu", 0, "0 newly failing");
  says("tail.json none.json", 0, " fixed:\n");
  says("none.json drift.json", 0, " less accurate:\n");
  says("drift.json none.json", 0, ", 0 less accurate");
  says("none.json decline.json", 3, "pass -> skip  it was told to");
  says("none.json none.json --filter 'exp/*' --filter typo", 3, "matches 'typo'");
  says("none.json none.json --backends cpu,typo", 3, "nothing was judged on typo");
  s.run("runner --backends cpu --filter 'exp/f32/*/normal/dense' --json alone.json");
  says("decline.json alone.json", 3, "the backend blemish has gone");
  says("none.json decline.json --backends blemish", 3, "no result was judged in both");
}

TEST_CASE("diff hides no change") {
  Scratch s;
  const auto expect = [&](const Json& before, const Json& now, const std::string& heading) {
    CAPTURE(before, now);
    for (const auto& [file, one] : {std::pair{"old.json", before}, {"new.json", now}}) {
      std::vector<Json> results{result("steady/1", "pass")};
      if (!one.is_null()) results.push_back(one);
      s.write(file, report_of(results));
    }
    CHECK(s.run("runner diff old.json new.json") == (heading == "newly failing"      ? 1
                                                     : heading == "no longer judged" ? 3
                                                                                     : 0));
    CHECK_THAT(s.output, ContainsSubstring("1 " + heading + ":\n  x/1  b  "));
  };
  const auto x = [](const char* status, const Json& more = Json::object()) {
    return result("x/1", status, more);
  };
  const auto median = [](double ulp) {
    return Json{{"outputs", {{{"count", 100}, {"ulp", {{"median", ulp}}}}}}};
  };
  expect(x("pass"), nullptr, "no longer judged");
  expect(x("fail"), nullptr, "no longer judged");
  expect(x("fail"), x("skip"), "no longer judged");
  expect(x("pass"), x("inconclusive"), "no longer judged");
  expect(x("pass", {{"values", 9}}), x("pass", {{"values", 8}}), "no longer judged");
  const auto without = [&](const char* node) {
    return x("partial", {{"skipped", {{{"node", node}}}}});
  };
  const auto giving = [](const char* name) { return Json{{"outputs", {{{"name", name}}}}}; };
  expect(x("fail", giving("z")), x("pass", giving("y")), "no longer judged");
  expect(x("pass"), x("partial"), "no longer judged");
  expect(x("pass"), x("pass", {{"route", "partial"}}), "no longer judged");
  expect(without("a"), without("b"), "no longer judged");
  expect(without("a"), x("pass"), "newly judged");
  expect(nullptr, x("timeout"), "newly failing");
  expect(x("skip"), x("crash"), "newly failing");
  expect(x("known"), x("fail"), "newly failing");
  expect(x("known"), x("pass"), "fixed");
  expect(x("fail"), x("known"), "changed");
  expect(x("fail"), x("crash"), "changed");
  expect(x("pass"), x("known"), "less accurate");
  expect(x("pass", {{"max_ulp", 1}}), x("pass", {{"max_ulp", 1.1}}), "less accurate");
  expect(x("pass", median(0.5)), x("pass", median(900)), "less accurate");
  expect(x("skip"), x("pass"), "newly judged");

  s.write("new.json", report_of({result("steady/1", "pass")}, {{"interrupted", true}}));
  CHECK(s.run("runner diff old.json new.json") == 3);
}
