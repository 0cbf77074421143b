#include "judge/expectations.hpp"

namespace opdiff {

template <class T, class Make>
const std::vector<T>& Expectations::find(std::list<Entry<T>>& entries, const Contract& contract,
                                         Sums sums, Jumps jumps, Make make) {
  const std::scoped_lock lock(mutex_);
  for (const Entry<T>& e : entries) {
    if (e.sums == sums && e.jumps == jumps && e.met.alike(e.contract, contract)) return e.outputs;
  }
  Entry<T> fresh{contract, sums, jumps};
  fresh.outputs = make(fresh.met);
  return entries.emplace_back(std::move(fresh)).outputs;
}

const std::vector<Ranges>& Expectations::ranges(const Contract& contract, Sums sums, Jumps jumps) {
  return find(ranges_, contract, sums, jumps, [&](Encounters& met) {
    return evaluate(graph_, inputs_, contract, sums, &met, jumps);
  });
}

const std::vector<Spread>& Expectations::spreads(const Contract& contract, Sums sums, Jumps jumps) {
  return find(spreads_, contract, sums, jumps, [&](Encounters& met) {
    std::vector<ValueId> wanted = graph_.outputs();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (const Node* ranking = ranked_by(graph_, i)) wanted[i] = ranking->inputs[0];
    }
    return simulate(graph_, inputs_, wanted, contract, sums, met, jumps);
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
