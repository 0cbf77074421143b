#pragma once

// A few numbers that stand for an op's results and gradients on fixed operands.

#include <numeric>

#include "support.hpp"

namespace opdiff {

struct Evenly {
  Shape shape;
  double low = -4;
  double high = 4;
  DType dtype = f64;
};

using EvenOperands = std::vector<Evenly>;

/// Element i of operand k lies ((37 i + 11 k + 5) mod 101 + 1/4) / 101 of the way from low to high.
inline Tensor operand(const Evenly& s, std::size_t k) {
  Numbers values(element_count(s.shape));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double step = static_cast<double>(((37 * i) + (11 * k) + 5) % 101) + 0.25;
    values[i] = s.low + ((s.high - s.low) * step / 101);
    if (s.dtype != f64) values[i] = std::floor(values[i]);
  }
  return {s.dtype, s.shape, values};
}

/// cos 1, cos 2, ...: a tensor's digest is its dot product with these.
inline Numbers weights(const Shape& shape) {
  Numbers values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::cos(i + 1);
  return values;
}

struct Expected {
  const char* op;
  Attributes attributes;
  EvenOperands operands;
  Shape shape;  ///< of the first result
  /// Of each result, and then of the gradient of their digests' sum for the first few operands.
  Numbers digests;
};

inline void check_digests(const std::vector<Expected>& table) {
  for (const Expected& e : table) {
    CAPTURE(e.op, &e - table.data());
    Tensors in;
    for (const Evenly& s : e.operands) in.push_back(operand(s, in.size()));
    const Graph graph = node_graph(e.op, in, e.attributes);
    for (const ValueId id : graph.outputs()) {
      if (is_float(graph.type(id).dtype))
        in.emplace_back(f64, graph.type(id).shape, weights(graph.type(id).shape));
    }
    std::vector<ValueId> wanted(e.digests.size() - graph.outputs().size());
    std::iota(wanted.begin(), wanted.end(), 0);
    const auto results = evaluate(with_gradients(graph, wanted), in, {}, Sums::quick);
    CHECK(results[0].shape == e.shape);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Numbers y = right_values(results[i]);
      const Numbers w = weights(results[i].shape);
      const double digest = std::inner_product(y.begin(), y.end(), w.begin(), 0.0);
      CAPTURE(i, digest, e.digests[i]);
      CHECK(std::abs(digest - e.digests[i]) <= 1e-10 * (1 + std::abs(digest)));
    }
  }
}

}  // namespace opdiff
