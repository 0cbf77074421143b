// Runs a plan: kernels through NVRTC, and matrix products through cuBLAS.

#include "backends/cuda/lane.hpp"
#include "backends/kernels/plan.hpp"

namespace opdiff::cuda {
namespace {

using kernels::Gemm;
using kernels::Launch;
using kernels::Plan;

const std::map<DType, cudaDataType> blas_types{{DType::f64, CUDA_R_64F},
                                               {DType::f32, CUDA_R_32F},
                                               {DType::f16, CUDA_R_16F},
                                               {DType::bf16, CUDA_R_16BF}};

class PlanRunner : public Work {
 public:
  PlanRunner(Plan plan, Lane& lane) : plan_(std::move(plan)), lane_(lane) {
    for (const std::size_t bytes : plan_.temporaries) temporaries_.push_back(lane.allocate(bytes));
    for (const auto& step : plan_.steps) {
      if (const auto* launch = std::get_if<Launch>(&step))
        built_.push_back(&lane.kernel(launch->text));
    }
    if (plan_.parameters.empty()) return;
    const std::size_t bytes = std::span(plan_.parameters).size_bytes();
    parameters_ = lane.allocate(bytes);
    lane.transfer(parameters_.get(), plan_.parameters.data(), bytes);
  }

  void start(std::vector<std::byte*> buffers) override {
    for (const Allocation& temporary : temporaries_) buffers.push_back(temporary.get());
    auto built = built_.begin();
    for (const auto& step : plan_.steps) {
      if (const auto* gemm = std::get_if<Gemm>(&step)) {
        multiply(*gemm, buffers);
      } else {
        launch(std::get<Launch>(step), **built++, buffers);
      }
    }
  }

  std::string library() const override { return plan_.libraries("cuBLAS"); }

  std::map<std::string, std::string> artifacts() const override {
    return kernels::artifacts_of(built_, ".cu");
  }

 private:
  void launch(const Launch& step, const Built& built, std::vector<std::byte*>& buffers) {
    std::byte* parameters = parameters_.get();
    std::int64_t first = step.first_parameter;
    std::vector<void*> arguments{static_cast<void*>(&parameters), &first};
    for (const std::size_t buffer : step.buffers)
      arguments.push_back(static_cast<void*>(&buffers[buffer]));
    check(
        OPDIFF_IMPORT(driver(), cuLaunchKernel)(built.function, step.groups, 1, 1, kernels::lanes,
                                                1, 1, 0, lane_.enter(), arguments.data(), nullptr),
        "cuLaunchKernel");
  }

  void multiply(const Gemm& g, const std::vector<std::byte*>& buffers) {
    const cudaDataType type = blas_types.at(g.dtype);
    cublasComputeType_t compute = g.dtype == DType::f64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (g.dtype == DType::f32 && lane_.settings().tf32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    const auto first = [&](const kernels::Matrix& x) {
      return buffers[x.buffer] + (x.offset * size_of(g.dtype));
    };
    const auto op = [](const kernels::Matrix& x) {
      return x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
    lane_.enter();
    check(cublasGemmStridedBatchedEx(
              lane_.cublas(), op(g.a), op(g.b), narrow(g.m), narrow(g.n), narrow(g.k),
              scaling_factor(g.dtype, true), first(g.a), type, narrow(g.a.leading),
              g.a.batch_stride, first(g.b), type, narrow(g.b.leading), g.b.batch_stride,
              scaling_factor(g.dtype, false), first(g.c), type, narrow(g.c.leading),
              g.c.batch_stride, narrow(g.batch), compute, CUBLAS_GEMM_DEFAULT),
          "cublasGemmStridedBatchedEx");
  }

  Plan plan_;
  Lane& lane_;
  std::vector<const Built*> built_;
  Allocation parameters_;
  std::vector<Allocation> temporaries_;
};

}  // namespace

MaybeWork compile_generated(const Program& program, Lane& lane) {
  std::vector<DType> dtypes{DType::f64, DType::f32, DType::f16};
  if (lane.architecture() >= 80) dtypes.push_back(DType::bf16);
  auto plan = kernels::make_plan(program, dtypes);
  if (const auto* declined = std::get_if<Declined>(&plan)) return *declined;
  return std::make_unique<PlanRunner>(std::get<Plan>(std::move(plan)), lane);
}

}  // namespace opdiff::cuda
