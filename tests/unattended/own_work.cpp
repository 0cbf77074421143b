// The judge's time and memory are never the backend's.

#include <fmt/format.h>

#include "tests/unattended/unattended.hpp"

namespace {

/// `cpu` runs it in a moment. Its sums may overflow, so the judge takes each term on its own.
std::string slow_product(int rows) {
  return fmt::format(R"({{"format": 1, "outputs": "y", "inputs": [
    {{"name": "a", "shape": [{}, 1024], "fill": "whole_range"}},
    {{"name": "b", "shape": [1024, 384], "fill": "whole_range"}}],
    "nodes": [{{"op": "matmul", "inputs": ["a", "b"], "outputs": "y"}}]}})",
                     rows);
}

const std::string check_graph = " check g.json --backends cpu --filter 'g/f32/*/normal/dense' ";

TEST_CASE_METHOD(Unattended, "the time-out does not count the judge") {
  write("g.json", slow_product(80));
  CHECK(run("runner" + check_graph + "--timeout 2 --json r.json") == 3);
  CHECK(count("cpu", "inconclusive") == 1);
}

TEST_CASE_METHOD(Unattended, "a long verdict shows its progress, and obeys SIGTERM") {
  write("g.json", slow_product(2048));
  for (const char* mode : {"", "--in-process"}) {
    CHECK(run("'" RUNNER "'" + check_graph + mode + R"sh( 2> errors &
      for i in $(seq 1200); do grep -q 'still judging' errors && break; sleep 0.1; done
      grep -q 'still judging' errors || exit 1
      kill -TERM $!; SECONDS=0; wait $!; code=$?; [ $SECONDS -lt 20 ] && exit $code)sh") == 143);
  }
}

TEST_CASE_METHOD(Unattended, "a judge that is out of memory does not blame the backend") {
  write("g.json", R"({"format": 1, "inputs": [{"name": "x", "shape": [16000000]}],
    "nodes": [{"op": "cumsum", "inputs": "x", "outputs": "y"}], "outputs": "y"})");
  CHECK(run("ulimit -v 800000; runner" + check_graph + "--json r.json") == 3);
  CHECK(count("cpu", "inconclusive") == 1);
  CHECK_THAT(read("r.json"), ContainsSubstring("and not the backend: it needed about"));
}

}  // namespace
