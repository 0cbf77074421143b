#pragma once

// What the oracle says of one graph on one set of inputs. Each part is worked out when it is first
// needed, and then serves every output and every contract that it holds for.

#include <list>
#include <mutex>

#include "oracle/noise/ensemble.hpp"

namespace opdiff {

/// Any number of threads may use one.
class Expectations {
 public:
  /// `inputs` may leave out the graph's trailing constants.
  Expectations(const Graph& graph, std::vector<Tensor> inputs)
      : graph_(graph), inputs_(std::move(inputs)) {}

  const std::vector<Ranges>& ranges(const Contract& contract, Sums sums, Jumps jumps = Jumps::open);
  /// One for each output. For an index that `ranked_by` knows, it is that of what is ranked.
  const std::vector<Spread>& spreads(const Contract& contract, Sums sums,
                                     Jumps jumps = Jumps::open);

 private:
  template <class T>
  struct Entry {
    Contract contract;
    Sums sums;
    Jumps jumps;
    Encounters met;
    std::vector<T> outputs;
  };

  template <class T, class Make>
  const std::vector<T>& find(std::list<Entry<T>>& entries, const Contract& contract, Sums sums,
                             Jumps jumps, Make make);

  Graph graph_;
  std::vector<Tensor> inputs_;
  std::mutex mutex_;
  std::list<Entry<Ranges>> ranges_;
  std::list<Entry<Spread>> spreads_;
};

/// The `argmax` or `argmin` whose indices an output holds, if there is one.
const Node* ranked_by(const Graph& graph, std::size_t output);

}  // namespace opdiff
