#include "runner/judge_contract.hpp"

#include <ranges>

#include "arrays/array.hpp"
#include "backend/pool.hpp"
#include "backends/contracts.hpp"
#include "backends/cuda/host/settings.hpp"
#include "given/contracts.hpp"
#include "graph/op.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

bool is_file(const std::string& word) {
  std::error_code absent;
  return std::filesystem::exists(word, absent) && !std::filesystem::is_directory(word, absent);
}

/// The built-in backends are not started, so they need not be able to run here.
Contract contract_of(const std::string& backend, Pool& pool) {
  if (backend == "cuda") {
    const Plugin module{.name = backend, .settings = cuda::Settings::choices()};
    return cuda::contract_of(cuda::Settings::from({.settings = pool.settings_of(module)}));
  }
  if (std::ranges::count(built_in_backends(), backend) == 0)
    return pool.get(backend).describe().contract;
  pool.settings_of({.name = backend});
  return backend == "cpu"      ? cpu_contract()
         : backend == "onednn" ? onednn_contract()
                               : opencl_contract();
}

std::vector<std::string> words_of(const std::string& list) {
  if (is_file(list)) return {list};
  std::vector<std::string> words;
  for (const auto word : std::views::split(list, ',')) words.emplace_back(word.begin(), word.end());
  return words;
}

/// `place` is an op, or else the name of a node.
void ease_in(const std::string& place, const Easing& easing, Contract& contract) {
  ContractScope fresh = scope_within(contract);
  (all_ops().contains(place) ? fresh.ops : fresh.node_names).push_back(place);
  auto scope = std::ranges::find_if(contract.scopes, [&](const ContractScope& other) {
    return other.ops == fresh.ops && other.node_names == fresh.node_names;
  });
  if (scope == contract.scopes.end())
    scope = contract.scopes.insert(contract.scopes.begin(), fresh);
  easing.change(scope->contract);
  contract.name += fmt::format(", with {} in {}", easing.words, place);
}

}  // namespace

Contract chosen_contract(const Options& options) {
  Pool pool;
  for (const std::string& module : options.plugins) pool.load(module);
  for (const std::string& setting : options.settings) pool.configure(setting);
  std::vector<std::string> names = pool.names();
  names.emplace_back("default");
  std::string base;
  std::vector<const Easing*> chosen;
  std::vector<std::pair<const Easing*, std::string>> in_places;
  for (const std::string& word : words_of(options.contract)) {
    const std::size_t at = word.find('@');
    const auto easing = std::ranges::find(easings(), word.substr(0, at), &Easing::name);
    if (easing != easings().end()) {
      if (at == std::string::npos) chosen.push_back(&*easing);
      if (at != std::string::npos) in_places.emplace_back(&*easing, word.substr(at + 1));
      continue;
    }
    if (std::ranges::count(names, word) == 0 && !is_file(word) && extension_of(word) != ".json") {
      for (const Easing& other : easings()) names.emplace_back(other.name);
      throw unknown_name("contract", word, names);
    }
    require(base.empty(), "--contract takes one backend or file, not both {} and {}", base, word);
    base = word;
  }
  for (const std::string& setting : options.settings) {
    const std::string backend = setting.substr(0, setting.find('.'));
    require(backend == base, "--set {} has no effect without --contract {}", setting, backend);
  }
  Contract contract = base.empty() || base == "default"     ? Contract{}
                      : std::ranges::count(names, base) > 0 ? contract_of(base, pool)
                                                            : read_contract(base);
  for (const Easing* easing : chosen) contract = easing->applied_to(contract);
  for (const auto& [easing, place] : in_places) ease_in(place, *easing, contract);
  return contract;
}

}  // namespace opdiff
