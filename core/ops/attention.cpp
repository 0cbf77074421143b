// Attention of q [..., heads, queries, d] on k [..., heads, keys, d] and v [..., heads, keys, e].

#include <cmath>

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

/// The operands, in the type that they are computed in, and with a key head for each query head.
class Attending {
 public:
  Attending(const Values& in, const Attributes& attributes) : q(wide(in[0])), a_(attributes) {
    require(std::min({q.rank(), in[1].rank(), in[2].rank()}) >= 2,
            "a matrix needs at least two axes");
    for (const Value& x : std::span(in).subspan(3)) {
      const bool is_mask = is_float(x.dtype()) || x.dtype() == DType::boolean;
      require(is_mask ? &x == &in[3] : !query_lengths_,
              "after v it takes a mask, the keys' lengths and the queries' lengths, in this order");
      (is_mask        ? mask_
       : key_lengths_ ? query_lengths_
                      : key_lengths_) = is_mask ? wide(x) : per_batch(x);
    }
    k = within_lengths(for_each_head(wide(in[1])));
    v = within_lengths(for_each_head(wide(in[2])));
  }

  double scale() const {
    return a_.real("scale") != 0 ? a_.real("scale") : 1 / std::sqrt(count_over(q, {q.rank() - 1}));
  }

  /// scale q k^T, over the soft cap and through tanh if there is one.
  Value squashed() const {
    const Value products = matmul(q, swap_last(k));
    require(cap() >= 0, "'soft_cap' must not be negative");
    return cap() == 0 ? products * scale() : absolute("tanh", products * (scale() / cap()));
  }

  /// A bool mask keeps the places that are true, and a float one is added.
  Value scores(const Value& squashed) const {
    Value s = cap() == 0 ? squashed : squashed * cap();
    if (mask_) {
      const Value mask = broadcast(mask_, s.shape());
      s = is_float(mask.dtype()) ? s + mask : select(mask, s, -infinity);
    }
    const Value seen = visible(s);
    return seen ? select(seen, s, -infinity) : s;
  }

  double cap() const { return a_.real("soft_cap"); }

  /// The gradient of a shared head of `given`, from those of its copies.
  Value shared(const Value& gradient, const Value& given) const {
    if (copies_of(given) == 1) return gradient;
    const std::int64_t axis = gradient.rank() - 3;
    Shape shape = gradient.shape();
    shape[axis] = copies_of(given);
    shape.insert(shape.begin() + axis, given.shape()[given.rank() - 3]);
    return sum(reshape(gradient, shape), {axis + 1});
  }

  Value q, k, v;

 private:
  /// One head broadcasts, and needs no copy.
  std::int64_t copies_of(const Value& x) const {
    if (std::min(q.rank(), x.rank()) < 3) return 1;
    const std::int64_t heads = q.shape()[q.rank() - 3];
    const std::int64_t own = x.shape()[x.rank() - 3];
    return own > 1 && heads > own && heads % own == 0 ? heads / own : 1;
  }

  Value for_each_head(const Value& x) const {
    const std::int64_t copies = copies_of(x);
    if (copies == 1) return x;
    Shape shape = x.shape();
    shape.insert(shape.end() - 2, 1);
    const Value single = reshape(x, shape);
    shape[x.rank() - 2] = copies;
    Shape joined = x.shape();
    joined[x.rank() - 3] *= copies;
    return reshape(broadcast(single, shape), joined);
  }

  Value per_batch(const Value& lengths) const {
    require(q.rank() > 2, "lengths need an axis of batches");
    require_shape(lengths, {q.shape()[0]}, "the lengths");
    return along(cast(lengths, DType::i32), 0, q.rank());
  }

  /// A cache may hold anything past its length, even NaN.
  Value within_lengths(const Value& x) const {
    return key_lengths_ ? select(positions(x, x.rank() - 2) < key_lengths_, x, 0) : x;
  }

  /// The key that each query is aligned with.
  Value own_keys(const Value& s) const {
    const std::int64_t last = s.rank() - 1;
    const std::string& corner = a_.text("corner");
    require(corner == "top_left" || corner == "bottom_right",
            "'corner' must be top_left or bottom_right");
    if (corner == "top_left") return positions(s, last - 1);
    const auto length = [&](const Value& given, std::int64_t axis) {
      return given ? given : constant(count_over(s, {axis}), DType::i32);
    };
    return positions(s, last - 1) + (length(key_lengths_, last) - length(query_lengths_, last - 1));
  }

  /// Empty if each query sees all keys.
  Value visible(const Value& s) const {
    const Shape& window = a_.integers("window");
    require(window.empty() || (window.size() == 2 && std::ranges::min(window) >= -1 &&
                               std::ranges::max(window) <= 1 << 30),
            "'window' is how many keys a query sees before its own and after it, or -1 for all");
    const Value key = positions(s, s.rank() - 1);
    const Value own = own_keys(s);
    Value seen;
    const auto only = [&](const Value& where) { seen = seen ? minimum(seen, where) : where; };
    if (a_.integer("causal") != 0) only(key <= own);
    if (!window.empty() && window[0] >= 0) only(key >= own - static_cast<double>(window[0]));
    if (!window.empty() && window[1] >= 0) only(key <= own + static_cast<double>(window[1]));
    if (key_lengths_) only(key < key_lengths_);
    if (query_lengths_) only(positions(s, s.rank() - 2) < query_lengths_);
    return seen;
  }

  const Attributes& a_;
  Value mask_, key_lengths_, query_lengths_;
};

Values attention(const Values& in, const Attributes& a) {
  const Attending x(in, a);
  const Value scores = x.scores(x.squashed());
  const Value y = matmul(softmax(scores, -1), x.v);
  if (a.integer("logsumexp") == 0) return {y};
  // For a query that sees no key, FlashAttention gives +inf, so that exp(score - it) is 0.
  const Value total = call("logsumexp", {scores});
  return {y, either(total, {select(equal(total, -infinity), infinity, total)})};
}

/// As FlashAttention has it: the weights come from the scores again, and each row's sum of weights
/// times their gradients from the stored output. That rounds more than the textbook form does.
/// A query that sees no key adds nothing. Its NaN would spread to all of dk and dv.
Values attention_gradient(const Backward& b) {
  const Attending x(b.inputs, b.attributes);
  const Value dy = wide(b.dy() ? b.dy() : zeros_like(b.y()));
  const Value squashed = x.squashed();
  const Value scores = x.scores(squashed);
  const Value sees_nothing = equal(max(scores, {-1}, keep_dims), -infinity);
  const Value weights = select(sees_nothing, 0, exp(log_softmax(scores, -1)));
  Value average = select(sees_nothing, 0, sum(dy * wide(b.y()), {-1}, keep_dims));
  if (b.upstream.size() > 1 && b.upstream[1])
    average = average - reshape(b.upstream[1], sees_nothing.shape());
  const Value ds = weights * (matmul(dy, swap_last(x.v)) - average);
  const Value scaled = (x.cap() == 0 ? ds : ds * (1 - (squashed * squashed))) * x.scale();
  return {matmul(scaled, x.k), x.shared(matmul(swap_last(scaled), x.q), b.inputs[1]),
          x.shared(matmul(swap_last(weights), dy), b.inputs[2]), ds};
}

}  // namespace

std::vector<Op> attention_ops() {
  return {{.name = "attention",
           .operands = {"q", "k", "v", "mask?", "key_lengths?", "query_lengths?"},
           .attributes = {{"scale", 0.0},
                          {"causal", 0},
                          {"corner", "top_left"},
                          {"window", Shape{}},
                          {"soft_cap", 0.0},
                          {"logsumexp", 0}},
           .define = attention,
           .stored_as =
               [](const Types& in, const Attributes&) {
                 return std::vector{in[0].dtype, compute_type(in[0].dtype)};
               },
           .gradient = attention_gradient}};
}

}  // namespace opdiff
