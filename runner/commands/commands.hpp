#pragma once

#include "runner/cli/arguments.hpp"
#include "runner/workers/job.hpp"

namespace opdiff {

// Each is in the file of its name, and main.cpp lists them.
extern const Command check_command;
extern const Command judge_command;
extern const Command sweep_command;
extern const Command bench_command;
extern const Command fuzz_command;
extern const Command replay_command;
extern const Command list_command;
extern const Command merge_command;
extern const Command diff_command;

extern const Service bench_service;
extern const Service candidate_service;
extern const Service check_service;
extern const Service fuzz_service;
extern const Service sweep_service;

}  // namespace opdiff
