// ggml through its backend interface, on any of its devices. A program is one node.

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include "backends/ggml/ops.hpp"
#include "contract/contracts.hpp"

namespace opdiff::ggml {
namespace {

constexpr std::size_t most_tensors = 32;

ggml_context_ptr new_context(std::size_t bytes) {
  ggml_context_ptr context(ggml_init({bytes, nullptr, true}));
  if (!context) throw std::bad_alloc();
  return context;
}

/// ggml reads and writes memory only through a tensor, so this one spans it.
struct DeviceBuffer : Buffer {
  DeviceBuffer(ggml_backend* backend, std::size_t size)
      : context(new_context(ggml_tensor_overhead())),
        bytes(ggml_new_tensor_1d(context.get(), GGML_TYPE_I8, static_cast<std::int64_t>(size))),
        memory(ggml_backend_alloc_ctx_tensors(context.get(), backend)) {
    if (!memory) throw std::bad_alloc();
  }

  ggml_context_ptr context;
  ggml_tensor* bytes;
  ggml_backend_buffer_ptr memory;
};

ggml_tensor* bytes_of(Buffer& buffer) { return dynamic_cast<DeviceBuffer&>(buffer).bytes; }

/// With the strides as they are.
ggml_tensor* tensor_like(ggml_context* context, const TensorRef& x) {
  only_if(x.rank() <= GGML_MAX_DIMS, "it has four axes");
  only_if(x.count() > 0, "it skips empty tensors");
  only_if(std::ranges::all_of(x.layout.strides, [](std::int64_t stride) { return stride > 0; }),
          "its strides are positive");
  const std::optional<ggml_type> type = type_of(x.dtype);
  if (!type) return nullptr;
  Shape sizes(x.shape().rbegin(), x.shape().rend());
  sizes.resize(GGML_MAX_DIMS, 1);
  ggml_tensor* tensor = ggml_new_tensor(context, *type, GGML_MAX_DIMS, sizes.data());
  for (std::int64_t axis = 0; axis < GGML_MAX_DIMS; ++axis) {
    const bool is_own = axis < x.rank() && sizes[axis] > 1;
    tensor->nb[axis] = is_own     ? x.layout.strides[x.rank() - 1 - axis] * size_of(x.dtype)
                       : axis > 0 ? tensor->nb[axis - 1] * sizes[axis - 1]
                                  : size_of(x.dtype);
  }
  return tensor;
}

/// ggml's graph of a node, with no memory yet.
struct NodeGraph {
  NodeGraph(const Node& node, const std::vector<TensorRef>& tensors)
      : context(new_context((most_tensors * ggml_tensor_overhead()) +
                            ggml_graph_overhead_custom(most_tensors, false))),
        call{context.get(), node, tensors} {
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      call.in.push_back(tensor_like(context.get(), tensors[i]));
    tensor_like(context.get(), tensors.back());
    result = builders().at(node.name())(call);
    graph = ggml_new_graph_custom(context.get(), most_tensors, false);
    ggml_build_forward_expand(graph, result);
  }

  ggml_context_ptr context;
  Call call;
  ggml_tensor* result = nullptr;
  ggml_cgraph* graph = nullptr;
};

class NodeCall : public Executable {
 public:
  NodeCall(ggml_backend* backend, const Program& program)
      : backend_(backend), node_(program.graph.nodes()[0]), tensors_(tensors_of_node(program)) {
    only_if(node_.outputs.size() == 1 && node_.inputs.size() <= 8 && !tensors_.empty() &&
                tensors_.back().layout.is_dense(),
            "its result is contiguous");
    const NodeGraph built(node_, tensors_);
    for (int n = 0; n < ggml_graph_n_nodes(built.graph); ++n) {
      const ggml_tensor* step = ggml_graph_node(built.graph, n);
      only_if(ggml_backend_supports_op(backend, step), "the device does not support it");
      library_ += std::string(" ") + ggml_op_desc(step);
    }
    if (built.call.blocks != nullptr)
      library_ += std::string(" on a copy in ") + ggml_type_name(built.call.blocks->type);
    const bool is_in_place =
        std::ranges::count(tensors_, tensors_.back().buffer, &TensorRef::buffer) > 1;
    only_if(!is_in_place ||
                (ggml_graph_n_nodes(built.graph) == 1 && built.result->src[0] == built.call.in[0] &&
                 tensors_[0].buffer == tensors_.back().buffer),
            "only its first operand can be overwritten");
  }

  void run(std::span<Buffer* const> buffers) override {
    const NodeGraph built(node_, tensors_);
    const auto place = [&](ggml_tensor* tensor, const TensorRef& x) {
      const ggml_tensor* bytes = bytes_of(*buffers[x.buffer]);
      if (tensor != nullptr)
        check(ggml_backend_tensor_alloc(bytes->buffer, tensor,
                                        static_cast<char*>(bytes->data) + x.offset_in_bytes()));
    };
    for (std::size_t i = 0; i < built.call.in.size(); ++i) place(built.call.in[i], tensors_[i]);
    place(built.result, tensors_.back());
    const ggml_backend_buffer_ptr others(
        ggml_backend_alloc_ctx_tensors(built.context.get(), backend_));
    if (built.call.blocks != nullptr) {
      const std::vector<std::byte> blocks = blocks_of(rows_of(1, buffers), rows_of(3, buffers));
      ggml_backend_tensor_set(built.call.blocks, blocks.data(), 0, blocks.size());
    }
    check(ggml_backend_graph_compute(backend_, built.graph));
  }

  std::string library() const override { return library_; }

 private:
  static void check(ggml_status status) {
    if (status != GGML_STATUS_SUCCESS) throw std::runtime_error(ggml_status_to_string(status));
  }

  /// The weights' codes or scales, with the axis that is summed last.
  Tensor rows_of(std::size_t operand, std::span<Buffer* const> buffers) const {
    const TensorRef& x = tensors_[operand];
    std::vector<std::byte> bytes(buffer_size(x.dtype, x.layout.offset + x.count()));
    ggml_backend_tensor_get(bytes_of(*buffers[x.buffer]), bytes.data(), 0, bytes.size());
    const Tensor all = from_buffer(x.dtype, {x.layout.offset + x.count()}, bytes);
    const bool has_rows = node_.attributes.integer("transpose_b") != 0;
    return gathered(x.dtype, all.storage().data(),
                    has_rows ? x.layout : x.layout.transposed({1, 0}));
  }

  ggml_backend* backend_;
  Node node_;
  std::vector<TensorRef> tensors_;
  std::string library_ = "ggml";
};

class Ggml : public Backend {
 public:
  explicit Ggml(const BackendOptions& options) {
    // Otherwise a failed assertion starts a debugger.
    setenv("GGML_NO_BACKTRACE", "1", 0);
    ggml_backend_load_all();
    std::vector<ggml_backend_dev_t> devices;
    for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i)
      devices.push_back(ggml_backend_dev_get(i));
    std::ranges::stable_partition(devices, [](ggml_backend_dev_t device) {
      return ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
    });
    if (options.device >= std::ssize(devices)) throw Unavailable("it has no such device");
    backend_.reset(ggml_backend_dev_init(devices[options.device], nullptr));
    if (!backend_) throw Unavailable("its device does not start");
    description_ = {.version = ggml_version(),
                    .isa = ggml_backend_dev_name(devices[options.device]),
                    .devices = {},
                    .device = options.device,
                    .contract = shipped_contract("ggml")};
    for (ggml_backend_dev_t device : devices)
      description_.devices.emplace_back(ggml_backend_dev_name(device));
    set_threads(0);
  }

  Description describe() const override { return description_; }
  std::unique_ptr<Buffer> allocate(int, std::size_t bytes) override {
    return std::make_unique<DeviceBuffer>(backend_.get(), bytes);
  }
  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    ggml_backend_tensor_set(bytes_of(to), bytes.data(), offset, bytes.size());
  }
  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    ggml_backend_tensor_get(bytes_of(from), bytes.data(), offset, bytes.size());
  }

  bool set_threads(int count) override {
    ggml_backend_reg_t registry =
        ggml_backend_dev_backend_reg(ggml_backend_get_device(backend_.get()));
    const auto set = reinterpret_cast<ggml_backend_set_n_threads_t>(
        ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads"));
    if (set != nullptr) set(backend_.get(), std::max(count, 1));
    return set != nullptr;
  }

  Compiled compile(const Program& program) override {
    if (program.graph.nodes().size() != 1) return Declined{"it gets one node at a time"};
    const std::string& op = program.graph.nodes()[0].name();
    if (!builders().contains(op)) return Declined{"it has no " + op};
    try {
      return std::make_unique<NodeCall>(backend_.get(), program);
    } catch (const Refusal& refusal) {
      return Declined{op + ": " + refusal.what()};
    }
  }

 private:
  ggml_backend_ptr backend_;
  Description description_;
};

}  // namespace
}  // namespace opdiff::ggml

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{.name = "ggml",
                                     .make = opdiff::make_backend<opdiff::ggml::Ggml>};
  return &plugin;
}
