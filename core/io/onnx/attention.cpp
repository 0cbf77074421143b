// ONNX Runtime's attention ops, and caches of keys and values.

#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

/// From [batch, sequence, heads * width] to [batch, heads, sequence, width].
Value split_heads(const Value& x, std::int64_t heads) {
  require(x.rank() == 3 && heads > 0 && x.shape()[2] % heads == 0,
          "only [batch, sequence, heads * width] is supported, not {}", to_string(x.type()));
  return transpose(reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}),
                   {0, 2, 1, 3});
}

Value joined_heads(const Value& x) {
  return reshape(transpose(x, {0, 2, 1, 3}),
                 {x.shape()[0], x.shape()[2], x.shape()[1] * x.shape()[3]});
}

/// `cache`, with each batch's `update` written along `axis` from its place in `starts` on.
Value written_at(const Value& cache, const Value& update, const Value& starts, std::int64_t axis,
                 bool wraps) {
  require(axis > 0 && update.rank() == cache.rank() &&
              update.shape()[axis] <= cache.shape()[axis] &&
              reduced_shape(update.shape(), {axis}) == reduced_shape(cache.shape(), {axis}),
          "{} does not fit into the cache {}", to_string(update.type()), to_string(cache.type()));
  const double length = count_over(cache, {axis});
  const double count = count_over(update, {axis});
  Value offsets = iota(cache.shape()[axis]) - along(cast(starts, DType::i32), 0, 2);
  if (wraps)
    offsets =
        call("truncate_mod", {call("truncate_mod", {offsets, number(length, offsets)}) + length,
                              number(length, offsets)});
  Shape order = order_with_last(cache.rank(), {0, axis});
  std::ranges::rotate(order, order.end() - 2);
  const Value rows = transpose(update, order);
  const Value places =
      (iota(cache.shape()[0], 2) * count) + minimum(maximum(offsets, 0), count - 1);
  const Value spread = gather(
      reshape(rows, concatenated({rows.shape()[0] * rows.shape()[1]}, sizes_of(rows.shape(), 2))),
      places, 0);
  Shape shape(cache.rank(), 1);
  shape[0] = offsets.shape()[0];
  shape[axis] = cache.shape()[axis];
  return select(reshape(minimum(offsets >= 0, offsets < count), shape),
                transpose(spread, inverse_order(order)), cache);
}

Values tensor_scatter(Call& c) {
  const Value starts = c.has(2) ? c[2] : constant(0, DType::i32);
  return {written_at(c[0], c[1], starts, c.axis(-2), c.text("mode", "linear") == "circular")};
}

/// `x` [batch, heads, sequence, width], turned by the rows of the two tables at `places` [batch,
/// sequence].
Value turned(const Value& x, const Value& places, const Value& cos, const Value& sin,
             bool interleaved) {
  require(places.rank() == 2 && cos.rank() == 2, "the positions and the tables have two axes");
  const Value rows = reshape(places, {places.shape()[0], 1, places.shape()[1]});
  return call("rope", {x, gather(cos, rows, 0), gather(sin, rows, 0)},
              {{"interleaved", interleaved ? 1 : 0}});
}

Values rotary_embedding(Call& c) {
  const bool is_joined = c[0].rank() == 3;
  require(c[2].rank() == 2 && c[2].shape()[1] > 0 && c[0].rank() >= 3,
          "the input or the tables have too few axes");
  const std::int64_t heads = c.integer("num_heads", 0);
  const Value x =
      is_joined ? split_heads(c[0], heads > 0 ? heads : c[0].shape()[2] / (2 * c[2].shape()[1]))
                : c[0];
  const std::int64_t pairs = c.integer("rotary_embedding_dim", 0) / 2;
  const auto table = [&](std::size_t input) {
    return pairs > 0 ? sliced(c[input], 1, 0, pairs) : c[input];
  };
  require(c.real("scale", 1) == 1 && !c.flag("is_packed_batching"),
          "a scale or packed batches are not supported");
  const Value places =
      c[1].rank() == 2 ? c[1] : reshape(c[1], {1, 1}) + cast(iota(x.shape()[2]), c[1].dtype());
  const Value y = turned(x, places, table(2), table(3), c.flag("interleaved"));
  return {is_joined ? joined_heads(y) : y};
}

/// q, k and v, each [batch, heads, sequence, width].
Values grouped_heads(Call& c) {
  const std::int64_t heads = c.integer("num_heads");
  const std::int64_t shared = c.integer("kv_num_heads");
  require(shared > 0 && heads >= shared && heads <= max_elements,
          "the numbers of heads are out of range");
  if (c.has(1))
    return {split_heads(c[0], heads), split_heads(c[1], shared), split_heads(c[2], shared)};
  const Value all = split_heads(c[0], heads + (2 * shared));
  return {sliced(all, 1, 0, heads), sliced(all, 1, heads, shared),
          sliced(all, 1, heads + shared, shared)};
}

/// Where `is_padding`, the runtime promises nothing.
Value free_where(const Value& is_padding, const Value& x) {
  return either(x, {select(is_padding, -infinity, x), select(is_padding, infinity, x)});
}

/// A first prompt fills the cache from its start, and may be padded at its end. Later tokens come
/// last.
Values group_query_attention(Call& c) {
  Values x = grouped_heads(c);
  const std::int64_t count = x[0].shape()[2];
  const double total = c.number(6);
  require(total >= static_cast<double>(count) && total <= max_elements,
          "the total length is out of range");
  const bool is_prompt = total == static_cast<double>(count);
  const Value lengths = reshape(c[5], {x[0].shape()[0]}) + 1;
  const Value starts = is_prompt ? zeros_like(lengths) : lengths - static_cast<double>(count);
  const Value places = c.has(9) ? c[9] : along(starts, 0, 2) + iota(count);
  const bool interleaved = c.flag("rotary_interleaved");
  for (std::size_t i = 0; i < 2 && c.flag("do_rotary"); ++i)
    x[i] = turned(x[i], places, c[7], c[8], interleaved);
  Values results{{}};
  for (const std::size_t i : {1, 2}) {
    const Value past = c.has(i + 2) ? c[i + 2] : sliced(x[i], 2, 0, 0);
    require(past.rank() == 4, "the cache is [batch, heads, length, width]");
    x[i] =
        written_at(padded_to(past, 2, std::max(past.shape()[2], static_cast<std::int64_t>(total))),
                   x[i], starts, 2, false);
    results.push_back(free_where(positions(x[i], 2) >= along(lengths, 0, 4), x[i]));
  }
  if (c.has(10)) x.push_back(padded_to(c[10], c[10].rank() - 1, x[1].shape()[2]));
  x.push_back(lengths);
  const bool has_sink = c.integer("smooth_softmax", 0) == 1 || c.has(11);
  const std::int64_t window = c.integer("local_window_size", -1);
  c.integer("qk_output", 0);
  const Values y = call_all("attention", x,
                            {{"causal", 1},
                             {"corner", is_prompt ? "top_left" : "bottom_right"},
                             {"window", window > 0 ? Shape{window - 1, 0} : Shape{}},
                             {"scale", c.real("scale", 0)},
                             {"soft_cap", c.real("softcap", 0)},
                             {"logsumexp", has_sink ? 1 : 0}});
  Value out = y[0];
  // A sink is one more score, with no value.
  if (has_sink) {
    const Value share = sigmoid(c.has(11) ? y[1] - along(wide(c[11]), 1, 3) : y[1]);
    out = cast(wide(out) * reshape(share, concatenated(share.shape(), {1})), out.dtype());
  }
  results[0] =
      joined_heads(is_prompt ? free_where(positions(out, 2) >= along(lengths, 0, 4), out) : out);
  return results;
}

/// `padding` is each batch's length, or has 1 for each key, or each pair, that counts. The others
/// get a low score, which is finite.
Value attended(Call& c, Values x, const Value& padding, Value bias) {
  const double low = c.real("mask_filter_value", -10000);
  if (padding) {
    const std::int64_t batch = x[0].shape()[0];
    require(padding.rank() >= 1 && padding.rank() <= 3 && padding.shape()[0] == batch,
            "a mask of {} is not supported", to_string(padding.type()));
    const Value kept = padding.rank() == 1
                           ? iota(x[1].shape()[2]) < along(padding, 0, 4)
                           : reshape(padding, {batch, 1, -1, padding.shape().back()}) > 0;
    const Value scores = select(kept, number(0, wide(x[0])), low);
    bias = bias ? wide(bias) + scores : scores;
  }
  if (bias) x.push_back(bias);
  return joined_heads(call("attention", x,
                           {{"causal", c.integer("unidirectional", 0)},
                            {"corner", "bottom_right"},
                            {"scale", c.real("scale", 0)}}));
}

Value after(const Value& past, const Value& x) {
  return past ? call("concat", {past, x}, {{"axis", 2}}) : x;
}

Values multi_head_attention(Call& c) {
  Values x;
  std::int64_t used = 0;
  for (const std::size_t i : {0, 1, 2}) {
    if (i > 0 && c[i].rank() == 4) {
      x.push_back(c[i]);
      continue;
    }
    require(c[i].rank() == 3, "packed inputs are not supported");
    const std::int64_t width = c[i].shape()[2];
    x.push_back(
        split_heads(c.has(3) ? c[i] + sliced(c[3], 0, used, width) : c[i], c.integer("num_heads")));
    used += width;
  }
  x = {x[0], after(c.optional(6), x[1]), after(c.optional(7), x[2])};
  return {attended(c, x, c.optional(4), c.optional(5)), x[1], x[2]};
}

/// It projects its input itself, and its cache holds the keys and then the values.
Values projected_attention(Call& c) {
  const Value all = c.has(2) ? call("gemm", {c[0], c[1], c[2]}) : matmul(c[0], c[1]);
  const Shape widths = c.list("qkv_hidden_sizes", Shape(3, all.shape().back() / 3));
  require(widths.size() == 3 && all.rank() == 3,
          "it takes [batch, sequence, width], and three hidden sizes");
  Values x;
  std::int64_t used = 0;
  for (const std::int64_t width : widths) {
    const Value past =
        c.has(4) && !x.empty() ? gather(c[4], indices({}, {std::ssize(x) - 1}), 0) : Value{};
    x.push_back(after(past, split_heads(sliced(all, 2, used, width), c.integer("num_heads"))));
    used += width;
  }
  const Value y = attended(c, x, c.optional(3), c.optional(5));
  if (c.output_count() < 2) return {y};
  return {y, reshape(call("concat", {x[1], x[2]}), concatenated({2}, x[1].shape()))};
}

}  // namespace

Rules attention_rules() {
  const std::string common = "mask_filter_value num_heads scale unidirectional";
  return {
      {"TensorScatter", {tensor_scatter, "axis mode=linear|circular"}},
      {"com.microsoft.Attention", {projected_attention, common + " qkv_hidden_sizes"}},
      {"com.microsoft.GroupQueryAttention",
       {group_query_attention,
        "do_rotary kv_num_heads local_window_size num_heads qk_output=0 rotary_interleaved scale "
        "smooth_softmax softcap"}},
      {"com.microsoft.MultiHeadAttention", {multi_head_attention, common}},
      {"com.microsoft.RotaryEmbedding",
       {rotary_embedding, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"}},
  };
}

}  // namespace opdiff::onnx_import
