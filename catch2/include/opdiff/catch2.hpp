#pragma once

// opdiff under Catch2. See docs/embedding.md. No other header of opdiff needs Catch2.

#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/interfaces/catch_interfaces_config.hpp>
#include <catch2/interfaces/catch_interfaces_registry_hub.hpp>
#include <catch2/internal/catch_context.hpp>
#include <catch2/matchers/catch_matchers_templated.hpp>
#include <sstream>

#include "opdiff/kernel.hpp"
#include "opdiff/prepared.hpp"

namespace opdiff {

/// For `CHECK_THAT(kernel.check(), Passes())`, and for any other result.
class Passes : public Catch::Matchers::MatcherGenericBase {
 public:
  bool match(const CheckResult& result) const { return result.ok(); }
  bool match(const TrialResult& result) const { return result.ok(); }
  std::string describe() const override { return "\nshould pass"; }
};

/// For `CHECK_THAT(y, IsResultOf(graph, {x}))`, where the graph has one output.
class IsResultOf : public Catch::Matchers::MatcherGenericBase {
 public:
  IsResultOf(const Graph& graph, const std::vector<HostElements>& inputs,
             const Contract& contract = {})
      : trial_(graph, inputs, contract) {}

  bool match(const HostElements& output) const {
    last_ = trial_.judge({output});
    return last_.ok();
  }
  std::string describe() const override {
    return "is the graph's result\n" + Catch::StringMaker<TrialResult>::convert(last_);
  }

 private:
  PreparedTrial trial_;
  mutable TrialResult last_;
};

/// Ends a test with `result`: each trial that passed is an assertion, and if none was judged, the
/// test is skipped with the reason.
inline void report_to_catch2(const CheckResult& result) {
  for (const TrialResult& trial : result.trials) {
    if (trial.ok()) SUCCEED(trial);
  }
  if (result.count(Status::fail) > 0) FAIL(result);
  if (!result.ok()) SKIP(result);
}

namespace detail {

class Catch2Test : public Catch::ITestInvoker {
 public:
  Catch2Test(BackendUnderTest backend, CatalogueTest test)
      : backend_(std::move(backend)), test_(std::move(test)) {}

  void invoke() const override {
    if (test_.slow && !is_asked_for()) SKIP("it is slow: ask for [" << test_.tags.back() << "]");
    report_to_catch2(test_.run(backend_, Catch::getSeed()));
  }

 private:
  // Catch2 runs a hidden test for any of its tags, so "[exp]" alone would start a sweep.
  bool is_asked_for() const {
    for (const std::string& spec : Catch::getCurrentContext().getConfig()->getTestsOrTags()) {
      if (spec.find(test_.tags.back()) != spec.npos || spec.find("[.]") != spec.npos) return true;
    }
    return false;
  }

  BackendUnderTest backend_;
  CatalogueTest test_;
};

}  // namespace detail

/// Registers `tests` for `backend`, under its name as a tag. Call it before Catch2's session runs.
inline bool add_catch2_tests(const BackendUnderTest& backend,
                             const std::vector<CatalogueTest>& tests = catalogue_tests()) {
  for (const CatalogueTest& test : tests) {
    const std::string name = backend.name() + "/" + test.name;
    std::string tags = (test.slow ? "[.][" : "[") + backend.name() + "]";
    for (const std::string& tag : test.tags) tags += "[" + tag + "]";
    const Catch::AutoReg registered(Catch::Detail::make_unique<detail::Catch2Test>(backend, test),
                                    CATCH_INTERNAL_LINEINFO, {}, {name, tags});
  }
  return true;
}

}  // namespace opdiff

/// The whole catalogue for a subclass of `Backend`, under the tag `name`.
#define OPDIFF_TEST_BACKEND(name, ...)                                           \
  [[maybe_unused]] static const bool INTERNAL_CATCH_UNIQUE_NAME(opdiff_tests_) = \
      ::opdiff::add_catch2_tests({name, ::opdiff::make_backend<__VA_ARGS__>})
