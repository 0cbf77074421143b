// The judge's time and memory are never the backend's.

#include "tests/unattended/unattended.hpp"

namespace {

/// `cpu` runs it in a moment. The judge needs far longer, for the noise of so many functions.
std::string chain_of_sines(int length) {
  nlohmann::json graph{{"format", 1}, {"outputs", {"v" + std::to_string(length)}}};
  graph["inputs"] = {{{"name", "v0"}, {"shape", {512, 512}}, {"fill", {0.5, 1}}}};
  for (int i = 0; i < length; ++i) {
    graph["nodes"].push_back({{"op", "sin"},
                              {"inputs", "v" + std::to_string(i)},
                              {"outputs", "v" + std::to_string(i + 1)}});
  }
  return graph.dump();
}

const std::string check_chain = " check g.json --backends cpu --filter 'g/f32/*/normal/dense' ";

TEST_CASE_METHOD(Unattended, "the time-out does not count the judge") {
  write("g.json", chain_of_sines(120));
  CHECK(run("runner" + check_chain + "--timeout 3 --json r.json") == 0);
  CHECK(count("cpu", "pass") == 1);
}

TEST_CASE_METHOD(Unattended, "a long verdict shows its progress, and obeys SIGTERM") {
  write("g.json", chain_of_sines(4000));
  for (const char* mode : {"", "--in-process"}) {
    CHECK(run("'" RUNNER "'" + check_chain + mode + R"sh( 2> errors &
      for i in $(seq 1200); do grep -q 'still judging' errors && break; sleep 0.1; done
      grep -q 'still judging' errors || exit 1
      kill -TERM $!; SECONDS=0; wait $!; code=$?; [ $SECONDS -lt 20 ] && exit $code)sh") == 143);
  }
}

TEST_CASE_METHOD(Unattended, "a judge that is out of memory does not blame the backend") {
  write("g.json", R"({"format": 1, "inputs": [{"name": "x", "shape": [60000000]}],
    "nodes": [{"op": "cumsum", "inputs": "x", "outputs": "y"}], "outputs": "y"})");
  CHECK(run("ulimit -v 2500000; runner" + check_chain + "--json r.json") == 3);
  CHECK(count("cpu", "inconclusive") == 1);
  CHECK_THAT(read("r.json"), ContainsSubstring("and not the backend: it needed about"));
}

}  // namespace
