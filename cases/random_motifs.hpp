#pragma once

// What random graphs are made of: the cases, each fitted to a value that is already there.

#include "tensor/random.hpp"
#include "trial/case.hpp"

namespace opdiff {

/// The one op that random graphs leave out. It is a note to the oracle, and no backend runs it.
inline constexpr const char* oracle_note = "either";

/// A case, seen as a piece of a larger graph.
struct Motif {
  CaseData data;                       ///< each entry of its `shapes` has a shape for every input
  const Op* op = nullptr;              ///< null for a case of several nodes
  std::vector<Attributes> attributes;  ///< those of every case of its op
};

/// The motifs of one name, so that an op with many cases is no likelier than another.
using Family = std::vector<Motif>;

/// A family is listed as often as its weight.
struct Motifs {
  /// An op that has no case gets one, if it takes float operands of some common shapes.
  explicit Motifs(const Cases& cases);
  Motifs(const Motifs&) = delete;
  Motifs& operator=(const Motifs&) = delete;

  std::map<std::string, Family> families;
  std::vector<const Family*> all;
  std::vector<const Family*> elementwise;
  std::vector<const Family*> products;  ///< those that backends fuse elementwise ops into
  /// Those whose gradients have kernels of their own, which only a gradient reaches.
  std::vector<const Family*> with_backward;
};

/// A motif at certain types. Its graph's first inputs are its operands.
struct Piece {
  Graph graph;
  std::vector<Fill> fills;            ///< for each operand, if it gets an input of its own
  std::vector<bool> takes_any_value;  ///< whether it may be a result of another node
  std::optional<std::size_t> joint;   ///< the operand that has the anchor's type
};

/// What a piece is fitted to.
struct Site {
  std::optional<Type> anchor;
  DType dtype = DType::f32;  ///< where the anchor does not decide it
  Shape sizes;               ///< the lengths that new axes are drawn from
  bool may_be_empty = false;
};

/// One random try. Nothing if the types or attributes that it drew do not suit the op.
std::optional<Piece> fit(const Motif& motif, const Site& site, Random& random);

}  // namespace opdiff
