#include <dlfcn.h>
#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "platform/system.hpp"

namespace opdiff {

std::string version() { return OPDIFF_VERSION; }

std::size_t free_host_memory() {
  std::ifstream info("/proc/meminfo");
  std::size_t kibibytes = 0;
  for (std::string word; info >> word && word != "MemAvailable:";) {
  }
  return info >> kibibytes ? kibibytes << 10 : SIZE_MAX;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::filesystem::path own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::filesystem::path own_library() {
  static const char inside = 0;
  Dl_info library{};
  dladdr(&inside, &library);
  return std::filesystem::canonical(library.dli_fname);
}

std::string name_of_parent_process() {
  std::string name;
  std::ifstream("/proc/" + std::to_string(getppid()) + "/comm") >> name;
  return name;
}

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 192 << 20);
  // Each large request would first empty the fast bins, which costs more than they save.
  mallopt(M_MXFAST, 0);
}

void end_before_parent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

}  // namespace opdiff
