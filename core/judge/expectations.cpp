#include "judge/expectations.hpp"

namespace opdiff {

template <class Depth, class T, class Make>
T Expectations::find(std::list<Entry<Depth, T>>& entries, const Contract& contract, Depth depth,
                     Jumps jumps, Make make) {
  const std::scoped_lock lock(mutex_);
  for (const Entry<Depth, T>& e : entries) {
    if (e.depth == depth && e.jumps == jumps && e.met.alike(e.contract, contract)) return e.outputs;
  }
  // Of large outputs, only the latest are kept.
  const auto is_large = [&](ValueId id) { return element_count(graph_.type(id).shape) > 1 << 20; };
  if (std::ranges::any_of(graph_.outputs(), is_large)) entries.clear();
  Entry<Depth, T> fresh{contract, depth, jumps};
  fresh.outputs = make(fresh.met);
  return entries.emplace_back(std::move(fresh)).outputs;
}

std::vector<Ranges> Expectations::ranges(const Contract& contract, Sums sums, Jumps jumps) {
  return find(ranges_, contract, sums, jumps, [&](Encounters& met) {
    return evaluate(graph_, inputs_, contract, sums, &met, jumps);
  });
}

std::shared_ptr<const std::vector<Spread>> Expectations::spreads(const Contract& contract,
                                                                 Noise noise, Jumps jumps) {
  return find(spreads_, contract, noise, jumps, [&](Encounters& met) {
    std::vector<ValueId> wanted = graph_.outputs();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (const Node* ranking = ranked_by(graph_, i)) wanted[i] = ranking->inputs[0];
    }
    return std::make_shared<const std::vector<Spread>>(
        simulate(graph_, inputs_, wanted, contract, noise, met, jumps, blocks_));
  });
}

const Node* ranked_by(const Graph& graph, std::size_t output) {
  ValueId id = graph.outputs()[output];
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->outputs[0] != id) continue;
    if (node->name() == "argmax" || node->name() == "argmin") return &*node;
    const DType dtype = graph.type(id).dtype;
    if (node->name() != "reshape" &&
        (node->name() != "cast" || is_float(dtype) || format_of(dtype).bits < 32))
      break;
    id = node->inputs[0];
  }
  return nullptr;
}

}  // namespace opdiff
