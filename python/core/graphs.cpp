#include "graph/expression.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "io/function.hpp"
#include "opdiff/ops.hpp"
#include "python/core/bindings.hpp"
#include "tensor/number.hpp"

namespace opdiff {
namespace {

using Given = std::map<std::string, Attributes::Attribute>;
using ValueOrNumber = std::variant<Value, double>;

Values call_with(const std::string& op, const Values& operands, const Given& given) {
  Attributes attributes;
  for (const auto& [name, value] : given) attributes = attributes.with(name, value);
  return call_all(op, operands, attributes);
}

Operand operand_of(const ValueOrNumber& x) {
  return std::visit([](const auto& held) { return Operand(held); }, x);
}

/// Its first operands are its results, and no gradient flows to them. `backward` is a graph from
/// the last operands and the results' upstream gradients to the gradients of the operands between.
Op custom_gradient() {
  return {.name = "custom_gradient",
          .kind = Op::Kind::movement,
          .operands = {"x..."},
          .attributes = {{"results", 1}, {"saved", 0}, {"backward", ""}},
          .define =
              [](const Values& in, const Attributes& a) {
                return Values(in.begin(), in.begin() + a.integer("results"));
              },
          .gradient =
              [](const Backward& b) {
                Values gradients(b.outputs.size());
                if (b.attributes.text("backward").empty()) return gradients;
                Values operands(b.inputs.end() - b.attributes.integer("saved"), b.inputs.end());
                for (std::size_t i = 0; i < b.outputs.size(); ++i) {
                  const Value zero = constant(0, b.outputs[i].dtype());
                  operands.push_back(b.upstream[i] ? b.upstream[i]
                                                   : broadcast(zero, b.outputs[i].shape()));
                }
                for (const Value& dx : inlined(b.attributes.text("backward"), operands))
                  gradients.push_back(dx);
                return gradients;
              },
          .keeps_dtypes = true};
}

/// For pickle: the text of a graph with no constants, and then what each of its inputs really is.
using PickledInput = std::tuple<std::string, std::string, Shape, std::optional<Tensor>>;
using Pickled = std::pair<std::string, std::vector<PickledInput>>;

Pickled pickled(const Graph& graph) {
  Values inputs;
  std::vector<PickledInput> sources;
  for (const Graph::Input& x : graph.inputs()) {
    const Type& type = graph.type(inputs.size());
    sources.emplace_back(x.name, to_string(type.dtype), type.shape, x.constant);
    inputs.push_back(input("x" + std::to_string(inputs.size()), type.dtype, type.shape));
  }
  return {graph_text(Graph(inputs, picked(replay(graph, inputs), graph.outputs()))), sources};
}

void unpickle(Graph& graph, const Pickled& state) {
  Values inputs;
  for (const auto& [name, dtype, shape, values] : state.second)
    inputs.push_back(input_like({name, values}, {parse_dtype(dtype), shape}));
  new (&graph) Graph(inputs, inlined(state.first, inputs));
}

void bind_operators(nb::class_<Value>& value) {
  const auto define = [&](const std::string& name, Value (*op)(const Operand&, const Operand&)) {
    value.def(("__" + name + "__").c_str(),
              [=](const Value& x, const ValueOrNumber& y) { return op(x, operand_of(y)); });
    value.def(("__r" + name + "__").c_str(), [=](const Value& x, double y) { return op(y, x); });
  };
  define("add", operator+);
  define("sub", operator-);
  define("mul", operator*);
  define("truediv", operator/);
  define("lt", operator<);
  define("le", operator<=);
  define("gt", operator>);
  define("ge", operator>=);
  value.def("__neg__", [](const Value& x) { return -x; });
}

}  // namespace

void bind_graphs(nb::module_& module) {
  register_op(custom_gradient());

  nb::class_<Value> value(module, "Value");
  value.def_prop_ro("dtype", [](const Value& x) { return std::string(to_string(x.dtype())); })
      .def_prop_ro("shape", &Value::shape)
      .def_prop_ro("rank", &Value::rank)
      .def("cast", [](const Value& x, const std::string& to) { return cast(x, parse_dtype(to)); })
      .def("reshape", reshape)
      .def("transpose", transpose)
      .def("broadcast", broadcast);
  bind_operators(value);

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<const Values&, const Values&>())
      .def_prop_ro("inputs",
                   [](const Graph& graph) {
                     std::vector<std::pair<std::string, bool>> inputs;
                     for (const Graph::Input& x : graph.inputs())
                       inputs.emplace_back(x.name, x.constant.has_value());
                     return inputs;
                   })
      .def_prop_ro("outputs",
                   [](const Graph& graph) {
                     return picked(replay(graph, sources_of(graph)), graph.outputs());
                   })
      .def("__getstate__", pickled)
      .def("__setstate__", unpickle)
      .def("text", graph_text)
      .def("with_gradients", with_gradients);

  module.def("input", [](const std::string& name, const std::string& dtype, const Shape& shape) {
    return input(name, parse_dtype(dtype), shape);
  });
  module.def("constant", [](const Tensor& tensor) { return constant(tensor); });
  module.def("number",
             [](double x, const std::string& dtype) { return constant(x, parse_dtype(dtype)); });
  module.def("call", call_with);
  module.def("call_function", call_function);
}

}  // namespace opdiff
