#pragma once

// Finds backends in shared modules, and makes each once.

#include <filesystem>

#include "opdiff/backend.hpp"

namespace opdiff {

/// The backends that ship with opdiff, whether or not they were built.
const std::vector<std::string>& built_in_backends();

/// The folder of the built-in modules and their known-issue files.
std::filesystem::path module_folder();

/// Loads a module once, so that the ops and cases that it adds are known. Throws `Error` if it is
/// not a plug-in of this version.
const Plugin& open_module(const std::filesystem::path& path);

/// "opencl" for "opencl:1".
std::string backend_name(const std::string& spec);

class Pool {
 public:
  /// Loads a module, and gives its backend's name. Throws `Error` if it is not a plug-in.
  std::string load(const std::filesystem::path& module);
  /// Takes "BACKEND.SETTING=VALUE", before that backend is made.
  void configure(const std::string& assignment);

  /// The built-in backends, then those loaded.
  std::vector<std::string> names() const;
  /// The backend for "NAME" or "NAME:DEVICE". Throws `Error` for a wrong name or setting, and
  /// `Unavailable` if this machine cannot run it.
  Backend& get(const std::string& spec);
  /// The settings that `module` would be made with. Throws `Error` for a wrong one.
  std::map<std::string, std::string> settings_of(const Plugin& module);

 private:
  const Plugin& plugin(const std::string& name);

  std::map<std::string, const Plugin*> plugins_;
  std::map<std::string, std::map<std::string, std::string>> settings_;
  std::map<std::string, std::unique_ptr<Backend>> backends_;
};

}  // namespace opdiff
