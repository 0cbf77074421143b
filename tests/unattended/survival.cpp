#include <catch2/generators/catch_generators.hpp>

#include "tests/unattended/unattended.hpp"

namespace {

/// Exits 0 once no process that loaded the plug-in is running.
const std::string all_gone = R"sh(for i in $(seq 200); do
  left=$(for p in $(cat loaded); do grep -sE '^State:\s+[^Z[:space:]]' /proc/$p/status; done)
  [ -z "$left" ] && exit 0; sleep 0.05; done; exit 1)sh";

TEST_CASE_METHOD(Unattended, "a worker's end costs one result, which says how it ended") {
  const auto [fault, blow, status, words] =
      GENERATE(table<std::string, std::string, std::string, std::string>({
          {"segfault", "", "crash", "signal 11"},
          {"abort", "", "crash", "signal 6"},
          {"exit", "", "crash", "exit status 0"},
          {"wait", "kill -KILL $(cat waiting)", "crash", "when memory runs out"},
          {"wait", "kill -TERM $(cat waiting)", "crash", "signal 15"},
          {"wait --timeout 3", "", "timeout", "after 3 seconds"},
      }));
  const std::string command = with(fault + " --jobs 1 --no-shrink");
  CHECK((blow.empty() ? run("ulimit -c 0; " + command) : strike(command, blow)) == 1);
  const std::string message = struck_result()["message"];
  CHECK(struck_result()["status"] == status);
  CHECK_THAT(message, ContainsSubstring(words) && ContainsSubstring("last words"));
  CHECK(message.size() < 2200);
  CHECK(count("cpu", "pass") > 20);
  CHECK(count("mortal", "pass") == count("cpu", "pass") - 1);
  CHECK(lines_in("loaded") == 2);
  CHECK(run(all_gone) == 0);
}

TEST_CASE_METHOD(Unattended, "a crash costs no other backend its reference") {
  CHECK(run("ulimit -c 0; runner" + some_trials + "--backends mortal,cpu:0 --reference cpu " +
            "--set mortal.fault=abort --json r.json") == 1);
  CHECK(count("mortal", "crash") == 1);
  CHECK(count("cpu:0", "pass") == count("cpu", "pass"));
}

TEST_CASE_METHOD(Unattended, "a backend that a crash leaves unusable does not stop the others") {
  CHECK(run("ulimit -c 0; " + with("wedge --jobs 1")) == 1);
  CHECK(count("mortal", "crash") > 1);
  CHECK(count("mortal", "crash") + count("mortal", "pass") == count("cpu", "pass"));
  CHECK_THAT(read("r.json"), ContainsSubstring("the device is gone"));
}

TEST_CASE_METHOD(Unattended, "in one process the report is the same, and a crash is the runner's") {
  REQUIRE(run(with("wrong", "--json a.json")) == 1);
  REQUIRE(run(with("wrong --in-process")) == 1);
  CHECK(timeless("r.json") == timeless("a.json"));
  CHECK(run("ulimit -c 0; " + with("abort --in-process") + "; exit $?") == 128 + SIGABRT);
}

TEST_CASE_METHOD(Unattended, "an interrupted run reports what ran, and can go on") {
  // A terminal signals the runner's group, and a scheduler each process.
  const auto [blow, code] = GENERATE(
      table<std::string, int>({{"kill -INT -- -$!", 130}, {"kill -TERM $(cat waiting) $!", 143}}));
  REQUIRE(run("touch go; " + with("wait", "--json whole.json")) == 0);
  REQUIRE(strike(with("wait --jobs 1"), blow) == code);
  CHECK(report()["interrupted"] == true);
  CHECK(count("mortal", "pass") > 0);
  CHECK(count("mortal", "crash") == 0);
  CHECK(report()["results"].size() < timeless("whole.json")["results"].size());
  CHECK(run(all_gone) == 0);
  CHECK(run("touch go; " + with("wait --resume")) == 0);
  CHECK(timeless("r.json") == timeless("whole.json"));
}

TEST_CASE_METHOD(Unattended, "after kill -9, --resume ends as an unbroken run does") {
  const std::string damage =
      GENERATE("true", "truncate -s -7 r.json.journal", "head -c 99 /dev/zero >> r.json.journal");
  REQUIRE(run("touch go; " + with("wait", "--json whole.json")) == 0);
  const std::ptrdiff_t whole = lines_in("compiled");
  const std::string earlier = R"({"format": 1, "results": []})";
  write("r.json", earlier);
  // It is killed once the journal has more than its first record.
  const std::string kill =
      "for i in $(seq 200); do [ $(stat -c %s r.json.journal) -gt 2000 ] || sleep 0.05; done\n"
      "kill -KILL $!";
  REQUIRE(strike(with("wait --jobs 1"), kill) == 128 + SIGKILL);
  CHECK(run(all_gone) == 0);
  CHECK(read("r.json") == earlier);

  const std::string journal = read("r.json.journal");
  CHECK(run("touch go; " + with("wait --resume --seed 2")) == 2);
  CHECK_THAT(output, ContainsSubstring("r.json.journal is of a run with other options"));
  CHECK(read("r.json.journal") == journal);

  CHECK(run(damage + "; rm compiled; " + with("wait --resume --jobs 2")) == 0);
  CHECK(timeless("r.json") == timeless("whole.json"));
  CHECK(lines_in("compiled") < whole);
  CHECK(run("ls -A | grep -E 'journal|part|opdiff'") == 1);
}

TEST_CASE_METHOD(Unattended, "--resume needs a place for the journal, and --out is one") {
  CHECK(run(with("none", "--resume")) == 2);
  REQUIRE(strike(with("wait --jobs 1", "--out saved"), "kill -INT $!") == 130);
  CHECK(run("touch go; " + with("wait", "--out saved --resume")) == 0);
  CHECK_THAT(output, ContainsSubstring("Going on after"));
  write("r.json.journal", "my diary, which is long enough to hold the header of a record");
  CHECK(run(with("none --resume")) == 2);
  CHECK_THAT(output, ContainsSubstring("is not a journal"));
}

TEST_CASE_METHOD(Unattended, "--resume refuses another instruction set") {
  REQUIRE(strike(with("wait --jobs 1"), "kill -INT $!") == 130);
  CHECK(run("touch go; MORTAL_ISA=sse41 " + with("wait --resume")) == 2);
  CHECK_THAT(output, ContainsSubstring("another instruction set") && ContainsSubstring("(sse41)"));
}

TEST_CASE_METHOD(Unattended, "a full disk is an error, and leaves the earlier report whole") {
  REQUIRE(run(with("none")) == 0);
  const std::string earlier = read("r.json");
  CHECK(run("ulimit -f 8; " + with("none")) == 2);
  CHECK_THAT(output, ContainsSubstring("cannot write r.json"));
  CHECK(read("r.json") == earlier);
  CHECK(run(with("none --resume")) == 0);
  CHECK(report()["results"] == nlohmann::json::parse(earlier)["results"]);
  CHECK(run(with("none", "--json /dev/full")) == 2);
  CHECK_THAT(output, ContainsSubstring("No space left on device"));
}

TEST_CASE_METHOD(Unattended, "bench times what is right, by the device's clock if there is one") {
  const std::string fault = GENERATE("wrong", "wear", "abort");
  CHECK(run("ulimit -c 0; runner bench --plugin '" MORTAL "' --backends mortal,cpu --json r.json "
            "--filter 'neg/f32/102?/normal/dense' --set mortal.fault=" +
            fault) == 1);
  CHECK(struck_result()["status"] != "pass");
  const nlohmann::json results = report()["results"];
  REQUIRE(results.size() == 6);
  for (const auto& result : results) {
    REQUIRE(result.contains("time") == (result != struck_result()));
    if (!result.contains("time")) continue;
    const auto& time = result["time"];
    CHECK(time["clock"] == (result["backend"] == "mortal" ? "device" : "host"));
    CHECK((time["min"] > 0 && time["min"] <= time["median"] && time["median"] <= time["max"]));
    CHECK((time["warm_up"] >= 3 && time["repeats"] >= 5));
    if (result["backend"] == "cpu") continue;
    CHECK(std::abs(time["median"].get<double>() - 3e-4) < 1e-12);
    CHECK(time["runs"] == 4);
  }
}

TEST_CASE_METHOD(Unattended, "bench reads OpenCL's clock") {
  if (!has("opencl")) SKIP("there is no OpenCL device");
  REQUIRE(run("runner bench --backends opencl --filter neg/f32/1027/normal/dense --json r.json") ==
          0);
  const nlohmann::json time = report()["results"][0]["time"];
  CHECK(time["clock"] == "device");
  CHECK(time["min"] > 0);
}

}  // namespace
