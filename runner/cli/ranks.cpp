#include "runner/cli/options.hpp"

#include <dlfcn.h>

#include <boost/lexical_cast/try_lexical_convert.hpp>
#include <csignal>
#include <thread>

#include "io/output_file.hpp"
#include "platform/system.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
};

// mpirun comes first: inside a Slurm job, its ranks inherit the variables of its daemons' step.
// SLURM_NTASKS will not do, as a batch script has it without srun. Slurm binds tasks to cores.
constexpr std::array<Launcher, 3> launchers{{
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""},
}};

std::optional<int> number_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  int number = -1;
  require(boost::conversion::try_lexical_convert(text, number) && number >= 0,
          "{} is '{}', which is not a count", variable, text);
  return number;
}

/// `srun --pty` gives a shell the variables of a rank, though no other rank does what is typed
/// there. A launcher that is called from that shell starts real ranks, which inherit the port.
bool is_typed_under_srun() {
  if (std::getenv("SLURM_PTY_PORT") == nullptr) return false;
  if (std::getenv(launchers[0].rank) != nullptr || std::getenv(launchers[1].local_rank) != nullptr)
    return false;
  return name_of_parent_process() != "slurmstepd";
}

}  // namespace

std::optional<Rank> rank_of_process() {
  if (is_typed_under_srun()) return std::nullopt;
  for (const Launcher& launcher : launchers) {
    const std::optional<int> rank = number_in(launcher.rank);
    const std::optional<int> size = number_in(launcher.size);
    if (!rank || !size) continue;
    require(rank < size, "{} is {}, but {} is {}", launcher.rank, *rank, launcher.size, *size);
    if (size == 1) return std::nullopt;
    const int neighbours = std::max(number_in(launcher.local_size).value_or(1), 1);
    // `srun --mpi=pmi2` gives PMI's rank with Slurm's local one.
    return Rank{{*rank + 1, *size},
                number_in(launcher.local_rank).value_or(number_in("SLURM_LOCALID").value_or(0)),
                std::max(static_cast<int>(std::thread::hardware_concurrency()) / neighbours, 1)};
  }
  return std::nullopt;
}

std::string path_for_rank(const std::string& path, const Rank& rank) {
  if (!is_plain_file(path)) return path;
  std::filesystem::path own = path;
  return own.replace_filename(fmt::format("{}.{}-of-{}{}", own.stem().string(), rank.shard.number,
                                          rank.shard.count, own.extension().string()));
}

void wait_for_other_ranks() {
  if (std::getenv(launchers[0].rank) == nullptr || std::getenv("PMIX_NAMESPACE") == nullptr) return;
  void* pmix = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
  if (pmix == nullptr) {
    say(stderr, "runner: if this rank failed, mpirun may now end the others: {}\n", dlerror());
    return;
  }
  std::fflush(stdout);
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  const auto call = [&](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(pmix, name))(arguments...) == 0;
  };
  // With no list of processes, a fence is among all of the job's.
  void* const none = nullptr;
  const std::size_t zero = 0;
  if (!call("PMIx_Init", none, none, zero)) return;
  call("PMIx_Fence", none, zero, none, zero);
  call("PMIx_Finalize", none, zero);
}

}  // namespace opdiff
