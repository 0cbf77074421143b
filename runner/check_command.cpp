#include <fmt/format.h>

#include "runner/commands.hpp"
#include "runner/console.hpp"
#include "runner/dispatch.hpp"
#include "runner/report.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// Says what each backend is. Throws `Unavailable` if one that was named cannot run.
std::vector<std::size_t> usable(const std::vector<BackendInfo>& infos, const Options& options) {
  std::vector<std::size_t> used;
  for (std::size_t i = 0; i < infos.size(); ++i) {
    const BackendInfo& info = infos[i];
    if (info.unavailable.empty()) {
      used.push_back(i);
      fmt::print("{}: {} on {}\n", info.name, info.version, info.device);
    } else if (options.backends.empty() && info.name != options.reference) {
      fmt::print("{}: left out, since {}\n", info.name, info.unavailable);
    } else {
      throw Unavailable(fmt::format("{} is unavailable: {}", info.name, info.unavailable));
    }
  }
  std::fflush(stdout);
  if (used.empty()) throw Unavailable("no backend is available");
  return used;
}

/// Each worker reads the input files again, so they must still be there.
void check_files(const Options& options) {
  for (const auto& files : {options.operands, options.known_files}) {
    for (const std::string& file : files) {
      std::error_code absent;
      require(!std::filesystem::is_other(file, absent),
              "{}: it must be a file, not a pipe or a device", file);
      require(!std::filesystem::equivalent(file, options.json, absent), "--json would overwrite {}",
              file);
    }
  }
}

}  // namespace

ExitCode check_command(const Options& options) {
  check_files(options);
  const Cases cases = cases_for(options);
  std::optional<JsonReport> report;
  if (!options.json.empty()) report.emplace(options.json);
  if (!options.out.empty()) prepare_folder(options.out);

  Dispatcher dispatcher(options);
  const std::vector<Entry> entries = select_trials(cases, options);
  const std::vector<BackendInfo>& infos = dispatcher.backends();
  const std::vector<std::size_t> used = usable(infos, options);
  if (entries.empty()) throw Unavailable("no trial matches; `runner list cases` gives their ids");

  RunTally tally(entries, infos, used);
  Progress progress(std::ssize(entries) * std::ssize(used));
  dispatcher.run(entries, used, [&](std::size_t entry, std::size_t backend, const Answer& answer) {
    tally.add(entry, backend, answer);
    if (report) report->add(entry, entries[entry], backend, infos[backend].name, answer.result);
    progress.update(tally.total());
  });
  const double seconds = progress.finish();

  print_summary(tally, options, seconds);
  std::fflush(stdout);
  if (report) report->write(tally, options, seconds);
  if (!options.out.empty()) save_artifacts(tally, options.out);
  if (tally.total().failures() > 0) return exit_failure;
  const auto judged = [&](std::size_t backend) {
    const Counts& counts = tally.backends.at(backend).counts;
    return infos[backend].name != options.reference &&
           counts[Status::pass] + counts[Status::known] > 0;
  };
  if (std::ranges::none_of(used, judged)) throw Unavailable("nothing was judged");
  return exit_ok;
}

}  // namespace opdiff
