#pragma once

#include "opdiff/graph.hpp"

namespace opdiff {

/// What a `Value` points to: an input or a constant if `op` is null, or else a node.
struct Expression {
  ~Expression();

  const Op* op = nullptr;
  Values operands;
  Attributes attributes;
  std::vector<Type> types;
  std::shared_ptr<const Graph> definition;
  Graph::Input input;
};

}  // namespace opdiff
