#pragma once

// Contracts that users choose: from a file, or eased by name.

#include <filesystem>

#include "given/claim.hpp"

namespace opdiff {

/// The default contract, with what the file changes. Throws `Error` with the place and the cause.
Contract read_contract(const std::filesystem::path& file);

/// A common way in which real kernels give up accuracy.
struct Easing {
  const char* name;   ///< for --contract
  const char* words;  ///< what follows "consistent with"
  void (*change)(Contract&);
  /// Whether it could change the bounds of this graph.
  bool (*concerns)(const Graph&);
  bool only_special = false;  ///< it explains nothing but a wrong special value

  Contract applied_to(Contract contract) const;
};

/// The likelier and narrower ones come first.
std::span<const Easing> easings();

struct Wrong {
  const Claim& claim;
  bool special = false;  ///< its worst element is a wrong special value
};

/// Lines that say under which easings these claims would hold. Empty if the first would not.
std::string diagnosis(const std::vector<Wrong>& wrong, const Contract& contract);

}  // namespace opdiff
