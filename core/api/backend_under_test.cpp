#include <fmt/ranges.h>

#include <set>

#include "api/checking.hpp"
#include "sweep/sweep.hpp"
#include "tensor/text.hpp"
#include "trial/recipe.hpp"

namespace opdiff {
namespace {

using Tags = std::vector<std::string>;

/// The tags by which trials are split into tests.
Tags kind_of(const Trial& trial) {
  Tags kind{"grad", "view", "device", "huge"};
  std::erase_if(kind, [&](const std::string& tag) { return !has_tag(trial.tags, tag); });
  return kind;
}

/// Every kind that a case may have. Tests are listed before the seed is known, and making all
/// trials only to list them would take a second.
std::set<Tags> kinds_of(const CaseData& data) {
  std::set<Tags> kinds;
  if (!data.huge.empty()) kinds.insert({"huge"});
  const ShapeList& shapes = data.shapes.empty() ? data.sampled : data.shapes;
  if (shapes.empty()) return kinds;
  kinds.emplace();
  if (!data.crossed) return kinds;
  TrialMaker maker(data, nullptr, 0);
  const bool has_gradient = maker.graph({shapes[0], data.dtypes[0], Fill::normal, true}) != nullptr;
  for (Tags kind : {Tags{}, Tags{"view"}, Tags{"device"}, Tags{"view", "device"}}) {
    if (!data.label.empty() && has_tag(kind, "device")) continue;
    kinds.insert(kind);
    kind.insert(kind.begin(), "grad");
    if (has_gradient) kinds.insert(kind);
  }
  return kinds;
}

CheckResult run_trials(const BackendUnderTest& tested, const std::string& name,
                       const CheckOptions& options, const std::optional<Tags>& kind) {
  BackendState& state = BackendState::of(tested);
  return collect(state.name, options.seed, [&](std::vector<TrialResult>& results) {
    TestedBackend loaded = state.loaded();
    for_each_trial(catalogue(), name, options, [&](const Trial& trial) {
      if (kind && kind_of(trial) != *kind) return;
      results.push_back(run_plainly(trial, state.name, loaded));
      if (loaded.backend->healthy()) return;
      // A new one is the nearest that this process can come to the runner's new worker.
      state.own.reset();
      state.pool = {};
      loaded = state.loaded();
    });
  });
}

CatalogueTest test_of(const std::string& name, const Tags& kind) {
  const std::string variant = kind.empty() ? "plain" : fmt::to_string(fmt::join(kind, "+"));
  CatalogueTest test{name + "/" + variant, {name}, kind == Tags{"huge"}};
  test.tags.insert(test.tags.end(), kind.begin(), kind.end());
  const Level level = test.slow ? Level::huge : Level::quick;
  test.run = [=](const BackendUnderTest& tested, std::uint64_t seed) {
    return run_trials(tested, name, {.level = level, .seed = seed}, kind);
  };
  return test;
}

/// `name` is an op's, or that and "_grad".
CatalogueTest sweep_test(const std::string& name, DType dtype) {
  const std::string type(to_string(dtype));
  CatalogueTest test{name + "/sweep+" + type, {name, type, "sweep"}, true};
  if (name.ends_with("_grad")) test.tags = {name.substr(0, name.rfind('_')), "grad", type, "sweep"};
  test.run = [=](const BackendUnderTest& tested, std::uint64_t seed) {
    return collect(tested.name(), seed, [&](std::vector<TrialResult>& results) {
      const TestedBackend loaded = BackendState::of(tested).loaded();
      const Space space(name, dtype);
      results.push_back(plain_result(space.id(), tested.name(), sweep(space, loaded)));
    });
  };
  return test;
}

}  // namespace

BackendUnderTest::BackendUnderTest(std::string name) : state_(std::make_shared<BackendState>()) {
  const std::string module = backend_name(name);
  if (std::ranges::count(built_in_backends(), module) == 0)
    throw unknown_name("built-in backend", module, built_in_backends());
  state_->name = std::move(name);
  state_->known = shipped_known_issues(module);
}

BackendUnderTest::BackendUnderTest(std::string name, Make make)
    : state_(std::make_shared<BackendState>()) {
  require(make != nullptr, "the backend '{}' needs a function that makes it", name);
  state_->name = std::move(name);
  state_->make = std::move(make);
}

BackendUnderTest& BackendUnderTest::known_issues(const std::filesystem::path& file) {
  for (KnownIssue& issue : read_known_issues(file)) state_->known.push_back(std::move(issue));
  return *this;
}

const std::string& BackendUnderTest::name() const { return state_->name; }

CheckResult BackendUnderTest::check(const CheckOptions& options) const {
  return run_trials(*this, "", options, std::nullopt);
}

std::vector<CatalogueTest> catalogue_tests() {
  std::map<std::string, std::set<Tags>> kinds;
  for (const Case& one : catalogue().all()) kinds[one.data().name].merge(kinds_of(one.data()));
  std::vector<CatalogueTest> tests;
  for (const auto& [name, of_name] : kinds) {
    for (const Tags& kind : of_name) tests.push_back(test_of(name, kind));
  }
  for (const std::string& name : unary_sweeps()) {
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16})
      tests.push_back(sweep_test(name, dtype));
  }
  return tests;
}

}  // namespace opdiff
