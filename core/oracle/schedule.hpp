#pragma once

// How a plan's large tensors are computed: some rows at a time. Small tiles stay in the cache.
// Large ones take in matrix products too, so that inside a graph that cannot be cut into blocks,
// such as a whole transformer, attention's scores never exist whole.

#include "oracle/plan.hpp"

namespace opdiff {

/// Elements of a tensor that lie in one piece.
struct Slab {
  std::size_t first = 0;
  Shape shape;

  Ranges of(const Ranges& whole) const {
    return {whole.dtype, shape, whole.elements.part(first, element_count(shape))};
  }
};

class Schedule {
 public:
  enum class Aim : bool { memory, cache };

  /// The steps that run whole, and then those that run together, tile by tile.
  struct Phase {
    std::vector<const Plan::Step*> whole;
    std::vector<const Plan::Step*> tiled;
  };

  Schedule(const Plan& plan, Aim aim);

  std::int64_t tiles() const;
  /// What a tiled step makes in a tile. The tiles' slabs follow each other.
  Slab result_of(const Plan::Step& step, std::int64_t tile) const;
  /// What it reads there of its input `index`.
  Slab operand_of(const Plan::Step& step, std::size_t index, std::int64_t tile) const;

  std::vector<Phase> phases;
  std::vector<bool> is_kept;  ///< by slot: whether a tiled step's result is needed after its phase

 private:
  /// Where the axes of `lead_` lie in a shape. They may start before its first, and be broadcast.
  struct Alignment {
    std::int64_t first_axis;
    std::int64_t uncut_axis = -1;
  };

  const Shape& shape_of(ValueId slot) const { return plan_.slots[slot].type->shape; }
  bool has_lead(ValueId slot) const;
  bool is_separable(const Plan::Step& step) const;
  Alignment alignment_of(const Plan::Step& step, std::size_t index) const;
  Slab slab_of(const Shape& shape, const Alignment& alignment, std::int64_t tile) const;
  void add_phases(std::int64_t largest);

  const Plan& plan_;
  /// The first axes of the largest tensor. A tile has some rows of the last, and one of each other.
  Shape lead_;
  std::int64_t rows_per_tile_ = 1;
  bool takes_products_ = false;
};

}  // namespace opdiff
