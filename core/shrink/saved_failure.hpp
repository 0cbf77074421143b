#pragma once

// The folder that holds one failure. docs/searching.md describes it.

#include <filesystem>

#include "judge/judge.hpp"
#include "shrink/materialised.hpp"

namespace opdiff {

inline constexpr const char* failure_file = "failure.json";

/// All but the trial.
struct FailureNotes {
  BackendInfo backend;                ///< its `known` are the known issues that were in force
  std::vector<std::string> plugins;   ///< for the reader alone: a folder never makes code load
  std::vector<std::string> settings;  ///< of this backend
  std::optional<Tolerance> tolerance;
  std::string reference;
  double timeout = 0;
  std::uint64_t seed = 0;
  Result result;
  std::string only_when;
  bool fails_alone = true;  ///< false if it passed each time that it ran in a new process
};

/// Saves in `folder`, or in `folder`-2 and so on if that holds something else, and gives the
/// one that it took. It changes no file that is there. Throws `Error` if one cannot be written.
std::filesystem::path save_failure(const MaterialisedTrial& trial, const FailureNotes& notes,
                                   const std::filesystem::path& folder);
/// The same, for kernel sources and build logs alone.
void save_artifacts(const Result& result, const std::filesystem::path& folder);

/// Each throws `Error` with the file and the cause. The trial needs its ops to be registered.
FailureNotes load_notes(const std::filesystem::path& folder);
MaterialisedTrial load_materialised(const std::filesystem::path& folder);

/// Whether "BACKEND.SETTING=VALUE" is about this backend, on whichever device.
bool is_setting_of(const std::string& setting, const std::string& backend);

/// A name for a file that any file system and any shell takes.
std::string plain_file_name(std::string text);

/// A Catch2 test that fails while the fault is there.
std::string catch2_test(const MaterialisedTrial& trial, const FailureNotes& notes);

}  // namespace opdiff
