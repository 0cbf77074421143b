// Generated kernels and CLBlast, on any OpenCL device.

#include "opdiff/backend.hpp"

#include <clblast.h>
#include <fmt/format.h>

#include <algorithm>

#include "backend/operands.hpp"
#include "backends/kernels/plan.hpp"
#include "backends/opencl/devices.hpp"
#include "contract/contracts.hpp"
#include "opdiff/clock.hpp"

namespace opdiff::opencl {
namespace {

using kernels::Gemm;
using kernels::Launch;
using kernels::Plan;

struct DeviceBuffer : NativeBuffer {
  DeviceBuffer(Lane& owner, std::size_t size)
      : lane(&owner), memory(owner.allocate(size)), bytes(size) {}

  void* handle() override { return memory(); }
  void* queue() override { return lane->queue()(); }

  Lane* lane;
  cl::Buffer memory;
  std::size_t bytes;
};

DeviceBuffer& own(Buffer& buffer) { return dynamic_cast<DeviceBuffer&>(buffer); }

template <class T>
clblast::StatusCode run_gemm(const Gemm& g, const std::vector<cl::Buffer>& buffers,
                             cl_command_queue queue) {
  using clblast::Transpose;
  const Transpose a = g.a.transposed ? Transpose::kYes : Transpose::kNo;
  const Transpose b = g.b.transposed ? Transpose::kYes : Transpose::kNo;
  const auto layout = clblast::Layout::kColMajor;
  const auto memory = [&](const kernels::Matrix& x) { return buffers[x.buffer](); };
  if (g.batch == 1) {
    return clblast::Gemm<T>(layout, a, b, g.m, g.n, g.k, 1, memory(g.a), g.a.offset, g.a.leading,
                            memory(g.b), g.b.offset, g.b.leading, 0, memory(g.c), g.c.offset,
                            g.c.leading, &queue);
  }
  return clblast::GemmStridedBatched<T>(layout, a, b, g.m, g.n, g.k, 1, memory(g.a), g.a.offset,
                                        g.a.leading, g.a.batch_stride, memory(g.b), g.b.offset,
                                        g.b.leading, g.b.batch_stride, 0, memory(g.c), g.c.offset,
                                        g.c.leading, g.c.batch_stride, g.batch, &queue);
}

/// PoCL takes a third of a second for each kernel, and the catalogue has hundreds of short chains.
std::size_t shortest_chain(const std::string& fusion, const cl::Platform& platform) {
  if (fusion == "off") return SIZE_MAX;
  return fusion == "auto" && is_pocl(platform) ? 8 : 1;
}

/// An embedded profile allows larger errors, and may also truncate, or lack NaN.
Contract contract_of(const cl::Device& device, std::map<std::string, std::string> settings) {
  if (settings.at("profile") == "auto" && device.getInfo<CL_DEVICE_PROFILE>() == "EMBEDDED_PROFILE")
    settings["profile"] = "embedded";
  Contract contract = shipped_contract("opencl", settings);
  const cl_device_fp_config abilities = device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>();
  contract.rounds_to_nearest = (abilities & CL_FP_ROUND_TO_NEAREST) != 0;
  contract.propagates_nan = (abilities & CL_FP_INF_NAN) != 0;
  return contract;
}

/// Before 1.5.3, CLBlast's DGEMM is wrong on NVIDIA's Turing. A generated kernel does that work.
std::vector<DType> blas_dtypes(const cl::Device& device) {
  constexpr cl_uint nvidia = 0x10de;
  const bool is_old = std::array{CLBLAST_VERSION_MAJOR, CLBLAST_VERSION_MINOR,
                                 CLBLAST_VERSION_PATCH} < std::array{1, 5, 3};
  if (is_old && device.getInfo<CL_DEVICE_VENDOR_ID>() == nvidia) return {DType::f32};
  return {DType::f32, DType::f64};
}

class PlanRunner : public Executable {
 public:
  PlanRunner(Plan plan, Lane& lane) : plan_(std::move(plan)), lane_(lane) {
    for (const std::size_t bytes : plan_.temporaries) temporaries_.push_back(lane.allocate(bytes));
    for (const auto& step : plan_.steps) {
      if (const auto* launch = std::get_if<Launch>(&step))
        built_.push_back(lane.kernel(launch->text));
    }
    if (plan_.parameters.empty()) return;
    cl_int status = CL_SUCCESS;
    parameters_ = cl::Buffer(
        lane.queue().getInfo<CL_QUEUE_CONTEXT>(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
        std::span(plan_.parameters).size_bytes(), plan_.parameters.data(), &status);
    check(status, "clCreateBuffer");
  }

  void run(std::span<Buffer* const> arguments) override {
    std::vector<cl::Buffer> buffers;
    for (Buffer* argument : arguments) buffers.push_back(own(*argument).memory);
    buffers.insert(buffers.end(), temporaries_.begin(), temporaries_.end());
    auto built = built_.begin();
    for (const auto& step : plan_.steps) {
      if (const auto* gemm = std::get_if<Gemm>(&step)) {
        const auto call = gemm->dtype == DType::f64 ? run_gemm<double> : run_gemm<float>;
        check(static_cast<cl_int>(call(*gemm, buffers, lane_.queue()())), "CLBlast's GEMM");
      } else {
        launch(std::get<Launch>(step), (*built++)->kernel, buffers);
      }
    }
    check(lane_.queue().flush(), "clFlush");
  }

  std::string library() const override { return plan_.libraries("CLBlast"); }

  std::map<std::string, std::string> artifacts() const override {
    return kernels::artifacts_of(built_, ".cl");
  }

 private:
  void launch(const Launch& step, cl::Kernel& kernel, const std::vector<cl::Buffer>& buffers) {
    cl_uint index = 0;
    check(kernel.setArg(index++, parameters_), "clSetKernelArg");
    check(kernel.setArg(index++, cl_long{step.first_parameter}), "clSetKernelArg");
    for (const std::size_t buffer : step.buffers)
      check(kernel.setArg(index++, buffers[buffer]), "clSetKernelArg");
    check(lane_.queue().enqueueNDRangeKernel(kernel, cl::NullRange, step.groups * kernels::lanes,
                                             kernels::lanes),
          "clEnqueueNDRangeKernel");
  }

  Plan plan_;
  Lane& lane_;
  std::vector<std::shared_ptr<Built>> built_;
  cl::Buffer parameters_;
  std::vector<cl::Buffer> temporaries_;
};

class OpenClBackend : public Backend, public DeviceClock {
 public:
  explicit OpenClBackend(const BackendOptions& options) {
    const std::vector<cl::Device> all = all_devices();
    if (all.empty()) throw Unavailable("the ICD loader finds no OpenCL device");
    if (options.device >= std::ssize(all)) {
      throw Unavailable(
          fmt::format("it has no device {}, only {} of them", options.device, all.size()));
    }
    const cl::Device& device = all[options.device];
    const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
    shortest_chain_ = shortest_chain(options.settings.at("fusion"), platform);
    description_ = {
        .version = fmt::format("{} {}, CLBlast {}.{}.{}", platform.getInfo<CL_PLATFORM_NAME>(),
                               device.getInfo<CL_DRIVER_VERSION>(), CLBLAST_VERSION_MAJOR,
                               CLBLAST_VERSION_MINOR, CLBLAST_VERSION_PATCH),
        .isa = device.getInfo<CL_DEVICE_NAME>(),
        .devices = {},
        .device = options.device,
        .contract = contract_of(device, options.settings)};
    // Buffers move only within a context, and a context has one platform.
    std::vector<cl::Device> used{device};
    for (int i = 0; i < std::ssize(all); ++i) {
      description_.devices.push_back(all[i].getInfo<CL_DEVICE_NAME>());
      const bool sibling = cl::Platform(all[i].getInfo<CL_DEVICE_PLATFORM>())() == platform();
      if (i == options.device || !sibling || description_.peer) continue;
      description_.peer = {i, fmt::format("from device {} to device {}", i, options.device)};
      used.push_back(all[i]);
    }
    cl_int status = CL_SUCCESS;
    const cl::Context context(used, nullptr, nullptr, nullptr, &status);
    check(status, "clCreateContext");
    lanes_.try_emplace(options.device, context, device);
    if (description_.peer) lanes_.try_emplace(description_.peer->device, context, used[1]);
  }

  Description describe() const override { return description_; }

  std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) override {
    return std::make_unique<DeviceBuffer>(lanes_.at(device), bytes);
  }

  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    check(own(to).lane->queue().enqueueWriteBuffer(own(to).memory, CL_TRUE, offset, bytes.size(),
                                                   bytes.data()),
          "clEnqueueWriteBuffer");
  }

  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    check(own(from).lane->queue().enqueueReadBuffer(own(from).memory, CL_TRUE, offset, bytes.size(),
                                                    bytes.data()),
          "clEnqueueReadBuffer");
  }

  void copy(Buffer& from, Buffer& to) override {
    cl::CommandQueue& source = own(from).lane->queue();
    cl::CommandQueue& target = own(to).lane->queue();
    std::vector<cl::Event> made(1);
    check(source.enqueueMarkerWithWaitList(nullptr, made.data()), "clEnqueueMarkerWithWaitList");
    check(source.flush(), "clFlush");
    check(target.enqueueMigrateMemObjects({own(from).memory}, 0, &made),
          "clEnqueueMigrateMemObjects");
    check(target.enqueueCopyBuffer(own(from).memory, own(to).memory, 0, 0, own(from).bytes),
          "clEnqueueCopyBuffer");
  }

  std::optional<std::size_t> free_memory(int device) override {
    const cl::Device& d = lanes_.at(device).device();
    if (d.getInfo<CL_DEVICE_TYPE>() == CL_DEVICE_TYPE_CPU) return std::nullopt;
    return d.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>();
  }

  double seconds(int device, const std::function<void()>& start_work) override {
    const auto mark = [&queue = lanes_.at(device).queue()] {
      cl::Event event;
      check(queue.enqueueMarkerWithWaitList(nullptr, &event), "clEnqueueMarkerWithWaitList");
      return event;
    };
    const auto nanoseconds = [](const cl::Event& event) {
      cl_ulong time = 0;
      check(event.wait(), "clWaitForEvents");
      check(event.getProfilingInfo(CL_PROFILING_COMMAND_END, &time), "clGetEventProfilingInfo");
      return static_cast<std::int64_t>(time);
    };
    const cl::Event start = mark();
    start_work();
    const std::int64_t end = nanoseconds(mark());
    return static_cast<double>(end - nanoseconds(start)) * 1e-9;
  }

  Compiled compile(const Program& program) override {
    Lane& lane = lanes_.at(program.device);
    if (std::ranges::count(program.graph.types(), DType::f64, &Type::dtype) > 0 &&
        lane.device().getInfo<CL_DEVICE_DOUBLE_FP_CONFIG>() == 0) {
      return Declined{"the device has no f64"};
    }
    const cl_ulong largest = lane.device().getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>();
    for (const auto& [id, tensor] : locate(program)) {
      if (tensor.extent_in_bytes() + tensor.offset_in_bytes() <= largest) continue;
      return Declined{
          fmt::format("a tensor needs {} MiB, and the device's largest buffer has {} MiB",
                      tensor.extent_in_bytes() >> 20, largest >> 20)};
    }
    auto plan = kernels::make_plan(program, blas_dtypes(lane.device()), shortest_chain_);
    if (const auto* declined = std::get_if<Declined>(&plan)) return *declined;
    return std::make_unique<PlanRunner>(std::get<Plan>(std::move(plan)), lane);
  }

 private:
  std::size_t shortest_chain_ = 1;
  Description description_;
  std::map<int, Lane> lanes_;
};

}  // namespace
}  // namespace opdiff::opencl

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{.name = "opencl",
                                     .make = opdiff::make_backend<opdiff::opencl::OpenClBackend>,
                                     .settings = opdiff::shipped_settings("opencl")};
  return &plugin;
}
