// Generated kernels, cuBLAS and cuDNN on NVIDIA GPUs.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backends/cuda/cudnn.hpp"
#include "contract/contracts.hpp"
#include "opdiff/clock.hpp"

namespace opdiff::cuda {
namespace {

int count_gpus() {
  if (!driver().is_open()) throw Unavailable("the NVIDIA driver is missing (no libcuda.so.1)");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw Unavailable("a device is missing: the driver finds no GPU");
  }
  if (status != cudaSuccess) {
    throw Unavailable(
        fmt::format("the NVIDIA driver cannot be used: {}", cudaGetErrorString(status)));
  }
  return count;
}

std::string version_text(const std::string& cudnn) {
  std::array<int, 3> cublas{};
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    check(cublasGetProperty(part, &cublas[part]), "cublasGetProperty");
  }
  return fmt::format("CUDA {}.{}, cuBLAS {}.{}.{}, {}", CUDART_VERSION / 1000,
                     CUDART_VERSION % 1000 / 10, cublas[0], cublas[1], cublas[2],
                     cudnn.empty() ? "no cuDNN" : "cuDNN " + cudnn);
}

class CudaBackend : public Backend, public DeviceClock {
 public:
  explicit CudaBackend(const BackendOptions& options) : settings_(Settings::from(options)) {
    const int gpus = count_gpus();
    const int gpu = options.device;
    if (gpu >= gpus)
      throw Unavailable(
          fmt::format("a device is missing: there is no GPU {}, only {} of them", gpu, gpus));
    Lane& lane = lanes_.try_emplace(gpu, gpu, settings_).first->second;
    const std::string cudnn = settings_.cudnn ? Cudnn::version() : "";
    if (!cudnn.empty()) cudnn_.emplace(lane);
    description_ = {version_text(cudnn), fmt::format("sm_{}", lane.architecture()), {}, gpu};
    for (int i = 0; i < gpus; ++i) {
      cudaDeviceProp properties{};
      check(cudaGetDeviceProperties(&properties, i), "cudaGetDeviceProperties");
      description_.devices.emplace_back(properties.name);
    }
    const int other = gpus == 1 ? 1 : (gpu + 1) % gpus;
    description_.peer = {other, gpus == 1 ? "between two streams of the one GPU"
                                          : fmt::format("from GPU {} to GPU {}", other, gpu)};
    int mode = cudaComputeModeDefault;
    check(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, gpu), "cudaDeviceGetAttribute");
    description_.is_exclusive = mode != cudaComputeModeDefault;
    description_.contract = shipped_contract("cuda", options.settings);
  }

  Description describe() const override { return description_; }

  std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) override {
    return std::make_unique<DeviceBuffer>(lane(device), bytes);
  }

  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    own(to).lane->transfer(own(to).memory.get() + offset, bytes.data(), bytes.size());
  }

  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    own(from).lane->transfer(bytes.data(), own(from).memory.get() + offset, bytes.size());
  }

  void copy(Buffer& from, Buffer& to) override {
    const DeviceBuffer& source = own(from);
    const DeviceBuffer& target = own(to);
    cudaStream_t consumer = target.lane->enter();
    // The source's GPU stays current from here on, so later calls must make their own current.
    cudaStream_t producer = source.lane->enter();
    cudaEvent_t made = nullptr;
    check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "cudaEventCreateWithFlags");
    const Owned<cudaEvent_t> owner(made, cudaEventDestroy);
    check(cudaEventRecord(made, producer), "cudaEventRecord");
    check(cudaStreamWaitEvent(consumer, made), "cudaStreamWaitEvent");
    check(cudaMemcpyPeerAsync(target.memory.get(), target.lane->gpu(), source.memory.get(),
                              source.lane->gpu(), source.bytes, consumer),
          "cudaMemcpyPeerAsync");
  }

  std::optional<std::size_t> free_memory(int device) override {
    lane(device).enter();
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free;
  }

  /// An illegal address spoils the context for the rest of the process.
  bool healthy() override {
    return std::ranges::all_of(lanes_, [](const auto& entry) {
      return cudaSetDevice(entry.second.gpu()) == cudaSuccess &&
             cudaDeviceSynchronize() == cudaSuccess;
    });
  }

  double seconds(int device, const std::function<void()>& start_work) override {
    const auto mark = [&own = lane(device)] {
      cudaStream_t stream = own.enter();
      cudaEvent_t event = nullptr;
      check(cudaEventCreate(&event), "cudaEventCreate");
      Owned<cudaEvent_t> owner(event, cudaEventDestroy);
      check(cudaEventRecord(event, stream), "cudaEventRecord");
      return owner;
    };
    const Owned<cudaEvent_t> start = mark();
    start_work();
    const Owned<cudaEvent_t> end = mark();
    check(cudaEventSynchronize(end.get()), "cudaEventSynchronize");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "cudaEventElapsedTime");
    return milliseconds * 1e-3;
  }

  Compiled compile(const Program& program) override {
    MaybeWork work = Declined{};
    if (cudnn_ && program.device == description_.device) work = cudnn_->compile(program);
    if (std::holds_alternative<Declined>(work))
      work = compile_generated(program, lane(program.device));
    return std::visit([](auto& made) -> Compiled { return std::move(made); }, work);
  }

 private:
  /// With one GPU, device 1 is a second stream on it.
  Lane& lane(int device) {
    return lanes_.try_emplace(device, description_.devices.size() == 1 ? 0 : device, settings_)
        .first->second;
  }

  Settings settings_;
  Description description_;
  std::map<int, Lane> lanes_;
  std::optional<Cudnn> cudnn_;
};

}  // namespace
}  // namespace opdiff::cuda

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{.name = "cuda",
                                     .make = opdiff::make_backend<opdiff::cuda::CudaBackend>,
                                     .settings = opdiff::shipped_settings("cuda")};
  return &plugin;
}
