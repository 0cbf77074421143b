// The kernels whose results depend on more than one element: reductions, products and movement.

#include "backends/cpu/view.hpp"

namespace opdiff::cpu {
namespace {

View with_last(const View& view, const Shape& axes) {
  return view.as(view.layout.transposed(order_with_last(std::ssize(view.shape()), axes)));
}

/// Joins each run of terms from the first to the last. `start` gives the identity.
template <class Join, class Start>
void reduce(const Call& call, Join join, Start start) {
  if (call.out.count() == 0) return;
  const View terms = with_last(call.in[0], call.attributes.integers("axes"));
  const std::int64_t length = terms.count() / call.out.count();
  in_type_of(terms.dtype, [&]<class T>(T) {
    std::vector<T> results(call.out.count(), static_cast<T>(start(format_of(terms.dtype))));
    in_chunks(terms.count(), [&](std::int64_t first, std::int64_t count) {
      std::int64_t row = first / length;
      std::int64_t left = length - (first % length);
      for (const T term : terms.load<T>(first, count)) {
        results[row] = join(results[row], term);
        if (--left == 0) left = length, ++row;
      }
    });
    call.out.store(0, results);
  });
}

template <class Join>
void scan(const Call& call) {
  const Shape axis{call.attributes.integer("axis")};
  const View terms = with_last(call.in[0], axis);
  in_type_of(terms.dtype, [&]<class T>(T) {
    std::vector<T> sums = terms.load<T>(0, terms.count());
    for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
      if (i % terms.shape().back() != 0) sums[i] = Join{}(sums[i - 1], sums[i]);
    }
    with_last(call.out, axis).store(0, sums);
  });
}

/// It is always stable.
void order(const Call& call) {
  const Shape axis{call.attributes.integer("axis")};
  const View x = with_last(call.in[0], axis);
  const View out = with_last(call.out, axis);
  const std::string& gives = call.attributes.text("gives");
  const bool descending = call.attributes.integer("descending") != 0;
  const std::int64_t length = x.shape().back();
  in_type_of(x.dtype, [&]<class T>(T) {
    for (std::int64_t first = 0; first < x.count(); first += length) {
      const std::vector<T> row = x.load<T>(first, length);
      Shape places = axis_range(0, length);
      std::ranges::stable_sort(places, [&](std::int64_t i, std::int64_t j) {
        if (descending) std::swap(i, j);
        return row[i] < row[j] || (std::isnan(row[j]) && !std::isnan(row[i]));
      });
      if (gives != "values") {
        out.store(first, gives == "ranks" ? inverse_order(places) : places);
        continue;
      }
      std::vector<T> values;
      for (const std::int64_t place : places) values.push_back(row[place]);
      out.store(first, values);
    }
  });
}

void matmul(const Call& call) {
  if (call.out.count() == 0) return;
  const Shape batch = sizes_of(call.out.shape(), 0, std::ssize(call.out.shape()) - 2);
  const std::int64_t m = call.out.shape()[batch.size()];
  const std::int64_t n = call.out.shape().back();
  const std::int64_t k = call.in[0].shape().back();
  const auto batched = [&](const View& view, std::int64_t rows, std::int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return view.as(view.layout.broadcast_to(shape));
  };
  const View left = batched(call.in[0], m, k);
  const View right = batched(call.in[1], k, n);
  in_type_of(call.out.dtype, [&]<class T>(T) {
    const std::vector<T> a = left.load<T>(0, left.count());
    const std::vector<T> b = right.load<T>(0, right.count());
    std::vector<T> c(call.out.count());
    for (std::int64_t row = 0; row < std::ssize(c) / n; ++row) {
      for (std::int64_t p = 0; p < k; ++p) {
        const T* b_row = &b[((row / m * k) + p) * n];
        for (std::int64_t j = 0; j < n; ++j) {
          c[(row * n) + j] = Add{}(c[(row * n) + j], Multiply{}(a[(row * k) + p], b_row[j]));
        }
      }
    }
    call.out.store(0, c);
  });
}

/// Bit for bit, in row-major order.
void copy(const View& from, const View& to) {
  in_chunks(to.count(), [&](std::int64_t first, std::int64_t count) {
    to.write(first, from.read(first, count));
  });
}

/// For each element of a gather's result, the row-major index of the element of x that it is.
Shape gathered_indices(const Call& call) {
  const Shape& shape = call.in[0].shape();
  const std::int64_t axis = call.attributes.integer("axis");
  const std::int64_t inner = element_count(sizes_of(shape, axis + 1));
  const Shape places = call.in[1].load<std::int64_t>(0, call.in[1].count());
  Shape result;
  for (std::int64_t block = 0; block < element_count(sizes_of(shape, 0, axis)); ++block) {
    for (const std::int64_t index : places) {
      const std::int64_t place =
          std::clamp<std::int64_t>(index < 0 ? index + shape[axis] : index, 0, shape[axis] - 1);
      for (std::int64_t i = 0; i < inner; ++i)
        result.push_back((((block * shape[axis]) + place) * inner) + i);
    }
  }
  return result;
}

void gather(const Call& call) {
  const View& x = call.in[0];
  const std::int64_t size = size_of(x.dtype);
  const std::vector<std::byte> all = x.read(0, x.count());
  std::vector<std::byte> raw(call.out.count() * size);
  auto to = raw.begin();
  for (const std::int64_t index : gathered_indices(call))
    to = std::copy_n(&all[index * size], size, to);
  call.out.write(0, raw);
}

void scatter_add(const Call& call) {
  in_type_of(call.out.dtype, [&]<class T>(T) {
    std::vector<T> sums = call.in[0].load<T>(0, call.out.count());
    const std::vector<T> updates = call.in[2].load<T>(0, call.in[2].count());
    auto update = updates.begin();
    for (const std::int64_t index : gathered_indices(call))
      sums[index] = Add{}(sums[index], *update++);
    call.out.store(0, sums);
  });
}

double least(const Format& format) { return format.precision > 0 ? -infinity : format.lowest; }
double greatest(const Format& format) { return format.precision > 0 ? infinity : format.largest; }

}  // namespace

Kernels structural_kernels() {
  return {
      {"sum", [](const Call& c) { reduce(c, Add{}, [](const Format&) { return 0; }); }},
      {"prod", [](const Call& c) { reduce(c, Multiply{}, [](const Format&) { return 1; }); }},
      {"max", [](const Call& c) { reduce(c, larger, least); }},
      {"min", [](const Call& c) { reduce(c, smaller, greatest); }},
      {"cumsum", scan<Add>},
      {"cumprod", scan<Multiply>},
      {"order", order},
      {"matmul", matmul},
      {"gather", gather},
      {"scatter_add", scatter_add},
      {"reshape", [](const Call& c) { copy(c.in[0], c.out); }},
      {"transpose",
       [](const Call& c) {
         copy(c.in[0].as(c.in[0].layout.transposed(c.attributes.integers("order"))), c.out);
       }},
      {"broadcast",
       [](const Call& c) { copy(c.in[0].as(c.in[0].layout.broadcast_to(c.out.shape())), c.out); }},
  };
}

}  // namespace opdiff::cpu
