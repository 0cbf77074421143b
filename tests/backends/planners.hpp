#pragma once

#include <set>

#include "backends/cuda/host/cudnn_plan.hpp"
#include "backends/kernels/plan.hpp"

namespace opdiff {

/// Takes and declines what the cuda backend does, but only plans.
class PlanningBackend : public HostBackend {
 public:
  /// The text of each kernel planned goes into `texts`.
  explicit PlanningBackend(bool cudnn, std::set<std::string>* texts = nullptr)
      : cudnn_(cudnn), texts_(texts) {}

  Description describe() const override { return {}; }

  Compiled compile(const Program& program) override {
    if (cudnn_ && !std::holds_alternative<Declined>(cuda::plan_cudnn(program)))
      return std::make_unique<Planned>("cuDNN");
    const auto plan =
        kernels::make_plan(program, {DType::f64, DType::f32, DType::f16, DType::bf16});
    if (const auto* declined = std::get_if<Declined>(&plan)) return *declined;
    for (const auto& step : std::get<kernels::Plan>(plan).steps) {
      const auto* launch = std::get_if<kernels::Launch>(&step);
      if (launch != nullptr && texts_ != nullptr) texts_->insert(launch->text);
    }
    return std::make_unique<Planned>(std::get<kernels::Plan>(plan).libraries("BLAS"));
  }

 private:
  struct Planned : Executable {
    explicit Planned(std::string library) : name(std::move(library)) {}
    void run(std::span<Buffer* const>) override { throw Error("it only plans"); }
    std::string library() const override { return name; }
    std::string name;
  };

  bool cudnn_;
  std::set<std::string>* texts_;
};

}  // namespace opdiff
