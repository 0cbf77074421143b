#include "judge/comparison.hpp"

#include <fmt/format.h>

#include "graph/op.hpp"
#include "judge/blindness.hpp"
#include "judge/message.hpp"
#include "judge/scan.hpp"
#include "tensor/poison.hpp"

namespace opdiff {
namespace {

std::string name_of_output(const Evidence& e, std::size_t output) {
  if (!e.output_names.empty()) return "'" + e.output_names[output] + "'";
  return e.outputs.size() > 1 ? fmt::format("output {}", output) : "";
}

}  // namespace

double tight_share(DType dtype) {
  return 0x1p-15 + (compute_type(dtype) == dtype ? 0 : 1.125 * format_of(dtype).unit_roundoff);
}

Comparison::Comparison(const Evidence& evidence, std::size_t output)
    : evidence_(evidence), output_(output), tensor_(evidence.outputs[output]) {}

void Comparison::add(std::size_t first, const Elements& want) {
  const DType dtype = tensor_.dtype();
  const std::int64_t size = size_of(dtype);
  // In one byte, and in an integer, the poison is also a value that may be right.
  const bool poison_is_telling = is_float(dtype) && size > 1;
  const Format& format = format_of(dtype);
  std::optional<Sizes> sizes;
  Worst& worst = statistics_.worst;
  constexpr std::size_t chunk = 1024;
  alignas(64) std::array<double, chunk + widest_vector> got;
  for (std::size_t done = 0; done < want.size(); done += chunk) {
    const std::size_t count = std::min(chunk, want.size() - done);
    const Planes ranges = want.planes().from(done);
    const std::byte* bytes = &tensor_.storage()[(first + done) * size];
    decode_all(dtype, bytes, {got.data(), count});
    std::fill_n(&got[count], widest_vector, 0.0);
    const auto next = [&](std::size_t i) {
      return next_of_note(ranges, got.data(), i, count, worst.ratio);
    };
    bool accepted = true;
    for (std::size_t i = next(0); i < count; i = accepted ? next(i + 1) : i + 1) {
      const Range range = ranges.get(i);
      accepted = range.accepts(got[i]);
      if (evidence_.was_poisoned && (!accepted || (poison_is_telling && std::isnan(got[i]))) &&
          is_output_poison(dtype, bytes + (i * size))) {
        accepted = false;
        ++unwritten_;
      }
      statistics_.rejected += accepted ? 0 : 1;
      if (const double ratio = ratio_of(range, got[i], accepted); ratio > worst.ratio) {
        worst = {.got = got[i], .want = range, .ratio = ratio};
        worst_index_ = static_cast<std::int64_t>(first + done + i);
      }
    }
    if (evidence_.with_statistics) statistics_.add_errors(format, ranges, {got.data(), count});

    // One element is enough to reject a wrong scale, so a sample gives a resolution that holds.
    if (power_.resolution >= std::numeric_limits<double>::max()) {
      for (std::size_t i = 0; i < count; ++i)
        power_.resolution = std::min(power_.resolution, resolution_of(ranges.get(i), format));
    }

    constexpr std::size_t sampled = 31;
    for (std::size_t i = 0; i < count; i += sampled) {
      const double x = std::abs(ranges.value[i]);
      if (x < 0x1p500) power_.squares += x * x * static_cast<double>(std::min(sampled, count - i));
    }

    double least_size = 0;
    const auto next_loose = [&](std::size_t i) {
      return next_loose_range(ranges, got.data(), i, count,
                              std::max(looseness_, tight_share(dtype)), least_size);
    };
    for (std::size_t i = next_loose(0); i < count && looseness_ < infinity; i = next_loose(i + 1)) {
      if (!sizes) sizes.emplace(want, dtype, tensor_.shape());
      if (least_size == 0) least_size = std::max(sizes->least_rms(done, count), 0x1p-1022);
      const Range range = ranges.get(i);
      if (!(range.low < range.high) || is_right(range.value, got[i], format)) continue;
      const double share = range.radius() / sizes->of(done + i);
      if (!(share <= tight_share(dtype)))
        looseness_ = share < infinity ? std::max(looseness_, share) : infinity;
    }
  }
  statistics_.count += std::ssize(want);
  if (output_ < evidence_.replaces.size() && evidence_.replaces[output_])
    note_untouched(first, want);
}

void Comparison::note_untouched(std::size_t first, const Elements& want) {
  const Format& format = format_of(tensor_.dtype());
  const Tensor& replaced = evidence_.inputs[*evidence_.replaces[output_]];
  power_.overwrites = true;
  for (std::size_t i = 0; i < want.size() && !power_.would_show_untouched; ++i) {
    const auto at = static_cast<std::int64_t>(first + i);
    const double old = replaced.at(at);
    power_.would_show_untouched = !want[i].accepts(old);
    power_.differs_from_untouched |=
        !is_right(want[i].value, old, format) && !is_right(want[i].value, tensor_.at(at), format);
  }
}

void Comparison::describe_worst() {
  const Graph& graph = evidence_.graph;
  const Shape& shape = graph.type(graph.outputs()[output_]).shape;
  Worst& worst = statistics_.worst;
  worst.index =
      evidence_.positions.empty() ? Shape(shape.size()) : evidence_.positions[output_].origin;
  for (std::int64_t axis = std::ssize(shape), rest = worst_index_; axis-- > 0; rest /= shape[axis])
    worst.index[axis] += rest % shape[axis];
  const auto elementwise = [&](const Node& node) {
    return node.op->kind == Op::Kind::elementwise && graph.type(node.outputs[0]).shape == shape;
  };
  if (!std::ranges::all_of(graph.nodes(), elementwise)) return;
  for (ValueId id = 0; id < std::min(graph.inputs().size(), evidence_.inputs.size()); ++id) {
    const Tensor& x = evidence_.inputs[id];
    // An input that no node reads may have any shape.
    if (x.shape().size() > shape.size() || element_count(x.shape()) == 0) return;
    worst.inputs.push_back(x.at(
        x.shape() == shape ? worst_index_
                           : Layout::dense(x.shape()).broadcast_to(shape).position(worst_index_)));
  }
}

void Comparison::conclude(Verdict& verdict) {
  if (statistics_.count > 0) describe_worst();
  verdict.worst_ratio = std::max(verdict.worst_ratio, statistics_.worst.ratio);
  power_.name = name_of_output(evidence_, output_);
  power_.count = statistics_.count;
  verdict.powers.push_back(power_);
  verdict.outputs.push_back(std::move(statistics_));
}

void reject(const Evidence& e, std::size_t output, RejectedOutput why, Verdict& verdict) {
  why.output = output;
  why.name = name_of_output(e, output);
  why.type = {e.outputs[output].dtype(), e.position_of(output).whole};
  for (ValueId id = 0; id < verdict.outputs[output].worst.inputs.size(); ++id)
    why.inputs.emplace_back(e.graph.inputs()[id].name, e.graph.type(id).dtype);
  describe(verdict.fault.emplace(Fault{.rejected = std::move(why)}), verdict.outputs[output]);
}

void reject(const Evidence& e, std::size_t output, const Ranges& want, RejectedOutput why,
            Verdict& verdict) {
  const Position position = e.position_of(output);
  if (!verdict.fault) {
    why.pattern = pattern_of(want, e.outputs[output].values(), position.origin);
    reject(e, output, std::move(why), verdict);
  }
  if (e.with_maps)
    verdict.fault->maps.push_back(heat_map(output, want, e.outputs[output], position));
}

Verdict compare(const Evidence& evidence, const std::vector<Ranges>& ranges,
                const std::string& basis, double* looseness) {
  Verdict verdict;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    Comparison comparison(evidence, i);
    comparison.add(0, ranges[i].elements);
    if (looseness != nullptr) *looseness = std::max(*looseness, comparison.looseness());
    const bool rejects = comparison.rejects();
    comparison.conclude(verdict);
    if (rejects)
      reject(evidence, i, ranges[i], {.basis = basis, .unwritten = comparison.unwritten()},
             verdict);
  }
  return verdict;
}

}  // namespace opdiff
