#include "report/diff.hpp"

#include "runner/cli/console.hpp"
#include "runner/commands/commands.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

ExitCode run_diff(const Arguments& arguments) {
  const Words& files = arguments.operands;
  require(files.size() == 2, "`runner diff` takes two reports: the old, then the new");
  const Difference difference =
      diff_reports(files[0], files[1],
                   {.backends = arguments.list("backends"), .filters = arguments.all("filter")});
  fmt::print("{}", difference.text);
  return announce(difference.conclusion);
}

}  // namespace

const Command diff_command{"diff", "diff OLD.json NEW.json",
                           "say what broke, was fixed or is less accurate", "backends filter",
                           run_diff};

}  // namespace opdiff
