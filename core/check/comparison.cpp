#include "check/comparison.hpp"

#include "check/message.hpp"
#include "check/scan.hpp"
#include "graph/op.hpp"

namespace opdiff {
namespace {

bool is_right(const Range& want, double got, const Format& format) {
  return format.round(want.value) == got || (std::isnan(got) && std::isnan(want.value));
}

}  // namespace

Comparison::Comparison(const Evidence& evidence, std::size_t output)
    : evidence_(evidence), output_(output), tensor_(evidence.outputs[output]) {}

void Comparison::add(std::size_t first, const Elements& want) {
  const DType dtype = tensor_.dtype();
  const std::int64_t size = size_of(dtype);
  // In one byte, and in an integer, the poison is also a value that may be right.
  const bool poison_is_telling = is_float(dtype) && size > 1;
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
    for (std::size_t i = next(0); i < count; i = next(i + 1)) {
      const Range range = ranges.get(i);
      bool accepted = range.accepts(got[i]);
      if ((!accepted || (poison_is_telling && std::isnan(got[i]))) &&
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
    if (evidence_.with_statistics)
      statistics_.add_errors(format_of(dtype), ranges, {got.data(), count});
  }
  statistics_.count += std::ssize(want);
  note_blindness(first, want);
}

void Comparison::note_blindness(std::size_t first, const Elements& want) {
  const Format& format = format_of(tensor_.dtype());
  const auto test = [&](std::size_t way, const auto& stand_in) {
    for (std::size_t i = 0; i < want.size() && blindness_.accepted[way]; ++i) {
      blindness_.accepted[way] = want[i].accepts(stand_in(i));
      blindness_.right[way] = blindness_.right[way] && is_right(want[i], stand_in(i), format);
    }
  };
  test(0, [](std::size_t) { return 0.0; });
  test(1, [](std::size_t) { return not_a_number; });
  if (output_ >= evidence_.replaces.size() || !evidence_.replaces[output_]) return;
  const Tensor& replaced = evidence_.inputs[*evidence_.replaces[output_]];
  test(2, [&](std::size_t i) { return replaced.at(static_cast<std::int64_t>(first + i)); });
}

void Comparison::describe_worst() {
  const Graph& graph = evidence_.graph;
  const Shape& shape = graph.type(graph.outputs()[output_]).shape;
  Worst& worst = statistics_.worst;
  worst.index.resize(shape.size());
  for (std::int64_t axis = std::ssize(shape), rest = worst_index_; axis-- > 0; rest /= shape[axis])
    worst.index[axis] = (rest % shape[axis]) + (axis == 0 ? evidence_.first_row : 0);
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

void Comparison::conclude(const std::string& basis, Verdict& verdict) {
  if (statistics_.count > 0) describe_worst();
  verdict.worst_ratio = std::max(verdict.worst_ratio, statistics_.worst.ratio);
  verdict.blindness.push_back(blindness_);
  if (rejects() && !verdict.fault)
    verdict.fault = rejection(evidence_.graph, output_, statistics_, unwritten_, basis);
  verdict.outputs.push_back(std::move(statistics_));
}

}  // namespace opdiff
