#include "tests/zoo/kernels.hpp"

#include <cstring>
#include <numeric>
#include "tensor/packing.hpp"

namespace opdiff::zoo {
namespace {

/// Null outside the buffer.
std::byte* address(const Array& array, Index position) {
  const Index size = array.dtype == DType::f32 ? 4 : size_of(array.dtype);
  const bool inside = position >= 0 && (position + 1) * size <= std::ssize(array.memory);
  return inside ? &array.memory[position * size] : nullptr;
}

}  // namespace

float Array::load(Index position) const {
  if (is_packed(dtype)) {
    const std::byte code = nibble_at(memory.data(), position);
    return static_cast<float>(decode(dtype, &code));
  }
  const std::byte* from = address(*this, position);
  float value = 0;
  if (from == nullptr) return value;
  if (dtype != DType::f32) return static_cast<float>(decode(dtype, from));
  std::memcpy(&value, from, sizeof value);
  return value;
}

void Array::store(Index position, float value) const {
  if (is_packed(dtype)) {
    std::byte code{};
    encode(dtype, value, &code);
    return set_nibble(memory.data(), position, code);
  }
  std::byte* to = address(*this, position);
  if (to == nullptr) return;
  if (dtype != DType::f32) return encode(dtype, value, to);
  std::memcpy(to, &value, sizeof value);
}

Floats Array::read() const {
  Floats values;
  values.reserve(count());
  for_each_position(layout, [&](Index position) { values.push_back(load(position)); });
  return values;
}

void Array::write(const Floats& values) const {
  auto next = values.begin();
  for_each_position(layout, 0, std::ssize(values),
                    [&](Index position) { store(position, *next++); });
}

float plus(float a, float b) { return a + b; }
float larger(float a, float b) { return std::isnan(b) || b > a ? b : a; }
float total(Row terms) { return std::accumulate(terms.begin(), terms.end(), 0.F); }
float largest(Row terms) { return std::accumulate(terms.begin(), terms.end(), -inf, larger); }
float dot(Row a, Row b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.F); }

void softmax_row(Row row) {
  const float top = largest(row);
  for (float& x : row) x = std::exp(x - top);
  const float sum = total(row);
  for (float& x : row) x /= sum;
}

void map(const Call& call, const std::function<float(float)>& f) {
  Floats values = call.in[0].read();
  for (float& x : values) x = f(x);
  call.out[0].write(values);
}

Floats zipped(const Array& a, const Array& b, const std::function<float(float, float)>& f) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  Floats values = a.spread(shape).read();
  std::ranges::transform(values, b.spread(shape).read(), values.begin(), f);
  return values;
}

void for_each_row(Floats& values, Index count, const std::function<void(Index, Row)>& visit) {
  for (Index r = 0; r < count; ++r) {
    const Index length = std::ssize(values) / count;
    visit(r, Row(values).subspan(r * length, length));
  }
}

void map_rows(const Call& call, const std::function<void(Row)>& rewrite) {
  const Index axis = call.attributes.integer("axis");
  Floats values = call.in[0].with_last({axis}).read();
  if (values.empty()) return;
  for_each_row(values, std::ssize(values) / call.in[0].size(axis),
               [&](Index, Row row) { rewrite(row); });
  call.out[0].with_last({axis}).write(values);
}

void softmax_grad(const Call& call, const std::function<float(Row, Row)>& inner) {
  Floats upstream = call.in[1].with_last({call.attributes.integer("axis")}).read();
  Row rest = upstream;
  map_rows(call, [&](Row y) {
    const float shared = inner(y, rest.first(y.size()));
    for (std::size_t i = 0; i < y.size(); ++i) y[i] *= rest[i] - shared;
    rest = rest.subspan(y.size());
  });
}

void reduce(const Call& call, const std::function<float(Row)>& join) {
  Floats terms = call.in[0].with_last(call.attributes.integers("axes")).read();
  Floats results;
  for_each_row(terms, call.out[0].count(), [&](Index, Row row) { results.push_back(join(row)); });
  call.out[0].write(results);
}

Floats product(const Array& a, const Array& b, const std::function<float(Row, Row)>& inner) {
  const Shape batch =
      broadcast_shapes(sizes_of(a.shape(), 0, a.rank() - 2), sizes_of(b.shape(), 0, b.rank() - 2));
  const auto rows_of = [&](const Array& matrix) {
    Shape shape = batch;
    shape.insert(shape.end(), {matrix.size(-2), matrix.size(-1)});
    return matrix.spread(shape).read();
  };
  Floats left = rows_of(a);
  Floats right = rows_of(b.with_last({b.rank() - 2}));
  const Index m = a.size(-2);
  const Index k = a.size(-1);
  const Index n = b.size(-1);
  Floats results;
  for_each_row(left, element_count(batch) * m, [&](Index r, Row row) {
    for (Index j = 0; j < n; ++j) {
      results.push_back(inner(row, Row(right).subspan(((r / m * n) + j) * k, k)));
    }
  });
  return results;
}

Window pool_window(const Call& call) {
  return opdiff::pool_window(call.attributes, spatial_sizes(call.in[0].shape(), 2));
}

void for_each_patch(const Shape& image, const Window& window,
                    const std::function<void(const Patch&)>& visit) {
  const Slide& down = window[0];
  const Slide& across = window[1];
  const Index channels = element_count(sizes_of(image, 4));
  const Index count = image[0] * image[1] * down.output * across.output * channels;
  Patch p{};
  for (; p.output < count; ++p.output) {
    p.column = p.output / channels % across.output;
    p.row = p.output / channels / across.output % down.output;
    p.plane = p.output / channels / across.output / down.output;
    p.inputs.clear();
    for (Index i = 0; i < down.kernel; ++i) {
      for (Index j = 0; j < across.kernel; ++j) {
        if (!down.inside(p.row, i) || !across.inside(p.column, j)) continue;
        const Index line = (p.plane * down.input) + down.place(p.row, i);
        const Index pixel = (line * across.input) + across.place(p.column, j);
        p.inputs.push_back((pixel * channels) + (p.output % channels));
      }
    }
    visit(p);
  }
}

void max_pool(const Call& call, const Window& window, float start) {
  const Floats x = call.in[0].read();
  Floats y(call.out[0].count(), start);
  for_each_patch(call.in[0].shape(), window, [&](const Patch& p) {
    for (const Index i : p.inputs) y[p.output] = larger(y[p.output], x[i]);
  });
  call.out[0].write(y);
}

void avg_pool(const Call& call, const std::function<Index(const Patch&)>& area) {
  const Floats x = call.in[0].read();
  const bool count_padding = call.attributes.integer("count_padding") != 0;
  Floats y(call.out[0].count());
  for_each_patch(call.in[0].shape(), pool_window(call), [&](const Patch& p) {
    for (const Index i : p.inputs) y[p.output] += x[i];
    y[p.output] /= static_cast<float>(count_padding ? area(p) : std::ssize(p.inputs));
  });
  call.out[0].write(y);
}

Index padded_area(const Window& window, const Patch& patch) {
  const auto span = [](const Slide& s, Index i) {
    return std::min(s.place(i, s.kernel), s.input + s.after) - s.place(i, 0);
  };
  return span(window[0], patch.row) * span(window[1], patch.column);
}

void layer_norm(const Call& call, float epsilon, const std::function<float(Row, float)>& variance) {
  Floats x = call.in[0].read();
  Floats means;
  Floats variances;
  for_each_row(x, call.out[1].count(), [&](Index, Row row) {
    const float mean = means.emplace_back(total(row) / static_cast<float>(row.size()));
    const float scale = 1 / std::sqrt(variances.emplace_back(variance(row, mean)) + epsilon);
    for (float& value : row) value = (value - mean) * scale;
  });
  const Floats gamma = call.in[1].read();
  const Floats beta = call.in[2].read();
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] = (x[i] * gamma[i % gamma.size()]) + beta[i % beta.size()];
  }
  call.out[0].write(x);
  call.out[1].write(means);
  call.out[2].write(variances);
}

float two_pass_variance(Row row, float mean) {
  float sum = 0;
  for (const float x : row) sum += (x - mean) * (x - mean);
  return sum / static_cast<float>(row.size());
}

}  // namespace opdiff::zoo
