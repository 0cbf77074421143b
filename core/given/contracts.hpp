#pragma once

// Contracts that users choose: from a file, or eased by name.

#include <filesystem>

#include "given/claim.hpp"

namespace opdiff {

/// The default contract, with what the file changes. Throws `Error` with the place and the cause.
Contract read_contract(const std::filesystem::path& file);

/// A scope that names nothing yet, and changes nothing.
ContractScope scope_within(const Contract& whole);

/// A common way in which real kernels give up accuracy.
struct Easing {
  const char* name;   ///< for --contract
  const char* words;  ///< what follows "consistent with"
  void (*change)(Contract&);
  /// Whether a failure of this graph is worth trying under it.
  bool (*concerns)(const Graph&);
  bool only_special = false;  ///< it explains nothing but a wrong special value

  Contract applied_to(Contract contract) const;
};

/// The likelier and narrower ones come first.
std::span<const Easing> easings();

/// A claim that was rejected under its contract.
struct Wrong {
  const Claim& claim;
  Contract contract;
  Fault fault;
};

/// A line that names the easings whose errors these look like. Empty if the first's look like none.
std::string diagnosis(const std::vector<Wrong>& wrong);

}  // namespace opdiff
