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
  /// `inputs` may leave out the graph's trailing constants. The graph is one of `blocks`.
  Expectations(const Graph& graph, std::vector<Tensor> inputs, double blocks = 1)
      : graph_(graph), inputs_(std::move(inputs)), blocks_(blocks) {}

  double blocks() const { return blocks_; }
  std::vector<Ranges> ranges(const Contract& contract, Sums sums, Jumps jumps = Jumps::open);
  /// One for each output. For an index that `ranked_by` knows, it is that of what is ranked.
  std::shared_ptr<const std::vector<Spread>> spreads(const Contract& contract, Noise noise,
                                                     Jumps jumps = Jumps::open);

 private:
  template <class Depth, class T>
  struct Entry {
    Contract contract;
    Depth depth;
    Jumps jumps;
    Encounters met;
    T outputs;
  };

  template <class Depth, class T, class Make>
  T find(std::list<Entry<Depth, T>>& entries, const Contract& contract, Depth depth, Jumps jumps,
         Make make);

  Graph graph_;
  std::vector<Tensor> inputs_;
  double blocks_;
  std::mutex mutex_;
  std::list<Entry<Sums, std::vector<Ranges>>> ranges_;
  std::list<Entry<Noise, std::shared_ptr<const std::vector<Spread>>>> spreads_;
};

/// The `argmax` or `argmin` whose indices an output holds, if there is one.
const Node* ranked_by(const Graph& graph, std::size_t output);

}  // namespace opdiff
