#pragma once

// Runs the catalogue on a backend, in this process. See docs/backends.md.

#include <filesystem>

#include "opdiff/backend.hpp"
#include "opdiff/cases.hpp"
#include "opdiff/result.hpp"

namespace opdiff {
struct BackendState;
}  // namespace opdiff

#pragma GCC visibility push(default)
namespace opdiff {

/// Which trials run, as the runner's options of these names say.
struct CheckOptions {
  std::string filter = "*";
  std::vector<std::string> tags = {};
  Level level = Level::quick;
  std::uint64_t seed = 1;
};

/// A backend with its name and known issues. It is made when a trial first needs it, and copies
/// share it. Only one thread may use it at a time.
class BackendUnderTest {
 public:
  using Make = std::function<std::unique_ptr<Backend>(const BackendOptions&)>;

  /// A built-in backend, such as "onednn" or "opencl:1", with the known issues that ship with it.
  explicit BackendUnderTest(std::string name);
  /// One of your own: `make_backend<Mine>` will do for `make`.
  BackendUnderTest(std::string name, Make make);

  /// Adds the entries that this file has for it. Throws `Error` if the file is bad.
  BackendUnderTest& known_issues(const std::filesystem::path& file);

  const std::string& name() const;
  /// If the backend is unavailable, the result is one `skip` with the reason.
  CheckResult check(const CheckOptions& options = {}) const;

 private:
  friend struct BackendState;
  std::shared_ptr<BackendState> state_;
};

/// A part of the catalogue that is the size of a unit test: the trials of one name and one kind.
struct CatalogueTest {
  std::string name;               ///< such as "softmax/grad+view"
  std::vector<std::string> tags;  ///< such as softmax, grad and view
  bool slow = false;              ///< its last tag is then "sweep" or "huge"
  std::function<CheckResult(const BackendUnderTest&, std::uint64_t seed)> run;
};

/// Those that are not slow hold each trial of the default level once, whatever the seed.
std::vector<CatalogueTest> catalogue_tests();

}  // namespace opdiff
#pragma GCC visibility pop
