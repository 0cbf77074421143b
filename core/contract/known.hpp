#pragma once

// Known issues: faults of a library that are excused, narrowly. See docs/contracts.md.

#include <filesystem>
#include <functional>
#include <set>

#include "contract/cause.hpp"
#include "opdiff/backend.hpp"
#include "opdiff/error.hpp"

namespace opdiff {

class JsonPlace;

/// A pattern that went past its limits. The file is at fault, so this never becomes a result.
class CostlyPattern : public Error {
 public:
  using Error::Error;
};

/// May throw `CostlyPattern`.
using CallTest = std::function<bool(const Program&, const std::string& signature)>;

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

  bool has_pattern(std::uint64_t bits) const;
};

/// The keys of an entry that widen a range, as an allowance for no op yet.
Allowance allowance_of(const JsonPlace& entry);
/// The keys `call` and `where`. Empty if the entry has neither.
CallTest call_test_of(const JsonPlace& entry);

/// Whether no result of the op of `allowance` is found that could still fail under `issue`.
/// `library` is what the calls' signatures give as their kernel, and may be empty.
bool excuses_everything(const KnownIssue& issue, const Allowance& allowance,
                        const std::string& library);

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
