#pragma once

// A graph that grows piece by piece. The oracle follows its values, and a piece is kept only if
// its results stay finite, moderate and well determined. So no op has to state its domain.

#include "cases/random_motifs.hpp"
#include "oracle/ranges.hpp"
#include "trial/views.hpp"

namespace opdiff {

/// How a graph's tensors lie in memory.
struct Arrangement {
  std::vector<const ViewKind*> kinds;
  std::int64_t percent = 0;          ///< of the tensors that get one of them
  std::optional<std::uint64_t> key;  ///< with it, tensors of one shape get one layout

  /// Gives the layout, and the name of its kind or nothing.
  std::pair<Layout, std::string> draw(const Shape& shape, bool written, Random& random) const;
};

/// An input, with its values.
struct Leaf {
  Value value;
  Fill fill;  ///< gives the very values that the oracle followed
  Layout layout;
  std::string view;
  Ranges ranges;
};

Leaf make_leaf(const std::string& name, const Type& type, const Fill& fill,
               const Arrangement& arrangement, Random& random);

/// Whether all elements are finite and moderate, and an output of zeros would be noticed.
bool is_checkable(const Ranges& ranges);

class Growth {
 public:
  /// `most_elements` limits each tensor.
  Growth(Site site, Arrangement arrangement, std::int64_t most_elements, Random& random)
      : site_(std::move(site)),
        arrangement_(std::move(arrangement)),
        most_elements_(most_elements),
        random_(random) {}

  /// Each of these adds at most `room` nodes, and says whether it added any.
  bool start(const Family& family, std::int64_t room) { return attach(family, {}, false, room); }
  /// Continues from the newest value, with new inputs for any other operands.
  bool chain(const Family& family, std::int64_t room) {
    return attach(family, newest_, false, room);
  }
  /// Continues from any value, which it may first cast, reshape or bring into the op's domain.
  bool branch(const Family& family, std::int64_t room);

  std::int64_t nodes() const { return nodes_; }
  const std::vector<Leaf>& leaves() const { return leaves_; }
  /// The results that no node reads, and `percent` of the others.
  Values outputs(std::int64_t percent);

 private:
  struct Grown {
    Value value;
    Ranges ranges;
    bool is_result = false;
    bool is_read = false;
  };

  bool attach(const Family& family, std::optional<std::size_t> anchor, bool share,
              std::int64_t room);
  bool add(const Piece& piece, std::optional<std::size_t> anchor, bool share);
  bool adapt(const Family& family, std::size_t anchor);
  std::optional<std::size_t> value_like(const Type& type);

  Site site_;
  Arrangement arrangement_;
  std::int64_t most_elements_;
  Random& random_;
  std::vector<Leaf> leaves_;
  std::vector<Grown> values_;
  std::size_t newest_ = 0;  ///< the first result of the last piece
  std::int64_t nodes_ = 0;
};

}  // namespace opdiff
