#include "backends/onnxruntime/export.hpp"

#include <onnx/defs/attr_proto_util.h>

#include <cmath>
#include <functional>

#include "backend/operands.hpp"

namespace opdiff::ort {
namespace {

constexpr int opset = 21;
constexpr int ir_version = 10;

using Names = std::vector<std::string>;
using Settings = std::vector<onnx::AttributeProto>;
using onnx::MakeAttribute;

void only_if(bool condition, const std::string& reason) {
  if (!condition) throw Refusal(reason);
}

std::int64_t code_of(DType dtype) {
  only_if(type_codes().contains(dtype), "it has no " + std::string(to_string(dtype)));
  return type_codes().at(dtype);
}

void add_initializer(onnx::GraphProto& graph, const std::string& name, const Tensor& tensor) {
  onnx::TensorProto& proto = *graph.add_initializer();
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(code_of(tensor.dtype())));
  for (const std::int64_t size : tensor.shape()) proto.add_dims(size);
  const std::vector<std::byte> bytes = to_buffer(tensor);
  proto.set_raw_data(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

/// Writes the ONNX nodes of one of ours.
struct Writer {
  onnx::GraphProto& proto;
  const Graph& graph;
  const Node& node;
  Names in;

  const Type& type(std::size_t operand = 0) const { return graph.type(node.inputs[operand]); }
  const Type& result() const { return graph.type(node.outputs[0]); }
  std::int64_t integer(const char* name) const { return node.attributes.integer(name); }
  const Shape& integers(const char* name) const { return node.attributes.integers(name); }

  /// One of the node's attributes, under ONNX's name.
  onnx::AttributeProto as(const char* theirs, const char* ours) const {
    const auto made = [&]<class T>(const T& value) {
      if constexpr (std::is_same_v<T, double>) {
        only_if(type().dtype != DType::f64 || static_cast<float>(value) == value,
                "ONNX's attributes are f32");
        return MakeAttribute(theirs, static_cast<float>(value));
      } else {
        return MakeAttribute(theirs, value);
      }
    };
    return std::visit(made, node.attributes.entries().at(ours));
  }

  std::string constant(DType dtype, const Shape& shape, const std::vector<double>& values) const {
    std::string name = "c" + std::to_string(proto.initializer_size());
    add_initializer(proto, name, Tensor(dtype, shape, values));
    return name;
  }
  std::string list(const Shape& values) const {
    return constant(DType::i64, {std::ssize(values)}, {values.begin(), values.end()});
  }
  std::string number(const char* attribute) const {
    return constant(type().dtype, {}, {node.attributes.real(attribute)});
  }

  /// Gives the name of its first result. The node's own results are those of the last calls.
  std::string add(const std::string& op, const Names& inputs, const Settings& settings = {},
                  int results = 1) const {
    onnx::NodeProto& made = *proto.add_node();
    made.set_op_type(op);
    for (const std::string& name : inputs) made.add_input(name);
    for (const onnx::AttributeProto& setting : settings) *made.add_attribute() = setting;
    for (int i = 0; i < results; ++i)
      made.add_output("t" + std::to_string(proto.node_size()) + "_" + std::to_string(i));
    return made.output(0);
  }
  std::string cast(const std::string& x, DType dtype) const {
    return add("Cast", {x}, {MakeAttribute("to", code_of(dtype))});
  }
};

/// Gives the names of the node's results.
using Rule = std::function<Names(const Writer&)>;

Rule same(const std::string& op, const std::map<const char*, const char*>& attributes = {}) {
  return [=](const Writer& w) {
    Settings settings;
    for (const auto& [theirs, ours] : attributes) settings.push_back(w.as(theirs, ours));
    return Names{w.add(op, w.in, settings)};
  };
}

Rule with(const std::string& op, const onnx::AttributeProto& setting) {
  return [=](const Writer& w) { return Names{w.add(op, w.in, {setting})}; };
}

/// An integer divided by zero would end the process.
Rule on_floats(const Rule& rule) {
  return [=](const Writer& w) {
    only_if(is_float(w.type().dtype), "it traps on an integer divided by zero");
    return rule(w);
  };
}

Rule reduction(const std::string& op) {
  return [=](const Writer& w) {
    only_if(op != "ReduceMean" || element_count(w.type().shape) > 0,
            "ONNX leaves the mean of nothing undefined");
    return Names{w.add(
        op, {w.in[0], w.list(w.integers("axes"))},
        {w.as("keepdims", "keep_dims"), MakeAttribute("noop_with_empty_axes", std::int64_t{1})})};
  };
}

Rule arg_extremum(const std::string& op) {
  return [=](const Writer& w) {
    return Names{
        w.add(op, w.in, {w.as("axis", "axis"), MakeAttribute("keepdims", std::int64_t{0})})};
  };
}

Rule triangle(std::int64_t upper) {
  return [=](const Writer& w) {
    const std::string k = w.constant(DType::i64, {}, {w.node.attributes.real("diagonal")});
    return Names{w.add("Trilu", {w.in[0], k}, {MakeAttribute("upper", upper)})};
  };
}

Rule window(const std::string& op, const std::map<const char*, const char*>& attributes) {
  return [=](const Writer& w) {
    only_if(w.type().shape.size() == w.integers("stride").size() + 2,
            "a window has no channels after its axes");
    const Attributes::Map& all = w.node.attributes.entries();
    const bool is_explicit = !all.contains("mode") || w.node.attributes.text("mode") == "explicit";
    for (std::size_t i = 0; all.contains("output_padding") && i + 2 < w.type().shape.size(); ++i) {
      only_if(w.integers("output_padding")[i] <
                  std::max(w.integers("stride")[i], w.integers("dilation")[i]),
              "ONNX's output padding is below the stride or the dilation");
    }
    only_if(is_explicit, "its padding is given as numbers");
    Settings settings{w.as("strides", "stride"), w.as("dilations", "dilation"),
                      w.as("pads", "padding")};
    for (const auto& [theirs, ours] : attributes) settings.push_back(w.as(theirs, ours));
    return Names{w.add(op, w.in, settings)};
  };
}

Names gemm(const Writer& w) {
  only_if(w.type().shape.size() == 2 && w.type(1).shape.size() == 2, "Gemm takes two matrices");
  if (is_float(w.type().dtype)) {
    only_if(w.result().dtype == w.type().dtype, "Gemm has one dtype");
    return {w.add("Gemm", w.in, {w.as("transA", "transpose_a"), w.as("transB", "transpose_b")})};
  }
  only_if(w.result().dtype == DType::i32, "MatMulInteger gives i32");
  const auto operand = [&](int i, const char* flag) {
    return w.integer(flag) != 0 ? w.add("Transpose", {w.in[i]}) : w.in[i];
  };
  const std::string y =
      w.add("MatMulInteger", {operand(0, "transpose_a"), operand(1, "transpose_b")});
  return {w.in.size() > 2 ? w.add("Add", {y, w.in[2]}) : y};
}

/// LayerNormalization gives no variance, so the statistics are nodes of their own.
Names layer_norm(const Writer& w) {
  only_if(w.integer("axis") == w.integer("parameter_axis"), "its parameters span its axes");
  const std::string x = w.cast(w.in[0], w.graph.type(w.node.outputs[1]).dtype);
  const std::string axes = w.list(axis_range(w.integer("axis"), std::ssize(w.type().shape)));
  const Settings flat{MakeAttribute("keepdims", std::int64_t{0})};
  const std::string centred = w.add("Sub", {x, w.add("ReduceMean", {x, axes})});
  return {w.add("LayerNormalization", w.in, {w.as("axis", "axis"), w.as("epsilon", "epsilon")}),
          w.add("ReduceMean", {x, axes}, flat),
          w.add("ReduceMean", {w.add("Mul", {centred, centred}), axes}, flat)};
}

Names slice(const Writer& w) {
  const Shape& starts = w.integers("start");
  const Shape steps = w.integers("step").empty() ? Shape(starts.size(), 1) : w.integers("step");
  Shape ends;
  for (std::size_t axis = 0; axis < starts.size(); ++axis) {
    const std::int64_t end = starts[axis] + (steps[axis] * w.integers("size")[axis]);
    ends.push_back(end < 0 ? -w.type().shape[axis] - 1 : end);
  }
  only_if(!starts.empty() && element_count(w.result().shape) > 0, "the slice is empty");
  return {w.add("Slice", {w.in[0], w.list(starts), w.list(ends),
                          w.list(axis_range(0, std::ssize(starts))), w.list(steps)})};
}

Names topk(const Writer& w) {
  const std::int64_t k = w.result().shape[w.integer("axis")];
  const std::string values = w.add("TopK", {w.in[0], w.list({k})},
                                   {w.as("axis", "axis"), w.as("largest", "descending")}, 2);
  return {values, w.proto.node().rbegin()->output(1)};
}

Names cast(const Writer& w) {
  Settings settings{MakeAttribute("to", code_of(w.result().dtype))};
  if (size_of(w.result().dtype) == 1 && is_float(w.result().dtype))
    settings.push_back(MakeAttribute("saturate", std::int64_t{0}));
  return {w.add("Cast", w.in, settings)};
}

std::map<std::string, Rule> all_rules() {
  const std::map<const char*, const char*> along{{"axis", "axis"}};
  std::map<std::string, Rule> rules{
      {"div", on_floats(same("Div"))},
      {"truncate_mod", on_floats(with("Mod", MakeAttribute("fmod", std::int64_t{1})))},
      {"maximum", same("Max")},
      {"minimum", same("Min")},
      {"less_equal", same("LessOrEqual")},
      {"greater_equal", same("GreaterOrEqual")},
      {"not_equal", [](auto& w) { return Names{w.add("Not", {w.add("Equal", w.in)})}; }},
      {"logical_and", same("And")},
      {"logical_or", same("Or")},
      {"logical_xor", same("Xor")},
      {"logical_not", same("Not")},
      {"bitwise_and", same("BitwiseAnd")},
      {"bitwise_or", same("BitwiseOr")},
      {"bitwise_xor", same("BitwiseXor")},
      {"bitwise_not", same("BitwiseNot")},
      {"select", same("Where")},
      {"add_n", same("Sum")},
      {"cast", cast},
      {"gelu_tanh", with("Gelu", MakeAttribute("approximate", std::string("tanh")))},
      {"silu", [](auto& w) { return Names{w.add("Mul", {w.in[0], w.add("Sigmoid", w.in)})}; }},
      {"hard_swish", same("HardSwish")},
      {"hard_sigmoid", same("HardSigmoid", {{"alpha", "alpha"}, {"beta", "beta"}})},
      {"leaky_relu", same("LeakyRelu", {{"alpha", "alpha"}})},
      {"elu", same("Elu", {{"alpha", "alpha"}})},
      {"selu", same("Selu", {{"alpha", "alpha"}, {"gamma", "scale"}})},
      {"clamp",
       [](auto& w) { return Names{w.add("Clip", {w.in[0], w.number("min"), w.number("max")})}; }},
      {"sum", reduction("ReduceSum")},
      {"mean", reduction("ReduceMean")},
      {"prod", reduction("ReduceProd")},
      {"max", reduction("ReduceMax")},
      {"min", reduction("ReduceMin")},
      {"logsumexp", reduction("ReduceLogSumExp")},
      {"argmax", arg_extremum("ArgMax")},
      {"argmin", arg_extremum("ArgMin")},
      {"cumsum",
       [](auto& w) {
         return Names{w.add(
             "CumSum", {w.in[0], w.constant(DType::i64, {}, {w.node.attributes.real("axis")})})};
       }},
      {"sort", topk},
      {"topk", topk},
      {"softmax", same("Softmax", along)},
      {"log_softmax", same("LogSoftmax", along)},
      {"matmul", same("MatMul")},
      {"gemm", gemm},
      {"layer_norm", layer_norm},
      {"batch_norm_inference",
       [](auto& w) {
         only_if(w.integers("channel_axes") == Shape{1}, "its channels are axis 1");
         return Names{w.add("BatchNormalization", w.in, {w.as("epsilon", "epsilon")})};
       }},
      {"max_pool", window("MaxPool", {{"kernel_shape", "kernel"}, {"ceil_mode", "ceil_mode"}})},
      {"avg_pool", window("AveragePool", {{"kernel_shape", "kernel"},
                                          {"ceil_mode", "ceil_mode"},
                                          {"count_include_pad", "count_padding"}})},
      {"reshape",
       [](auto& w) {
         return Names{w.add("Reshape", {w.in[0], w.list(w.result().shape)},
                            {MakeAttribute("allowzero", std::int64_t{1})})};
       }},
      {"transpose",
       [](auto& w) {
         return Names{w.integers("order").empty()
                          ? w.add("Identity", w.in)
                          : w.add("Transpose", w.in, {w.as("perm", "order")})};
       }},
      {"broadcast",
       [](auto& w) { return Names{w.add("Expand", {w.in[0], w.list(w.result().shape)})}; }},
      {"concat", same("Concat", along)},
      {"gather", same("Gather", along)},
      {"slice", slice},
      {"pad",
       [](auto& w) {
         only_if(!w.type().shape.empty(), "a scalar has no axis");
         return Names{
             w.add("Pad", {w.in[0], w.list(concatenated(w.integers("before"), w.integers("after"))),
                           w.number("value")})};
       }},
      {"tril", triangle(0)},
      {"triu", triangle(1)},
  };
  for (std::string op :
       {"abs",   "neg",   "exp",  "log",   "sqrt", "reciprocal", "erf",     "sin",      "cos",
        "tan",   "asin",  "acos", "atan",  "sinh", "cosh",       "tanh",    "asinh",    "acosh",
        "atanh", "floor", "ceil", "round", "sign", "relu",       "sigmoid", "softplus", "mish",
        "gelu",  "add",   "sub",  "mul",   "pow",  "equal",      "less",    "greater"}) {
    Rule& rule = rules[op];
    op[0] = static_cast<char>(std::toupper(op[0]));
    rule = same(op);
  }
  for (const std::string rank : {"1d", "2d", "3d"}) {
    rules["conv" + rank] = window("Conv", {{"group", "groups"}});
    rules["conv_transpose" + rank] =
        window("ConvTranspose", {{"group", "groups"}, {"output_padding", "output_padding"}});
  }
  return rules;
}

void describe(onnx::ValueInfoProto& info, const Graph& graph, ValueId id) {
  info.set_name(value_name(id));
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(code_of(graph.type(id).dtype)));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const std::int64_t size : graph.type(id).shape) shape.add_dim()->set_dim_value(size);
}

}  // namespace

const std::map<DType, int>& type_codes() {
  using Proto = onnx::TensorProto;
  static const std::map<DType, int> codes{
      {DType::f64, Proto::DOUBLE},        {DType::f32, Proto::FLOAT},
      {DType::f16, Proto::FLOAT16},       {DType::bf16, Proto::BFLOAT16},
      {DType::e4m3, Proto::FLOAT8E4M3FN}, {DType::e5m2, Proto::FLOAT8E5M2},
      {DType::i8, Proto::INT8},           {DType::u8, Proto::UINT8},
      {DType::i16, Proto::INT16},         {DType::u16, Proto::UINT16},
      {DType::i32, Proto::INT32},         {DType::u32, Proto::UINT32},
      {DType::i64, Proto::INT64},         {DType::u64, Proto::UINT64},
      {DType::boolean, Proto::BOOL}};
  return codes;
}

onnx::ModelProto exported(const Graph& graph) {
  static const std::map<std::string, Rule> rules = all_rules();
  onnx::ModelProto model;
  model.set_ir_version(ir_version);
  model.add_opset_import()->set_version(opset);
  onnx::GraphProto& proto = *model.mutable_graph();
  proto.set_name("graph");
  for (const Node& node : graph.nodes())
    only_if(rules.contains(node.name()), "it has no " + node.name());
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    if (const std::optional<Tensor>& constant = graph.inputs()[id].constant) {
      add_initializer(proto, value_name(id), *constant);
    } else {
      describe(*proto.add_input(), graph, id);
    }
  }
  for (const Node& node : graph.nodes()) {
    Writer writer{proto, graph, node};
    for (const ValueId id : node.inputs) writer.in.push_back(value_name(id));
    const int first = proto.node_size();
    const Names results = rules.at(node.name())(writer);
    for (int n = first; n < proto.node_size(); ++n) {
      for (std::string& name : *proto.mutable_node(n)->mutable_output()) {
        const auto place = std::ranges::find(results, name);
        if (place != results.end()) name = value_name(node.outputs[place - results.begin()]);
      }
    }
  }
  for (const ValueId id : graph.outputs()) describe(*proto.add_output(), graph, id);
  return model;
}

}  // namespace opdiff::ort
