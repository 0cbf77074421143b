#include "graph/op.hpp"
#include "opdiff/contract.hpp"
#include "tensor/text.hpp"

namespace opdiff {

// Each family is in the file of its name. That of `function` is in core/io, since it reads a graph.
std::vector<Op> activation_ops();
std::vector<Op> attention_ops();
std::vector<Op> binary_ops();
std::vector<Op> convolution_ops();
std::vector<Op> einsum_ops();
std::vector<Op> elementwise_ops();
std::vector<Op> function_ops();
std::vector<Op> indexing_ops();
std::vector<Op> language_ops();
std::vector<Op> matrix_ops();
std::vector<Op> movement_ops();
std::vector<Op> normalisation_ops();
std::vector<Op> pooling_ops();
std::vector<Op> quantisation_ops();
std::vector<Op> reduction_ops();
std::vector<Op> resampling_ops();
std::vector<Op> softmax_ops();
std::vector<Op> sorting_ops();
std::vector<Op> training_ops();
std::vector<Op> unary_ops();

namespace {

void add_to(OpsByName& ops, const Op& op) {
  require(ops.emplace(op.name, op).second, "there is already an op '{}'", op.name);
}

OpsByName& registry() {
  static OpsByName ops = [] {
    OpsByName built_in;
    for (const auto family :
         {activation_ops,  attention_ops,     binary_ops,   convolution_ops,  einsum_ops,
          elementwise_ops, function_ops,      indexing_ops, language_ops,     matrix_ops,
          movement_ops,    normalisation_ops, pooling_ops,  quantisation_ops, reduction_ops,
          resampling_ops,  softmax_ops,       sorting_ops,  training_ops,     unary_ops}) {
      for (const Op& op : family()) add_to(built_in, op);
    }
    return built_in;
  }();
  return ops;
}

Contract::Ulps ulps_in(double Op::Ulps::* dtype) {
  Contract::Ulps table;
  for (const auto& [name, op] : registry()) {
    if (op.ulps.*dtype > 0) table[name] = op.ulps.*dtype;
  }
  return table;
}

}  // namespace

void register_op(const Op& op) { add_to(registry(), op); }

const OpsByName& all_ops() { return registry(); }

const Op& find_op(std::string_view name) {
  const auto op = registry().find(name);
  if (op == registry().end()) throw unknown_name("op", name, keys_of(registry()));
  return op->second;
}

const Contract::Ulps& Contract::default_ulps(DType dtype) {
  static const Ulps in_f32 = ulps_in(&Op::Ulps::f32);
  static const Ulps in_f64 = ulps_in(&Op::Ulps::f64);
  return dtype == DType::f64 ? in_f64 : in_f32;
}

}  // namespace opdiff
