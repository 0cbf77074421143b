#include <ranges>

#include "contract/contracts.hpp"
#include "graph/op.hpp"
#include "io/array.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

bool is_file(const std::string& word) {
  std::error_code absent;
  return std::filesystem::exists(word, absent) && !std::filesystem::is_directory(word, absent);
}

/// The built-in backends are not started, so they need not be able to run here.
Contract contract_of(const std::string& backend, Pool& pool) {
  if (std::ranges::count(built_in_backends(), backend) == 0)
    return pool.get(backend).describe().contract;
  return shipped_contract(backend, pool.settings_of(backend, shipped_settings(backend)));
}

std::vector<std::string> words_of(const std::string& list) {
  if (is_file(list)) return {list};
  std::vector<std::string> words;
  for (const auto word : std::views::split(list, ',')) words.emplace_back(word.begin(), word.end());
  return words;
}

/// `place` is an op, or else the name of a node.
void relax_in(const std::string& place, const Relaxation& relaxation, Contract& contract) {
  ContractScope fresh = scope_within(contract);
  (all_ops().contains(place) ? fresh.ops : fresh.node_names).push_back(place);
  auto scope = std::ranges::find_if(contract.scopes, [&](const ContractScope& other) {
    return other.ops == fresh.ops && other.node_names == fresh.node_names;
  });
  if (scope == contract.scopes.end())
    scope = contract.scopes.insert(contract.scopes.begin(), fresh);
  relaxation.change(scope->contract);
  contract.name += fmt::format(", with {} in {}", relaxation.words, place);
}

}  // namespace

Contract chosen_contract(const std::string& words, const std::vector<std::string>& settings,
                         Pool& pool) {
  std::vector<std::string> names = pool.names();
  names.emplace_back("default");
  std::string base;
  std::vector<const Relaxation*> chosen;
  std::vector<std::pair<const Relaxation*, std::string>> in_places;
  for (const std::string& word : words_of(words)) {
    const std::size_t at = word.find('@');
    const auto relaxation = std::ranges::find(relaxations(), word.substr(0, at), &Relaxation::name);
    if (relaxation != relaxations().end()) {
      if (at == std::string::npos) chosen.push_back(&*relaxation);
      if (at != std::string::npos) in_places.emplace_back(&*relaxation, word.substr(at + 1));
      continue;
    }
    if (std::ranges::count(names, word) == 0 && !is_file(word) && extension_of(word) != ".json") {
      for (const Relaxation& other : relaxations()) names.emplace_back(other.name);
      throw unknown_name("contract", word, names);
    }
    require(base.empty(), "--contract takes one backend or file, not both {} and {}", base, word);
    base = word;
  }
  for (const std::string& setting : settings) {
    const std::string backend = setting.substr(0, setting.find('.'));
    require(backend == base, "--set {} has no effect without --contract {}", setting, backend);
  }
  Contract contract = base.empty() || base == "default"     ? Contract{}
                      : std::ranges::count(names, base) > 0 ? contract_of(base, pool)
                                                            : read_contract(base);
  for (const Relaxation* relaxation : chosen) contract = relaxation->applied_to(contract);
  for (const auto& [relaxation, place] : in_places) relax_in(place, *relaxation, contract);
  return contract;
}

}  // namespace opdiff
