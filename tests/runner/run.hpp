#pragma once

#include <sys/wait.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

using Catch::Matchers::ContainsSubstring;

/// A folder that is removed afterwards, in which the runner is called.
class Scratch {
 public:
  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "opdiff-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    folder = name;
  }
  ~Scratch() { std::filesystem::remove_all(folder); }

  /// Runs a shell line in which `runner` is the runner, and gives its exit status.
  int run(const std::string& line) {
    write("line.sh", "runner() { '" RUNNER "' \"$@\"; }\n" + line);
    const std::string command = "cd '" + folder.string() + "' && bash line.sh > output 2>&1";
    // NOLINTNEXTLINE(bugprone-command-processor): a user's shell line is what is tested
    const int status = std::system(command.c_str());
    output = read("output");
    UNSCOPED_INFO(output.substr(0, 6000));
    return WEXITSTATUS(status);
  }

  void write(const std::string& name, const std::string& text) const {
    std::ofstream(folder / name) << text;
  }
  std::string read(const std::filesystem::path& name) const {
    return (std::ostringstream() << std::ifstream(folder / name).rdbuf()).str();
  }
  nlohmann::json report() const { return nlohmann::json::parse(read("r.json")); }

  /// How many results of the report have this status on this backend.
  int count(const std::string& backend, const std::string& status) const {
    const nlohmann::json all = report();
    for (const auto& entry : all["backends"]) {
      if (entry["name"] == backend) return entry["counts"][status];
    }
    return -1;
  }

  bool has(const std::string& backend) {
    return run("runner list backends --backends " + backend + " | grep unavailable") != 0;
  }

  std::filesystem::path folder;
  std::string output;
};
