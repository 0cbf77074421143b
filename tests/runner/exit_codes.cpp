// Exit 0 only for what was checked: in the run itself, in its JUnit report and page, and in
// `merge`.

#include <catch2/generators/catch_generators.hpp>

#include "tests/runner/run.hpp"

namespace {

/// The plug-in declines `neg` of 1,027 elements, and so one node of two in m.json.
struct Declining : Scratch {
  Declining() {
    write("m.json", R"({"format": 1, "inputs": [{"name": "x", "shape": [1027]}], "outputs": "y",
        "nodes": [{"op": "neg", "inputs": "x", "outputs": "h"},
                  {"op": "abs", "inputs": "h", "outputs": "y"}]})");
    write("g.json", R"({"format": 1, "inputs": [{"name": "x", "shape": ["N"]}], "outputs": "y",
        "dims": {"N": [9]}, "nodes": [{"op": "neg", "inputs": "x", "outputs": "y"}]})");
    save("x.npy", 2);
    save("h.npy", -2);
  }

  void save(const std::string& name, float value) const {
    const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1027,), }\n";
    std::string bytes = std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0';
    bytes += header;
    for (int i = 0; i < 1027; ++i)
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    write(name, bytes);
  }

  /// The exit code, with which the other reports must agree.
  int agreed(const std::string& arguments) {
    const int code = run("runner --junit r.xml --html r.html " + arguments);
    CHECK((read("r.xml").find(R"(failures="0" errors="0" time)") < 200) == (code == 0));
    if (code != 2)
      CHECK((read("r.html").find(R"("ending":"success")") != std::string::npos) == (code == 0));
    return code;
  }

  const std::string declining = " --jobs 1 --plugin '" FAULTY "' --set faulty.fault=decline ";
};

TEST_CASE_METHOD(Declining, "what is named must be judged, in one run or in shards") {
  const auto [arguments, code, words] = GENERATE(table<std::string, int, std::string>({
      {"--backends cpu,faulty --filter 'neg/f32/1027/*/dense'", 3, "nothing was judged on faulty"},
      {"--backends cpu,faulty --filter 'neg/f32/102?/normal/dense'", 0, ""},
      {"bench --backends cpu,faulty --filter neg/f32/1027/normal/dense", 3, "judged on faulty"},
      {"--backends cpu --filter 'neg/f32/102?/*/dense' --filter 'ngg/*'", 3, "matches 'ngg/*'"},
      {"--backends cpu --filter 'neg/f32/102?/*/dense' --filter 'neg/*/device'", 3,
       "nothing that matches 'neg/*/device' was judged"},
      {"fuzz --backends cpu --graphs 4 --filter '*1' --filter '*2'", 0, ""},
      {"fuzz --backends cpu --graphs 4 --filter '*1' --filter '*9'", 3, "matches '*9'"},
      {"check m.json --input x.npy --backends cpu,faulty", 3,
       "not all of 'm' was judged on faulty"},
      {"check m.json --input x.npy --backends cpu,faulty --allow-partial", 0, "1 partial"},
      {"bench m.json --input x.npy --backends cpu,faulty", 3, "not all of 'm'"},
      {"check g.json --backends cpu,faulty", 0, "skip"},
      {"check g.json --backends cpu,faulty --dim N=9,1027", 3,
       "not all of 'g' was judged on faulty"},
      {"check g.json m.json --backends cpu,faulty --allow-partial", 3, "nothing of 'm'"},
      {"check g.json m.json --backends cpu --filter 'g/*'", 3, "nothing of 'm' was judged on cpu"},
  }));
  CAPTURE(arguments);
  CHECK(agreed(arguments + declining + "--json whole.json") == code);
  CHECK_THAT(output, ContainsSubstring(words));
  for (const std::string shard : {"1", "2"}) {
    const int own = agreed(arguments + declining + "--shard " + shard + "/2 --json " + shard);
    CHECK((own == 0 || own == code));
  }
  CHECK(agreed("merge 1 2 --json r.json") == code);
  CHECK_THAT(output, ContainsSubstring(words));
  CHECK(agreed("merge whole.json") == code);
}

TEST_CASE_METHOD(Declining, "a shard leaves to merge what another shard may have judged") {
  const std::string line =
      "--backends cpu,faulty --filter neg/f32/1027/normal/dense --filter "
      "abs/f32/1027/normal/dense" +
      declining;
  CHECK(agreed(line + "--shard 1/2 --json 1.json") == 0);
  CHECK(agreed(line + "--shard 2/2 --json 2.json") == 0);
  CHECK(agreed("merge 1.json 2.json") == 0);
  CHECK(agreed("merge 1.json") == 2);
}

TEST_CASE_METHOD(Declining, "a model that ran in part is partial, and skipped in JUnit") {
  CHECK(agreed("check m.json --input x.npy --backends faulty --json r.json" + declining) == 3);
  CHECK(count("faulty", "partial") == 1);
  CHECK_THAT(read("r.xml"), ContainsSubstring("<skipped message=\"partial: "));
  // With no backend named, one that judges it whole is enough.
  CHECK(agreed("check m.json --input x.npy" + declining) == 0);
}

TEST_CASE_METHOD(Declining, "a model must be conclusive on each named backend") {
  REQUIRE(agreed("check m.json --input x.npy --backends cpu,cpu:0 --json r.json") == 0);
  nlohmann::json json = report();
  json["results"][1]["status"] = "inconclusive";
  write("r.json", json.dump());
  CHECK(agreed("merge r.json") == 3);
  CHECK_THAT(output, ContainsSubstring("nothing of 'm' was judged on cpu:0"));
}

TEST_CASE_METHOD(Declining, "a sweep must judge each backend and each op that is named") {
  if (!has("onednn")) SKIP("there is no oneDNN");
  const std::string range = " --range 0x3f800000:0x3f8000ff";
  CHECK(agreed("sweep sin --backends cpu,onednn" + range) == 3);
  CHECK_THAT(output, ContainsSubstring("nothing was judged on onednn"));
  CHECK(agreed("sweep sin abs --backends onednn" + range) == 3);
  CHECK_THAT(output, ContainsSubstring("'sin/*'"));
  CHECK(agreed("sweep sin abs --backends cpu,onednn" + range) == 0);
}

TEST_CASE_METHOD(Declining, "judge needs an output of the graph") {
  const std::string line = "judge m.json --input x.npy ";
  CHECK(agreed(line + "--output h.npy --json r.json") == 3);
  CHECK(count("external", "partial") == 1);
  CHECK(agreed("merge r.json") == 3);
  CHECK(agreed(line + "--output h.npy --shard 2/2") == 3);
  CHECK(agreed(line + "--output h.npy --allow-partial") == 0);
  CHECK(agreed(line + "--output h.npy --output y=x.npy") == 0);
  CHECK(agreed(line + "--output h=x.npy") == 1);
  CHECK(agreed(line + "--output h=x.npy --shard 2/2") == 1);
}

TEST_CASE_METHOD(Declining, "a run that stops early leaves no green JUnit report behind") {
  const auto [arguments, code] = GENERATE(table<std::string, int>(
      {{"--backends cpu:9", 3}, {"--filter none", 3}, {"check absent.json", 2}, {"replay no", 2}}));
  REQUIRE(agreed("check g.json --backends cpu") == 0);
  CHECK(agreed(arguments) == code);
}

TEST_CASE_METHOD(Scratch, "list names a filter that matches nothing") {
  CHECK(run("runner list cases --filter 'neg/*' --filter 'ngg/*'") == 3);
  CHECK_THAT(output, ContainsSubstring("no trial matches 'ngg/*'"));
}

TEST_CASE_METHOD(Scratch, "PoCL runs without a home folder that it can write") {
  if (run("runner list backends --backends opencl | grep 'Portable Computing'") != 0)
    SKIP("device 0 is not PoCL's");
  const std::string line =
      "unset XDG_CACHE_HOME POCL_CACHE_DIR; HOME=$PWD/line.sh/home "
      "runner --backends opencl --filter neg/f32/1027/normal/dense";
  CHECK(run("export TMPDIR=$PWD; " + line) == 0);
  CHECK(run("export TMPDIR=$PWD/line.sh/tmp; " + line) == 3);
  CHECK_THAT(output, ContainsSubstring("set POCL_CACHE_DIR"));
}

}  // namespace
