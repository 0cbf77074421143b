#pragma once

// The kinds of layout that every case is crossed with.

#include <optional>

#include "opdiff/tensor.hpp"
#include "tensor/random.hpp"

namespace opdiff {

struct ViewKind {
  std::string name;
  /// A layout of this kind, or nothing if the shape has none.
  std::optional<Layout> (*make)(const Shape&, Random&);
  bool writable = true;  ///< whether no two elements share a place
};

const std::vector<ViewKind>& view_kinds();
const ViewKind& view_kind(std::string_view name);

}  // namespace opdiff
