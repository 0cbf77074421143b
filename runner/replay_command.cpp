#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "runner/candidates.hpp"
#include "runner/commands.hpp"
#include "runner/console.hpp"
#include "runner/reports/stored.hpp"
#include "runner/saved_failure.hpp"
#include "runner/trials.hpp"
#include "runner/worker.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

/// So that a race has more than one chance to show.
constexpr int tries = 5;

fs::path folder_of(const Options& options) {
  require(options.operands.size() == 1, "replay takes one path: the folder of a saved failure");
  fs::path path = options.operands[0];
  std::error_code absent;
  if (path.filename() == failure_file) return path.parent_path();
  require(fs::exists(path / failure_file, absent),
          "{}: it is not a saved failure, which is a folder under --out that holds {}",
          path.string(), failure_file);
  return path;
}

/// The options of the run that failed, where the command line gives no others.
Options as_saved(Options options, const FailureNotes& notes) {
  require(options.backends.size() <= 1, "replay takes one backend");
  if (options.backends.empty()) options.backends = {notes.backend.name};
  const std::string& backend = options.backends[0];
  if (!options.tolerance) options.tolerance = notes.tolerance;
  if (options.reference.empty() && notes.reference != backend) options.reference = notes.reference;
  const auto is_timeout = [](const std::string& word) { return word.starts_with("--timeout"); };
  if (std::ranges::none_of(options.arguments, is_timeout)) options.timeout = notes.timeout;
  for (const std::string& setting : notes.settings) {
    const auto overrides = [&](const std::string& given) {
      return given.starts_with(setting.substr(0, setting.find('=') + 1));
    };
    if ((is_setting_of(setting, backend) || is_setting_of(setting, options.reference)) &&
        std::ranges::none_of(options.settings, overrides)) {
      options.settings.push_back(setting);
    }
  }
  options.arguments = backend_arguments(options, backend);
  options.arguments.insert(options.arguments.begin(), "replay");
  options.operands.clear();
  options.jobs = 1;
  return options;
}

/// Also registers the plug-ins' ops, which the graph may use.
void require_backend(const Options& options, const FailureNotes& notes) {
  const std::string name =
      backend_name(options.backends.empty() ? notes.backend.name : options.backends[0]);
  if (std::ranges::count(pool_for(options).names(), name) > 0 || !options.backends.empty()) return;
  throw Unavailable(fmt::format("{} is unavailable: load it with --plugin. It came from {}", name,
                                fmt::join(notes.plugins, " or ")));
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

std::string last_line(const Result& result, const BackendInfo& info, const Options& options,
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
  const Options then{.tolerance = notes.tolerance, .reference = notes.reference};
  const std::set<std::string> now(options.settings.begin(), options.settings.end());
  std::set<std::string> saved;
  for (const std::string& setting : notes.settings) {
    if (is_setting_of(setting, info.name) || is_setting_of(setting, options.reference))
      saved.insert(setting);
  }
  if (now != saved) return "It passes, but with other settings than those that it failed with";
  return verdict_note(options) == verdict_note(then) && info.contract == notes.backend.contract
             ? "The fault is gone"
             : "It passes, but by another standard than the one that it failed";
}

}  // namespace

ExitCode replay_command(const Options& given) {
  const fs::path folder = folder_of(given);
  const FailureNotes notes = load_notes(folder);
  require_backend(given, notes);
  const Draft draft = load_draft(folder);
  const Options options = as_saved(given, notes);
  Run run(options);
  RunTally tally(run.infos(), {run.used().back()});
  const std::size_t backend = run.used().back();
  const BackendInfo& info = run.infos()[backend];
  if (info.name != notes.backend.name || info.version != notes.backend.version ||
      info.isa != notes.backend.isa) {
    fmt::print("It was saved from {}: {}{}\n", notes.backend.name, notes.backend.version,
               notes.backend.isa.empty() ? "" : " (" + notes.backend.isa + ")");
  }
  Result result;
  for (int attempt = 0; attempt < tries && !is_failure(result.status); ++attempt) {
    const std::optional<Result> next = run_draft(run.workers(), draft, run.used());
    if (!next) throw Unavailable("interrupted");
    result = strictly(*next, info, notes);
  }
  const Entry entry{.id = draft.id};
  if (options.shard.has(0)) tally.add(entry, {{backend, Answer{result}}});
  Json json = result_json(entry, info.name, result);
  const bool failed = is_failure(result.status);
  if (failed) json["again"] = replay_command_line(options, folder.string());
  run.report().expect({{.backends = {info.name}, .files = {entry.name()}}});
  run.report().add_only(json);
  return run.finish(summary_json(tally, options), [&] {
    fmt::print("\n{}  {}  {}\n", to_string(result.status), draft.id, info.name);
    if (!result.message.empty())
      fmt::print("  {}\n", boost::replace_all_copy(result.message, "\n", "\n  "));
    if (failed && !notes.only_when.empty()) fmt::print("  As saved: {}\n", notes.only_when);
    fmt::print("\n{}.\n", last_line(result, info, options, notes));
  });
}

}  // namespace opdiff
