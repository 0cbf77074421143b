// Faults of the kernels that language models run. Without its fault, the attention kernel still
// rounds its weights to 16 bits, as FlashAttention does.

#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {
namespace {

enum class Slip : std::uint8_t {
  none,
  not_rescaled,
  last_tile_dropped,
  diagonal_masked,
  always_top_left,
  window_too_long,
  finite_start,
  finite_mask,
  narrow_accumulator,
  truncated_weights,
  scale
};

constexpr Index keys_in_a_tile = 16;
constexpr float stand_in = -50000;

/// One row of the output, by an online softmax over tiles of keys.
void attend(Row scores, Row values, const Format& format, Slip slip, Row y) {
  const auto narrow = [&](float x) { return static_cast<float>(format.round(x)); };
  const auto truncated = [&](float x) {
    return static_cast<float>(std::trunc(x / format.ulp(x)) * format.ulp(x));
  };
  Index count = std::ssize(scores);
  if (slip == Slip::last_tile_dropped && count > keys_in_a_tile) count -= count % keys_in_a_tile;
  float top = slip == Slip::finite_start ? stand_in : -inf;
  float sum = 0;
  for (Index first = 0; first < count; first += keys_in_a_tile) {
    const Row tile = scores.subspan(first, std::min(keys_in_a_tile, count - first));
    const float next = larger(top, largest(tile));
    if (next == -inf) continue;
    const float factor = std::exp(top - next);
    top = next;
    sum *= factor;
    for (float& x : y) x *= slip == Slip::not_rescaled ? 1 : factor;
    for (std::size_t j = 0; j < tile.size(); ++j) {
      const float weight = std::exp(tile[j] - top);
      sum += weight;
      const float stored = slip == Slip::truncated_weights ? truncated(weight) : narrow(weight);
      for (std::size_t i = 0; i < y.size(); ++i)
        y[i] += stored * values[((first + j) * y.size()) + i];
    }
    for (float& x : y) x = slip == Slip::narrow_accumulator ? narrow(x) : x;
  }
  const float gain = slip == Slip::scale && format.precision < 11 ? 1.02F : 1;
  for (float& x : y) x = x / sum * gain;
}

Floats masked_scores(const Call& c, Slip slip) {
  const Index queries = c.in[0].size(-2);
  const Index keys = c.in[1].size(-2);
  Floats scores = product(c.in[0], c.in[1].with_last({c.in[1].rank() - 2}));
  Shape shape = c.out[0].shape();
  shape.back() = keys;
  const Floats mask = c.in.size() > 3 ? c.in[3].spread(shape).read() : Floats{};
  const double given = c.attributes.real("scale");
  const auto scale = static_cast<float>(given != 0 ? given : 1 / std::sqrt(c.in[0].size(-1)));
  for (Index i = 0; i < std::ssize(scores); ++i) {
    scores[i] *= scale;
    if (!mask.empty())
      scores[i] += c.in[3].dtype != DType::boolean ? mask[i] : (mask[i] != 0 ? 0 : -inf);
    const bool from_bottom =
        c.attributes.text("corner") == "bottom_right" && slip != Slip::always_top_left;
    const Index own = (i / keys % queries) + (from_bottom ? keys - queries : 0);
    const Index last = slip == Slip::diagonal_masked && own > 0 ? own - 1 : own;
    const Index key = i % keys;
    const Shape& window = c.attributes.integers("window");
    const bool is_outside =
        !window.empty() &&
        (key > own + window[1] || key < own - window[0] - (slip == Slip::window_too_long ? 1 : 0));
    if (is_outside || (c.attributes.integer("causal") != 0 && key > last))
      scores[i] = slip == Slip::finite_mask ? stand_in : -inf;
  }
  return scores;
}

bool is_plain_attention(const Graph& graph) {
  const Attributes& a = graph.nodes()[0].attributes;
  const Shape& q = graph.type(0).shape;
  const bool has_lengths = graph.inputs().size() > 3 && graph.type(3).shape.size() == 1;
  return a.real("soft_cap") == 0 && a.integer("logsumexp") == 0 && !has_lengths &&
         (q.size() < 4 || q[1] == graph.type(1).shape[1]);
}

std::function<void(const Call&)> attention_with(Slip planted) {
  return [=](const Call& c) {
    const Slip slip = c.faulty ? planted : Slip::none;
    const Index keys = c.in[1].size(-2);
    const Index width = c.out[0].size(-1);
    Floats y(c.out[0].count());
    if (y.empty() || keys == 0) return c.out[0].write(y);
    Floats scores = masked_scores(c, slip);
    Shape of_values = c.out[0].shape();
    of_values[of_values.size() - 2] = keys;
    Floats values = c.in[2].spread(of_values).read();
    for_each_row(y, std::ssize(y) / width, [&](Index row, Row out) {
      attend(Row(scores).subspan(row * keys, keys),
             Row(values).subspan(row / c.out[0].size(-2) * keys * width), format_of(c.out[0].dtype),
             slip, out);
    });
    c.out[0].write(y);
  };
}

void rms_norm_adds_epsilon_late(const Call& c) {
  const auto epsilon = static_cast<float>(c.attributes.real("epsilon"));
  const Floats gamma = c.in[1].read();
  Floats x = c.in[0].read();
  for_each_row(x, gamma.empty() ? 0 : std::ssize(x) / std::ssize(gamma), [&](Index, Row row) {
    const float mean = dot(row, row) / static_cast<float>(row.size());
    const float scale = 1 / (c.faulty ? std::sqrt(mean) + epsilon : std::sqrt(mean + epsilon));
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = row[i] * scale * gamma[i];
  });
  c.out[0].write(x);
}

}  // namespace

Specimens fused_faults() {
  const auto attention = [](const char* kind, const char* plant, Slip slip,
                            const char* cause = beyond_bound) {
    return Specimen{
        kind, plant, "attention", attention_with(slip), cause, {.takes = is_plain_attention}};
  };
  return {
      attention("tile not rescaled, or dropped",
                "a new maximum rescales the sum, and not the output", Slip::not_rescaled),
      attention("tile not rescaled, or dropped", "a last tile of keys that is not full is left out",
                Slip::last_tile_dropped),
      attention("mask off by one", "a causal query does not see its own key",
                Slip::diagonal_masked),
      attention("mask off by one", "the causal mask starts at the top left, even with a cache",
                Slip::always_top_left),
      attention("mask off by one", "a sliding window has one key too many", Slip::window_too_long),
      attention("finite stand-in for -inf", "the running maximum starts at -50,000",
                Slip::finite_start, wrong_special),
      attention("finite stand-in for -inf", "masked scores are -50,000", Slip::finite_mask, ""),
      attention("narrow accumulator",
                "the output is stored in its 16-bit dtype after each tile of keys",
                Slip::narrow_accumulator),
      attention("small bias in 16 bits", "the bf16 kernel's output is 2% too large", Slip::scale),
      attention("small bias in 16 bits", "the weights are truncated to 16 bits, and not rounded",
                Slip::truncated_weights),
      {"misplaced epsilon", "it is added after the square root", "rms_norm",
       rms_norm_adds_epsilon_late, beyond_bound},
  };
}

}  // namespace opdiff::zoo
