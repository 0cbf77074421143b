#include <fmt/ranges.h>

#include "graph/op.hpp"
#include "report/text.hpp"
#include "runner/cli/options.hpp"
#include "runner/commands/commands.hpp"
#include "runner/workers/dispatch.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

void list_backends(const Arguments& arguments) {
  const BackendChoice choice = backend_choice(arguments);
  Pool pool = pool_for(choice);
  for (const std::string& name : choice.names.empty() ? pool.names() : choice.names) {
    try {
      const Description d = pool.get(name).describe();
      fmt::print("{}: {}{}, under {}\n", name, d.version, d.isa.empty() ? "" : " (" + d.isa + ")",
                 d.contract.name);
      for (std::size_t i = 0; i < d.devices.size(); ++i)
        fmt::print("  {}:{}  {}\n", backend_name(name), i, d.devices[i]);
    } catch (const Unavailable& error) {
      fmt::print("{}: unavailable: {}\n", name, error.what());
    }
  }
}

void list_ops(const Arguments&) {
  Rows rows;
  for (const auto& [name, op] : all_ops()) {
    std::string call = fmt::format("{}", fmt::join(op.operands, ", "));
    for (const auto& [key, value] : op.attributes.entries()) {
      call += std::visit([&](const auto& v) { return fmt::format("; {}={}", key, v); }, value);
    }
    rows.push_back({name, op.define ? "composite" : "primitive", call});
  }
  fmt::print("{}", table_text(rows));
}

void list_cases(const Arguments& arguments) {
  const RunSpec spec(arguments, {arguments.operands.begin() + 1, arguments.operands.end()});
  const Selection selection(cases_of(spec.graphs), spec.filter);
  const Words& unmatched = selection.unmatched();
  selection.visit([&](const TrialEntry& entry) {
    if (!spec.shard.has(entry.place)) return;
    fmt::print("{}{}{}\n", entry.id, entry.tags.empty() ? "" : "  ", fmt::join(entry.tags, ","));
  });
  if (!unmatched.empty())
    throw Unavailable(fmt::format("no trial matches '{}'", fmt::join(unmatched, "' or '")));
}

ExitCode run_list(const Arguments& arguments) {
  const std::map<std::string, void (*)(const Arguments&)> lists{
      {"backends", list_backends}, {"ops", list_ops}, {"cases", list_cases}};
  const Words& operands = arguments.operands;
  require(operands.size() == 1 || (!operands.empty() && operands[0] == "cases"),
          "list takes one of backends, ops and cases");
  if (!lists.contains(operands[0])) throw unknown_name("list", operands[0], keys_of(lists));
  worker_options(arguments);  // it takes the options of `check`, and refuses the same values
  lists.at(operands[0])(arguments);
  return exit_ok;
}

}  // namespace

const Command list_command{
    "list", "list backends|ops|cases", "say what there is",
    "backends filter tags level seed dim jobs timeout set plugin known no-known rtol atol "
    "reference json out shard input",
    run_list};

}  // namespace opdiff
