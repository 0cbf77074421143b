#pragma once

// The graph that a report draws for a failure. It is small, however large the trial is.

#include "trial/program.hpp"

namespace opdiff {

/// A trial's graph, in words.
struct Sketch {
  struct Box {
    std::string kind;  ///< "input", "constant", "op", or "earlier" for a node that is left out
    std::string name;
    std::string type;
    std::string note;               ///< an op's attributes, and a layout that is not dense
    std::vector<std::size_t> from;  ///< earlier boxes
    std::size_t node = 0;           ///< from 1, as messages count
    bool output = false;
    bool wrong = false;
  };
  std::vector<Box> boxes;
  std::size_t omitted = 0;  ///< nodes, of a large graph
};

Sketch sketch_of(const Trial& trial);
/// Of a graph whose node at the index `wrong` failed. Of a large one, it has what lies around that.
Sketch sketch_of(const PlacedGraph& placed, std::optional<std::size_t> wrong);

}  // namespace opdiff
