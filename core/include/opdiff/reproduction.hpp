#pragma once

// One trial with its very values and layouts, as a saved failure's test.cpp spells it out.

#include "opdiff/check.hpp"

namespace opdiff {
struct ReproductionState;
}  // namespace opdiff

#pragma GCC visibility push(default)
namespace opdiff {

/// As the runner's --plugin, --set and --no-known.
struct BackendSetup {
  std::vector<std::string> plugins = {};
  std::vector<std::string> settings = {};
  bool known_issues = true;
};

/// A built-in backend, or one of the plug-ins. Throws `Error` for a bad file or setting.
BackendUnderTest load_backend(const std::string& name, const BackendSetup& setup = {});

/// Where a tensor lies. By default it is dense, in a buffer of its own.
struct Place {
  Shape strides = {};
  std::int64_t offset = 0;
  std::optional<std::size_t> shares = {};  ///< the input whose buffer it is in
  bool remote = false;                     ///< an input that is made on another device
};

class Reproduction {
 public:
  Reproduction();
  Reproduction(const Reproduction&) = delete;
  Reproduction& operator=(const Reproduction&) = delete;
  ~Reproduction();

  Value input(const std::string& name, const Tensor& values, const Place& place = {});
  Value constant(const Tensor& values);
  void output(const Value& value, const Place& place = {});

  void runs(int count);
  void threads(int count);
  /// `other` runs after it, and then it runs again. If `resized`, one compilation may serve both.
  void in_turn_with(const Reproduction& other, bool resized);
  /// In place of the derived bound.
  void tolerance(double relative, double absolute);

  /// Throws `Error` if a place does not suit its tensor.
  TrialResult check(const BackendUnderTest& backend) const;

 private:
  std::unique_ptr<ReproductionState> state_;
};

}  // namespace opdiff
#pragma GCC visibility pop
