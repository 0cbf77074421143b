#include "check/judge.hpp"

#include "check/message.hpp"
#include "check/scan.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "opdiff/fill.hpp"
#include "opdiff/ops.hpp"
#include "oracle/oracle.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

bool is_right(const Range& want, double got, const Format& format) {
  return format.round(want.value) == got || (std::isnan(got) && std::isnan(want.value));
}

void note_blindness(Verdict::Blindness& blindness, const Ranges& want, const Tensor* replaced) {
  const Format& format = format_of(want.dtype);
  const auto test = [&](std::size_t way, const auto& stand_in) {
    for (std::size_t i = 0; i < want.elements.size() && blindness.accepted[way]; ++i) {
      blindness.accepted[way] = want.elements[i].accepts(stand_in(i));
      blindness.right[way] =
          blindness.right[way] && is_right(want.elements[i], stand_in(i), format);
    }
  };
  test(0, [](std::size_t) { return 0.0; });
  test(1, [](std::size_t) { return not_a_number; });
  if (replaced != nullptr)
    test(2, [&](std::size_t i) { return replaced->at(static_cast<std::int64_t>(i)); });
}

Worst worst_at(const Evidence& e, const Ranges& want, std::int64_t index, double got,
               double ratio) {
  Worst worst{Shape(want.shape.size()), {}, got, want.elements[index], ratio};
  for (std::int64_t axis = std::ssize(want.shape), rest = index; axis-- > 0;
       rest /= want.shape[axis]) {
    worst.index[axis] = (rest % want.shape[axis]) + (axis == 0 ? e.first_row : 0);
  }
  const auto elementwise = [&](const Node& node) {
    return node.op->kind == Op::Kind::elementwise &&
           e.graph.type(node.outputs[0]).shape == want.shape;
  };
  if (!std::ranges::all_of(e.graph.nodes(), elementwise)) return worst;
  for (ValueId id = 0; id < e.graph.inputs().size(); ++id) {
    const Tensor& x = e.inputs[id];
    if (x.shape().size() > want.shape.size()) return worst;
    if (x.shape() == want.shape) {
      worst.inputs.push_back(x.at(index));
      continue;
    }
    worst.inputs.push_back(x.at(Layout::dense(x.shape()).broadcast_to(want.shape).position(index)));
  }
  return worst;
}

void compare_output(const Evidence& e, std::size_t output, const Ranges& want,
                    const std::string& basis, Verdict& verdict) {
  const Tensor& tensor = e.outputs[output];
  const std::int64_t size = size_of(want.dtype);
  // In one byte, and in an integer, the poison is also a value that may be right.
  const bool poison_is_telling = is_float(want.dtype) && size > 1;
  Statistics& statistics = verdict.outputs.emplace_back();
  statistics.count = std::ssize(want.elements);
  std::int64_t unwritten = 0;
  std::int64_t worst = 0;
  double worst_ratio = -1;
  constexpr std::size_t chunk = 2048;
  std::array<double, chunk + widest_vector> got;
  for (std::size_t first = 0; first < want.elements.size(); first += chunk) {
    const std::size_t count = std::min(chunk, want.elements.size() - first);
    const Planes ranges = want.elements.planes().from(first);
    const std::byte* bytes = &tensor.storage()[first * size];
    decode_all(want.dtype, bytes, {got.data(), count});
    std::fill_n(&got[count], widest_vector, 0.0);
    for (std::size_t i = 0; (i = next_of_note(ranges, got.data(), i, count, worst_ratio)) < count;
         ++i) {
      const Range range = ranges.get(i);
      bool accepted = range.accepts(got[i]);
      if ((!accepted || (poison_is_telling && std::isnan(got[i]))) &&
          is_output_poison(want.dtype, bytes + (i * size))) {
        accepted = false;
        ++unwritten;
      }
      statistics.rejected += accepted ? 0 : 1;
      if (const double ratio = ratio_of(range, got[i], accepted); ratio > worst_ratio) {
        worst_ratio = ratio;
        worst = static_cast<std::int64_t>(first + i);
      }
    }
    if (e.with_statistics)
      statistics.add_errors(format_of(want.dtype), ranges, {got.data(), count});
  }
  if (statistics.count > 0) {
    const double value = decode(want.dtype, &tensor.storage()[worst * size]);
    statistics.worst = worst_at(e, want, worst, value, worst_ratio);
  }
  verdict.worst_ratio = std::max(verdict.worst_ratio, worst_ratio);
  const auto replaced = output < e.replaces.size() ? e.replaces[output] : std::nullopt;
  note_blindness(verdict.blindness.emplace_back(), want, replaced ? &e.inputs[*replaced] : nullptr);
  if (statistics.rejected > 0 && !verdict.fault) {
    verdict.fault = rejection(e.graph, output, statistics, unwritten, basis);
  }
  if (statistics.rejected > 0 && e.with_maps)
    verdict.fault->maps.push_back(heat_map(output, want, tensor, e.first_row));
}

/// The operands of `node`: the inputs themselves, or what the oracle makes of them.
std::vector<Ranges> operands_of(const Evidence& e, const Node& node, const Contract& contract) {
  std::vector<Ranges> ranges;
  for (const ValueId id : node.inputs) {
    if (id < std::min(e.inputs.size(), e.graph.inputs().size())) {
      ranges.push_back(exactly(e.inputs[id]));
      continue;
    }
    const Values sources = sources_of(e.graph);
    const Graph part(sources, {replay(e.graph, sources)[id]});
    ranges.push_back(std::move(evaluate(part, e.inputs, contract, Sums::proven)[0]));
  }
  return ranges;
}

std::optional<Fault> imbalance_of(const std::vector<Tensor>& shares, const Evidence& e,
                                  const Node& node, const Contract& contract) {
  std::vector<Ranges> ranges = operands_of(e, node, contract);
  for (const Tensor& output : shares) {
    // Each share has been through a division, and a rounding to its dtype.
    const Format& format = format_of(output.dtype());
    const double ulps = format.precision < 24 ? 1 : 4;
    std::vector<Range> elements = exactly(output).elements.unpacked();
    for (Range& share : elements) {
      if (share.value != 0) share.widen(ulps * format.ulp(share.value));
    }
    ranges.push_back({output.dtype(), output.shape(), elements});
  }
  Values values;
  for (Ranges& tensor : ranges) {
    tensor.dtype = compute_type(tensor.dtype);
    values.push_back(input("value", tensor.dtype, tensor.shape));
  }
  const Value residue = node.op->balance(values, node.attributes);
  if (!residue) return std::nullopt;
  const auto results =
      evaluate(Graph(values, {residue}), std::move(ranges), contract, Sums::proven);
  for (const Range& r : results[0].elements) {
    if (r.is_finite() && (r.low > 0 || r.high < 0)) return imbalance(r);
  }
  return std::nullopt;
}

/// For a node that may share a gradient among ties, if its results are outputs: whether the
/// shares add up. The bounds cannot tell, since each share may be anything up to the whole.
void check_balance(const Evidence& e, const Node& node, const Contract& contract,
                   Verdict& verdict) {
  std::vector<std::size_t> places;
  for (const ValueId id : node.outputs) {
    places.push_back(std::ranges::find(e.graph.outputs(), id) - e.graph.outputs().begin());
    if (places.back() == e.outputs.size()) return;
  }
  verdict.fault = imbalance_of(picked(e.outputs, places), e, node, contract);
  // Where the bounds would accept zeros and this check would not, the result is conclusive.
  for (std::size_t i = 0; i < places.size(); ++i) {
    Verdict::Blindness& blindness = verdict.blindness[places[i]];
    if (!blindness.accepted[0] || blindness.right[0]) continue;
    std::vector<Tensor> shares = picked(e.outputs, places);
    shares[i] = Fill::zeros.generate(shares[i].dtype(), shares[i].shape(), 0);
    blindness.accepted[0] = !imbalance_of(shares, e, node, contract);
  }
}

Verdict judge_under(const Evidence& e, const Contract& contract, const std::vector<Ranges>& quick) {
  Verdict verdict = compare(e, quick, contract.name);
  const auto sums = [&](const char* op) { return uses_op(e.graph, op); };
  if (verdict.fault &&
      std::ranges::any_of(std::array{"sum", "cumsum", "matmul", "scatter_add"}, sums)) {
    verdict = compare(e, evaluate(e.graph, e.inputs, contract, Sums::rehearsed), contract.name);
  }
  for (const Node& node : e.graph.nodes()) {
    if (!verdict.fault && node.op->balance) check_balance(e, node, contract, verdict);
  }
  return verdict;
}

Verdict judge_with(const Evidence& e, Contract contract,
                   const std::vector<const KnownIssue*>& issues) {
  contract.name += ", with its known issues";
  for (const KnownIssue* issue : issues) {
    contract.allowances.insert(contract.allowances.end(), issue->allowances.begin(),
                               issue->allowances.end());
  }
  Evidence plain = e;
  plain.with_statistics = false;
  return judge_under(plain, contract, evaluate(e.graph, e.inputs, contract, Sums::quick));
}

/// Whether some input and some right value lie where the issue says that the library is wrong.
bool reaches(const KnownIssue& issue, const Evidence& e, const std::vector<Ranges>& quick) {
  if (e.graph.nodes().size() != 1) return false;
  const Allowance& allowance = issue.allowances[0];
  const auto inside = [](const Allowance::Interval& range) {
    return [range](double x) { return x >= range.low && x <= range.high; };
  };
  const std::vector<ValueId>& operands = e.graph.nodes()[0].inputs;
  if (allowance.operand >= operands.size()) return false;
  return (!allowance.input || std::ranges::any_of(e.inputs[operands[allowance.operand]].values(),
                                                  inside(*allowance.input))) &&
         (!allowance.result ||
          std::ranges::any_of(quick[0].elements, inside(*allowance.result), &Range::value));
}

}  // namespace

bool Verdict::conclusive() const {
  return std::ranges::none_of(blindness, [](const Blindness& b) {
    return (b.accepted[0] && !b.right[0]) || (b.accepted[1] && !b.right[1]) ||
           (b.accepted[2] && !b.right[2]);
  });
}

void Verdict::add_findings(const Verdict& other) {
  if (!fault) fault = other.fault;
  worst_ratio = std::max(worst_ratio, other.worst_ratio);
  needed.insert(other.needed.begin(), other.needed.end());
  reached.insert(other.reached.begin(), other.reached.end());
}

void Verdict::add_tile(const Verdict& other) {
  if (fault && other.fault) merge_maps(fault->maps, other.fault->maps);
  add_findings(other);
  outputs.resize(other.outputs.size());
  blindness.resize(other.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].merge(other.outputs[i]);
    for (std::size_t way = 0; way < blindness[i].right.size(); ++way) {
      blindness[i].accepted[way] = blindness[i].accepted[way] && other.blindness[i].accepted[way];
      blindness[i].right[way] = blindness[i].right[way] && other.blindness[i].right[way];
    }
  }
  if (!fault) return;
  for (HeatMap& map : fault->maps) map.cover(outputs[map.output].count);
}

Verdict compare(const Evidence& evidence, const std::vector<Ranges>& ranges,
                const std::string& basis) {
  Verdict verdict;
  for (std::size_t i = 0; i < ranges.size(); ++i)
    compare_output(evidence, i, ranges[i], basis, verdict);
  return verdict;
}

Verdict judge(const Evidence& evidence, const std::vector<Ranges>& quick, const Contract& contract,
              const std::vector<const KnownIssue*>& issues) {
  Verdict verdict = judge_under(evidence, contract, quick);
  std::vector<const KnownIssue*> wider;
  for (const KnownIssue* issue : issues) {
    if (!issue->causes.empty()) continue;
    wider.push_back(issue);
    if (reaches(*issue, evidence, quick)) verdict.reached.insert(issue->name);
  }
  if (!verdict.fault || wider.empty()) return verdict;
  verdict.fault = judge_with(evidence, contract, wider).fault;
  if (verdict.fault) return verdict;
  // Leave out each entry that the others can do without.
  for (std::size_t i = wider.size(); i-- > 0 && wider.size() > 1;) {
    std::vector<const KnownIssue*> fewer = wider;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    if (!judge_with(evidence, contract, fewer).fault) wider = fewer;
  }
  for (const KnownIssue* issue : wider) verdict.needed.insert(issue->name);
  return verdict;
}

}  // namespace opdiff
