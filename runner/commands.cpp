#include "runner/commands.hpp"

#include "tensor/text.hpp"

namespace opdiff {

std::span<const Command> commands() {
  static const std::vector<Command> all{
      {"check", check_command, "[check] [GRAPH...]", "run the catalogue, or your own graphs",
       "backends filter tags level seed dim jobs timeout set plugin known no-known rtol atol "
       "reference json junit html out shard resume in-process input no-shrink allow-partial"},
      {"judge", judge_command, "judge GRAPH --input F --output F",
       "judge outputs that were computed elsewhere",
       "input output dim contract known set plugin json junit html shard allow-partial"},
      {"sweep", sweep_command, "sweep OP...|unary", "judge every input of a function",
       "backends dtype range jobs timeout set plugin known no-known seed json junit html out shard "
       "resume in-process"},
      {"bench", bench_command, "bench [GRAPH...]", "time the kernels that are judged right",
       "backends filter tags level seed dim jobs timeout set plugin known no-known json junit html "
       "out shard resume in-process input allow-partial"},
      {"fuzz", fuzz_command, "fuzz", "run random graphs",
       "graphs seconds backends filter tags seed jobs timeout set plugin known no-known rtol atol "
       "reference json junit html out shard resume in-process no-shrink"},
      {"replay", replay_command, "replay PATH", "run a saved failure again",
       "backends jobs timeout set plugin known no-known rtol atol reference json junit html "
       "shard in-process"},
      {"list", list_command, "list backends|ops|cases", "say what there is",
       "backends filter tags level seed dim jobs timeout set plugin known no-known rtol atol "
       "reference json out shard input"},
      {"merge", merge_command, "merge REPORT.json...", "join reports, or give one another form",
       "json junit html"},
      {"diff", diff_command, "diff OLD.json NEW.json",
       "say what broke, was fixed or is less accurate", "backends filter"},
  };
  return all;
}

const Command& find_command(const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (command.name == name) return command;
    names.emplace_back(command.name);
  }
  throw unknown_name("command", name, names);
}

}  // namespace opdiff
