#include "io/graph_reader.hpp"

#include <set>

#include "graph/op.hpp"
#include "opdiff/graph_file.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// A list, or one item with no brackets.
std::vector<JsonPlace> one_or_many(const JsonPlace& place) {
  return place.is_list() ? place.items() : std::vector{place};
}

/// A number that `dtype` holds: a float is rounded, and an integer must fit.
double value_in(DType dtype, const JsonPlace& place) {
  const double x = place.number();
  if (!is_float(dtype) && Tensor(dtype, {}, {&x, 1}).at(0) != x) {
    place.refuse(fmt::format("{} is not a value of {}", x, to_string(dtype)));
  }
  return x;
}

Fill fill_of(const JsonPlace& place, DType dtype) {
  if (place.is_list()) {
    const std::vector<JsonPlace> ends = place.items();
    if (ends.size() != 2 || !(ends[0].number() <= ends[1].number()) ||
        !std::isfinite(ends[1].number() - ends[0].number())) {
      place.refuse("a range is [low, high], with low <= high");
    }
    for (const JsonPlace& end : ends) value_in(dtype, end);
    return is_float(dtype) ? Fill::uniform(ends[0].number(), ends[1].number())
                           : Fill::integers(ends[0].integer(), ends[1].integer());
  }
  const std::string name = place.text();
  try {
    return fill_named(name);
  } catch (const Error& error) {
    place.refuse(error.what());
  }
}

DType dtype_of(const JsonPlace& input) {
  if (!input.has("dtype")) return DType::f32;
  return input["dtype"].checked([&] { return parse_dtype(input["dtype"].text()); });
}

void check_size(const Type& type) {
  require(element_count(type.shape) <= GraphFile::max_tensor_bytes / size_of(type.dtype),
          "{} is larger than the limit of {} MiB", to_string(type),
          GraphFile::max_tensor_bytes >> 20);
}

/// A value inside a definition exists only a block at a time, so its limit is one of time.
void check_definition(const Graph& graph) {
  for (const Type& type : graph.types()) {
    require(element_count(type.shape) <= GraphFile::max_inner_elements,
            "its definition has {}, which is over the limit of {} elements", to_string(type),
            GraphFile::max_inner_elements);
  }
  for (const Node& node : graph.nodes()) {
    if (node.definition) check_definition(*node.definition);
  }
}

void check_sizes(const Graph& graph) {
  for (const Type& type : graph.types()) check_size(type);
  check_definition(graph);
}

class Builder {
 public:
  Builder(const JsonPlace& top, const GraphFile::Sizes& sizes) : top_(top), sizes_(sizes) {}

  GraphFile::Named build() {
    Values inputs;
    for (const JsonPlace& place : top_["inputs"].items()) {
      inputs.push_back(source(place));
      define(place["name"], inputs.back());
    }
    add_nodes(top_["nodes"].items());
    std::vector<std::string> outputs;
    for (const JsonPlace& name : one_or_many(top_["outputs"])) {
      value(name);
      outputs.push_back(name.text());
    }
    if (outputs.empty()) top_["outputs"].refuse("it names no output");
    return {inputs, values_, outputs};
  }

 private:
  std::int64_t integer(const JsonPlace& place) const {
    if (!place.is_text()) return place.integer();
    const auto size = sizes_.find(place.text());
    if (size != sizes_.end()) return size->second;
    place.refuse(
        fmt::format("the dimension '{0}' has no size; give one with --dim {0}=N", place.text()));
  }

  Shape integers(const JsonPlace& place) const {
    Shape numbers;
    for (const JsonPlace& item : one_or_many(place)) numbers.push_back(integer(item));
    return numbers;
  }

  Value source(const JsonPlace& place) {
    const Type type{dtype_of(place), place.has("shape") || !place.has("values")
                                         ? integers(place["shape"])
                                         : Shape{}};
    place.checked([&] { check_size(type); });
    if (place.has("fill") && place["fill"].is_list()) {
      for (const JsonPlace& end : place["fill"].items())
        stated_[place["name"].text()].push_back(end.number());
    }
    if (!place.has("values"))
      return place.checked([&] { return input(place["name"].text(), type.dtype, type.shape); });
    std::vector<double> values;
    for (const JsonPlace& item : one_or_many(place["values"])) {
      values.push_back(value_in(type.dtype, item));
    }
    stated_[place["name"].text()] = values;
    return place["values"].checked(
        [&] { return constant(Tensor(type.dtype, type.shape, values)); });
  }

  void define(const JsonPlace& name, const Value& value) {
    if (!values_.emplace(name.text(), value).second)
      name.refuse("'" + name.text() + "' is defined twice");
  }

  const Value& value(const JsonPlace& name) const {
    const auto found = values_.find(name.text());
    if (found == values_.end())
      name.refuse(unknown_name("value", name.text(), keys_of(values_)).what());
    return found->second;
  }

  /// Nodes may come in any order: each is added once its operands are there.
  void add_nodes(const std::vector<JsonPlace>& nodes) {
    std::map<std::string, std::size_t> makers;
    for (std::size_t n = 0; n < nodes.size(); ++n) {
      nodes[n].allow_keys({"op", "inputs", "outputs", "attributes"});
      for (const JsonPlace& name : one_or_many(nodes[n]["outputs"])) makers.emplace(name.text(), n);
    }
    std::set<std::size_t> begun;
    std::set<std::size_t> done;
    for (std::size_t first = 0; first < nodes.size(); ++first) {
      for (std::vector<std::size_t> stack{first}; !stack.empty();) {
        const std::size_t n = stack.back();
        if (!begun.insert(n).second) {
          if (done.insert(n).second) add_node(nodes[n]);
          stack.pop_back();
          continue;
        }
        for (const JsonPlace& name : one_or_many(nodes[n]["inputs"])) {
          if (name.is_number() || values_.contains(name.text()) || !makers.contains(name.text()))
            continue;
          const std::size_t maker = makers[name.text()];
          if (begun.contains(maker))
            name.refuse("there is a cycle: '" + name.text() + "' depends on this node");
          stack.push_back(maker);
        }
      }
    }
  }

  Attributes attributes_of(const JsonPlace& node, const Op& op) const {
    Attributes result;
    if (!node.has("attributes")) return result;
    const JsonPlace given = node["attributes"];
    const Attributes::Map& models = op.attributes.entries();
    for (const std::string& key : given.keys()) {
      if (!models.contains(key))
        given.refuse(unknown_name(op.name + " attribute", key, keys_of(models)).what());
      const Attributes::Attribute& model = models.at(key);
      if (std::holds_alternative<std::int64_t>(model))
        result = result.with(key, integer(given[key]));
      if (std::holds_alternative<double>(model)) result = result.with(key, given[key].number());
      if (std::holds_alternative<Shape>(model)) result = result.with(key, integers(given[key]));
      if (std::holds_alternative<std::string>(model)) result = result.with(key, given[key].text());
    }
    return result;
  }

  /// A number stands for a constant in the dtype of the node's last named operand that is not bool.
  Values operands_of(const std::vector<JsonPlace>& names) const {
    DType dtype = DType::f32;
    for (const JsonPlace& name : names) {
      if (!name.is_number() && value(name).dtype() != DType::boolean) dtype = value(name).dtype();
    }
    Values operands;
    for (const JsonPlace& name : names) {
      operands.push_back(name.is_number() ? constant(value_in(dtype, name), dtype) : value(name));
    }
    return operands;
  }

  void check_indices(const Graph& made, const std::vector<JsonPlace>& names) const {
    const std::optional<std::int64_t> limit = index_limit(made, made.nodes()[0]);
    if (!limit) return;
    const JsonPlace& name = names[1];
    if (!name.is_number() && !stated_.contains(name.text())) return;
    for (const double index :
         name.is_number() ? std::vector{name.number()} : stated_.at(name.text())) {
      if (is_valid_index(index, *limit, made.nodes()[0].attributes)) continue;
      name.refuse(fmt::format("index {} is out of range for an axis of size {}", index, *limit));
    }
  }

  void add_node(const JsonPlace& node) {
    const Op& op = *node["op"].checked([&] { return &find_op(node["op"].text()); });
    const std::vector<JsonPlace> names = one_or_many(node["inputs"]);
    const Values operands = operands_of(names);
    const Attributes attributes = attributes_of(node, op);
    const Values results = node.checked([&] { return call_all(op.name, operands, attributes); });
    Values alone;
    for (const Value& operand : operands)
      alone.push_back(input("operand", operand.dtype(), operand.shape()));
    const Graph made(alone, call_all(op.name, alone, attributes));
    node.checked([&] { check_sizes(made); });
    check_indices(made, names);
    const std::vector<JsonPlace> outputs = one_or_many(node["outputs"]);
    if (outputs.empty() || outputs.size() > results.size()) {
      node["outputs"].refuse(fmt::format("{} has {} results, and {} are named", op.name,
                                         results.size(), outputs.size()));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) define(outputs[i], results[i]);
  }

  const JsonPlace& top_;
  const GraphFile::Sizes& sizes_;
  std::map<std::string, Value> values_;
  std::map<std::string, std::vector<double>>
      stated_;  ///< a constant's values, or the ends of a fill
};

}  // namespace

GraphFile::GraphFile(JsonFile json) : json_(std::move(json)) {
  const JsonPlace top = json_.top();
  top.allow_keys({"format", "dims", "inputs", "nodes", "outputs"});
  for (const char* list : {"inputs", "nodes"}) {
    if (top[list].items().size() > max_nodes)
      top[list].refuse(fmt::format("it is longer than the limit of {}", max_nodes));
  }
  for (const JsonPlace& input : top["inputs"].items()) {
    input.allow_keys({"name", "dtype", "shape", "values", "fill"});
    if (input.has("fill") && input.has("values")) input.refuse("it has both 'values' and a 'fill'");
    if (input.has("fill"))
      fills_.emplace(input["name"].text(), fill_of(input["fill"], dtype_of(input)));
    if (!input.has("shape")) continue;
    for (const JsonPlace& size : one_or_many(input["shape"])) {
      if (size.is_text()) symbols_[size.text()];
    }
  }
  if (!top.has("dims")) return;
  top["dims"].allow_keys(keys_of(symbols_));
  for (const std::string& symbol : top["dims"].keys()) {
    for (const JsonPlace& size : one_or_many(top["dims"][symbol]))
      symbols_[symbol].push_back(static_cast<std::int64_t>(size.count()));
  }
}

Fill fill_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Fill& fill :
       {Fill::zeros, Fill::ones, Fill::minus_ones, Fill::positive, Fill::negative, Fill::normal,
        Fill::small_integers, Fill::halves, Fill::tiny, Fill::wide, Fill::whole_range,
        Fill::near_one, Fill::large_mean, Fill::masked, Fill::special, Fill::rare_special}) {
    if (fill.name() == name) return fill;
    names.push_back(fill.name());
  }
  throw unknown_name("fill", name, names);
}

std::vector<std::string> GraphFile::inputs() const {
  std::vector<std::string> names;
  for (const JsonPlace& input : json_.top()["inputs"].items()) {
    if (!input.has("values")) names.push_back(input["name"].text());
  }
  return names;
}

std::map<std::string, std::vector<std::string>> GraphFile::input_symbols() const {
  std::map<std::string, std::vector<std::string>> all;
  for (const JsonPlace& input : json_.top()["inputs"].items()) {
    if (input.has("values")) continue;
    std::vector<std::string>& axes = all[input["name"].text()];
    for (const JsonPlace& size : one_or_many(input["shape"]))
      axes.push_back(size.is_text() ? size.text() : "");
  }
  return all;
}

std::vector<std::string> GraphFile::outputs() const {
  std::vector<std::string> names;
  for (const JsonPlace& name : one_or_many(json_.top()["outputs"])) names.push_back(name.text());
  return names;
}

std::vector<std::string> GraphFile::results() const {
  std::vector<std::string> names;
  for (const JsonPlace& node : json_.top()["nodes"].items()) {
    for (const JsonPlace& name : one_or_many(node["outputs"])) names.push_back(name.text());
  }
  const std::set made(names.begin(), names.end());
  std::ranges::copy_if(outputs(), std::back_inserter(names),
                       [&](const std::string& name) { return !made.contains(name); });
  return names;
}

Graph GraphFile::build(const Sizes& sizes) const {
  const Named named = build_named(sizes);
  Values outputs;
  for (const std::string& name : named.outputs) outputs.push_back(named.values.at(name));
  return {named.inputs, outputs};
}

GraphFile::Named GraphFile::build_named(const Sizes& sizes) const {
  Sizes all = sizes;
  for (const auto& [symbol, suggested] : symbols_) {
    if (!suggested.empty()) all.emplace(symbol, suggested[0]);
  }
  return Builder(json_.top(), all).build();
}

Graph load_graph(const std::filesystem::path& file,
                 const std::map<std::string, std::int64_t>& sizes) {
  return GraphFile(file).build(sizes);
}

}  // namespace opdiff
