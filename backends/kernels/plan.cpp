#include "backends/kernels/plan.hpp"

#include <fmt/format.h>

#include "backends/kernels/source.hpp"
#include "tensor/number.hpp"
#include "tensor/walk.hpp"

namespace opdiff::kernels {
namespace {

/// With three operands and a result each, a chain's arguments still fit OpenCL's 1,024 bytes.
constexpr std::size_t longest_chain = 24;

std::int64_t groups_for(std::int64_t items) { return (items + lanes - 1) / lanes; }

/// The text of a kernel that joins terms with the elementwise op `join`, from `start` on.
std::string joining(const char* body, const char* join, const char* start, DType dtype) {
  return fmt::format("#define START {}\n#define JOIN(a, b) ({})\n{}", start,
                     fmt::format(fmt::runtime(expression_of(join, dtype)), "a", "b"),
                     kernel_text(2, body_of(body), dtype));
}

class Planner {
 public:
  using Method = void (Planner::*)(const Node&);

  static const std::map<std::string, Method, std::less<>>& methods() {
    static const std::map<std::string, Method, std::less<>> all{
        {"reshape", &Planner::view},       {"transpose", &Planner::view},
        {"broadcast", &Planner::view},     {"sum", &Planner::reduce},
        {"prod", &Planner::reduce},        {"max", &Planner::reduce},
        {"min", &Planner::reduce},         {"cumsum", &Planner::scan},
        {"cumprod", &Planner::scan},       {"order", &Planner::order},
        {"matmul", &Planner::matmul},      {"gather", &Planner::indexed},
        {"scatter_add", &Planner::indexed}};
    return all;
  }

  Planner(const Program& program, const std::vector<DType>& blas_dtypes, std::size_t shortest_chain)
      : graph_(program.graph),
        blas_dtypes_(blas_dtypes),
        shortest_chain_(shortest_chain),
        values_(locate(program)) {
    for (const auto& [id, value] : values_) buffers_ = std::max(buffers_, value.buffer + 1);
    for (const Argument& output : program.outputs) written_.insert(output.buffer);
    for (const Node& node : graph_.nodes()) {
      for (const ValueId id : node.inputs) last_reader_[id] = &node;
    }
  }

  Plan run() {
    for (const Node& node : graph_.nodes()) {
      if (const auto method = methods().find(node.name()); method != methods().end()) {
        end_chain();
        (this->*method->second)(node);
        continue;
      }
      if (!chain_.empty() &&
          (shape_of(node) != shape_of(*chain_[0]) || chain_.size() == longest_chain))
        end_chain();
      chain_.push_back(&node);
    }
    end_chain();
    return std::move(plan_);
  }

 private:
  const Shape& shape_of(const Node& node) const { return graph_.type(node.outputs[0]).shape; }
  const TensorRef& operand(const Node& node, std::size_t index) const {
    return values_.at(node.inputs[index]);
  }

  TensorRef temporary(DType dtype, const Shape& shape) {
    // Packed elements are written a word at a time.
    plan_.temporaries.push_back(((buffer_size(dtype, element_count(shape)) / 4) + 1) * 4);
    return {dtype, Layout::dense(shape), buffers_++};
  }

  const TensorRef& storage_of(ValueId id) {
    if (!values_.contains(id))
      values_[id] = temporary(graph_.type(id).dtype, graph_.type(id).shape);
    return values_[id];
  }

  void launch(std::string text, const std::vector<TensorRef>& tensors, const Shape& numbers,
              std::int64_t groups) {
    if (groups == 0) return;
    Shape& parameters = plan_.parameters;
    Launch step{std::move(text), std::ssize(parameters), {}, std::min(groups, max_groups)};
    for (TensorRef x : tensors) {
      merge_axes({&x.layout, 1});
      const std::size_t end = parameters.size() + tensor_parameters;
      parameters.insert(parameters.end(),
                        {static_cast<std::int64_t>(x.dtype), x.layout.offset, x.rank()});
      for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
        parameters.insert(parameters.end(), {x.shape()[axis], x.layout.strides[axis]});
      }
      parameters.resize(end);
      step.buffers.push_back(x.buffer);
    }
    parameters.insert(parameters.end(), numbers.begin(), numbers.end());
    plan_.steps.emplace_back(std::move(step));
  }

  /// A kernel of `body_of`, with a work-item for each of `numbers[0]`.
  void launch_each(std::string_view body, DType dtype, const std::vector<TensorRef>& tensors,
                   const Shape& numbers) {
    launch(kernel_text(tensors.size(), body_of(body), dtype), tensors, numbers,
           groups_for(numbers[0]));
  }

  void launch_fused(const std::vector<const Node*>& chain) {
    std::set<ValueId> kept;
    for (const Node* node : chain) {
      const ValueId id = node->outputs[0];
      if (values_.contains(id) || last_reader_[id] > chain.back()) kept.insert(id);
    }
    const Fused fused = fuse(graph_, chain, kept);
    std::vector<TensorRef> tensors;
    for (const ValueId id : fused.tensors) {
      const TensorRef& x = storage_of(id);
      tensors.push_back(x.as(x.layout.broadcast_to(shape_of(*chain[0]))));
    }
    launch(fused.text, tensors, fused.numbers, groups_for(fused.numbers[0]));
  }

  void end_chain() {
    if (!chain_.empty() && chain_.size() >= shortest_chain_) {
      launch_fused(chain_);
    } else {
      for (const Node* node : chain_) launch_fused({node});
    }
    chain_.clear();
  }

  /// Other strides, where they can say it. An output gets a copy.
  void view(const Node& node) {
    TensorRef x = operand(node, 0);
    if (node.name() == "transpose")
      x.layout = x.layout.transposed(node.attributes.integers("order"));
    if (node.name() == "broadcast") x.layout = x.layout.broadcast_to(shape_of(node));
    const std::optional<Layout> layout = reshaped(x.layout, shape_of(node));
    if (layout && !values_.contains(node.outputs[0]) && !written_.contains(x.buffer)) {
      values_[node.outputs[0]] = x.as(*layout);
    } else {
      launch_each("copy", DType::f32, {x, storage_of(node.outputs[0])}, {x.count()});
    }
  }

  void reduce(const Node& node) {
    const TensorRef terms = operand(node, 0).with_last(node.attributes.integers("axes"));
    const TensorRef& result = storage_of(node.outputs[0]);
    if (result.count() == 0) return;
    const std::map<std::string, std::array<const char*, 2>> joins{
        {"sum", {"add", "0"}},
        {"prod", {"mul", "1"}},
        {"max", {"maximum", "FLOAT_OF(0xff800000u)"}},
        {"min", {"minimum", "FLOAT_OF(0x7f800000u)"}}};
    const auto [join, start] = joins.at(node.name());
    const bool from_limit = !is_float(terms.dtype) && node.name().starts_with('m');
    const Format& format = format_of(terms.dtype);
    const double limit = !from_limit ? 0 : node.name() == "max" ? format.lowest : format.largest;
    const std::int64_t length = terms.count() / result.count();
    const bool is_long = length >= 4 * lanes;
    launch(joining(is_long ? "reduce_long" : "reduce_short", join, from_limit ? "n[2]" : start,
                   terms.dtype),
           {terms, result}, {result.count(), length, static_cast<std::int64_t>(limit)},
           is_long ? result.count() : groups_for(result.count()));
  }

  void scan(const Node& node) {
    const Shape axis{node.attributes.integer("axis")};
    const TensorRef terms = operand(node, 0).with_last(axis);
    const TensorRef results = storage_of(node.outputs[0]).with_last(axis);
    if (terms.count() == 0) return;
    const std::int64_t rows = terms.count() / terms.shape().back();
    const bool adds = node.name() == "cumsum";
    launch(joining("scan", adds ? "add" : "mul", adds ? "0" : "1", terms.dtype), {terms, results},
           {rows, terms.shape().back()}, groups_for(rows));
  }

  void order(const Node& node) {
    const Shape axis{node.attributes.integer("axis")};
    const TensorRef x = operand(node, 0).with_last(axis);
    const TensorRef result = storage_of(node.outputs[0]).with_last(axis);
    if (x.count() == 0) return;
    const std::string& gives = node.attributes.text("gives");
    launch_each(
        "order", x.dtype, {x, temporary(DType::i64, {2 * x.count()}), result},
        {x.count() / x.shape().back(), x.shape().back(), node.attributes.integer("descending"),
         gives == "values"    ? 0
         : gives == "indices" ? 1
                              : 2});
  }

  void matmul(const Node& node) {
    const TensorRef& c = storage_of(node.outputs[0]);
    const auto batched = [&](const TensorRef& x) {
      Shape shape = sizes_of(c.shape(), 0, c.rank() - 2);
      shape.insert(shape.end(), x.shape().end() - 2, x.shape().end());
      return x.as(x.layout.broadcast_to(shape));
    };
    const TensorRef a = batched(operand(node, 0));
    const TensorRef b = batched(operand(node, 1));
    const std::optional<Gemm> gemm = plan_gemm(a, b, c);
    if (gemm && std::ranges::count(blas_dtypes_, c.dtype) > 0) {
      plan_.steps.emplace_back(*gemm);
    } else {
      launch_each("matmul", c.dtype, {a, b, c},
                  {c.count(), c.shape()[c.rank() - 2], c.shape().back(), a.shape().back()});
    }
  }

  void indexed(const Node& node) {
    const TensorRef& x = operand(node, 0);
    const TensorRef& indices = operand(node, 1);
    const TensorRef& result = storage_of(node.outputs[0]);
    if (result.count() == 0) return;
    const std::int64_t axis = node.attributes.integer("axis");
    Shape numbers{result.count(), x.shape()[axis], indices.count(),
                  element_count(sizes_of(x.shape(), axis + 1))};
    if (node.name() == "gather")
      return launch_each("gather", DType::f32, {x, indices, result}, numbers);
    numbers[0] /= numbers[1];
    launch_each("scatter_add", x.dtype,
                {x, indices, operand(node, 2), temporary(DType::i64, x.shape()), result}, numbers);
  }

  const Graph& graph_;
  const std::vector<DType>& blas_dtypes_;
  std::size_t shortest_chain_;
  std::map<ValueId, TensorRef> values_;
  std::map<ValueId, const Node*> last_reader_;
  std::set<std::size_t> written_;
  std::size_t buffers_ = 0;
  std::vector<const Node*> chain_;
  Plan plan_;
};

}  // namespace

std::string Plan::libraries(const std::string& blas) const {
  const auto gemms =
      std::ranges::count_if(steps, [](const auto& step) { return step.index() == 1; });
  if (gemms == 0) return "generated kernels";
  return gemms == std::ssize(steps) ? blas : "generated kernels and " + blas;
}

std::variant<Plan, Declined> make_plan(const Program& program,
                                       const std::vector<DType>& blas_dtypes,
                                       std::size_t shortest_chain) {
  for (const Node& node : program.graph.nodes()) {
    if (!Planner::methods().contains(node.name()) &&
        expression_of(node.name(), DType::f32) == nullptr) {
      return Declined{"it has no kernel for " + node.name()};
    }
  }
  return Planner(program, blas_dtypes, shortest_chain).run();
}

}  // namespace opdiff::kernels
