#pragma once

// Known issues: faults of a library that are excused, narrowly. See docs/known-issues.md.

#include <filesystem>
#include <set>

#include "contract/cause.hpp"
#include "contract/known_call.hpp"

namespace opdiff {

/// Bit patterns. Both ends are included.
struct Patterns {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
};

/// Reads "FIRST:LAST", each in decimal or as 0x and hex digits. Throws `Error` if it is not that.
Patterns parse_patterns(const std::string& text);

struct KnownIssue {
  std::string name;
  std::string reason;
  std::string backend;
  std::string version = "*";  ///< a glob
  std::string isa = "*";      ///< a glob
  /// One for each op that the entry names. They differ in nothing else.
  std::vector<Allowance> allowances;
  /// Whether the entry holds for a program. Empty if it holds for all.
  CallTest call;
  /// If not empty, the entry widens nothing, and expects a failure with one of these causes.
  std::set<Cause> causes;
  /// If not empty, the entry is for sweeps alone, and accepts anything for these inputs.
  std::vector<Patterns> patterns;
};

/// The keys of an entry that widen a range, as an allowance for no op yet.
Allowance allowance_of(const JsonPlace& entry);

/// Throws `Error` with the file, the place and the cause if the file is bad.
std::vector<KnownIssue> read_known_issues(const std::filesystem::path& file);
/// Those that ship with a built-in backend.
std::vector<KnownIssue> shipped_known_issues(const std::string& backend);

/// The entries of `all` that are for this backend, in this version, on this instruction set.
std::vector<KnownIssue> issues_for(const std::vector<KnownIssue>& all, const std::string& backend,
                                   const Description& description);

/// The entries that are about an op of `program`, and about a call like it. This and the next
/// may throw `CostlyPattern`.
std::vector<const KnownIssue*> issues_about(const std::vector<KnownIssue>& issues,
                                            const Program& program, const Executable& executable);
/// The entries that expect a crash from a call like it, whatever kernel the backend would pick.
std::vector<const KnownIssue*> crashes_in_compiling(const std::vector<KnownIssue>& issues,
                                                    const Program& program);

}  // namespace opdiff
