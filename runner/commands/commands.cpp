#include "runner/commands/commands.hpp"

namespace opdiff {

std::span<const Command> commands() {
  static const std::array all{check_command(), judge_command(), sweep_command(),
                              bench_command(), fuzz_command(),  replay_command(),
                              list_command(),  merge_command(), diff_command()};
  return all;
}

std::span<const Service* const> services() {
  static const std::array all{&bench_service, &candidate_service, &check_service, &fuzz_service,
                              &sweep_service};
  return all;
}

}  // namespace opdiff
