#include <fmt/ranges.h>

#include "graph/rebuild.hpp"
#include "io/about.hpp"
#include "io/function.hpp"
#include "io/onnx/onnx.hpp"
#include "io/onnx/support.hpp"

namespace opdiff {
namespace onnx_import {
namespace {

using Sizes = std::map<std::string, std::int64_t>;

/// An axis with neither a size nor a name is called after its input, as in "x.0".
std::string symbol_of(const Port& port, std::size_t axis) {
  const auto& symbol = std::get<std::string>((*port.dimensions)[axis]);
  return symbol.empty() ? fmt::format("{}.{}", port.name, axis) : symbol;
}

std::string declared_text(const Port& port) {
  std::vector<std::string> sizes;
  for (const Port::Dimension& dimension :
       port.dimensions.value_or(std::vector<Port::Dimension>{})) {
    const auto* size = std::get_if<std::int64_t>(&dimension);
    sizes.push_back(size != nullptr ? std::to_string(*size) : symbol_of(port, sizes.size()));
  }
  return fmt::format("{}[{}]", to_string(std::get<DType>(port.dtype)),
                     port.dimensions ? fmt::format("{}", fmt::join(sizes, " x ")) : "...");
}

/// Checks a tensor against its input's declared type, and takes the sizes of symbols from it.
void bind_sizes(const Port& port, const Tensor& tensor, const std::string& source, Sizes& sizes) {
  const Shape& shape = tensor.shape();
  const std::string mismatch =
      fmt::format("input '{}' is {}, but {} holds {}", port.name, declared_text(port), source,
                  to_string(Type{tensor.dtype(), shape}));
  require(tensor.dtype() == std::get<DType>(port.dtype), "{}", mismatch);
  if (!port.dimensions) return;
  require(port.dimensions->size() == shape.size(), "{}", mismatch);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (const auto* size = std::get_if<std::int64_t>(&(*port.dimensions)[axis])) {
      require(*size == shape[axis], "{}", mismatch);
      continue;
    }
    const auto& [symbol, size] = *sizes.emplace(symbol_of(port, axis), shape[axis]).first;
    require(size == shape[axis], "{}, and {} is {}", mismatch, symbol, size);
  }
}

Shape port_shape(const Port& port, const Sizes& sizes, std::set<std::string>& unbound) {
  require(port.dimensions.has_value(), "input '{0}' has no shape, so give it with --input {0}=FILE",
          port.name);
  Shape shape;
  for (const Port::Dimension& dimension : *port.dimensions) {
    if (const auto* size = std::get_if<std::int64_t>(&dimension)) {
      shape.push_back(*size);
      continue;
    }
    const std::string symbol = symbol_of(port, shape.size());
    if (!sizes.contains(symbol)) unbound.insert(symbol);
    shape.push_back(sizes.contains(symbol) ? sizes.at(symbol) : 0);
  }
  return shape;
}

void convert(const Operation& operation, Scope& scope);

/// One composite node, whose body is ONNX's own definition of the op.
void convert_definition(const Operation& operation, const std::vector<std::optional<Type>>& types,
                        Scope& scope) {
  const std::vector<Operation> steps = definition_of(operation, types);
  Gaps gaps;
  for (const Operation& step : steps) gaps.check(step);
  gaps.report();
  Scope inner(&scope);
  Values operands;
  bool is_fixed = true;
  for (const std::string& name : operation.inputs) {
    if (name.empty() || inner.has(name)) continue;
    inner.add_input(name, operands.emplace_back(scope.at(name)).type(), scope.stored(name));
    is_fixed = is_fixed && scope.is_fixed(name);
  }
  for (const Operation& step : steps) convert(step, inner);
  std::vector<std::string> names = operation.outputs;
  std::erase(names, "");
  Values made;
  for (const std::string& name : names) {
    require(inner.has(name), "ONNX's definition does not make '{}'", name);
    made.push_back(inner.at(name));
  }
  const Values results = call_function(operation.type, Graph(inner.inputs(), made), operands);
  for (std::size_t i = 0; i < names.size(); ++i) scope.add(names[i], results[i], is_fixed);
}

void convert(const Operation& operation, Scope& scope) {
  std::vector<std::optional<Type>> types;
  for (const std::string& name : operation.inputs) {
    require(name.empty() || scope.has(name), "nothing before it makes its input '{}'", name);
    types.push_back(name.empty() ? std::nullopt : std::optional(scope.at(name).type()));
  }
  const Rule& rule = all_rules().at(operation.type);
  if (!rule.convert) return convert_definition(operation, types, scope);
  Call call(operation, scope);
  const Values results = rule.convert(call);
  call.check_all_read();
  for (std::size_t i = 0; i < operation.outputs.size(); ++i) {
    const std::string& name = operation.outputs[i];
    if (name.empty()) continue;
    require(i < results.size() && results[i], "output {} is not supported", i);
    // The oracle, which folds, would round an i64 beyond 2^53.
    if (operation.type == "Constant" && call.has("value")) {
      scope.add_constant(name, call.get<Tensor>("value"));
    } else {
      scope.add(name, results[i], call.is_fixed());
    }
  }
}

class Importer {
 public:
  Importer(const Model& model, const OnnxRequest& request) : model_(model), request_(request) {}

  OnnxGraph run(const std::vector<std::string>& outputs) {
    const std::vector<const Operation*> operations = needed_for(outputs);
    check_support(operations);
    add_inputs();
    std::vector<Values> stages;
    for (const Operation* operation : operations) {
      about<std::exception>(operation->label, [&] { convert(*operation, scope_); });
      Values& stage = stages.emplace_back();
      for (const std::string& name : operation->outputs) {
        if (!name.empty()) stage.push_back(scope_.at(name));
      }
    }
    Values results;
    for (const std::string& name : outputs) results.push_back(output(name));
    OnnxGraph imported{Graph(scope_.inputs(), results), outputs};
    stages.emplace_back();
    for (const std::size_t origin : origins_of(scope_.inputs(), results, stages)) {
      imported.node_names.push_back(origin < operations.size()
                                        ? operations[origin]->label
                                        : "the copy of an input to an output");
    }
    return imported;
  }

 private:
  std::vector<const Operation*> needed_for(const std::vector<std::string>& outputs) {
    used_ = {outputs.begin(), outputs.end()};
    used_.erase("");
    std::vector<const Operation*> needed;
    for (auto next = model_.operations.rbegin(); next != model_.operations.rend(); ++next) {
      if (std::ranges::none_of(next->outputs, [&](auto& name) { return used_.contains(name); }))
        continue;
      needed.push_back(&*next);
      used_.insert(next->inputs.begin(), next->inputs.end());
      used_.erase("");
    }
    std::ranges::reverse(needed);
    return needed;
  }

  void check_support(const std::vector<const Operation*>& operations) const {
    Gaps gaps;
    for (const Operation* operation : operations) gaps.check(*operation);
    // An If or a Loop reads values that it does not list, so their makers count too.
    if (std::ranges::any_of(operations, [](auto* op) { return !all_rules().contains(op->type); })) {
      gaps = {};
      for (const Operation& operation : model_.operations) gaps.check(operation);
    }
    for (const Port& port : model_.inputs) {
      const auto* foreign = std::get_if<Foreign>(&port.dtype);
      if (foreign != nullptr && !is_defaulted(port))
        gaps.add(foreign->what, fmt::format("input '{}'", port.name));
    }
    for (const auto& [name, value] : model_.initializers) {
      const auto* foreign = std::get_if<Foreign>(&value);
      if (foreign != nullptr && used_.contains(name))
        gaps.add(foreign->what, fmt::format("initializer '{}'", name));
    }
    gaps.report();
  }

  bool is_defaulted(const Port& port) const {
    return model_.initializers.contains(port.name) && !request_.inputs.contains(port.name);
  }

  void add_inputs() {
    std::vector<Port> ports = model_.inputs;
    std::erase_if(ports, [&](const Port& port) { return is_defaulted(port); });
    std::ranges::stable_partition(
        ports, [&](const Port& port) { return !model_.initializers.contains(port.name); });
    std::vector<std::string> names;
    for (const Port& port : ports) names.push_back(port.name);
    Sizes sizes = request_.sizes;
    for (const auto& [name, tensor] : request_.inputs) {
      const auto port = std::ranges::find(ports, name, &Port::name);
      if (port == ports.end()) throw unknown_name("input", name, names);
      const auto source = request_.sources.find(name);
      bind_sizes(*port, tensor,
                 source == request_.sources.end() ? "the file given" : source->second, sizes);
    }
    std::set<std::string> unbound;
    for (const Port& port : ports) {
      std::optional<Tensor> given;
      if (request_.inputs.contains(port.name)) given = request_.inputs.at(port.name);
      const Shape shape = given ? given->shape() : port_shape(port, sizes, unbound);
      scope_.add_input(port.name, {std::get<DType>(port.dtype), shape}, given);
    }
    require(unbound.empty(), "its sizes are not all fixed; give --dim {}=N",
            fmt::join(unbound, "=N --dim "));
    for (const auto& [name, value] : model_.initializers) {
      if (used_.contains(name) && !scope_.has(name))
        scope_.add_constant(name, std::get<Tensor>(value));
    }
  }

  Value output(const std::string& name) const {
    if (!scope_.has(name)) {
      std::vector<std::string> names;
      for (const Operation& operation : model_.operations)
        names.insert(names.end(), operation.outputs.begin(), operation.outputs.end());
      throw unknown_name("value", name, names);
    }
    const Value& value = scope_.at(name);
    const auto port = std::ranges::find(model_.outputs, name, &Port::name);
    if (port != model_.outputs.end() && std::holds_alternative<DType>(port->dtype)) {
      require(std::get<DType>(port->dtype) == value.dtype(),
              "output '{}' is declared as {}, but its nodes make {}", name, declared_text(*port),
              to_string(value.type()));
    }
    return value;
  }

  const Model& model_;
  const OnnxRequest& request_;
  std::set<std::string> used_;
  Scope scope_;
};

}  // namespace
}  // namespace onnx_import

using namespace onnx_import;

// ONNX's library throws exceptions of its own, and they too mean a bad file.
OnnxModel::OnnxModel(const std::filesystem::path& file)
    : model_(std::make_shared<const Model>(
          about<std::exception>(file, [&] { return read_model(file); }))) {}

std::vector<std::string> OnnxModel::inputs() const {
  std::vector<std::string> names;
  for (const Port& port : model_->inputs) {
    if (!model_->initializers.contains(port.name)) names.push_back(port.name);
  }
  return names;
}

std::vector<std::string> OnnxModel::defaults() const {
  std::vector<std::string> names;
  for (const Port& port : model_->inputs) {
    if (model_->initializers.contains(port.name)) names.push_back(port.name);
  }
  return names;
}

std::vector<std::string> OnnxModel::outputs() const {
  std::vector<std::string> names;
  for (const Port& port : model_->outputs) names.push_back(port.name);
  return names;
}

std::vector<std::string> OnnxModel::results() const {
  std::vector<std::string> names;
  for (const Operation& operation : model_->operations)
    names.insert(names.end(), operation.outputs.begin(), operation.outputs.end());
  std::erase(names, "");
  return names;
}

std::vector<std::string> OnnxModel::symbols() const {
  std::set<std::string> names;
  for (const Port& port : model_->inputs) {
    if (port.dimensions) port_shape(port, {}, names);
  }
  return {names.begin(), names.end()};
}

std::optional<DType> OnnxModel::declared_dtype(const std::string& name) const {
  for (const auto* ports : {&model_->inputs, &model_->outputs}) {
    const auto port = std::ranges::find(*ports, name, &Port::name);
    if (port != ports->end() && std::holds_alternative<DType>(port->dtype))
      return std::get<DType>(port->dtype);
  }
  return std::nullopt;
}

std::vector<std::filesystem::path> OnnxModel::external_files() const {
  return {model_->files.external.begin(), model_->files.external.end()};
}

OnnxGraph OnnxModel::import(const OnnxRequest& request) const {
  return about<std::exception>(model_->files.own, [&] {
    return Importer(*model_, request).run(request.outputs.empty() ? outputs() : request.outputs);
  });
}

}  // namespace opdiff
