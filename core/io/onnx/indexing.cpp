// The ops that pick elements by their indices.

#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

/// Input 1. Where its elements are at hand, they must lie on an axis of this size.
const Value& checked_indices(Call& c, std::int64_t size) {
  for (const double index : c.stored(1) ? c.stored(1)->values() : std::vector<double>{}) {
    require(index >= -static_cast<double>(size) && index < static_cast<double>(size),
            "the index {} is out of range for an axis of {}", index, size);
  }
  return c[1];
}

/// For each place on an axis, how far it lies into the dense tensor.
Value offsets(const Shape& shape, std::int64_t axis) {
  index_count(element_count(shape));
  Shape places = axis_range(0, shape[axis]);
  for (std::int64_t& place : places) place *= element_count(sizes_of(shape, axis + 1));
  return indices({shape[axis]}, places);
}

/// The row-major index in input 0 of each element that GatherElements or ScatterElements names.
Value element_places(Call& c) {
  const Shape& shape = c[0].shape();
  const std::int64_t axis = c.axis(0);
  const Value& given = checked_indices(c, shape[axis]);
  require(given.rank() == c[0].rank(), "the indices must have the rank of the data");
  Value places = gather(offsets(shape, axis), given, 0);
  for (std::int64_t other = 0; other < given.rank(); ++other) {
    if (other == axis) continue;
    places = places +
             along(sliced(offsets(shape, other), 0, 0, given.shape()[other]), other, given.rank());
  }
  return places;
}

/// Input 0 as rows, and the row that each tuple of GatherND's or ScatterND's indices names.
std::pair<Value, Value> tuple_places(Call& c, std::int64_t batch) {
  const Value& tuples = c[1];
  const std::int64_t last = tuples.rank() - 1;
  require(batch >= 0 && batch <= last && tuples.shape()[last] > 0 &&
              batch + tuples.shape()[last] <= c[0].rank() &&
              sizes_of(tuples.shape(), 0, batch) == sizes_of(c[0].shape(), 0, batch),
          "the indices do not suit the data");
  const Shape indexed = sizes_of(c[0].shape(), 0, batch + tuples.shape()[last]);
  Value places;
  for (std::int64_t axis = 0; axis < std::ssize(indexed); ++axis) {
    const Value part = axis < batch ? along(offsets(indexed, axis), axis, last)
                                    : gather(offsets(indexed, axis),
                                             reshape(sliced(tuples, last, axis - batch, 1),
                                                     sizes_of(tuples.shape(), 0, last)),
                                             0);
    places = places ? places + part : part;
  }
  Shape rows = sizes_of(c[0].shape(), std::ssize(indexed));
  rows.insert(rows.begin(), element_count(indexed));
  return {reshape(c[0], rows), places};
}

Value flat(const Value& x) { return reshape(x, {element_count(x.shape())}); }

/// Puts the updates, input 2, into `rows`. Without a reduction, ONNX allows no place twice.
Values scattered(Call& c, const Value& rows, const Value& places) {
  const Value& updates = c[2];
  const Type expected = gather(rows, places, 0).type();
  require(updates.type() == expected, "the updates must be {}", to_string(expected));
  const std::int64_t count = element_count(places.shape());
  if (c.text("reduction", "none") == "add")
    return {reshape(scatter_add(rows, places, updates, 0), c[0].shape())};
  if (count == 0) return {c[0]};
  const Value none = broadcast(constant(0, DType::i32), {rows.shape()[0]});
  const Value writer = scatter_add(none, flat(places), iota(count) + 1, 0);
  Shape shape = rows.shape();
  shape[0] = count;
  const Value written =
      gather(reshape(updates, shape), minimum(writer, static_cast<double>(count)) - 1, 0);
  return {reshape(select(along(writer > 0, 0, rows.rank()), written, rows), c[0].shape())};
}

/// For each element of a matrix, its column less its row.
Value diagonals(const Value& x) {
  require(x.rank() >= 2, "a matrix needs at least two axes");
  return cast(positions(x, x.rank() - 1) - positions(x, x.rank() - 2), DType::i64);
}

Values triangle(Call& c) {
  const Value k = c.has(1) ? reshape(c[1], {}) : constant(0, DType::i64);
  return {select(c.flag("upper", true) ? diagonals(c[0]) >= k : diagonals(c[0]) <= k, c[0], 0)};
}

Values eye(Call& c) {
  const Value like = broadcast(constant(0, DType::boolean), c.type(0).shape);
  const Value ones = equal(diagonals(like), static_cast<double>(c.integer("k", 0)));
  return {cast(ones, c.dtype("dtype", c.type(0).dtype))};
}

Values one_hot(Call& c) {
  const double depth = std::trunc(c.number(1));
  require(depth >= 1 && depth <= max_elements, "the depth is out of range");
  require_shape(c[2], {2}, "the values");
  Shape shape = c[0].shape();
  const std::int64_t axis = from_front(c.integer("axis", -1), c[0].rank() + 1);
  shape.insert(shape.begin() + axis, 1);
  const Value given = reshape(cast(c[0], DType::i64), shape);
  const Value places =
      cast(iota(static_cast<std::int64_t>(depth), given.rank() - axis), DType::i64);
  const Value hot = equal(select(given < 0, given + depth, given), places);
  return {select(hot, sliced(c[2], 0, 1, 1), sliced(c[2], 0, 0, 1))};
}

}  // namespace

Rules indexing_rules() {
  return {
      {"EyeLike", {eye, "dtype k"}},
      {"Gather",
       {[](Call& c) {
          return Values{gather(c[0], checked_indices(c, c[0].shape()[c.axis(0)]), c.axis(0))};
        },
        "axis"}},
      {"GatherElements",
       {[](Call& c) { return Values{gather(flat(c[0]), element_places(c), 0)}; }, "axis"}},
      {"GatherND",
       {[](Call& c) {
          const auto [rows, places] = tuple_places(c, c.integer("batch_dims", 0));
          return Values{gather(rows, places, 0)};
        },
        "batch_dims"}},
      {"OneHot", {one_hot, "axis"}},
      {"ScatterElements",
       {[](Call& c) { return scattered(c, flat(c[0]), element_places(c)); },
        "axis reduction=none|add"}},
      {"ScatterND",
       {[](Call& c) {
          const auto [rows, places] = tuple_places(c, 0);
          return scattered(c, rows, places);
        },
        "reduction=none|add"}},
      {"Trilu", {triangle, "upper"}},
  };
}

}  // namespace opdiff::onnx_import
