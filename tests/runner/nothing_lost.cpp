// The runner destroys no file of the user's, and loses none of its own.

#include "tests/runner/run.hpp"

namespace {

const std::string few_trials = "runner --backends cpu --filter 'neg/f32/102?/normal/dense' ";

TEST_CASE_METHOD(Scratch, "a report replaces only a report of its own form") {
  REQUIRE(run("touch json; " + few_trials + "--json json --junit junit --html html") == 0);
  CHECK(run(few_trials + "--json json --junit junit --html html") == 0);
  write("graph", read(SOURCE "/tests/runner/release-0.1.0/graph.json"));
  write("array", read(SOURCE "/tests/runner/release-0.1.0/failure/input0.npy"));
  for (const std::string option : {"json", "junit", "html"}) {
    for (const std::string file : {"json", "junit", "html", "graph", "array"}) {
      if (file == option) continue;
      const std::string before = read(file);
      CHECK(run(few_trials + "--" + option + " " + file) == 2);
      CHECK_THAT(output, ContainsSubstring("would overwrite " + file));
      CHECK(read(file) == before);
    }
  }
  write("r.json.journal", "my diary");
  CHECK(run(few_trials + "--json r.json") == 2);
  CHECK(read("r.json.journal") == "my diary");
}

TEST_CASE_METHOD(Scratch, "merge never replaces a shard") {
  REQUIRE(run("for i in 1 2 3; do " + few_trials + "--shard $i/3 --json part$i.json; done") == 0);
  const std::string before = read("part1.json");
  CHECK(run("runner merge --json part*.json") == 2);
  CHECK_THAT(output, ContainsSubstring("part1.json, which is shard 1/3"));
  CHECK(read("part1.json") == before);
}

TEST_CASE_METHOD(Scratch, "a saved failure that differs, or was edited, stays") {
  for (const std::string name : {"\u7532.json", "\u4e59.json"}) {
    write(name, R"({"format": 1, "inputs": [{"name": "x", "shape": [1027]}], "outputs": "y",
        "nodes": [{"op": "neg", "inputs": "x", "outputs": "y"}]})");
  }
  const auto save = [&](const std::string& file) -> std::string {
    REQUIRE(run("runner check " + file +
                " --plugin '" FAULTY "' --backends faulty --no-shrink "
                "--filter '*/normal/dense' --out o --json o/r.json") == 1);
    return nlohmann::json::parse(read("o/r.json"))["results"][0]["replay"];
  };
  const std::string first = save("\u7532.json");
  CHECK(save("\u4e59.json") != first);
  CHECK(save("\u7532.json") == first);
  write(first + "/test.cpp", "mine");
  CHECK(save("\u7532.json") == first + "-2");
  CHECK(save("\u7532.json") == first + "-2");
  CHECK(read(first + "/test.cpp") == "mine");
  CHECK(run("test $(ls -A o | wc -l) = 4") == 0);
}

TEST_CASE_METHOD(Scratch, "the reports are written when nobody reads the output") {
  CHECK(run("runner fuzz --backends cpu --graphs 200 --json r.json 2>&1 | true\n"
            "exit ${PIPESTATUS[0]}") == 0);
  CHECK(report()["results"].size() == 200);
  CHECK(run("runner --plugin '" FAULTY "' --backends faulty --filter neg/f32/1027/normal/dense "
            "--json r.json 2>&1 | true; exit ${PIPESTATUS[0]}") == 1);
  CHECK(count("faulty", "fail") == 1);
}

}  // namespace
