#include <fmt/ranges.h>

#include "runner/cli/console.hpp"
#include "runner/cli/shell.hpp"
#include "runner/commands/bugs.hpp"
#include "runner/commands/commands.hpp"
#include "runner/workers/dispatch.hpp"
#include "shrink/saved_failure.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

/// So that a race has more than one chance to show.
constexpr int tries = 5;

fs::path folder_of(const Words& operands) {
  require(operands.size() == 1, "replay takes one path: the folder of a saved failure");
  fs::path path = operands[0];
  std::error_code absent;
  if (path.filename() == failure_file) return path.parent_path();
  require(fs::exists(path / failure_file, absent),
          "{}: it is not a saved failure, which is a folder under --out that holds {}",
          path.string(), failure_file);
  return path;
}

/// As in the run that failed, where the command line says nothing else.
BackendChoice as_saved(BackendChoice choice, const FailureNotes& notes) {
  require(choice.names.size() <= 1, "replay takes one backend");
  const std::string name = backend_name(notes.backend.name);
  if (choice.names.empty() && std::ranges::count(pool_for(choice).names(), name) == 0) {
    throw Unavailable(fmt::format("{} is unavailable: load it with --plugin. It came from {}", name,
                                  fmt::join(notes.plugins, " or ")));
  }
  if (choice.names.empty()) choice.names = {notes.backend.name};
  const std::string& backend = choice.names[0];
  if (!choice.tolerance) choice.tolerance = notes.tolerance;
  if (choice.reference.empty() && notes.reference != backend) choice.reference = notes.reference;
  for (const std::string& setting : notes.settings) {
    const auto overrides = [&](const std::string& given) {
      return given.starts_with(setting.substr(0, setting.find('=') + 1));
    };
    if ((is_setting_of(setting, backend) || is_setting_of(setting, choice.reference)) &&
        std::ranges::none_of(choice.settings, overrides)) {
      choice.settings.push_back(setting);
    }
  }
  return choice;
}

/// A pass proves nothing if the fault could not have shown.
std::string doubt_about(const Result& result, const BackendInfo& info, const FailureNotes& notes) {
  if (result.status == Status::known) {
    return fmt::format(
        "it needs the known issue '{}', which may have been widened to hide the fault. "
        "--no-known shows the values",
        fmt::join(result.known, "', '"));
  }
  if (result.status != Status::pass) return "";
  if (!notes.fails_alone)
    return "it passes, but so it did when it was saved: the fault needs earlier calls";
  if (backend_name(info.name) == backend_name(notes.backend.name) && info.isa != notes.backend.isa)
    return fmt::format("it passes on '{}', but it failed on '{}'", info.isa, notes.backend.isa);
  return "";
}

/// An excuse that is new makes it a failure, and a pass that proves nothing is inconclusive.
Result strictly(Result result, const BackendInfo& info, const FailureNotes& notes) {
  for (const std::string& issue : result.known) {
    if (!is_judged(result.status) || is_failure(result.status) ||
        std::ranges::count(notes.backend.known, issue) > 0)
      continue;
    result.status = Status::fail;
    result.cause = notes.result.cause;
    result.message = fmt::format(
        "It needs the known issue '{}', which was not in force when it was saved. --no-known "
        "shows the values.",
        issue);
  }
  if (const std::string doubt = doubt_about(result, info, notes); !doubt.empty()) {
    result.status = Status::inconclusive;
    result.message = doubt;
  }
  return result;
}

std::string last_line(const Result& result, const BackendInfo& info, const BackendChoice& choice,
                      const FailureNotes& notes) {
  const bool failed = is_failure(result.status);
  if (!failed && result.status != Status::pass) return "Not judged";
  if (backend_name(info.name) != backend_name(notes.backend.name)) {
    return fmt::format("It {} on {}, which says nothing about the fault of {}",
                       failed ? "fails" : "passes", info.name, notes.backend.name);
  }
  if (failed) {
    return result.cause == notes.result.cause ? "The fault is still there"
                                              : "It fails, now in another way";
  }
  const std::set<std::string> now(choice.settings.begin(), choice.settings.end());
  std::set<std::string> saved;
  for (const std::string& setting : notes.settings) {
    if (is_setting_of(setting, info.name) || is_setting_of(setting, choice.reference))
      saved.insert(setting);
  }
  if (now != saved) return "It passes, but with other settings than those that it failed with";
  return verdict_text(choice.tolerance, choice.reference) ==
                     verdict_text(notes.tolerance, notes.reference) &&
                 info.contract == notes.backend.contract
             ? "The fault is gone"
             : "It passes, but by another standard than the one that it failed";
}

ExitCode run_replay(const Arguments& arguments) {
  const fs::path folder = folder_of(arguments.operands);
  const FailureNotes notes = load_notes(folder);
  RunSpec spec(arguments);
  spec.operands.clear();
  spec.backends = as_saved(spec.backends, notes);
  WorkerOptions options = worker_options(arguments);
  if (!arguments.has("timeout")) options.timeout = notes.timeout;
  const MaterialisedTrial trial = load_materialised(folder);

  Run run(arguments, spec, options);
  run.head.named = {{.backends = spec.backends.names, .files = {trial.id.name()}}};
  run.start();
  const BackendInfo& info = run.head.backends.back();
  if (info.name != notes.backend.name || info.version != notes.backend.version ||
      info.isa != notes.backend.isa) {
    say(stdout, "It was saved from {}: {}{}\n", notes.backend.name, notes.backend.version,
        notes.backend.isa.empty() ? "" : " (" + notes.backend.isa + ")");
  }
  Result result;
  for (int attempt = 0; attempt < tries && !is_failure(result.status); ++attempt) {
    const std::optional<Result> next = run_candidate(*run.workers, trial);
    if (!next) throw Unavailable("interrupted");
    result = strictly(*next, info, notes);
  }
  Record record{result, trial.id, info.name};
  if (is_failure(result.status)) record.again = replay_line(spec.backends, folder);
  run.report.add_only(run.used.back(), record);
  const std::string details =
      details_of(record, notes.only_when.empty() ? "" : "\nAs saved: " + notes.only_when);
  return run.finish(fmt::format(
      "\n{}\n\n{}.\n", result_text(result.status, trial.id, info.name, details, wants_colour()),
      last_line(result, info, spec.backends, notes)));
}

}  // namespace

const Command replay_command{
    "replay", "replay PATH", "run a saved failure again",
    "backends jobs timeout set plugin known no-known rtol atol reference json junit html "
    "shard in-process",
    run_replay};

}  // namespace opdiff
