#include "runner/console.hpp"

#include <fmt/color.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <csignal>

namespace opdiff {
namespace {

using Rows = std::vector<std::vector<std::string>>;

bool is_terminal(int descriptor) {
  const char* term = std::getenv("TERM");
  return isatty(descriptor) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

std::string coloured(const std::string& text, fmt::terminal_color colour) {
  const char* no_colour = std::getenv("NO_COLOR");
  if (!is_terminal(STDOUT_FILENO) || (no_colour != nullptr && *no_colour != '\0')) return text;
  return fmt::format(fmt::fg(colour), "{}", text);
}

/// Such as "120 pass, 8 known".
std::string counts_text(const Counts& counts) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < status_names.size(); ++i) {
    const std::string name = status_names[i];
    if (counts.by_status[i] == 0) continue;
    parts.push_back(
        fmt::format("{} {}", counts.by_status[i],
                    is_failure(static_cast<Status>(i)) ? boost::to_upper_copy(name) : name));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void print_failure(const RunTally& tally, std::size_t backend, const FailureGroup& group,
                   const Options& options) {
  const std::string& id = group.entry.id;
  const std::string& name = tally.infos[backend].name;
  const Result& result = group.result;
  fmt::print("\n{}  {}  {}\n  {}\n",
             coloured(boost::to_upper_copy(std::string(to_string(result.status))),
                      fmt::terminal_color::red),
             id, name, boost::replace_all_copy(result.message, "\n", "\n  "));
  std::vector<std::string> right;
  for (const std::size_t index : group.right_on) right.push_back(tally.infos[index].name);
  if (!result.libraries.empty()) fmt::print("  ran on: {}\n", fmt::join(result.libraries, ", "));
  if (!right.empty()) fmt::print("  right on: {}\n", fmt::join(right, ", "));
  if (group.count > 1)
    fmt::print("  {} more trials seem to have the same cause: {}\n", group.count - 1, result.cause);
  fmt::print("  again: {}\n", repeat_command(options, id, name));
}

/// A row for each key of a map of counts, and a column for each backend.
template <class Cell>
Rows rows_by(const RunTally& tally, const char* title,
             std::map<std::string, Counts> BackendTally::* member, Cell cell) {
  Rows rows{{title}};
  for (const auto& [index, backend] : tally.backends) {
    rows[0].push_back(tally.infos[index].name);
    std::size_t row = 1;
    for (const auto& [key, counts] : backend.*member) {
      if (row == rows.size()) rows.push_back({key});
      rows[row++].push_back(cell(counts));
    }
  }
  return rows;
}

/// What ran only in part, and why nothing of a user's file was judged.
void print_caveats(const RunTally& tally, const Options& options) {
  for (const auto& [index, backend] : tally.backends) {
    for (const auto& [name, caveat] : backend.caveats) {
      const Counts& counts = backend.by_name.at(name);
      const bool unjudged = counts[Status::skip] + counts[Status::inconclusive] == counts.total();
      if (!caveat.partial && (!unjudged || options.operands.empty())) continue;
      fmt::print("\n{}  {}  {}\n  {}\n", caveat.partial ? "partial" : "not judged", caveat.entry.id,
                 tally.infos[index].name, boost::replace_all_copy(caveat.message, "\n", "\n  "));
      if (caveat.partial && !options.operands.empty() && !options.allow_partial)
        fmt::print("  --allow-partial accepts a graph that is judged in part.\n");
    }
  }
}

void print_known(const RunTally& tally) {
  for (const auto& [index, backend] : tally.backends) {
    const std::string& name = tally.infos[index].name;
    if (!backend.needed.empty())
      fmt::print("\nKnown issues of {}, and the results that needed them:\n", name);
    for (const auto& [issue, count] : backend.needed) {
      fmt::print("  {:>6}  {}\n", count, issue);
      if (const auto calls = backend.known_calls.find(issue); calls != backend.known_calls.end())
        fmt::print("          needed {} of {} calls matched\n", calls->second.needed,
                   calls->second.matched);
    }
    for (const std::string& issue : tally.unneeded(index)) {
      fmt::print(
          "\nThe known issue '{}' of {} may no longer be needed: {} results reached it, and none "
          "needed it.\n",
          issue, name, backend.reached.at(issue));
    }
  }
}

template <int descriptor>
ssize_t write_or_drop(void*, const char* bytes, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t written = write(descriptor, bytes + done, size - done);
    if (written < 0 && errno != EINTR) break;
    done += std::max<ssize_t>(written, 0);
  }
  return static_cast<ssize_t>(size);
}

template <int descriptor>
void drop_write_errors(std::FILE*& stream, int buffering) {
  if (isatty(descriptor) != 0) return;
  std::FILE* own = fopencookie(nullptr, "w", {.write = write_or_drop<descriptor>});
  if (own == nullptr) return;
  std::setvbuf(own, nullptr, buffering, BUFSIZ);
  stream = own;
}

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

Progress::Progress(const char* unit, std::optional<std::int64_t> total, std::optional<double> limit)
    : unit_(unit), total_(total), limit_(limit), is_terminal_(is_terminal(STDERR_FILENO)) {}

Progress::~Progress() {
  if (is_terminal_) std::fputs("\r\033[K", stderr);
}

void Progress::update(std::int64_t done, std::int64_t failed, double seconds) {
  constexpr int width = 20;
  const double part =
      std::clamp(std::max(total_ ? static_cast<double>(done) / static_cast<double>(*total_) : 0,
                          limit_ ? seconds / *limit_ : 0),
                 1e-9, 1.0);
  const int tenths = static_cast<int>(part * 10);
  if (is_terminal_ ? seconds < shown_at_ + 0.1 : tenths == shown_tenths_ || seconds < 1) return;
  shown_at_ = seconds;
  shown_tenths_ = tenths;
  const std::string text =
      fmt::format("{}{} {}, {} failed, {} left", done, total_ ? fmt::format(" of {}", *total_) : "",
                  unit_, failed, duration_text(seconds * (1 - part) / part));
  if (is_terminal_) {
    fmt::print(stderr, "\r[{:<{}}] {}\033[K", std::string(static_cast<int>(part * width), '#'),
               width, text);
  } else {
    fmt::print(stderr, "{}\n", text);
  }
}

void outlive_readers() {
  // Unlike SIG_IGN, a handler is not handed down to other programs.
  std::signal(SIGPIPE, [](int) {});
  // fmt throws when a write fails.
  drop_write_errors<STDOUT_FILENO>(stdout, _IOFBF);
  drop_write_errors<STDERR_FILENO>(stderr, _IONBF);
}

void print_table(const Rows& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) fmt::print("{:<{}}   ", row[i], widths[i]);
    fmt::print("{}\n", row.back());
  }
}

std::string verdict_note(const Options& options) {
  std::vector<std::string> parts;
  if (options.tolerance) {
    parts.push_back(fmt::format("rtol {:g} and atol {:g}", options.tolerance->relative,
                                options.tolerance->absolute));
  }
  if (!options.reference.empty()) parts.push_back("the outputs of " + options.reference);
  return fmt::format("{}", fmt::join(parts, ", around "));
}

void print_summary(const RunTally& tally, const Options& options, double seconds, bool is_success) {
  for (const auto& [index, backend] : tally.backends) {
    for (const auto& [key, group] : backend.failures) print_failure(tally, index, group, options);
  }
  print_caveats(tally, options);
  print_known(tally);
  const Rows views =
      rows_by(tally, "layouts declined", &BackendTally::by_view, [](const Counts& counts) {
        return fmt::format("{} of {}", counts[Status::skip], counts.total());
      });
  if (views.size() > 1) {
    fmt::print("\n");
    print_table(views);
  }
  Rows ops = rows_by(tally, "op", &BackendTally::by_name, counts_text);
  ops.push_back({"all"});
  for (const auto& [index, backend] : tally.backends)
    ops.back().push_back(counts_text(backend.counts));
  fmt::print("\n");
  print_table(ops);
  if (const std::string note = verdict_note(options); !note.empty()) {
    fmt::print("\nThese verdicts are not derived. They rest on {}.\n", note);
  }
  const Counts total = tally.total();
  fmt::print("\n{} trials, seed {}, {:.0f} s: {}\n", tally.trials, options.seed, seconds,
             coloured(counts_text(total), total.failures() > 0 ? fmt::terminal_color::red
                                          : is_success         ? fmt::terminal_color::green
                                                               : fmt::terminal_color::yellow));
}

}  // namespace opdiff
