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

/// Layouts that depend on the shape alone, for the checks that libraries make on strides when they
/// pick a kernel. They are covered whatever the seed.
extern const ViewKind units_outermost;
extern const ViewKind units_innermost;
extern const ViewKind first_half;

}  // namespace opdiff
