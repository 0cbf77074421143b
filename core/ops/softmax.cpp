// Softmax, and what is built on it.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

using Definition = Value (*)(const Values& in, const Shape& axis);

Op along_axis(const std::string& name, std::vector<std::string> operands, Definition definition) {
  Op op{.name = name, .operands = std::move(operands), .attributes = {{"axis", -1}}};
  op.define = [=](const Values& in, const Attributes& a) {
    require_shape(in.back(), in[0].shape(), "dy");
    return Values{definition(in, {a.integer("axis")})};
  };
  op.in_place = {op.operands.size() - 1};
  if (op.operands.size() == 1) {
    op.gradient = [=](const Backward& b) {
      return call_all(name + "_grad", {b.y(), b.dy()}, b.attributes);
    };
  }
  return op;
}

/// A row that is all -inf has no softmax. The formula gives NaN, and some libraries choose to give
/// it no weight at all. Both are right.
Value or_if_masked(const Value& y, const Value& top, double weightless) {
  return either(y, {select(equal(top, -infinity), weightless, y)});
}

/// The loss of each row of logits, given the index of its class. That of an ignored row is 0.
Values cross_entropy(const Values& in, const Attributes& a) {
  const Value logs = log_softmax(in[0], -1);
  const Shape last{logs.rank() - 1};
  require(!is_float(in[1].dtype()), "the labels must be integers");
  require_shape(in[1], reduced_shape(logs.shape(), last, false), "the labels");
  const Value labels = reshape(cast(in[1], DType::i32), reduced_shape(logs.shape(), last));
  const Value counted = select(equal(labels, a.real("ignore_index")), -1, labels);
  return {-sum(select(equal(positions(logs, last[0]), counted), logs, 0), last)};
}

}  // namespace

std::vector<Op> softmax_ops() {
  return {
      along_axis("softmax", {"x"},
                 [](auto& in, auto& axis) {
                   const Value top = max(in[0], axis, keep_dims);
                   const Value e = exp(in[0] - top);
                   return or_if_masked(e / sum(e, axis, keep_dims), top, 0);
                 }),
      along_axis("softmax_grad", {"y", "dy"},
                 [](auto& in, auto& axis) {
                   return in[0] * (in[1] - sum(in[1] * in[0], axis, keep_dims));
                 }),
      along_axis("log_softmax", {"x"},
                 [](auto& in, auto& axis) {
                   const Value top = max(in[0], axis, keep_dims);
                   return or_if_masked(in[0] - (top + log(sum(exp(in[0] - top), axis, keep_dims))),
                                       top, -infinity);
                 }),
      along_axis(
          "log_softmax_grad", {"y", "dy"},
          [](auto& in, auto& axis) { return in[1] - (exp(in[0]) * sum(in[1], axis, keep_dims)); }),
      {.name = "cross_entropy",
       .operands = {"logits", "labels"},
       .attributes = {{"ignore_index", -100}, {"dtype", ""}},
       .define = cross_entropy,
       .stored_as = dtype_attribute,
       .indexes = [](const Shape& logits, const Attributes&) { return logits.back(); }},
  };
}

}  // namespace opdiff
