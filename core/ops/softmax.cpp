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

double scale_of(const Value& q, const Attributes& a) {
  return a.real("scale") != 0 ? a.real("scale") : 1 / std::sqrt(count_over(q, {q.rank() - 1}));
}

/// scale q k^T + mask. A bool mask keeps the places that are true; a float one is added.
Value attention_scores(const Values& in, const Attributes& a) {
  Value scores = matmul(in[0], swap_last(in[1]));  // first, since it checks the ranks
  scores = scores * scale_of(in[0], a);
  if (in.size() > 3) {
    const Value mask = broadcast(in[3], scores.shape());
    scores = is_float(mask.dtype()) ? scores + mask : select(mask, scores, -infinity);
  }
  if (a.integer("causal") != 0) {
    const std::int64_t last = scores.rank() - 1;
    scores = select(positions(scores, last) <= positions(scores, last - 1), scores, -infinity);
  }
  return scores;
}

Values attention(const Values& in, const Attributes& a) {
  return {matmul(softmax(attention_scores(in, a), -1), in[2])};
}

/// As FlashAttention has it: the weights come from the scores again, and each row's sum of weights
/// times their gradients from the stored output. That rounds more than the textbook form does.
/// A query that sees no key adds nothing. Its NaN would spread to all of dk and dv.
Values attention_gradient(const Backward& b) {
  const auto widened = [](const Value& x) { return cast(x, compute_type(x.dtype())); };
  Values in;
  for (const Value& x : b.inputs) in.push_back(widened(x));
  const Value dy = widened(b.dy());
  const Value scores = attention_scores(in, b.attributes);
  const Value sees_nothing = equal(max(scores, {-1}, keep_dims), -infinity);
  const Value weights = select(sees_nothing, 0, exp(log_softmax(scores, -1)));
  const Value average = select(sees_nothing, 0, sum(dy * widened(b.y()), {-1}, keep_dims));
  const Value ds = weights * (matmul(dy, swap_last(in[2])) - average);
  const Value scaled = ds * scale_of(in[0], b.attributes);
  return {matmul(scaled, in[1]), matmul(swap_last(scaled), in[0]), matmul(swap_last(weights), dy),
          ds};
}

/// The loss of each row of logits, given the index of its class.
Values cross_entropy(const Values& in, const Attributes&) {
  const Value logs = log_softmax(in[0], -1);
  const Shape last{logs.rank() - 1};
  require(!is_float(in[1].dtype()), "the labels must be integers");
  require_shape(in[1], reduced_shape(logs.shape(), last, false), "the labels");
  const Value labels = reshape(cast(in[1], DType::i32), reduced_shape(logs.shape(), last));
  return {-sum(select(equal(positions(logs, last[0]), labels), logs, 0), last)};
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
      {.name = "attention",
       .operands = {"q", "k", "v", "mask?"},
       .attributes = {{"scale", 0.0}, {"causal", 0}},
       .define = attention,
       .gradient = attention_gradient},
      {.name = "cross_entropy",
       .operands = {"logits", "labels"},
       .define = cross_entropy,
       .indexes = [](const Shape& logits, const Attributes&) { return logits.back(); }},
  };
}

}  // namespace opdiff
