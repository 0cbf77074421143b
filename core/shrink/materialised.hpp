#pragma once

// A trial as plain data that holds its inputs' values. It can be edited, sent and saved.

#include "trial/trial.hpp"

namespace opdiff {

struct MaterialisedTrial {
  /// Result `index` of a step, or with no step, an input.
  struct Ref {
    std::optional<std::size_t> step;
    std::size_t index = 0;

    auto operator<=>(const Ref&) const = default;
  };
  struct Input {
    std::string name;
    Tensor values{DType::f32, {0}, {}};  ///< dense
    Placement place;
    bool constant = false;

    /// By the name that `with_gradients` gives it.
    bool is_upstream() const { return name.starts_with("upstream"); }
  };
  struct Step {
    std::string op;
    std::vector<Ref> operands;
    Attributes attributes;
    std::string name;  ///< what a model calls it
  };
  struct Output {
    Ref value;
    Placement place;
  };

  TrialId id;
  std::vector<Input> inputs;
  std::vector<Step> steps;  ///< in an order in which they can run
  std::vector<Output> outputs;
  int runs = 1;
  int threads = 0;
  bool may_be_partial = false;
  std::shared_ptr<const MaterialisedTrial> twin;
  bool twin_is_resized = false;
};

/// A trial whose values take more is neither shrunk nor saved.
inline constexpr std::int64_t largest_draft_bytes = std::int64_t{1} << 30;
/// The same for one tensor, as the oracle needs much more room than the values themselves.
inline constexpr std::int64_t most_draft_elements = std::int64_t{1} << 26;
bool is_too_large(const Graph& graph);

MaterialisedTrial materialise(const Trial& trial);
/// Throws `Error` if its steps, layouts or indices do not suit its inputs.
Trial trial_of(const MaterialisedTrial& materialised);

/// Its inputs, and then each step's results.
class Built {
 public:
  using Make = std::function<Values(std::size_t step, const Values& operands)>;

  /// `make` takes the place of calling each step as it is written.
  explicit Built(const MaterialisedTrial& materialised, const Make& make = nullptr);

  const Value& operator[](const MaterialisedTrial::Ref& ref) const {
    return (ref.step ? results.at(*ref.step) : inputs).at(ref.index);
  }

  Values inputs;
  std::vector<Values> results;
};

/// The right value of every input and result, rounded to its dtype.
using RightValues = std::map<MaterialisedTrial::Ref, Tensor>;
RightValues right_values(const MaterialisedTrial& materialised);

/// A float other than f32, which is the plainest choice.
inline bool is_other_float(DType dtype) { return is_float(dtype) && dtype != DType::f32; }

/// The layout's elements that are stored: one along each axis of stride 0.
Tensor stored_part(const Tensor& dense, const Layout& layout);

}  // namespace opdiff
