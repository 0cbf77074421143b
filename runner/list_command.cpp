#include <fmt/ranges.h>

#include "graph/op.hpp"
#include "runner/commands.hpp"
#include "runner/console.hpp"
#include "runner/worker.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

void list_backends(const Options& options) {
  Pool pool = pool_for(options);
  for (const std::string& name : options.backends.empty() ? pool.names() : options.backends) {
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

void list_ops(const Options&) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, op] : all_ops()) {
    std::string call = fmt::format("{}", fmt::join(op.operands, ", "));
    for (const auto& [key, value] : op.attributes.entries()) {
      call += std::visit([&](const auto& v) { return fmt::format("; {}={}", key, v); }, value);
    }
    rows.push_back({name, op.define ? "composite" : "primitive", call});
  }
  print_table(rows);
}

void list_cases(const Options& options) {
  Options of_files = options;
  of_files.operands.erase(of_files.operands.begin());
  const Selection selection(of_files);
  const std::vector<std::string> unmatched = selection.named().unmatched;
  selection.visit([&](const Entry& entry) {
    if (!options.shard.has(entry.place)) return;
    fmt::print("{}{}{}\n", entry.id, entry.tags.empty() ? "" : "  ", fmt::join(entry.tags, ","));
  });
  if (!unmatched.empty())
    throw Unavailable(fmt::format("no trial matches '{}'", fmt::join(unmatched, "' or '")));
}

}  // namespace

ExitCode list_command(const Options& options) {
  const std::map<std::string, void (*)(const Options&)> lists{
      {"backends", list_backends}, {"ops", list_ops}, {"cases", list_cases}};
  require(
      options.operands.size() == 1 || (!options.operands.empty() && options.operands[0] == "cases"),
      "list takes one of backends, ops and cases");
  const auto list = lists.find(options.operands[0]);
  if (list == lists.end()) throw unknown_name("list", options.operands[0], keys_of(lists));
  list->second(options);
  return exit_ok;
}

}  // namespace opdiff
