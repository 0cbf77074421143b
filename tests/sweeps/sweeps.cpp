#include <catch2/generators/catch_generators.hpp>

#include "tests/runner/run.hpp"

namespace {

using nlohmann::json;

struct Sweeping : Scratch {
  int sweep(const std::string& fault, const std::string& arguments) {
    return run("runner sweep --plugin '" PLANTED
               "' --backends planted --json r.json --set planted.fault=" +
               fault + " " + arguments);
  }

  json result(std::size_t index = 0) const { return report()["results"][index]; }

  /// Puts the entries that the last sweep printed in known.json.
  void paste() {
    std::string entries;
    std::istringstream lines(output);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("  {")) entries += line;
    }
    write("known.json", R"({"format": 1, "backend": "planted", "issues": [)" + entries + "]}");
  }
};

json ranges(std::uint64_t first, std::uint64_t last) {
  return json::array({json::array({first, last})});
}

}  // namespace

TEST_CASE_METHOD(Sweeping, "one wrong input among 2^32 is found and named") {
  CHECK(sweep("one", "neg") == 1);
  CHECK_THAT(output, ContainsSubstring("1 of 4294967296 inputs") &&
                         ContainsSubstring("0x3e490fdb   0.196349546"));
  const json found = result();
  CHECK(found["values"] == 4294967296);
  CHECK(found["ranges"] == ranges(0x3e490fdb, 0x3e490fdb));
  CHECK(found["max_ulp"] == 3);
  CHECK(found["max_ulp_input"] == 0x3e490fdb);
  CHECK(found["ulp_histogram"] == json::parse("[[0.5, 4294967295], [4, 1]]"));
  CHECK(found["binades"].size() == 512);
  CHECK(found["binades"][124][2] == 3);
  CHECK(run(found["again"]) == 1);
}

TEST_CASE_METHOD(Sweeping, "it is found in a stretch where the function is flat") {
  CHECK(sweep("none", "floor --range 0x3e000000:0x3e7fffff") == 0);
  CHECK(result()["values"] == 0x800000);
  CHECK(sweep("one", "floor --range 0x3e000000:0x3e7fffff") == 1);
  CHECK(result()["ranges"] == ranges(0x3e490fdb, 0x3e490fdb));
}

TEST_CASE_METHOD(Sweeping, "it is found in a stretch where the function changes nothing") {
  CHECK(sweep("idle", "floor --range 0x4b000000:0x4c7fffff") == 0);
  CHECK(result()["values"] == 0x1800000);
  CHECK(sweep("large", "floor --range 0x4b000000:0x4c7fffff") == 1);
  CHECK(result()["ranges"] == ranges(0x4c001234, 0x4c001234));
  // Each chunk here begins with an integer, and every second input is one.
  CHECK(sweep("idle", "floor --range 0x4a800000:0x4affffff") == 1);
  CHECK(result()["rejected"] == 0x400000);
}

TEST_CASE_METHOD(Sweeping, "a range includes both ends, and nothing else") {
  CHECK(sweep("one", "neg --range 0x3e490fdc:0x3e4a0005") == 0);
  CHECK(result()["values"] == 0x3e4a0005 - 0x3e490fdb);
  CHECK(sweep("one", "neg --range 1044975000:0x3e490fda") == 0);
  CHECK(sweep("one", "neg --range 0x3e490fdb:0x3e490fdb") == 1);
  CHECK(sweep("none", "neg --range 0xfffffff0:0xffffffff") == 0);
  CHECK(sweep("none", "neg --dtype f64 --range 0xfffffffffffffff0:0xffffffffffffffff") == 0);
  CHECK(result()["values"] == 16);
}

TEST_CASE_METHOD(Sweeping, "bad usage of sweep exits 2, and names the cause") {
  const auto [arguments, cause] = GENERATE(table<std::string, std::string>({
      {"", "needs an op"},
      {"exq", "the nearest is 'exp'"},
      {"matmul", "not elementwise"},
      {"exp --dtype i32", "float dtype"},
      {"exp --range 5:4", "reversed"},
      {"exp --range 0:0x100000000", "goes past 0xffffffff"},
      {"exp --dtype f16 --range 0:65536", "goes past 0xffff"},
      {"exp --dtype f64 --range 0:0x100000000", "more than 2^32"},
      {"exp --range 0:99999999999999999999", "64 bits"},
      {"exp --range 1.0:2.0", "FIRST:LAST"},
      {"exp --range 7", "FIRST:LAST"},
      {"exp --range=-1:7", "FIRST:LAST"},
  }));
  CHECK(sweep("none", arguments) == 2);
  CHECK_THAT(output, ContainsSubstring(cause));
}

TEST_CASE_METHOD(Sweeping, "printed entries cover the fault, and are reported once it is gone") {
  const auto [fault, range, count] = GENERATE(table<std::string, std::string, int>({
      {"stretch", "0x3f700000:0x3f8fffff", 32},
      {"scattered", "0xbf700000:0xbf8fffff", 0x100000},
      {"nan", "0x7fc00000:0x7fc0ffff", 1},
  }));
  REQUIRE(sweep(fault, "neg --range " + range) == 1);
  const json before = result();
  CHECK(before["rejected"] == count);
  paste();
  CHECK(sweep(fault, "neg --known known.json --range " + range) == 0);
  const json after = result();
  CHECK(after["status"] == "known");
  CHECK(after["excused"] == count);
  CHECK(after["ranges"].empty());
  for (const char* key : {"values", "max_ulp", "ulp_histogram"}) CHECK(after[key] == before[key]);
  CHECK(sweep("none", "neg --known known.json --range " + range) == 0);
  CHECK_THAT(output, ContainsSubstring("may no longer be needed"));
  CHECK(sweep("one", "neg --known known.json --range 0x3e490000:0x3e49ffff") == 1);
  CHECK_THAT(output, !ContainsSubstring("may no longer be needed"));
}

TEST_CASE_METHOD(Sweeping, "a backend that is wrong all over gets a short report") {
  CHECK(sweep("scattered", "neg --range 0x3f000000:0x3fffffff") == 1);
  CHECK_THAT(output, ContainsSubstring("The list is cut"));
  CHECK(output.size() < 3000);
  CHECK(result()["ranges"].size() == 64);
  CHECK(result()["ranges_cut"] == true);
}

TEST_CASE_METHOD(Sweeping, "jobs and shards do not change what is found") {
  const std::string fault = GENERATE("stretch", "scattered");
  const std::string arguments = "neg --range 0x3f400000:0x3fbfffff ";
  REQUIRE(sweep(fault, arguments + "--jobs 1") == 1);
  const json whole = result();
  sweep(fault, arguments + "--jobs 3");
  CHECK(result() == whole);
  for (const std::string shard : {"1", "2", "3"}) {
    sweep(fault, arguments + "--shard " + shard + "/3");
    std::filesystem::rename(folder / "r.json", folder / (shard + ".json"));
  }
  CHECK(run("runner merge 1.json 2.json 3.json --json r.json") == 1);
  for (const char* key : {"id", "status", "values", "rejected", "ranges", "ranges_cut", "max_ulp",
                          "max_ulp_input", "ulp_histogram", "binades"})
    CHECK(result()[key] == whole[key]);
}

TEST_CASE_METHOD(Sweeping, "a NaN's payload counts only where the contract says so") {
  CHECK(sweep("payload", "neg --range 0x7fc00000:0x7fc000ff") == 0);
  CHECK(sweep("none", "neg --range 0x7fc00000:0x7fc000ff --set planted.payload=kept") == 0);
  CHECK(sweep("payload", "neg --range 0x7fc00000:0x7fc000ff --set planted.payload=kept") == 1);
  CHECK(result()["ranges"] == ranges(0x7fc00010, 0x7fc00011));
}

TEST_CASE_METHOD(Sweeping, "faults of memory, and crashes, fail a sweep") {
  // The chunk before left a NaN there, which would be right.
  CHECK(sweep("unwritten", "neg --range 0x7fc00000:0x7fc1ffff") == 1);
  CHECK(result()["cause"] == "unwritten output");
  CHECK(sweep("overrun", "neg --range 0:9") == 1);
  CHECK(result()["cause"] == "write out of bounds");
  CHECK(sweep("crash", "neg --backends cpu --range 0x3f400000:0x3fbfffff") == 1);
  CHECK(result(0)["status"] == "crash");
  CHECK(result(0)["values"] == 0x400000);
  CHECK(result(1)["status"] == "pass");
  CHECK(result(1)["values"] == 0x800000);
  CHECK(sweep("none", "exp --range 0:9") == 3);
  CHECK(result()["status"] == "skip");
}

TEST_CASE_METHOD(Sweeping, "narrow types and pairs are swept whole, and wide ones as a sample") {
  CHECK(sweep("one", "neg --dtype f16,bf16") == 1);
  CHECK(result(0)["ranges"] == ranges(0x3e00, 0x3e00));
  CHECK(result(1)["ranges"] == ranges(0x3fc0, 0x3fc0));
  CHECK(result(1)["values"] == 65536);
  CHECK(sweep("one", "add --dtype f16 --range 0x3dff0000:0x3e01ffff") == 1);
  CHECK(result()["ranges"] == ranges(0x3e004000, 0x3e004000));
  CHECK_THAT(output, ContainsSubstring("(1.5, 2)"));
  CHECK(sweep("one", "neg --dtype f64") == 1);
  CHECK(result()["ranges"] == ranges(0x3ff8000000000000, 0x3ff8000000000000));
  CHECK(result()["sample"] == true);
  CHECK(result()["binades"].size() == 4096);
  CHECK_THAT(output, ContainsSubstring("a sample"));
  CHECK(run("runner sweep gelu exp_grad mul --dtype e4m3,e5m2 --backends cpu --json r.json") == 0);
  CHECK(result(0)["values"] == 256);
  CHECK(result(5)["values"] == 65536);
}
