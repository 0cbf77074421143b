#include <catch2/generators/catch_generators.hpp>
#include <regex>

#include <set>

#include "tests/runner/run.hpp"

namespace {

/// Three trials, of which the plug-in gets one wrong.
const std::string faulty =
    "runner --plugin '" FAULTY "' --json r.json --jobs 1 --filter 'neg/f32/102?/normal/dense' ";

TEST_CASE_METHOD(Scratch, "bad usage exits 2 and names the cause") {
  const auto [arguments, message] = GENERATE(table<std::string, std::string>({
      {"--backends cpu,opncl", "unknown backend 'opncl'; the nearest is 'opencl'"},
      {"--backends OPENCL", "the nearest is 'opencl'"},
      {"--tags veiw", "the nearest is 'view'"},
      {"--bakends cpu", "the nearest is '--backends'"},
      {"--level ful", "the nearest is 'full'"},
      {"lsit ops", "the nearest is 'list'"},
      {"list op", "the nearest is 'ops'"},
      {"--seed -1", "--seed"},
      {"--jobs 0", "--jobs"},
      {"--rtol -1", "--rtol"},
      {"--backends cpu,", "empty item"},
      {"--backends cpu:x", "device number"},
      {"--backends cpu --set cpu.speed=1", "unknown cpu setting 'speed'"},
      {"--json no/such/folder/r.json", "cannot write no/such/folder/r.json"},
      {"--json .", "cannot write"},
      {"--known absent.json", "absent.json: No such file"},
      {"--plugin line.sh", "line.sh"},
      {"check line.sh --json line.sh", "--json would overwrite line.sh"},
      {"check <(echo)", "not a pipe"},
  }));
  CHECK(run("runner --filter 'neg/*' " + arguments) == 2);
  CHECK_THAT(output, ContainsSubstring(message) && !ContainsSubstring("trials"));
}

TEST_CASE_METHOD(Scratch, "nothing judged exits 3") {
  CHECK(run("runner --backends cpu --filter 'no_such_op/*'") == 3);
  CHECK(run("runner --backends cpu --reference cpu --filter 'neg/f32/1027/*'") == 3);
  CHECK(run("runner --backends cpu:1 --filter 'neg/*'") == 3);
  CHECK(run("runner --backends cpu --filter 'neg/*' --tags device --json r.json") == 3);
  CHECK(report()["results"][0]["message"] == "it has no second device to cross from");
}

TEST_CASE_METHOD(Scratch, "without a GPU, cuda is never a pass") {
  if (has("cuda")) SKIP("this machine has a GPU");
  CHECK(run("runner --backends cpu,cuda") == 3);
  CHECK_THAT(output, ContainsSubstring("cuda is unavailable"));
  CHECK(run("runner --filter neg/f32/1027/normal/dense --json r.json") == 0);
  CHECK_THAT(output, ContainsSubstring("cuda: left out"));
  const auto results = report()["results"];
  for (const auto& result : results) CHECK(result["backend"] != "cuda");
}

TEST_CASE_METHOD(Scratch, "a failure says which backend is wrong, and its command repeats it") {
  REQUIRE(run(faulty + "--backends cpu,faulty") == 1);
  CHECK_THAT(output, ContainsSubstring("FAIL  neg/f32/1027/normal/dense  faulty") &&
                         ContainsSubstring("1026 of 1027 elements") &&
                         ContainsSubstring("right on: cpu"));
  CHECK(output.find('\033') == std::string::npos);
  const auto json = report();
  CHECK(json["format"] == 1);
  CHECK(json["pairs"][0]["distance"]["absolute"] > 1);
  const auto& wrong = json["results"][1];
  CHECK(wrong["status"] == "fail");
  CHECK(wrong["route"] == "native");
  CHECK(wrong["worst_ratio"] > 1);
  CHECK(wrong["outputs"][0]["absolute"]["median"] > 0.1);
  CHECK(wrong["outputs"][0]["worst"]["want"] ==
        -wrong["outputs"][0]["worst"]["inputs"][0].get<double>());

  const std::size_t start = output.find("again: ") + 7;
  REQUIRE(run(output.substr(start, output.find('\n', start) - start)) == 1);
  CHECK_THAT(output, ContainsSubstring("1026 of 1027 elements"));
}

TEST_CASE_METHOD(Scratch, "a crash, a hang or a sticky error costs one trial") {
  const auto [fault, status] = GENERATE(table<std::string, std::string>(
      {{"crash", "crash"}, {"hang", "timeout"}, {"sticky", "fail"}}));
  CHECK(run(faulty + "--backends faulty,cpu --timeout 3 --set faulty.fault=" + fault) == 1);
  CHECK(count("faulty", status) == 1);
  CHECK(count("faulty", "pass") == 2);
  CHECK(count("cpu", "pass") == 3);
}

TEST_CASE_METHOD(Scratch, "an illegal address on a GPU costs one trial") {
  if (!has("cuda")) SKIP("there is no GPU");
  CHECK(run(faulty + "--backends faulty --set faulty.inner=cuda --set faulty.fault=wild") == 1);
  CHECK_THAT(output, ContainsSubstring("cudaErrorIllegalAddress"));
  CHECK(count("faulty", "pass") == 2);
}

TEST_CASE_METHOD(Scratch, "a control that fails fails its trial") {
  write("g.json", R"({"format": 1, "inputs": [{"name": "x", "shape": [1027]}], "outputs": "y",
      "nodes": [{"op": "neg", "inputs": "x", "outputs": "y"}]})");
  CHECK(run("runner check g.json --plugin '" FAULTY "' --backends faulty --filter '*/x=stepped'") ==
        1);
  CHECK_THAT(output, ContainsSubstring("In the control"));
}

TEST_CASE_METHOD(Scratch, "what a backend declines is a skip") {
  CHECK(run(faulty + "--backends faulty --set faulty.fault=decline") == 0);
  CHECK(report()["results"][0]["status"] == "skip");
  CHECK(report()["results"][0]["message"] == "it was told to");
}

TEST_CASE_METHOD(
    Scratch, "a tolerance or a reference backend replaces the verdict, and the report says so") {
  CHECK(run(faulty + "--backends faulty --rtol 1e-3") == 1);
  CHECK(report()["verdict"] == "rtol 0.001 and atol 0");
  CHECK(run(faulty + "--backends faulty --atol 100") == 0);
  CHECK(count("faulty", "pass") == 3);
  CHECK(run(faulty + "--backends cpu --reference faulty") == 1);
  CHECK(count("cpu", "fail") == 1);
  CHECK_THAT(output, ContainsSubstring("They rest on the outputs of faulty"));
}

TEST_CASE_METHOD(Scratch, "a known issue gives known, and is reported when it is not needed") {
  write("k.json",
        R"({"format": 1, "backend": "faulty", "issues": [{"name": "stride", "reason": "planted",
      "ops": ["neg"], "call": "\\[102.\\]", "fails": ["beyond the bound"]}]})");
  CHECK(run(faulty + "--backends faulty --known k.json") == 0);
  CHECK(count("faulty", "known") == 1);
  CHECK_THAT(output, ContainsSubstring("needed 1 of 3 calls matched"));
  CHECK(run(faulty + "--backends faulty --known k.json --set faulty.fault=decline") == 0);
  CHECK_THAT(output, ContainsSubstring("'stride' of faulty may no longer be needed"));
}

TEST_CASE_METHOD(Scratch, "a report is written with no standard output, and spares the journal") {
  const std::string line = "runner --backends cpu --filter exp/f32/1027/normal/dense --json r.json";
  CHECK(run("(" + line + " >&-)") == 0);
  CHECK(count("cpu", "pass") == 1);
  CHECK(run(line + " --junit r.json.journal") == 2);
}

TEST_CASE_METHOD(Scratch, "results depend on the seed, and not on the jobs or the filter") {
  const auto result = [&](const std::string& arguments) {
    REQUIRE(run("runner --backends cpu --json r.json --filter exp/f32/1027/normal/dense " +
                arguments) == 0);
    const auto results = report()["results"];
    return *std::ranges::find_if(
        results, [](const auto& r) { return r["id"] == "exp/f32/1027/normal/dense"; });
  };
  CHECK(result("--jobs 1") == result("--jobs 3 --filter 'e*/f32/*/dense'"));
  CHECK(result("--seed 1") != result("--seed 2"));
}

TEST_CASE_METHOD(Scratch, "a failing kernel's source and build log are saved") {
  if (!has("opencl")) SKIP("there is no OpenCL device");
  CHECK(run(faulty + "--backends faulty --set faulty.inner=opencl --out saved") == 1);
  CHECK_THAT(read("saved/faulty-neg_f32_1027_normal_dense/kernel0.cl"),
             ContainsSubstring("KERNEL void run"));
  CHECK(std::filesystem::exists(folder / "saved/faulty-neg_f32_1027_normal_dense/kernel0.log"));
}

TEST_CASE_METHOD(Scratch, "relaxed math fails on PoCL, whatever the caches hold") {
  if (run("runner list backends --backends opencl | grep 'Portable Computing'") != 0)
    SKIP("device 0 is not PoCL's");
  const std::string line = "runner --backends opencl --filter 'maximum/f32/*/special/dense'";
  CHECK(run(line) == 0);
  CHECK(run("POCL_EXTRA_BUILD_FLAGS=-cl-fast-relaxed-math " + line) == 1);
  CHECK(run(line) == 0);
}

TEST_CASE_METHOD(Scratch, "the runner prints the README's sample") {
  if (run("runner list backends | grep 'onednn: 3.13.4'") != 0 || !has("opencl"))
    SKIP("the sample is of oneDNN 3.13.4 and OpenCL");
  const std::string page = read(SOURCE "/README.md");
  const std::size_t command = page.find("$ ./run ") + 8;
  const std::size_t sample = page.find('\n', command) + 1;
  CHECK(run("runner " + page.substr(command, sample - command)) == 1);
  // The name of oneDNN's kernel has the machine's instruction set.
  CHECK_THAT(std::regex_replace(output, std::regex("jit:\\w+"), "jit:avx2"),
             ContainsSubstring(page.substr(sample, page.find("```", sample) - sample)));
}

TEST_CASE_METHOD(Scratch, "each command has its own help, and refuses the options of others") {
  REQUIRE(run("runner sweep --help") == 0);
  CHECK_THAT(output, ContainsSubstring("--range") && !ContainsSubstring("--graphs"));
  CHECK(run("runner sweep exp --graphs 3") == 2);
  CHECK_THAT(output, ContainsSubstring("`runner sweep` does not take --graphs"));
}

TEST_CASE_METHOD(Scratch, "the graph file of the docs runs with every variant, at each size") {
  const std::string page = read(SOURCE "/docs/models.md");
  const std::size_t start = page.find("```json\n") + 8;
  write("my model's [1].json", page.substr(start, page.find("```", start) - start));
  REQUIRE(run("runner check my*.json --backends cpu --dim N=3,17 --json r.json") == 0);
  std::set<std::string> tags;
  const auto results = report()["results"];
  for (const auto& result : results) tags.insert(result["tags"].begin(), result["tags"].end());
  for (const char* tag : {"grad", "view", "device", "repeat", "special"}) CHECK(tags.contains(tag));
  CHECK_THAT(read("r.json"), ContainsSubstring("my model's [1]/f32/3x33") &&
                                 ContainsSubstring("my model's [1]/f32/17x33"));
  CHECK(run("runner check my*.json --dim M=3") == 2);
  CHECK_THAT(output, ContainsSubstring("unknown dimension 'M'; the nearest is 'N'"));
}

TEST_CASE_METHOD(Scratch, "a chain longer than oneDNN can fuse is run in parts") {
  if (!has("onednn")) SKIP("there is no oneDNN");
  const int post_ops = GENERATE(32, 33);
  nlohmann::json graph = nlohmann::json::parse(R"({"format": 1,
      "inputs": [{"name": "x", "shape": [8]}],
      "nodes": [{"op": "add", "inputs": ["x", "x"], "outputs": "0"}]})");
  for (int i = 1; i <= post_ops; ++i) {
    graph["outputs"] = std::to_string(i);
    graph["nodes"].push_back(
        {{"op", "neg"}, {"inputs", std::to_string(i - 1)}, {"outputs", std::to_string(i)}});
  }
  write("g.json", graph.dump());
  CHECK(run("runner check g.json --backends onednn --filter '*/normal/dense' --json r.json") == 0);
  CHECK(report()["results"][0]["status"] == "pass");
}

/// An entry that excuses whole calls must cover few that oneDNN gets right.
void expect_narrow_entries(const nlohmann::json& backend) {
  const auto known = nlohmann::json::parse(std::ifstream(SOURCE "/backends/onednn/known.json"),
                                           nullptr, true, true);
  int matched = 0;
  for (const auto& issue : known["issues"]) {
    const std::string name = issue["name"];
    const bool is_whole =
        issue.contains("fails") ||
        (issue.contains("anything") && !issue.contains("input") && !issue.contains("result"));
    if (!is_whole || !backend["known_calls"].contains(name)) continue;
    const auto& calls = backend["known_calls"][name];
    CAPTURE(name);
    // A wrong kernel is right by chance on some data.
    CHECK(calls["needed"].get<int>() + 1 >= calls["matched"].get<int>() * 9 / 10);
    matched += calls["matched"].get<int>();
  }
  CHECK(matched > 100);
}

TEST_CASE_METHOD(Scratch, "the default level passes on every backend that is here", "[catalogue]") {
  REQUIRE(run("runner --json r.json") == 0);
  const auto json = report();
  std::map<std::string, std::map<std::string, int>> passes;
  std::set<std::string> names;
  for (const auto& result : json["results"]) {
    const std::string id = result["id"];
    names.insert(id.substr(0, id.find('/')));
    if (result["status"] != "pass") continue;
    auto& counts = passes[result["backend"]];
    ++counts[id.substr(0, id.find('/'))];
    ++counts[result["route"]];
    for (const std::string tag : result["tags"]) {
      for (const std::string other : result["tags"]) ++counts[tag + " " + other];
    }
  }
  for (const auto& backend : json["backends"]) {
    if (backend.contains("unavailable")) continue;
    const std::string name = backend["name"];
    CAPTURE(name);
    auto& counts = passes[name];
    const int passed = backend["counts"]["pass"];
    CHECK(counts["native"] >= 1000);
    CHECK(backend["counts"]["inconclusive"] < passed / 50);
    CHECK(backend["counts"]["known"] <= (name == "cpu" ? 0 : passed / 5));
    CHECK(counts["grad view"] >= 200);
    CHECK(counts["repeat repeat"] >= 48);
    CHECK(counts["inplace inplace"] >= 48);
    if (name == "opencl" || name == "cuda")
      CHECK(std::min(counts["device grad"], counts["device view"]) >= 100);
    if (name == "onednn") {
      expect_narrow_entries(backend);
      continue;
    }
    for (const std::string& op : names) {
      CAPTURE(op);
      CHECK(counts[op] > 0);
    }
  }
}

}  // namespace
