#include "runner/cli/console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "tensor/text.hpp"

namespace opdiff {
namespace {

bool is_terminal(int descriptor) {
  const char* term = std::getenv("TERM");
  return isatty(descriptor) != 0 && (term == nullptr || std::string_view(term) != "dumb");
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
    say(stderr, "\r[{:<{}}] {}\033[K", std::string(static_cast<int>(part * width), '#'), width,
        text);
  } else {
    say(stderr, "{}\n", text);
  }
}

bool wants_colour() {
  const char* no_colour = std::getenv("NO_COLOR");
  return is_terminal(STDOUT_FILENO) && (no_colour == nullptr || *no_colour == '\0');
}

void complain(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "runner: %s\n", message.c_str());
}

ExitCode announce(const Conclusion& conclusion) {
  for (const std::string& text : conclusion.unjudged) complain(printable(text));
  return conclusion.failed ? exit_failure : conclusion.is_success() ? exit_ok : exit_nothing_judged;
}

}  // namespace opdiff
