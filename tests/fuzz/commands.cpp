// `runner fuzz` and `runner replay`, and shrinking in `runner check`, as users call them.

#include <sys/resource.h>

#include <set>

#include "tests/runner/run.hpp"

namespace {

using Json = nlohmann::json;

const std::string plugin = " --plugin '" FLAWED "' ";

std::string flawed(const std::string& fault) {
  return plugin + "--backends flawed --set flawed.fault=" + fault + " --json r.json --out o ";
}

std::vector<Json> saved_results(const Scratch& s) {
  std::vector<Json> saved;
  const Json report = s.report();
  for (const Json& result : report["results"]) {
    if (result.contains("replay")) saved.push_back(result);
  }
  return saved;
}

/// Each bug is small, fails when replayed, and passes once it is mended. Gives their graphs' ops.
std::set<std::string> expect_bugs(Scratch& s, std::size_t most, int most_nodes) {
  const std::vector<Json> saved = saved_results(s);
  CHECK_FALSE(saved.empty());
  CHECK(saved.size() <= most);
  std::set<std::string> ops;
  for (const Json& result : saved) {
    const std::string folder = result["replay"];
    CHECK(result["nodes"] <= most_nodes);
    const Json graph = Json::parse(s.read(folder + "/graph.json"));
    for (const Json& node : graph["nodes"]) ops.insert(node["op"].get<std::string>());
    CHECK(s.run("runner replay " + folder + plugin) == 1);
    CHECK(s.run("FLAWED_FIXED=1 runner replay " + folder + plugin) == 0);
  }
  return ops;
}

void expect_no_alarm(Scratch& s, const std::string& backend, int graphs, const std::string& more) {
  CHECK(s.run("runner fuzz --json r.json --backends " + backend + " --graphs " +
              std::to_string(graphs) + " " + more) == 0);
  CHECK(s.count(backend, "inconclusive") < graphs / 20);
  CHECK(s.count(backend, "pass") + s.count(backend, "known") + s.count(backend, "partial") >
        graphs / 2);
}

long most_memory_of_children() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return usage.ru_maxrss;
}

}  // namespace

TEST_CASE("a short round raises no alarm") {
  Scratch s;
  expect_no_alarm(s, "cpu", 500, "");
  CHECK_THAT(s.output, ContainsSubstring("graphs per second") && ContainsSubstring("Ops reached") &&
                           ContainsSubstring("Layouts reached, 12 of 12"));
  if (s.has("onednn")) expect_no_alarm(s, "onednn", 250, "");
  if (s.has("opencl")) expect_no_alarm(s, "opencl", 20, "");
}

TEST_CASE("20,000 graphs raise no alarm, in flat memory", "[long]") {
  Scratch s;
  // The peak of all children so far can only rise, so the leanest backend goes first.
  for (const std::string backend : {"cpu", "onednn", "opencl"}) {
    if (!s.has(backend)) continue;
    const std::string more = backend == "opencl" ? "--set opencl.fusion=off" : "";
    // The heaviest graph sets a peak, so the short runs have the same graphs as the long one.
    const std::string shard = "runner fuzz --graphs 20000 --backends " + backend + " --shard ";
    for (const char* part : {"1/5 ", "2/5 ", "3/5 ", "4/5 ", "5/5 "})
      REQUIRE(s.run((shard + part).append(more)) == 0);
    const long in_short_runs = most_memory_of_children();
    expect_no_alarm(s, backend, 20'000, more);
    CHECK(most_memory_of_children() < in_short_runs * 5 / 4);
  }
  if (s.has("opencl")) expect_no_alarm(s, "opencl", 1000, "");
}

TEST_CASE("a graph is the same in any shard, with any jobs, and alone") {
  Scratch s;
  const auto results = [&](const std::string& more) {
    REQUIRE(s.run("runner fuzz --backends cpu --seed 5 --json r.json " + more) == 0);
    Json all = s.report()["results"];
    for (Json& result : all) result.erase("place");
    return all;
  };
  const Json whole = results("--graphs 30 --jobs 2");
  REQUIRE(whole.size() == 30);
  CHECK(results("--graphs 30 --shard 2/3 --jobs 1")[4] == whole[13]);
  CHECK(results("--filter '*/graph13'") == Json::array({whole[13]}));
  CHECK(results("--seconds 0.2")[0] == whole[0]);
  for (const Json& result : results("--graphs 30 --tags grad")) CHECK(result["tags"][0] == "grad");
  for (const char* bad : {"--graphs 0", "--seconds -1", "--seconds nan", "file.json"})
    CHECK(s.run(std::string("runner fuzz ") + bad) == 2);
}

TEST_CASE("a round that was killed goes on to the same results") {
  Scratch s;
  const std::string round = "'" RUNNER "' fuzz --backends cpu --graphs 600 --json r.json";
  REQUIRE(s.run(round) == 0);
  const Json whole = s.report()["results"];
  s.run("rm r.json; " + round + R"sh( --jobs 1 &
      for i in $(seq 2000); do [ 0$(stat -c %s r.json.journal) -gt 5000 ] && break; sleep 0.01; done
      kill -KILL $!; wait)sh");
  REQUIRE(s.run(round + " --resume") == 0);
  CHECK_THAT(s.output, ContainsSubstring("Going on after"));
  CHECK(s.report()["results"] == whole);
}

TEST_CASE("a planted fault comes down to a few small bugs") {
  Scratch s;
  using Ops = std::set<std::string>;
  SECTION("in a layout") {
    REQUIRE(s.run("runner fuzz --graphs 600" + flawed("transposed")) == 1);
    CHECK_THAT(s.output, ContainsSubstring("fails only when b is transposed."));
    CHECK(expect_bugs(s, 3, 1).contains("matmul"));
  }
  SECTION("in fusing") {
    REQUIRE(s.run("runner fuzz --graphs 200" + flawed("fused")) == 1);
    CHECK(expect_bugs(s, 3, 3).contains("add"));
  }
  SECTION("in a loop that many ops share") {
    REQUIRE(s.run("runner fuzz --graphs 100" + flawed("tail")) == 1);
    CHECK_THAT(s.output, ContainsSubstring("It is the same with"));
    expect_bugs(s, 5, 1);
  }
  SECTION("in a plug-in's own op") {
    REQUIRE(s.run("runner fuzz --graphs 200" + flawed("own")) == 1);
    CHECK(expect_bugs(s, 1, 1) == Ops{"twice_sin"});
  }
  SECTION("two of them") {
    REQUIRE(s.run("runner fuzz --graphs 100" + flawed("two")) == 1);
    CHECK(expect_bugs(s, 2, 1) == Ops{"exp", "sum"});
  }
  SECTION("two that crash alike") {
    REQUIRE(s.run("runner fuzz --graphs 150" + flawed("crash")) == 1);
    CHECK(expect_bugs(s, 2, 1) == Ops{"ceil", "sin"});
  }
  SECTION("one that throws") {
    REQUIRE(s.run("runner fuzz --graphs 60" + flawed("error")) == 1);
    CHECK(expect_bugs(s, 1, 1) == Ops{"exp"});
  }
  SECTION("one that hangs") {
    REQUIRE(s.run("runner --timeout 1 --filter cumsum/f32/8x33/normal/dense" + flawed("hang")) ==
            1);
    CHECK_THAT(s.output, ContainsSubstring("Shrunk to cumsum(x f32[3])"));
    expect_bugs(s, 1, 1);
  }
}

TEST_CASE("a failure that needs earlier calls is never called fixed") {
  Scratch s;
  REQUIRE(s.run("runner fuzz --graphs 200 --jobs 1" + flawed("stale")) == 1);
  CHECK_THAT(s.output, ContainsSubstring("needs earlier calls"));
  CHECK(s.run("runner replay " + saved_results(s).at(0)["replay"].get<std::string>() + plugin) ==
        3);
}

TEST_CASE("a graph file's failure is saved as the folder that is kept here") {
  Scratch s;
  s.write("layer.json", R"({"format": 1, "outputs": "z",
    "inputs": [{"name": "a", "shape": [5, 7]}, {"name": "b", "shape": [7, 9]}],
    "nodes": [{"op": "matmul", "inputs": ["a", "b"], "outputs": "y"},
              {"op": "gelu", "inputs": "y", "outputs": "z"}]})");
  const std::string line = "cp '" FLAWED
                           "' . && runner check layer.json --plugin libflawed.so --backends flawed "
                           "--filter '*/normal/b=transposed' --json r.json --out o";
  REQUIRE(s.run(line) == 1);
  const Json result = saved_results(s).at(0);
  CHECK_THAT(result["message"], ContainsSubstring("fails only when b is transposed"));
  const std::string folder = result["replay"];
  for (const std::string file : {"/test.cpp", "/graph.json", "/input1.npy", "/output0.npy"})
    CHECK(s.read(folder + file) == s.read(SAVED + file));

  REQUIRE(s.run(line + " --no-shrink") == 1);
  CHECK(saved_results(s).at(0)["nodes"] == 2);
  CHECK(s.run("runner replay " + folder + plugin) == 1);
}

TEST_CASE("replay exits 0 only for a check that was made") {
  Scratch s;
  const std::string replay = "runner replay '" SAVED "' ";
  CHECK(s.run(replay + plugin + "--json r.json") == 1);
  CHECK(s.count("flawed", "fail") == 1);
  CHECK(s.run(replay + plugin + "--shard 1/2 --json 1.json") == 1);
  CHECK(s.run(replay + plugin + "--shard 2/2 --json 2.json") == 1);
  CHECK(s.run("runner merge 1.json 2.json --json r.json") == 1);
  CHECK(s.count("flawed", "fail") == 1);
  CHECK(s.run(replay + plugin + "--set flawed.fault=none") == 0);
  CHECK(s.run(replay + "--backends cpu") == 0);
  CHECK_THAT(s.output, ContainsSubstring("says nothing about the fault of flawed"));
  CHECK(s.run(replay + plugin + "--set flawed.fault=decline") == 3);
  CHECK(s.run(replay) == 3);
  CHECK_THAT(s.output, ContainsSubstring("--plugin"));
  CHECK(s.run(replay + "--backends cpu:9") == 3);
  s.write("known.json",
          R"({"format": 1, "backend": "flawed", "issues": [{"name": "b", "reason": "r",
    "ops": ["matmul"], "call": "order10", "fails": ["beyond the bound"]}]})");
  CHECK(s.run(replay + plugin + "--known known.json") == 1);
}

TEST_CASE("replay says that a fault is gone only where it could have shown") {
  Scratch s;
  s.write("known.json",
          R"({"format": 1, "backend": "flawed", "issues": [{"name": "b", "reason": "r",
    "ops": ["matmul"], "absolute": 2}]})");
  const auto expect = [&](const std::string& edit, const std::string& options, int code) {
    CHECK(s.run("rm -rf f; cp -r '" SAVED "' f; sed -i '" + edit + "' f/failure.json; " +
                "runner replay f --junit r.xml" + plugin + options) == code);
    CHECK((s.read("r.xml").find("<error") != std::string::npos) == (code == 3));
    return s.output.find("The fault is gone") != std::string::npos;
  };
  CHECK(expect(R"(s/"settings": \[/&"flawed.fault=none"/)", "", 0));
  CHECK_FALSE(expect("", "--set flawed.fault=none", 0));
  CHECK_FALSE(expect(R"(s/"known": \[/&"b"/)", "--known known.json", 3));
  CHECK_FALSE(expect(R"(s/"isa": "/&avx512/)", "--set flawed.fault=none", 3));
  CHECK_FALSE(expect("", "--atol 1e9", 0));
  CHECK_FALSE(expect("", "--set flawed.fault=none --rtol 1e-3", 0));
}

TEST_CASE("the nodes after one that a known issue excuses are still judged") {
  Scratch s;
  s.write("g.json", R"({"format": 1, "inputs": [{"name": "x", "shape": [4, 8]}], "outputs": "y",
    "nodes": [{"op": "exp", "inputs": "x", "outputs": "e"},
              {"op": "sum", "inputs": "e", "outputs": "y"}]})");
  s.write("known.json", R"({"format": 1, "backend": "flawed", "issues": [{"name": "e",
    "reason": "r", "ops": ["exp"], "call": "4x8", "fails": ["beyond the bound"]}]})");
  CHECK(s.run("runner check g.json --backends flawed --set flawed.fault=two --known known.json "
              "--filter '*/normal/dense' --no-shrink" +
              plugin) == 1);
  CHECK_THAT(s.output, ContainsSubstring("2 of 2, sum"));
}

TEST_CASE("a damaged folder is refused, with the file's name") {
  Scratch s;
  const auto replay_after = [&](const std::string& damage) {
    return s.run("rm -rf f; cp -r '" SAVED "' f; cd f; " + damage + "; runner replay ." + plugin);
  };
  CHECK(replay_after("sed -i '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' *.json") == 1);
  for (const auto& [damage, words] : std::vector<std::pair<std::string, std::string>>{
           {"rm failure.json", "not a saved failure"},
           {"rm input1.npy", "input1.npy"},
           {"truncate -s -1 input0.npy", "input0.npy"},
           {"sed -i 's/matmul/matmull/' graph.json", "graph.json"},
           {"sed -i 's/\"format\": 1/\"format\": 99/' failure.json", "failure.json"},
           {"sed -i 's/\"offset\": 0/\"offset\": -1/' failure.json", "offset"},
           {"sed -i 's/\"offset\": 0/\"offset\": 0, \"shares\": 7/' failure.json", "shares"}}) {
    CHECK(replay_after(damage) == 2);
    CHECK_THAT(s.output, ContainsSubstring(words));
  }
}
