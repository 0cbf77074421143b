// ONNX Runtime, through the C++ wrappers of its C API. It owns its memory, so it works on copies.

#include <fmt/format.h>
#include <onnxruntime_cxx_api.h>

#include <fstream>

#include "backend/model_runtime.hpp"
#include "backend/operands.hpp"
#include "backends/onnxruntime/export.hpp"
#include "contract/contracts.hpp"
#include "opdiff/copying.hpp"
#include "tensor/number.hpp"
#include "tensor/poison.hpp"
#include "tensor/text.hpp"

namespace opdiff::ort {
namespace {

namespace fs = std::filesystem;
using Tensors = std::map<std::string, Tensor>;

Ort::Value value_of(const Type& type, std::span<const std::byte> bytes) {
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value value =
      Ort::Value::CreateTensor(allocator, type.shape.data(), type.shape.size(),
                               static_cast<ONNXTensorElementDataType>(type_codes().at(type.dtype)));
  std::ranges::copy(bytes, static_cast<std::byte*>(value.GetTensorMutableRawData()));
  return value;
}

Ort::Value poisoned(const Type& type) {
  const std::size_t bits = element_count(type.shape) * format_of(type.dtype).bits;
  return value_of(type, repeated(filler(type.dtype, Filler::output_poison), (bits + 7) / 8));
}

/// All of the session's outputs that are tensors of a dtype of ours. Those with `types` start as
/// poison, since memory of its own choice may hold the right values by chance.
Tensors outputs_of(Ort::Session& session, const Tensors& inputs,
                   const std::map<std::string, Type>& types = {}) {
  std::vector<const char*> input_names;
  std::vector<Ort::Value> values;
  for (const auto& [name, tensor] : inputs) {
    input_names.push_back(name.c_str());
    values.push_back(value_of({tensor.dtype(), tensor.shape()}, to_buffer(tensor)));
  }
  const std::vector<std::string> names = session.GetOutputNames();
  std::vector<const char*> output_names;
  std::vector<Ort::Value> results;
  for (const std::string& name : names) {
    output_names.push_back(name.c_str());
    results.push_back(types.contains(name) ? poisoned(types.at(name)) : Ort::Value(nullptr));
  }
  session.Run({}, input_names.data(), values.data(), values.size(), output_names.data(),
              results.data(), names.size());
  Tensors outputs;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!results[i].IsTensor()) continue;
    const Ort::TensorTypeAndShapeInfo info = results[i].GetTensorTypeAndShapeInfo();
    for (const auto& [dtype, code] : type_codes()) {
      if (code != info.GetElementType()) continue;
      const std::span bytes(static_cast<const std::byte*>(results[i].GetTensorRawData()),
                            info.GetElementCount() * size_of(dtype));
      outputs.emplace(names[i], from_buffer(dtype, info.GetShape(), bytes));
    }
  }
  return outputs;
}

/// A model that it lacks a kernel for, or whose types or attributes it does not take.
template <class... Model>
Ort::Session session_of(const Ort::Env& env, const Ort::SessionOptions& options,
                        const Model&... model) {
  try {
    return {env, model..., options};
  } catch (const Ort::Exception& error) {
    const std::string text = first_line(error.what());
    const std::size_t type = text.find("Type '");
    if (type != std::string::npos && text.find(" of operator (") != std::string::npos) {
      const std::size_t op = text.find(" of operator (") + 14;
      throw Refusal(fmt::format("ONNX's {} takes no {}", text.substr(op, text.find(')', op) - op),
                                text.substr(type + 6, text.find('\'', type + 6) - type - 6)));
    }
    throw Refusal(text);
  }
}

class GraphSession : public CopyingExecutable {
 public:
  GraphSession(const Program& program, const Ort::Env& env, const Ort::SessionOptions& options)
      : CopyingExecutable(program, "ONNX Runtime"),
        model_(exported(program.graph).SerializeAsString()),
        session_(session_of(env, options, model_.data(), model_.size())) {}

  std::map<std::string, std::string> artifacts() const override { return {{"model.onnx", model_}}; }

 private:
  std::vector<Tensor> compute(const std::vector<Tensor>& inputs) override {
    const Graph& graph = program().graph;
    Tensors named;
    for (ValueId id = 0; id < inputs.size(); ++id) {
      if (!graph.inputs()[id].constant) named.emplace(value_name(id), inputs[id]);
    }
    std::map<std::string, Type> types;
    for (const ValueId id : graph.outputs()) types.emplace(value_name(id), graph.type(id));
    const Tensors results = outputs_of(session_, named, types);
    std::vector<Tensor> outputs;
    for (const ValueId id : graph.outputs()) outputs.push_back(results.at(value_name(id)));
    return outputs;
  }

  std::string model_;
  Ort::Session session_;
};

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = fs::temp_directory_path() / "opdiff-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw Refusal("it cannot make a temporary folder");
    path = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

/// Makes each value of the model that has one of `names` an output. Gives the nodes that make them.
std::map<std::string, std::string> expose(const fs::path& file,
                                          const std::set<std::string>& names) {
  onnx::ModelProto model;
  std::ifstream in(file, std::ios::binary);
  if (!model.ParseFromIstream(&in)) throw Refusal("its optimised model cannot be read");
  std::set<std::string> outputs;
  for (const onnx::ValueInfoProto& output : model.graph().output()) outputs.insert(output.name());
  std::map<std::string, std::string> makers;
  for (const onnx::NodeProto& node : model.graph().node()) {
    for (const std::string& name : node.output()) {
      if (!names.contains(name)) continue;
      makers[name] =
          fmt::format("'{}' ({})", node.name().empty() ? name : node.name(), node.op_type());
      if (!outputs.contains(name)) model.mutable_graph()->add_output()->set_name(name);
    }
  }
  std::ofstream out(file, std::ios::binary);
  if (!model.SerializeToOstream(&out)) throw Refusal("its optimised model cannot be written");
  return makers;
}

class Runtime : public HostBackend, public ModelRuntime {
 public:
  explicit Runtime(const BackendOptions& options) : settings_(options.settings) {
    env_.DisableTelemetryEvents();
    try {
      options_for(settings_.at("optimisation"));
    } catch (const Ort::Exception& error) {
      throw Unavailable(fmt::format("this build of it lacks the provider '{}': {}",
                                    settings_.at("provider"), first_line(error.what())));
    }
  }

  Description describe() const override {
    return {.version = Ort::GetVersionString(),
            .isa = settings_.at("provider"),
            .contract = shipped_contract("onnxruntime", settings_)};
  }

  bool set_threads(int count) override {
    threads_ = std::max(count, 1);
    return true;
  }

  Compiled compile(const Program& program) override {
    if (std::optional<Declined> why = CopyingExecutable::refusal(program)) return *why;
    try {
      return std::make_unique<GraphSession>(program, env_,
                                            options_for(settings_.at("optimisation")));
    } catch (const Refusal& refusal) {
      return Declined{refusal.what()};
    }
  }

  // To expose values first would turn fusions off. So the model runs as users run it, and the
  // optimised model then runs again, as it stands, with more outputs.
  ModelRun run_model(const fs::path& file, const Tensors& inputs,
                     const std::set<std::string>& names) override {
    const TemporaryFolder folder;
    const fs::path optimised = folder.path / "optimised.onnx";
    Ort::SessionOptions options = options_for(settings_.at("optimisation"));
    options.SetOptimizedModelFilePath(optimised.c_str());
    options.AddConfigEntry("session.optimized_model_external_initializers_file_name", "weights");
    ModelRun run{.library = "ONNX Runtime, on its own model"};
    {
      Ort::Session real = session_of(env_, options, file.c_str());
      run.values = outputs_of(real, inputs);
    }
    run.makers = expose(optimised, names);
    Ort::Session open = session_of(env_, options_for("none"), optimised.c_str());
    Tensors more = outputs_of(open, inputs);
    // Other bits would mean that these values are not those of the real run.
    const auto is_same = [&](const auto& output) {
      return std::ranges::equal(output.second.storage(), more.at(output.first).storage());
    };
    if (std::ranges::all_of(run.values, is_same)) run.values = std::move(more);
    return run;
  }

 private:
  Ort::SessionOptions options_for(const std::string& optimisation) const {
    const std::map<std::string, GraphOptimizationLevel> levels{{"all", ORT_ENABLE_ALL},
                                                               {"extended", ORT_ENABLE_EXTENDED},
                                                               {"basic", ORT_ENABLE_BASIC},
                                                               {"none", ORT_DISABLE_ALL}};
    Ort::SessionOptions options;
    options.SetGraphOptimizationLevel(levels.at(optimisation));
    options.SetIntraOpNumThreads(threads_);
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    const std::string& provider = settings_.at("provider");
    const std::map<std::string, std::string> by_name{
        {"openvino", "OpenVINO"}, {"xnnpack", "XNNPACK"}, {"webgpu", "WebGPU"}};
    if (provider == "cuda") options.AppendExecutionProvider_CUDA({});
    if (by_name.contains(provider)) options.AppendExecutionProvider(by_name.at(provider));
    // Another provider must not hand its work to the CPU's.
    if (provider != "cpu") options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
    return options;
  }

  std::map<std::string, std::string> settings_;
  Ort::Env env_{ORT_LOGGING_LEVEL_FATAL, "opdiff"};
  int threads_ = 1;
};

}  // namespace
}  // namespace opdiff::ort

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{.name = "onnxruntime",
                                     .make = opdiff::make_backend<opdiff::ort::Runtime>,
                                     .settings = opdiff::shipped_settings("onnxruntime")};
  return &plugin;
}
