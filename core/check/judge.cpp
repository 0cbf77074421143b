#include "check/judge.hpp"

#include "check/comparison.hpp"
#include "check/message.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "opdiff/fill.hpp"
#include "opdiff/ops.hpp"
#include "oracle/oracle.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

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

bool any_within(std::span<const double> values, const Allowance::Interval& interval) {
  return std::ranges::any_of(values,
                             [=](double x) { return x >= interval.low && x <= interval.high; });
}

/// Notes the issues that widen bounds where one of the inputs, and one of these right values, lie.
void note_reached(const std::vector<const KnownIssue*>& issues, const Evidence& e,
                  const Elements& want, std::set<const KnownIssue*>& looked_at, Verdict& verdict) {
  if (e.graph.nodes().size() != 1) return;
  const std::vector<ValueId>& operands = e.graph.nodes()[0].inputs;
  for (const KnownIssue* issue : issues) {
    const Allowance& allowance = issue->allowances[0];
    if (!issue->causes.empty() || looked_at.contains(issue) || allowance.operand >= operands.size())
      continue;
    if (allowance.result && !any_within({want.planes().value, want.size()}, *allowance.result))
      continue;
    looked_at.insert(issue);
    if (!allowance.input ||
        any_within(e.inputs[operands[allowance.operand]].values(), *allowance.input))
      verdict.reached.insert(issue->name);
  }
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
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    Comparison comparison(evidence, i);
    comparison.add(0, ranges[i].elements);
    const bool mapped = comparison.rejects() && evidence.with_maps;
    comparison.conclude(basis, verdict);
    if (mapped)
      verdict.fault->maps.push_back(
          heat_map(i, ranges[i], evidence.outputs[i], evidence.first_row));
  }
  return verdict;
}

Verdict judge(const Evidence& evidence, const std::vector<Ranges>& quick, const Contract& contract,
              const std::vector<const KnownIssue*>& issues) {
  Verdict verdict = judge_under(evidence, contract, quick);
  std::vector<const KnownIssue*> wider;
  for (const KnownIssue* issue : issues) {
    if (issue->causes.empty()) wider.push_back(issue);
  }
  std::set<const KnownIssue*> looked_at;
  if (!quick.empty()) note_reached(wider, evidence, quick[0].elements, looked_at, verdict);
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

Verdict judge(const Evidence& evidence, const Contract& contract,
              const std::vector<const KnownIssue*>& issues) {
  const auto is_large = [](const Tensor& y) { return element_count(y.shape()) > 1 << 15; };
  const auto balances = [](const Node& node) { return static_cast<bool>(node.op->balance); };
  if (std::ranges::any_of(evidence.outputs, is_large) &&
      std::ranges::none_of(evidence.graph.nodes(), balances)) {
    Verdict verdict;
    std::set<const KnownIssue*> looked_at;
    std::vector<Comparison> comparisons;
    for (std::size_t i = 0; i < evidence.outputs.size(); ++i) comparisons.emplace_back(evidence, i);
    evaluate_in_parts(evidence.graph, evidence.inputs, contract,
                      [&](std::size_t output, std::size_t first, const Elements& want) {
                        comparisons[output].add(first, want);
                        if (output == 0) note_reached(issues, evidence, want, looked_at, verdict);
                      });
    if (std::ranges::none_of(comparisons, &Comparison::rejects)) {
      for (Comparison& comparison : comparisons) comparison.conclude(contract.name, verdict);
      return verdict;
    }
  }
  return judge(evidence, evaluate(evidence.graph, evidence.inputs, contract, Sums::quick), contract,
               issues);
}

}  // namespace opdiff
