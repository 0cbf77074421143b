#include "backends/cuda/cudnn.hpp"

#ifdef OPDIFF_CUDNN

#include <cudnn.h>
#include <fmt/format.h>

#include <functional>

#include "backends/cuda/host/cudnn_plan.hpp"
#include "opdiff/ops.hpp"

#define CUDNN(name, ...) check_cudnn(OPDIFF_IMPORT(cudnn(), name)(__VA_ARGS__), #name)
#define DESCRIPTOR(kind)                                        \
  create(OPDIFF_IMPORT(cudnn(), cudnnCreate##kind##Descriptor), \
         OPDIFF_IMPORT(cudnn(), cudnnDestroy##kind##Descriptor))

namespace opdiff::cuda {
namespace {

const Library& cudnn() {
  static const Library library(fmt::format("libcudnn.so.{}", CUDNN_MAJOR));
  return library;
}

static_assert(CUDNN_STATUS_NOT_SUPPORTED == 3000 &&
              CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH == 3007 &&
              CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM == 3012);

void check_cudnn(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string text =
      fmt::format("{} returned {}", call, OPDIFF_IMPORT(cudnn(), cudnnGetErrorString)(status));
  if (is_cudnn_refusal(status)) throw Refusal(text);
  throw std::runtime_error(text);
}

template <class Handle>
Owned<Handle> create(cudnnStatus_t (*make)(Handle*), cudnnStatus_t (*destroy)(Handle)) {
  Handle handle = nullptr;
  check_cudnn(make(&handle), "a cudnnCreate call");
  return {handle, destroy};
}

const std::map<DType, cudnnDataType_t> types{{DType::f64, CUDNN_DATA_DOUBLE},
                                             {DType::f32, CUDNN_DATA_FLOAT},
                                             {DType::f16, CUDNN_DATA_HALF},
                                             {DType::bf16, CUDNN_DATA_BFLOAT16}};

class CudnnRunner : public Work {
 public:
  CudnnRunner(CudnnPlan plan, cudnnHandle_t handle, Lane& lane)
      : plan_(std::move(plan)),
        handle_(handle),
        lane_(lane),
        dtype_(plan_.tensors[0].where.dtype),
        one_(scaling_factor(dtype_, true)),
        zero_(scaling_factor(dtype_, false)) {
    for (const Described& x : plan_.tensors) {
      d_.push_back(owned_.emplace_back(DESCRIPTOR(Tensor)).get());
      CUDNN(cudnnSetTensorNdDescriptor, d_.back(), types.at(x.where.dtype),
            static_cast<int>(x.sizes.size()), x.sizes.data(), x.strides.data());
    }
    using Family = CudnnPlan::Family;
    const std::map<Family, Call (CudnnRunner::*)()> makers{
        {Family::activation, &CudnnRunner::activation},
        {Family::softmax, &CudnnRunner::softmax},
        {Family::convolution, &CudnnRunner::convolution},
        {Family::pooling, &CudnnRunner::pooling},
        {Family::sampler, &CudnnRunner::sampler},
        {Family::batch_norm, &CudnnRunner::batch_norm}};
    call_ = (this->*makers.at(plan_.family))();
  }

  void start(std::vector<std::byte*> buffers) override {
    Pointers p;
    for (const Described& x : plan_.tensors)
      p.push_back(buffers[x.where.buffer] + x.where.offset_in_bytes());
    lane_.enter();
    call_(p);
  }

  std::string library() const override {
    return plan_.tensor_cores ? "cuDNN, with tensor cores" : "cuDNN";
  }

 private:
  using Pointers = std::vector<std::byte*>;
  using Call = std::function<void(const Pointers&)>;

  bool backward() const { return plan_.op.ends_with("_grad"); }

  Call activation() {
    const std::map<std::string, cudnnActivationMode_t> modes{{"relu", CUDNN_ACTIVATION_RELU},
                                                             {"sigmoid", CUDNN_ACTIVATION_SIGMOID},
                                                             {"tanh", CUDNN_ACTIVATION_TANH},
                                                             {"elu", CUDNN_ACTIVATION_ELU},
                                                             {"silu", CUDNN_ACTIVATION_SWISH}};
    const std::string name = plan_.op.substr(0, plan_.op.find('_'));
    const auto f = DESCRIPTOR(Activation);
    CUDNN(cudnnSetActivationDescriptor, f.get(), modes.at(name), CUDNN_PROPAGATE_NAN,
          name == "elu" ? plan_.attributes.real("alpha") : 0);
    CUDNN(cudnnSetActivationDescriptorSwishBeta, f.get(), 1.0);
    return [this, f](const Pointers& p) {
      if (!backward())
        return CUDNN(cudnnActivationForward, handle_, f.get(), one_, d_[0], p[0], zero_, d_[1],
                     p[1]);
      // It takes both x and y. Each of these modes reads only the one that the op is given.
      CUDNN(cudnnActivationBackward, handle_, f.get(), one_, d_[0], p[0], d_[1], p[1], d_[0], p[0],
            zero_, d_[2], p[2]);
    };
  }

  Call softmax() {
    const auto algorithm = plan_.op.starts_with("log") ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
    return [this, algorithm](const Pointers& p) {
      const auto mode = CUDNN_SOFTMAX_MODE_CHANNEL;
      if (!backward())
        return CUDNN(cudnnSoftmaxForward, handle_, algorithm, mode, one_, d_[0], p[0], zero_, d_[1],
                     p[1]);
      CUDNN(cudnnSoftmaxBackward, handle_, algorithm, mode, one_, d_[0], p[0], d_[1], p[1], zero_,
            d_[2], p[2]);
    };
  }

  /// Each pass takes an algorithm that is direct and deterministic.
  Call convolution() {
    const auto [x, w, y] = plan_.roles;
    const std::vector<int>& size = plan_.tensors[w].sizes;
    const auto filter = DESCRIPTOR(Filter);
    CUDNN(cudnnSetFilterNdDescriptor, filter.get(), types.at(dtype_),
          plan_.weights_channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
          static_cast<int>(size.size()), size.data());
    const auto c = DESCRIPTOR(Convolution);
    CUDNN(cudnnSetConvolutionNdDescriptor, c.get(), static_cast<int>(plan_.kernel.size()),
          plan_.padding.data(), plan_.stride.data(), plan_.dilation.data(), CUDNN_CROSS_CORRELATION,
          dtype_ == DType::f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
    CUDNN(cudnnSetConvolutionGroupCount, c.get(),
          static_cast<int>(plan_.attributes.integer("groups")));
    // cuDNN's default allows TF32.
    CUDNN(cudnnSetConvolutionMathType, c.get(),
          plan_.tensor_cores                              ? CUDNN_TENSOR_OP_MATH
          : lane_.settings().tf32 && dtype_ == DType::f32 ? CUDNN_DEFAULT_MATH
                                                          : CUDNN_FMA_MATH);
    std::size_t bytes = 0;
    if (y == 2) {
      const auto algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
      CUDNN(cudnnGetConvolutionForwardWorkspaceSize, handle_, d_[0], filter.get(), c.get(), d_[2],
            algorithm, &bytes);
      return [=, this, space = lane_.allocate(bytes)](const Pointers& p) {
        CUDNN(cudnnConvolutionForward, handle_, one_, d_[0], p[0], filter.get(), p[1], c.get(),
              algorithm, space.get(), bytes, zero_, d_[2], p[2]);
      };
    }
    if (x == 2) {
      const auto algorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
      CUDNN(cudnnGetConvolutionBackwardDataWorkspaceSize, handle_, filter.get(), d_[0], c.get(),
            d_[2], algorithm, &bytes);
      return [=, this, space = lane_.allocate(bytes)](const Pointers& p) {
        CUDNN(cudnnConvolutionBackwardData, handle_, one_, filter.get(), p[1], d_[0], p[0], c.get(),
              algorithm, space.get(), bytes, zero_, d_[2], p[2]);
      };
    }
    const auto algorithm = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
    CUDNN(cudnnGetConvolutionBackwardFilterWorkspaceSize, handle_, d_[0], d_[1], c.get(),
          filter.get(), algorithm, &bytes);
    return [=, this, space = lane_.allocate(bytes)](const Pointers& p) {
      CUDNN(cudnnConvolutionBackwardFilter, handle_, one_, d_[0], p[0], d_[1], p[1], c.get(),
            algorithm, space.get(), bytes, zero_, filter.get(), p[2]);
    };
  }

  Call pooling() {
    const bool is_max = plan_.op.starts_with("max");
    const auto mode = is_max ? CUDNN_POOLING_MAX_DETERMINISTIC
                      : plan_.attributes.integer("count_padding") != 0
                          ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                          : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
    const auto f = DESCRIPTOR(Pooling);
    CUDNN(cudnnSetPoolingNdDescriptor, f.get(), mode, CUDNN_PROPAGATE_NAN,
          static_cast<int>(plan_.kernel.size()), plan_.kernel.data(), plan_.padding.data(),
          plan_.stride.data());
    if (!backward()) {
      return [this, f](const Pointers& p) {
        CUDNN(cudnnPoolingForward, handle_, f.get(), one_, d_[0], p[0], zero_, d_[1], p[1]);
      };
    }
    if (!is_max) {
      return [this, f](const Pointers& p) {
        CUDNN(cudnnPoolingBackward, handle_, f.get(), one_, nullptr, nullptr, d_[0], p[0], nullptr,
              nullptr, zero_, d_[1], p[1]);
      };
    }
    // The backward pass finds each maximum by the forward one's result, which is laid out like dy.
    return
        [this, f, y = lane_.allocate(plan_.tensors[1].where.extent_in_bytes())](const Pointers& p) {
          CUDNN(cudnnPoolingForward, handle_, f.get(), one_, d_[0], p[0], zero_, d_[1], y.get());
          CUDNN(cudnnPoolingBackward, handle_, f.get(), one_, d_[1], y.get(), d_[1], p[1], d_[0],
                p[0], zero_, d_[2], p[2]);
        };
  }

  Call sampler() {
    const auto f = DESCRIPTOR(SpatialTransformer);
    CUDNN(cudnnSetSpatialTransformerNdDescriptor, f.get(), CUDNN_SAMPLER_BILINEAR, types.at(dtype_),
          4, plan_.tensors[2].sizes.data());
    return [this, f](const Pointers& p) {
      CUDNN(cudnnSpatialTfSamplerForward, handle_, f.get(), one_, d_[0], p[0], p[1], zero_, d_[2],
            p[2]);
    };
  }

  /// A generated kernel from one value of each channel to another.
  std::shared_ptr<Work> per_channel(const std::function<Value(const Value&)>& f) {
    const TensorRef& gamma = plan_.tensors[1].where;
    const Value v = input("v", gamma.dtype, {gamma.count()});
    const Layout dense = Layout::dense(v.shape());
    const Graph graph({v}, {f(v)});
    constant_ = lane_.allocate(sizeof(double));
    lane_.transfer(constant_.get(), graph.inputs()[1].constant.value().storage().data(),
                   size_of(gamma.dtype));
    return std::get<0>(
        compile_generated({graph, {{dense, 0}, {Layout{}, 1}}, {{dense, 2}}}, lane_));
  }

  // cuDNN speaks of the unbiased variance and of the inverse deviation, where the ops speak of
  // the plain variance. A small kernel converts.
  Call batch_norm() {
    const auto mode = CUDNN_BATCHNORM_SPATIAL;
    const double epsilon = plan_.attributes.real("epsilon");
    if (plan_.op == "batch_norm_inference") {
      return [=, this](const Pointers& p) {
        CUDNN(cudnnBatchNormalizationForwardInference, handle_, mode, one_, zero_, d_[0], p[0],
              d_[5], p[5], d_[1], p[1], p[2], p[3], p[4], epsilon);
      };
    }
    const TensorRef& gamma = plan_.tensors[1].where;
    const std::size_t bytes = gamma.count() * size_of(gamma.dtype);
    const std::array scratch{lane_.allocate(bytes), lane_.allocate(bytes), lane_.allocate(bytes)};
    if (backward()) {
      return [=, this, invert = per_channel([&](const Value& v) { return rsqrt(v + epsilon); })](
                 const Pointers& p) {
        invert->start({p[3], constant_.get(), scratch[0].get()});
        CUDNN(cudnnBatchNormalizationBackward, handle_, mode, one_, zero_, one_, zero_, d_[0], p[0],
              d_[4], p[4], d_[5], p[5], d_[1], p[1], p[6], p[7], epsilon, p[2], scratch[0].get());
      };
    }
    const double count =
        static_cast<double>(plan_.tensors[0].where.count()) / static_cast<double>(gamma.count());
    return [=, this, bias = per_channel([&](const Value& v) { return v * ((count - 1) / count); })](
               const Pointers& p) {
      for (const Allocation& running : scratch)
        check(cudaMemsetAsync(running.get(), 0, bytes, lane_.enter()), "cudaMemsetAsync");
      CUDNN(cudnnBatchNormalizationForwardTraining, handle_, mode, one_, zero_, d_[0], p[0], d_[3],
            p[3], d_[1], p[1], p[2], 1.0, scratch[0].get(), scratch[1].get(), epsilon, p[4],
            scratch[2].get());
      bias->start({scratch[1].get(), constant_.get(), p[5]});
    };
  }

  CudnnPlan plan_;
  cudnnHandle_t handle_;
  Lane& lane_;
  DType dtype_;
  const void* one_;
  const void* zero_;
  std::vector<Owned<cudnnTensorDescriptor_t>> owned_;
  std::vector<cudnnTensorDescriptor_t> d_;
  Allocation constant_;
  Call call_;
};

/// cuDNN says what it does not support only when it is called, so it is called once on scratch.
void try_out(Work& work, const Program& program, const Lane& lane) {
  std::map<std::size_t, Allocation> scratch;
  for (const auto& [id, x] : locate(program)) {
    scratch[x.buffer] = lane.allocate(x.extent_in_bytes());
    check(cudaMemsetAsync(scratch[x.buffer].get(), 0, x.extent_in_bytes(), lane.enter()),
          "cudaMemsetAsync");
  }
  std::vector<std::byte*> buffers;
  buffers.reserve(scratch.size());
  for (const auto& entry : scratch) buffers.push_back(entry.second.get());
  work.start(buffers);
  check(cudaStreamSynchronize(lane.enter()), "cudaStreamSynchronize");
}

}  // namespace

std::string Cudnn::version() {
  if (!cudnn().is_open()) return {};
  const std::size_t number = OPDIFF_IMPORT(cudnn(), cudnnGetVersion)();
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

// Its parts are loaded on first use. One that is missing must not look like a lack of kernels.
Cudnn::Cudnn(Lane& lane) : lane_(lane) {
  lane.enter();
  try {
    CUDNN(cudnnGraphVersionCheck);
    CUDNN(cudnnOpsVersionCheck);
    CUDNN(cudnnCnnVersionCheck);
    handle_ = create(OPDIFF_IMPORT(cudnn(), cudnnCreate), OPDIFF_IMPORT(cudnn(), cudnnDestroy));
  } catch (const std::runtime_error& error) {
    throw Unavailable(
        fmt::format("cuDNN {} does not work here: {}. --set cuda.cudnn=off leaves it out",
                    version(), error.what()));
  }
}

MaybeWork Cudnn::compile(const Program& program) {
  auto plan = plan_cudnn(program);
  if (const auto* declined = std::get_if<Declined>(&plan)) return *declined;
  auto* handle = static_cast<cudnnHandle_t>(handle_.get());
  CUDNN(cudnnSetStream, handle, lane_.enter());
  try {
    auto work = std::make_unique<CudnnRunner>(std::get<CudnnPlan>(std::move(plan)), handle, lane_);
    try_out(*work, program, lane_);
    return work;
  } catch (const Refusal& refusal) {
    return Declined{refusal.what()};
  }
}

}  // namespace opdiff::cuda

#else

namespace opdiff::cuda {

std::string Cudnn::version() { return {}; }
Cudnn::Cudnn(Lane& lane) : lane_(lane) {}
MaybeWork Cudnn::compile(const Program&) { return Declined{"it was built without cuDNN"}; }

}  // namespace opdiff::cuda

#endif
