// Matrix products, and the tiled formats.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

Type product_type(const Types& in, const Attributes&) {
  const Shape& a = in[0].shape;
  const Shape& b = in[1].shape;
  require(a.size() >= 2 && b.size() >= 2, "a matrix needs at least two axes");
  require(a.back() == b[b.size() - 2], "the inner sizes differ");
  const DType dtype = common_dtype(in);
  require(!is_tiny(dtype), "it does not take one-byte dtypes; gemm sums i8 and u8 in i32");
  Shape shape =
      broadcast_shapes(sizes_of(a, 0, std::ssize(a) - 2), sizes_of(b, 0, std::ssize(b) - 2));
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return {dtype, shape};
}

Values gemm(const Values& in, const Attributes& a) {
  const auto operand = [&](const Value& x, const char* flag) {
    const Value wide = is_float(x.dtype()) || !is_tiny(x.dtype()) ? x : cast(x, DType::i32);
    return a.integer(flag) != 0 ? swap_last(wide) : wide;
  };
  const Value product = matmul(operand(in[0], "transpose_a"), operand(in[1], "transpose_b"));
  if (in.size() < 3) return {product};
  return {product + broadcast(in[2], product.shape())};
}

constexpr std::int64_t tile = 16;

/// The order that takes [batch..., M1, M0, N1, N0] to a format. Its first letter is the order
/// within a tile and its second that of the tiles: z for row-major, n for column-major.
Shape tile_order(const std::string& format, std::int64_t batch) {
  const std::map<std::string, Shape> orders{
      {"zZ", {0, 2, 1, 3}}, {"zN", {2, 0, 1, 3}}, {"nZ", {0, 2, 3, 1}}, {"nN", {2, 0, 3, 1}}};
  if (!orders.contains(format)) throw unknown_name("format", format, keys_of(orders));
  Shape order = axis_range(0, batch);
  for (const std::int64_t axis : orders.at(format)) order.push_back(batch + axis);
  return order;
}

Value tiled(const Value& x, const std::string& format) {
  const std::int64_t batch = x.rank() - 2;
  require(batch >= 0, "a matrix needs at least two axes");
  Shape after(x.rank());
  Shape shape = sizes_of(x.shape(), 0, batch);
  for (const std::int64_t axis : {batch, batch + 1}) {
    shape.insert(shape.end(), {group_count(x.shape()[axis], tile), tile});
    after[axis] = (tile - (x.shape()[axis] % tile)) % tile;
  }
  const Value padded = call("pad", {x}, {{"before", Shape(x.rank())}, {"after", after}});
  return transpose(reshape(padded, shape), tile_order(format, batch));
}

/// The matrix with its padding.
Value untiled(const Value& x, const std::string& format) {
  const std::int64_t batch = x.rank() - 4;
  require(batch >= 0 && sizes_of(x.shape(), batch + 2) == Shape{tile, tile},
          "a tiled matrix has two axes of tiles, then 16x16");
  const Value ordered = transpose(x, inverse_order(tile_order(format, batch)));
  Shape shape = sizes_of(x.shape(), 0, batch);
  shape.insert(shape.end(), {ordered.shape()[batch] * tile, ordered.shape()[batch + 2] * tile});
  return reshape(ordered, shape);
}

Values from_fractal(const Values& in, const Attributes& a) {
  const Value padded = untiled(in[0], a.text("format"));
  Shape size = sizes_of(padded.shape(), 0, padded.rank() - 2);
  size.insert(size.end(), {a.integer("rows"), a.integer("columns")});
  return call_all("slice", {padded}, {{"start", Shape(padded.rank())}, {"size", size}});
}

}  // namespace

std::vector<Op> matrix_ops() {
  return {
      {.name = "matmul",
       .operands = {"a", "b"},
       .infer = product_type,
       .gradient =
           [](const Backward& b) {
             return Values{matmul(b.dy(), swap_last(b.inputs[1])),
                           matmul(swap_last(b.x()), b.dy())};
           }},
      {.name = "gemm",
       .operands = {"a", "b", "bias?"},
       .attributes = {{"transpose_a", 0}, {"transpose_b", 0}, {"dtype", ""}},
       .define = gemm,
       .stored_as = dtype_attribute},
      {.name = "to_fractal",
       .kind = Kind::movement,
       .attributes = {{"format", "zN"}},
       .define = [](const Values& in,
                    const Attributes& a) { return Values{tiled(in[0], a.text("format"))}; }},
      {.name = "from_fractal",
       .kind = Kind::movement,
       .attributes = {{"format", "zN"}, {"rows", tile}, {"columns", tile}},
       .define = from_fractal},
      {.name = "fractal_matmul",
       .operands = {"a", "b"},
       .attributes = {{"a_format", "zZ"}, {"b_format", "nZ"}, {"format", "zN"}},
       .define =
           [](const Values& in, const Attributes& a) {
             const Value product =
                 matmul(untiled(in[0], a.text("a_format")), untiled(in[1], a.text("b_format")));
             return Values{tiled(product, a.text("format"))};
           }},
  };
}

}  // namespace opdiff
