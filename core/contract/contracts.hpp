#pragma once

// Contracts that users choose: from a file, or relaxed by name.

#include <array>
#include <filesystem>

#include "backend/pool.hpp"

namespace opdiff {

inline constexpr std::array grade_names{"strict", "accumulators", "operands", "products"};
inline const char* to_string(Grade grade) { return grade_names[static_cast<std::size_t>(grade)]; }

/// The default contract, with what the file changes. Throws `Error` with the place and the cause.
Contract read_contract(const std::filesystem::path& file);

/// A built-in backend's contract and settings are in its `contract.json`, so that they can be read
/// on a machine where it does not run.
Choices shipped_settings(const std::string& backend);
Contract shipped_contract(const std::string& backend,
                          const std::map<std::string, std::string>& settings = {});

/// A scope that names nothing yet, and changes nothing.
ContractScope scope_within(const Contract& whole);

/// A common way in which real kernels give up accuracy.
struct Relaxation {
  const char* name;   ///< for --contract
  const char* words;  ///< what follows "consistent with"
  void (*change)(Contract&);
  /// Whether a failure of this graph is worth trying under it.
  bool (*concerns)(const Graph&);
  bool only_special = false;  ///< it explains nothing but a wrong special value

  Contract applied_to(Contract contract) const;
};

/// The likelier and narrower ones come first.
std::span<const Relaxation> relaxations();

/// What `--contract` names: a backend's contract or a file, or else the default, and then
/// relaxations. `pool` has the plug-ins, and has been given `settings`.
Contract chosen_contract(const std::string& words, const std::vector<std::string>& settings,
                         Pool& pool);

}  // namespace opdiff
