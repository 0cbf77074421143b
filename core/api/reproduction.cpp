#include "opdiff/reproduction.hpp"

#include "api/checking.hpp"
#include "shrink/materialised.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

struct ReproductionState {
  Values inputs;
  Values outputs;
  MaterialisedTrial settings;  ///< all of a trial but its steps, and what its outputs refer to
  std::optional<Tolerance> tolerance;

  MaterialisedTrial materialised() const {
    const MaterialisedTrial plain =
        materialise(plain_trial({"reproduction"}, Graph(inputs, outputs), Fill::zeros));
    MaterialisedTrial result = settings;
    result.id = plain.id;
    result.steps = plain.steps;
    // The graph may hold more constants, such as the numbers in `x + 1`.
    result.inputs.insert(result.inputs.end(), plain.inputs.begin() + std::ssize(inputs),
                         plain.inputs.end());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      result.outputs[i].value = plain.outputs[i].value;
    return result;
  }
};

namespace {

Placement placement_of(const Place& place, const Shape& shape) {
  return {
      {shape, place.strides.empty() ? Layout::dense(shape).strides : place.strides, place.offset},
      place.shares,
      place.remote};
}

Tensor dense(const Tensor& tensor) {
  return gathered(tensor.dtype(), tensor.storage().data(), tensor.layout());
}

}  // namespace

BackendUnderTest load_backend(const std::string& name, const BackendSetup& setup) {
  const bool is_built_in = std::ranges::count(built_in_backends(), backend_name(name)) > 0;
  // A plug-in's backend comes from the pool as a built-in one does, but has no shipped issues.
  BackendUnderTest backend(is_built_in ? name : "cpu");
  BackendState& state = BackendState::of(backend);
  state.name = name;
  for (const std::string& plugin : setup.plugins) state.pool.load(plugin);
  for (const std::string& setting : setup.settings) state.pool.configure(setting);
  if (!setup.known_issues || !is_built_in) state.known.clear();
  return backend;
}

Reproduction::Reproduction() : state_(std::make_unique<ReproductionState>()) {}
Reproduction::~Reproduction() = default;

Value Reproduction::input(const std::string& name, const Tensor& values, const Place& place) {
  state_->settings.inputs.push_back({name, dense(values), placement_of(place, values.shape())});
  return state_->inputs.emplace_back(opdiff::input(name, values.dtype(), values.shape()));
}

Value Reproduction::constant(const Tensor& values) {
  state_->settings.inputs.push_back(
      {"constant", dense(values), placement_of({}, values.shape()), true});
  return state_->inputs.emplace_back(opdiff::constant(values));
}

void Reproduction::output(const Value& value, const Place& place) {
  state_->settings.outputs.push_back({{}, placement_of(place, value.shape())});
  state_->outputs.push_back(value);
}

void Reproduction::runs(int count) { state_->settings.runs = count; }
void Reproduction::threads(int count) { state_->settings.threads = count; }

void Reproduction::in_turn_with(const Reproduction& other, bool resized) {
  state_->settings.twin = std::make_shared<MaterialisedTrial>(other.state_->materialised());
  state_->settings.twin_is_resized = resized;
}

void Reproduction::tolerance(double relative, double absolute) {
  state_->tolerance = {relative, absolute};
}

TrialResult Reproduction::check(const BackendUnderTest& backend) const {
  Reference reference(trial_of(state_->materialised()), state_->tolerance);
  const auto run = [&](std::vector<TrialResult>& results) {
    const Result result = opdiff::check(reference, BackendState::of(backend).loaded());
    results.push_back(plain_result(reference.trial().id, backend.name(), result));
  };
  return collect(backend.name(), 1, run).trials.at(0);
}

}  // namespace opdiff
