// Files that a release stored open in every later one. Never change those in release-*/.

#include "tests/runner/run.hpp"

namespace {

TEST_CASE_METHOD(Scratch, "the files of release 0.1.0 open") {
  REQUIRE(run("cp -r '" SOURCE "'/tests/runner/release-0.1.0/* .") == 0);
  CHECK(run("runner check graph.json --backends cpu --filter '*/normal/dense'") == 0);
  if (has("onednn"))
    CHECK(run("runner --known known.json --backends cpu --filter 'elu/f32/*/normal/dense'") == 0);
  CHECK(run("runner replay failure --backends cpu") == 0);
  CHECK(run("cd failure; runner judge graph.json --input a=input0.npy --input b=input1.npy "
            "--output v2=output0.npy --contract ../contract.json") == 1);
  CHECK_THAT(output, ContainsSubstring("our accelerator"));

  // There, a result that ran in part had the status of the nodes that ran.
  CHECK(run("runner merge report.json --json r.json") == 0);
  CHECK(report()["results"][1]["status"] == "partial");
  CHECK(count("onednn", "partial") == 1);
  CHECK(count("onednn", "pass") == 0);
  CHECK(run("runner diff report.json r.json") == 0);
  CHECK(run("runner merge r.json --json report.json") == 0);
}

}  // namespace
