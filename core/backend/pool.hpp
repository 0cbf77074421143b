#pragma once

// Finds backends in shared modules, and makes each once.

#include <filesystem>

#include "opdiff/backend.hpp"

namespace opdiff {

/// The backends that ship with opdiff, whether or not they were built.
const std::vector<std::string>& built_in_backends();

/// Those that wrap a runtime, which a run leaves out unless it names them.
bool runs_only_when_named(const std::string& backend);
/// A plug-in that is written in Python. Its backend has the name of the file.
bool is_script(const std::filesystem::path& plugin);

/// The folder of the built-in modules and their contracts and known issues.
std::filesystem::path module_folder();

/// Loads a module once, so that the ops and cases that it adds are known. Throws `Error` if it is
/// not a plug-in of this version.
const Plugin& open_module(const std::filesystem::path& path);

/// "opencl" for "opencl:1".
std::string backend_name(const std::string& spec);

/// The values that each setting takes. The first is its default.
using Choices = decltype(Plugin::settings);

/// A backend as a worker found it, and as reports and saved failures describe it.
struct BackendInfo {
  std::string name;         ///< as typed, with its device
  std::string unavailable;  ///< why, if it is
  std::string version;
  std::string isa;
  std::string device;
  std::string contract;
  std::vector<std::string> known;  ///< the known issues in force
  int device_index = 0;
  bool is_exclusive = false;
};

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
  /// The settings that a backend would be made with. Throws `Error` for a wrong one.
  std::map<std::string, std::string> settings_of(const std::string& name, const Choices& all);

 private:
  const Plugin& plugin(const std::string& name);

  std::map<std::string, const Plugin*> plugins_;  ///< null for a script, until it is needed
  /// The backends that are written in Python, each with its file or its module.
  std::map<std::string, std::string> scripts_{{"torch", "opdiff.backends.torch"},
                                              {"inductor", "opdiff.backends.inductor"}};
  std::map<std::string, std::map<std::string, std::string>> settings_;
  std::map<std::string, std::unique_ptr<Backend>> backends_;
};

}  // namespace opdiff
