#pragma once

#include "tests/runner/run.hpp"

/// A few dozen trials, of which the plug-in's fault hits one that is neither first nor last.
inline const std::string some_trials =
    " --plugin '" MORTAL "' --filter 'neg/f32/*/normal/dense' --filter 'softmax/f32/7x1?/*' ";

class Unattended : public Scratch {
 public:
  /// The command for `some_trials`. It is the program itself, so `$!` is its process.
  static std::string with(const std::string& fault, const std::string& more = "--json r.json") {
    return "'" RUNNER "'" + some_trials + "--backends mortal,cpu --set mortal.fault=" + fault +
           " " + more + " ";
  }

  /// Starts `command` as a terminal would, runs `blow` once its worker waits, and gives its status.
  int strike(const std::string& command, const std::string& blow) {
    return run("ulimit -c 0; set -m; rm -f go waiting\n" + command +
               "&\nfor i in $(seq 1200); do [ -s waiting ] && break; sleep 0.05; done\n" + blow +
               "\nwait $!");
  }

  /// The report, without what differs from one run to the next.
  nlohmann::json timeless(const std::string& name) const {
    nlohmann::json json = nlohmann::json::parse(read(name));
    json.erase("seconds");
    return json;
  }

  nlohmann::json struck_result() const {
    const nlohmann::json results = report()["results"];
    for (const auto& result : results) {
      if (result["id"] == "neg/f32/1027/normal/dense" && result["backend"] == "mortal")
        return result;
    }
    return {};
  }

  std::ptrdiff_t lines_in(const std::string& name) const {
    return std::ranges::count(read(name), '\n');
  }
  bool exists(const std::string& name) const { return std::filesystem::exists(folder / name); }
};
