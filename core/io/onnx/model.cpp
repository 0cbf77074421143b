// From protobuf's messages to a Model, and what ONNX's schemas say of an op. The schemas take
// longer to load than a small model takes to judge, so they are asked only where they are needed.

#include <onnx/checker.h>
#include <onnx/defs/function.h>
#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>

#include <fmt/ranges.h>
#include "io/onnx/messages.hpp"
#include "tensor/text.hpp"

namespace opdiff::onnx_import {
namespace {

/// Inlining may double a model with each level of functions.
constexpr double max_nodes = 1e6;

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

/// The version of ONNX's own ops that a model or a function imports, or 0.
template <class Importer>
std::int64_t opset_of(const Importer& importer) {
  for (const onnx::OperatorSetIdProto& entry : importer.opset_import()) {
    if (is_standard(entry.domain())) return entry.version();
  }
  return 0;
}

Attribute attribute_of(const onnx::AttributeProto& proto, Files& files) {
  using Proto = onnx::AttributeProto;
  switch (proto.type()) {
    case Proto::INT:
      return proto.i();
    case Proto::FLOAT:
      return double{proto.f()};
    case Proto::STRING:
      return proto.s();
    case Proto::STRINGS:
      return fmt::format("{}", fmt::join(proto.strings(), ","));
    case Proto::INTS:
      return Shape(proto.ints().begin(), proto.ints().end());
    case Proto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case Proto::TENSOR:
      return tensor_of(proto.t(), files);
    default:
      return Foreign{"the type " + Proto::AttributeType_Name(proto.type())};
  }
}

Operation operation_of(onnx::NodeProto node, int opset, Files& files) {
  Operation operation{
      .type = is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type(),
      .opset = opset,
      .inputs = {node.input().begin(), node.input().end()},
      .outputs = {node.output().begin(), node.output().end()}};
  operation.label = node.name().empty() && node.output_size() > 0
                        ? fmt::format("the {} that makes '{}'", operation.type, node.output(0))
                        : fmt::format("'{}' ({})", node.name(), operation.type);
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    about(fmt::format("{}: attribute '{}'", operation.label, attribute.name()), [&] {
      require(operation.attributes.emplace(attribute.name(), attribute_of(attribute, files)).second,
              "it is given twice");
    });
  }
  if (is_standard(node.domain())) node.clear_domain();
  if (operation.type != "Constant")
    operation.proto = std::make_shared<onnx::NodeProto>(std::move(node));
  return operation;
}

Port port_of(const onnx::ValueInfoProto& value) {
  if (!value.type().has_tensor_type())
    return {value.name(), Foreign{"a sequence, a map or another type that is no tensor"}};
  const onnx::TypeProto::Tensor& tensor = value.type().tensor_type();
  Port port{value.name(), dtype_of(tensor.elem_type())};
  if (!tensor.has_shape()) return port;
  port.dimensions.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    // Some exporters write -1 for a size that is not known.
    if (dimension.has_dim_value() && dimension.dim_value() >= 0) {
      port.dimensions->emplace_back(dimension.dim_value());
    } else {
      port.dimensions->emplace_back(dimension.dim_param());
    }
  }
  return port;
}

/// How many nodes these are once the model's functions, which have no cycle, are inlined.
template <class Nodes>
double inlined_count(const Nodes& nodes, const onnx::ModelProto& model,
                     std::map<const onnx::FunctionProto*, double>& counts) {
  double count = nodes.size();
  for (const onnx::NodeProto& node : nodes) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) count += inlined_count(attribute.g().node(), model, counts);
    }
    for (const onnx::FunctionProto& function : model.functions()) {
      if (function.name() != node.op_type() || function.domain() != node.domain()) continue;
      if (counts.try_emplace(&function).second)
        counts[&function] = inlined_count(function.node(), model, counts);
      count += counts[&function];
    }
  }
  return count;
}

void inline_functions(onnx::ModelProto& model) {
  onnx::checker::check_function_call_cycles(model);
  std::map<const onnx::FunctionProto*, double> counts;
  require(inlined_count(model.graph().node(), model, counts) <= max_nodes,
          "with its functions inlined it has more than {:.0f} nodes", max_nodes);
  onnx::inliner::InlineLocalFunctions(model);
}

const onnx::OpSchema* schema_of(const Operation& operation, int opset) {
  return onnx::OpSchemaRegistry::Schema(operation.type, opset);
}

/// The newest of `versions` that `opset` has, or else the oldest: an op may have been given its
/// definition in a later opset than its own.
int nearest(const std::vector<int>& versions, int opset) {
  require(!versions.empty(), "ONNX has no definition of it in opset {}", opset);
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? *later : *(later - 1);
}

}  // namespace

Model read_model(const std::filesystem::path& file) {
  onnx::ModelProto proto;
  parse(file, proto, "an ONNX model");
  require(proto.has_graph() && proto.opset_import_size() > 0 && proto.graph().output_size() > 0,
          "it is cut short, or is not an ONNX model: it lacks a graph, an output or an opset");
  if (proto.functions_size() > 0) inline_functions(proto);
  const std::int64_t opset = opset_of(proto);
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  require(opset >= 0 && opset <= newest, "its opset is {}, and this build of ONNX knows up to {}",
          opset, newest);

  onnx::GraphProto& graph = *proto.mutable_graph();
  Model model{{file}};
  for (const auto& value : graph.input()) model.inputs.push_back(port_of(value));
  for (const auto& value : graph.output()) model.outputs.push_back(port_of(value));
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
    about(fmt::format("initializer '{}'", tensor.name()), [&] {
      require(model.initializers.emplace(tensor.name(), tensor_of(tensor, model.files)).second,
              "it is given twice");
    });
    const std::unique_ptr<std::string> freed(tensor.release_raw_data());
  }
  for (const auto& sparse : graph.sparse_initializer()) {
    model.initializers.emplace(sparse.values().name(), Foreign{"a sparse initializer"});
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    model.operations.push_back(operation_of(std::move(node), static_cast<int>(opset), model.files));
  }
  return model;
}

bool is_unchanged_since(const Operation& operation) {
  const onnx::OpSchema* schema = schema_of(operation, operation.opset);
  return schema != nullptr && schema == schema_of(operation, oldest_opset);
}

bool has_attribute(const Operation& operation, const std::string& name) {
  const onnx::OpSchema* schema = schema_of(operation, operation.opset);
  return schema != nullptr && schema->attributes().contains(name);
}

std::vector<Operation> definition_of(const Operation& operation,
                                     const std::vector<std::optional<Type>>& inputs) {
  const onnx::OpSchema* schema = schema_of(operation, operation.opset);
  require(schema != nullptr, "opset {} does not have it", operation.opset);
  schema->Verify(*operation.proto);
  onnx::FunctionProto function;
  if (schema->HasContextDependentFunction()) {
    std::vector<onnx::TypeProto> types(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      onnx::TypeProto::Tensor& tensor = *types[i].mutable_tensor_type();
      tensor.set_elem_type(code_of(inputs[i]->dtype));
      onnx::TensorShapeProto& shape = *tensor.mutable_shape();
      for (const std::int64_t size : inputs[i]->shape) shape.add_dim()->set_dim_value(size);
    }
    const int version =
        nearest(schema->context_dependent_function_opset_versions(), operation.opset);
    require(schema->BuildContextDependentFunction(
                onnx::FunctionBodyBuildContextImpl(*operation.proto, types), function, version),
            "ONNX has no definition of it for these inputs and attributes");
  } else {
    function = *schema->GetFunction(nearest(schema->function_opset_versions(), operation.opset));
  }
  // The prefix keeps the definition's own values apart from the model's.
  const auto named = std::ranges::find_if_not(operation.outputs, &std::string::empty);
  onnx::GraphProto graph;
  onnx::FunctionExpandHelper(*operation.proto, function, graph, "/" + *named + "/");
  const int opset = static_cast<int>(opset_of(function));
  std::vector<Operation> operations;
  Files none;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    // The helper gives a name to an input that is left out, and a blank to an absent attribute.
    const onnx::NodeProto& written = function.node(static_cast<int>(operations.size()));
    for (int i = 0; i < node.input_size(); ++i) {
      if (written.input(i).empty()) node.set_input(i, "");
    }
    for (int i = node.attribute_size(); i-- > 0;) {
      if (!node.attribute(i).has_type()) node.mutable_attribute()->DeleteSubrange(i, 1);
    }
    operations.push_back(operation_of(std::move(node), opset > 0 ? opset : operation.opset, none));
  }
  return operations;
}

}  // namespace opdiff::onnx_import
