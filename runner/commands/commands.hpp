#pragma once

#include "runner/cli/arguments.hpp"
#include "runner/workers/job.hpp"

namespace opdiff {

std::span<const Command> commands();
std::span<const Service* const> services();

// Each is in the file of its name.
Command check_command();
Command judge_command();
Command sweep_command();
Command bench_command();
Command fuzz_command();
Command replay_command();
Command list_command();
Command merge_command();
Command diff_command();

extern const Service bench_service;
extern const Service candidate_service;
extern const Service check_service;
extern const Service fuzz_service;
extern const Service sweep_service;

}  // namespace opdiff
