#include "backend/pool.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "platform/system.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

int device_of(const std::string& spec) {
  const std::size_t colon = spec.find(':');
  if (colon == std::string::npos) return 0;
  int device = -1;
  const char* end = spec.data() + spec.size();
  require(std::from_chars(spec.data() + colon + 1, end, device).ptr == end && device >= 0,
          "'{}' needs a device number after the colon", spec);
  return device;
}

}  // namespace

// A module is never unloaded: its libraries keep threads and exit handlers.
const Plugin& open_module(const std::filesystem::path& path) {
  static std::map<void*, const Plugin*> opened;
  const std::string file = path.string();
  // A second core would make, and later destroy, this one's public objects once more.
  require(path.filename() != "libopdiff_core.so", "{} is opdiff itself, not an opdiff plug-in",
          file);
  void* module = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) throw Error(fmt::format("cannot load a plug-in: {}", dlerror()));
  if (opened.contains(module)) return *opened[module];
  const auto entry = reinterpret_cast<decltype(&opdiff_plugin)>(dlsym(module, "opdiff_plugin"));
  require(entry != nullptr, "{} is not an opdiff plug-in: it lacks opdiff_plugin()", file);
  const Plugin* plugin = nullptr;
  try {
    plugin = entry();
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file, error.what()));
  }
  require(plugin != nullptr, "{} is not an opdiff plug-in: opdiff_plugin() gives null", file);
  require(plugin->interface == plugin_interface,
          "{} was built for plug-in interface version {}, and this is version {}", file,
          plugin->interface, plugin_interface);
  return *(opened[module] = plugin);
}

const std::vector<std::string>& built_in_backends() {
  static const std::vector<std::string> names{"cpu",         "onednn", "opencl", "cuda",
                                              "onnxruntime", "ggml",   "torch",  "inductor"};
  return names;
}

bool runs_only_when_named(const std::string& backend) {
  return std::ranges::count(std::span(built_in_backends()).subspan(4), backend) > 0;
}

bool is_script(const std::filesystem::path& plugin) { return plugin.extension() == ".py"; }

std::filesystem::path module_folder() { return own_library().parent_path() / "opdiff"; }

std::string backend_name(const std::string& spec) { return spec.substr(0, spec.find(':')); }

std::string Pool::load(const std::filesystem::path& module) {
  const Plugin* loaded = is_script(module) ? nullptr : &open_module(module);
  if (loaded != nullptr && loaded->make == nullptr) return loaded->name;
  std::string name = loaded != nullptr ? loaded->name : module.stem().string();
  require(std::ranges::count(names(), name) == 0, "{}: there is already a backend '{}'",
          module.string(), name);
  if (loaded == nullptr) {
    require(std::filesystem::is_regular_file(module), "{}: there is no such file", module.string());
    scripts_[name] = std::filesystem::absolute(module);
  }
  plugins_[name] = loaded;
  return name;
}

void Pool::configure(const std::string& assignment) {
  const std::size_t dot = assignment.find('.');
  const std::size_t equals = assignment.find('=');
  require(dot < equals && equals != std::string::npos,
          "'{}' is not of the form BACKEND.SETTING=VALUE", assignment);
  const std::string name = assignment.substr(0, dot);
  if (std::ranges::count(names(), name) == 0) throw unknown_name("backend", name, names());
  settings_[name][assignment.substr(dot + 1, equals - dot - 1)] = assignment.substr(equals + 1);
}

std::vector<std::string> Pool::names() const {
  std::vector<std::string> all = built_in_backends();
  for (const auto& entry : plugins_) {
    if (std::ranges::count(all, entry.first) == 0) all.push_back(entry.first);
  }
  return all;
}

const Plugin& Pool::plugin(const std::string& name) {
  if (plugins_.contains(name) && plugins_[name] != nullptr) return *plugins_[name];
  if (std::ranges::count(names(), name) == 0) throw unknown_name("backend", name, names());
  const std::filesystem::path path =
      module_folder() / ((scripts_.contains(name) ? "python" : name) + ".so");
  if (!std::filesystem::exists(path)) {
    throw Unavailable(scripts_.contains(name) || runs_only_when_named(name)
                          ? "it is not installed: ./run --backends " + name + " does that"
                          : "its module is missing: the build did not find its libraries");
  }
  try {
    return *(plugins_[name] = &open_module(path));
  } catch (const Error& error) {
    throw Unavailable(std::string("a library is missing: ") + error.what());
  }
}

std::map<std::string, std::string> Pool::settings_of(const std::string& name, const Choices& all) {
  std::map<std::string, std::string> complete;
  for (const auto& [setting, values] : all) complete[setting] = values.at(0);
  for (const auto& [setting, value] : settings_[name]) {
    if (!all.contains(setting)) throw unknown_name(name + " setting", setting, keys_of(all));
    require(std::ranges::count(all.at(setting), value) > 0, "{}.{} is one of {}, not '{}'", name,
            setting, fmt::join(all.at(setting), ", "), value);
    complete[setting] = value;
  }
  return complete;
}

Backend& Pool::get(const std::string& spec) {
  const std::string name = backend_name(spec);
  BackendOptions options{.device = device_of(spec)};
  std::unique_ptr<Backend>& backend = backends_[fmt::format("{}:{}", name, options.device)];
  if (backend) return *backend;
  const Plugin& module = plugin(name);
  // A script checks its own settings.
  options.settings = scripts_.contains(name) ? settings_[name] : settings_of(name, module.settings);
  if (scripts_.contains(name)) options.settings["script"] = scripts_[name];
  std::unique_ptr<Backend> made = module.make(options);
  if (made->describe().device != options.device) {
    throw Unavailable(fmt::format("it has no device {}", options.device));
  }
  backend = std::move(made);
  return *backend;
}

}  // namespace opdiff
