// A kernel is checked as a backend that takes the kernel's own graph, and nothing else.

#include <algorithm>

#include "api/checking.hpp"
#include "api/kernel_data.hpp"
#include "backend/operands.hpp"
#include "tensor/text.hpp"
#include "trial/recipe.hpp"

namespace opdiff {
namespace {

bool same_graph(const Graph& a, const Graph& b) {
  const auto same = [](const Node& x, const Node& y) {
    return x.op == y.op && x.inputs == y.inputs && x.attributes.entries() == y.attributes.entries();
  };
  return a.types() == b.types() && a.outputs() == b.outputs() &&
         std::ranges::equal(a.nodes(), b.nodes(), same);
}

class KernelCall : public Executable {
 public:
  KernelCall(const KernelData& kernel, std::size_t inputs, Program program, Backend& memory)
      : kernel_(kernel), inputs_(inputs), program_(std::move(program)), memory_(memory) {}

  void run(std::span<Buffer* const> buffers) override {
    const Graph& graph = program_.graph;
    std::vector<TensorView> views;
    for (ValueId id = 0; id < program_.inputs.size(); ++id) {
      if (!graph.inputs()[id].constant) views.push_back(view(id, program_.inputs[id], buffers));
    }
    const std::size_t upstream = views.size() - inputs_;
    for (std::size_t i = 0; i < program_.outputs.size(); ++i)
      views.push_back(view(graph.outputs()[i], program_.outputs[i], buffers));
    // A graph with gradients has the upstream ones before the outputs.
    const auto first = views.begin();
    std::rotate(first + inputs_, first + inputs_ + upstream,
                first + upstream + kernel_.forward.views);
    call(kernel_.forward, views);
    if (upstream > 0) call(kernel_.backward, views);
  }

 private:
  TensorView view(ValueId id, const Argument& argument, std::span<Buffer* const> buffers) const {
    const Layout& layout = argument.layout;
    TensorView made{program_.graph.type(id).dtype, layout.shape, layout.strides, nullptr,
                    layout.offset};
    // Only a kernel that takes any strides meets odd ones on axes of size 1.
    if (kernel_.layouts <= Layouts::rows && layout.is_dense())
      made.strides = Layout::dense(layout.shape).strides;
    Buffer& buffer = *buffers[argument.buffer];
    auto* native = dynamic_cast<NativeBuffer*>(&buffer);
    made.buffer = native != nullptr ? native->handle() : HostBackend::memory(buffer).data();
    if (native != nullptr) made.queue = native->queue();
    return made;
  }

  void call(const KernelData::Call& pass, const std::vector<TensorView>& views) const {
    // Another dtype than the first may leave the graph with fewer gradients.
    require(pass.views <= views.size(), "in this dtype, the graph has only {} tensors",
            views.size());
    pass.run(views);
    // On CUDA this also waits for every stream, so the kernel may have used one of its own.
    require(memory_.healthy(), "the kernel left {} with an error", kernel_.memory);
  }

  const KernelData& kernel_;
  std::size_t inputs_;
  Program program_;
  Backend& memory_;
};

class HostMemory : public HostBackend {
  Description describe() const override { return {}; }
  Compiled compile(const Program&) override { return Declined{}; }
};

class KernelBackend : public Backend {
 public:
  KernelBackend(const KernelData& kernel, const Trial& trial, Backend& memory)
      : kernel_(kernel), trial_(trial), memory_(memory) {}

  Description describe() const override {
    Description description = memory_.describe();
    description.contract = kernel_.contract;
    return description;
  }
  std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) override {
    return memory_.allocate(device, bytes);
  }
  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    memory_.write(to, offset, bytes);
  }
  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    memory_.read(from, offset, bytes);
  }
  std::optional<std::size_t> free_memory(int device) override {
    return memory_.free_memory(device);
  }
  bool healthy() override { return memory_.healthy(); }

  Compiled compile(const Program& program) override {
    if (!same_graph(program.graph, trial_.graph) &&
        !(trial_.twin && same_graph(program.graph, trial_.twin->graph))) {
      return Declined{"the kernel computes its whole graph, and no part of it"};
    }
    return std::make_unique<KernelCall>(kernel_, kernel_.what.data().least_inputs, program,
                                        memory_);
  }

 private:
  const KernelData& kernel_;
  const Trial& trial_;
  Backend& memory_;
};

bool takes(const KernelData& kernel, const Trial& trial) {
  const auto fits = [&](const Placement& p) { return is_among(kernel.layouts, p.layout); };
  // Its backward pass writes every gradient, so a trial that asks for one alone is not for it.
  const bool passes =
      !has_tag(trial.tags, "grad") || (kernel.backward.run && !trial.omits_gradients);
  return passes && !has_tag(trial.tags, "device") && !has_tag(trial.tags, "threads") &&
         (kernel.in_place || !has_tag(trial.tags, "inplace")) &&
         std::ranges::all_of(trial.inputs, fits) && std::ranges::all_of(trial.outputs, fits) &&
         (!trial.twin || takes(kernel, *trial.twin));
}

/// Whether it has the case's first dtype, and one of its fills: every case also gets `normal`.
bool is_of(const CaseData& data, const Trial& trial) {
  return trial.id.dtype() == to_string(data.dtypes[0]) &&
         std::ranges::count(data.fills, trial.id.fill(), &Fill::name) > 0;
}

void check_parts(const KernelData& kernel, const CaseData& data) {
  for (const auto& [input, pin] : kernel.what.data().pins) {
    require(input < data.least_inputs, "the kernel '{}' has no input {} to pin: they count from 0",
            data.name, input);
  }
  TrialMaker maker(data, nullptr, 0);
  const auto tensors_of = [&](bool gradient) -> std::size_t {
    const Graph* graph = maker.graph({data.shapes[0], data.dtypes[0], Fill::normal, gradient});
    require(graph != nullptr, "the kernel '{}' has a backward pass, but no gradient", data.name);
    const auto is_variable = [](const Graph::Input& x) { return !x.constant; };
    return std::ranges::count_if(graph->inputs(), is_variable) + graph->outputs().size();
  };
  require(kernel.forward.views == tensors_of(false),
          "the kernel '{}' takes {} views, and should take {}: each input, then each output",
          data.name, kernel.forward.views, tensors_of(false));
  if (!kernel.backward.run) return;
  require(kernel.backward.views == tensors_of(true),
          "the backward pass of '{}' takes {} views, and should take {}: the inputs, the outputs, "
          "the outputs' gradients, then the inputs' gradients",
          data.name, kernel.backward.views, tensors_of(true));
}

}  // namespace

Kernel::Kernel(const Case& what, Call forward)
    : data_(std::make_unique<KernelData>(KernelData{what, std::move(forward)})) {
  dtypes({DType::f32});
}

Kernel::Kernel(const Kernel& other) : data_(std::make_unique<KernelData>(*other.data_)) {}
Kernel::~Kernel() = default;

Kernel& Kernel::operator=(const Kernel& other) {
  if (this != &other) *data_ = *other.data_;
  return *this;
}

Kernel& Kernel::set_backward(Call call) {
  data_->backward = std::move(call);
  return *this;
}

Kernel& Kernel::dtypes(std::vector<DType> list) {
  data_->what.dtypes(std::move(list));
  return *this;
}

Kernel& Kernel::layouts(Layouts taken) {
  data_->layouts = taken;
  return *this;
}

Kernel& Kernel::in_place() {
  data_->in_place = true;
  return *this;
}

Kernel& Kernel::on(std::string backend) {
  data_->memory = std::move(backend);
  return *this;
}

Kernel& Kernel::contract(Contract promised) {
  data_->contract = std::move(promised);
  return *this;
}

Kernel& Kernel::shapes(const ShapeList& list) {
  const CaseData& data = data_->what.data();
  for (const Shapes& shapes : list) {
    require(!shapes.empty() && shapes.size() <= data.least_inputs,
            "the kernel '{}' has {} inputs, and was given {} shapes for one trial", data.name,
            data.least_inputs, shapes.size());
  }
  data_->what.shapes(list);
  return *this;
}

Kernel& Kernel::fills(std::vector<Fill> list) {
  data_->what.fills(std::move(list));
  data_->has_own_fills = true;
  return *this;
}

Kernel& Kernel::pin(std::size_t input, DType dtype) {
  data_->what.pin(input, dtype);
  return *this;
}

Kernel& Kernel::pin(std::size_t input, const Fill& fill) {
  data_->what.pin(input, fill);
  return *this;
}

CheckResult Kernel::check(const CheckOptions& options) const {
  CaseData data = completed_case(*data_);
  check_parts(*data_, data);
  return collect(data_->memory, options.seed, [&](std::vector<TrialResult>& results) {
    Pool pool;
    HostMemory host;
    Backend& memory = data_->memory.empty() ? host : pool.get(data_->memory);
    // A case only samples the dtypes after its first, so each has a turn at being the first.
    for (std::size_t turn = 0; turn < data.dtypes.size(); ++turn) {
      Cases cases;
      cases.add(data);
      for_each_trial(cases, "", options, [&](const Trial& trial) {
        if (!is_of(data, trial) || !takes(*data_, trial) || !memory.healthy()) return;
        KernelBackend backend(*data_, trial, memory);
        results.push_back(run_plainly(trial, data.name, TestedBackend(backend)));
      });
      std::ranges::rotate(data.dtypes, data.dtypes.begin() + 1);
    }
  });
}

}  // namespace opdiff
