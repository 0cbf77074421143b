#pragma once

// For a backend that can run a user's model file itself, with its own optimisations.

#include <filesystem>
#include <set>

#include "opdiff/graph.hpp"

namespace opdiff {

struct ModelRun {
  /// The outputs, and those intermediate values that have kept their names.
  std::map<std::string, Tensor> values;
  /// For each of them, the node of the optimised model that made it, such as "'/fc1' (FusedGemm)".
  std::map<std::string, std::string> makers;
  std::string library;
};

class ModelRuntime {
 public:
  virtual ~ModelRuntime() = default;

  /// `names` are all that the model's nodes make. Throws `Refusal` if it cannot load the model.
  virtual ModelRun run_model(const std::filesystem::path& file,
                             const std::map<std::string, Tensor>& inputs,
                             const std::set<std::string>& names) = 0;
};

}  // namespace opdiff
