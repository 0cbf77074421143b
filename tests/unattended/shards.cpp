#include <catch2/generators/catch_generators.hpp>

#include "tests/unattended/unattended.hpp"

namespace {

TEST_CASE_METHOD(Unattended, "shards are balanced, and merge into the whole run's report") {
  REQUIRE(run(with("wrong", "--json whole.json")) == 1);
  const std::size_t trials = timeless("whole.json")["results"].size() / 2;
  int failed = 0;
  for (const std::string shard : {"1", "2", "3"}) {
    failed += run(with("wrong --shard " + shard + "/3", "--json part" + shard + ".json"));
    const std::size_t own = timeless("part" + shard + ".json")["results"].size() / 2;
    CHECK((own == trials / 3 || own == (trials / 3) + 1));
  }
  CHECK(failed == 1);
  CHECK(run("runner merge part3.json part1.json part2.json --json r.json") == 1);
  CHECK(nlohmann::json::diff(timeless("whole.json"), timeless("r.json")).dump() == "[]");

  CHECK(run(with("wrong --shard 3/3 --seed 2", "--json part3.json")) < 2);
  CHECK(run("runner merge part?.json --json r.json") == 2);
}

TEST_CASE_METHOD(Unattended, "only a shard that gets no trial may exit 0 with nothing judged") {
  const std::string line = "runner --backends cpu --json r.json ";
  CHECK(run(line + "--filter neg/f32/1027/normal/dense --shard 2/2") == 0);
  CHECK(report()["results"].empty());
  CHECK(run(line + "--filter 'no_such_op/*' --shard 2/2") == 3);
  CHECK(run(line + "--filter 'neg/*' --tags device --shard 2/2") == 3);
}

TEST_CASE_METHOD(Unattended, "a rank takes its shard and its device from its launcher") {
  const auto [variables, file, device] = GENERATE(table<std::string, std::string, bool>({
      {"SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=1", "r.4-of-4.json", true},
      {"SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=3", "r.4-of-4.json", true},
      {"PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=2", "r.3-of-3.json", false},
      // A shell from `srun --pty`, and mpiexec called from it.
      {"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1", "r.json", false},
      {"PMI_RANK=0 PMI_SIZE=4 SLURM_PTY_PORT=1", "r.json", false},
      {"PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=2 SLURM_PTY_PORT=1", "r.3-of-3.json", false},
      // A batch script, without srun.
      {"SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_LOCALID=0", "r.json", false},
  }));
  REQUIRE(run(variables + " " + with("none")) == 0);
  CHECK((output.find("on card (device 1)") != std::string::npos) == device);
  CHECK_THAT(output, !ContainsSubstring("on other"));
  REQUIRE(exists(file));
  CHECK((timeless(file)["shard"][1] == 1) == (file == "r.json"));
}

TEST_CASE_METHOD(Unattended, "what is typed comes before the rank") {
  REQUIRE(run("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=1 runner" + some_trials +
              "--backends mortal:2 --shard 1/2 --json r.json") == 0);
  CHECK_THAT(output, ContainsSubstring("on other (device 2)"));
  CHECK(timeless("r.2-of-4.json")["shard"] == nlohmann::json{1, 2});
}

TEST_CASE_METHOD(Unattended, "Open MPI's ranks add up to the whole", "[mpi]") {
  if (run("'" MPIRUN "' --version | grep 'Open MPI'") != 0) {
    REQUIRE(std::getenv("CI") == nullptr);
    SKIP("Open MPI is not installed");
  }
  const std::string mpirun = "'" MPIRUN "' --allow-run-as-root --oversubscribe -n 3 ";
  REQUIRE(run(with("none", "--json whole.json")) == 0);
  REQUIRE(run(mpirun + with("none")) == 0);
  CHECK_THAT(output, ContainsSubstring("on card (device 1)"));
  CHECK(run("runner merge r.*-of-3.json --json r.json") == 0);
  CHECK(nlohmann::json::diff(timeless("whole.json"), timeless("r.json")).dump() == "[]");

  // The rank that fails is done before the others begin, and mpirun must not end them for it.
  REQUIRE(run(with("wrong", "--json whole.json")) == 1);
  write("late.sh", R"(for i in $(seq 600); do
    [ $OMPI_COMM_WORLD_RANK = $1 ] && break
    [ -e r.$(($1 + 1))-of-3.json ] && sleep 2 && break; sleep 0.1; done; shift; exec "$@")");
  const nlohmann::json results = timeless("whole.json")["results"];
  const auto failure = std::ranges::find_if(results, [](auto& r) { return r["status"] == "fail"; });
  const std::string rank = std::to_string((failure - results.begin()) / 2 % 3);
  CHECK(run("rm r*.json; " + mpirun + "bash late.sh " + rank + " " + with("wrong")) == 1);
  CHECK(run("runner merge r.*-of-3.json --json r.json") == 1);
  CHECK(nlohmann::json::diff(timeless("whole.json"), timeless("r.json")).dump() == "[]");
}

}  // namespace
