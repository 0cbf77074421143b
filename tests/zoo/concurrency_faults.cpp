#include "tensor/random.hpp"
#include "tests/zoo/runtimes.hpp"

namespace opdiff::zoo {
namespace {

constexpr Index parallel_grain = 8192;

/// The sums of `parts` runs of `row`, each `length` long but for the last.
Floats partial_sums(Row row, Index parts, Index length) {
  Floats sums;
  for (Index part = 0; part < parts; ++part) {
    const Index first = std::min(part * length, std::ssize(row));
    sums.push_back(total(row.subspan(first, std::min(length, std::ssize(row) - first))));
  }
  return sums;
}

Index divide_up(Index count, Index parts) { return (count + parts - 1) / parts; }

// The number of the launch stands for the scheduler, so that each race goes the same way always.
void sum_with_atomics(const Call& c) {
  Random schedule(c.launch);
  reduce(c, [&](Row row) {
    if (std::ssize(row) < parallel_grain) return total(row);
    Floats sums = partial_sums(row, 64, divide_up(std::ssize(row), 64));
    if (c.faulty) sums = schedule.shuffled(sums);
    return total(sums);
  });
}

void sum_without_barrier(const Call& c) {
  reduce(c, [&](Row row) {
    Floats shared = partial_sums(row, 2, divide_up(std::ssize(row), 2));
    const bool second_warp_is_late = c.launch % 3 == 2;
    if (c.faulty && second_warp_is_late) shared[1] = 0;
    return total(shared);
  });
}

/// Four updates at a time: load all their places, add, and store.
void scatter_add_by_vectors(const Call& c) {
  const Index axis = c.attributes.integer("axis");
  const Index size = c.in[0].size(axis);
  const Floats indices = c.in[1].read();
  const Index count = std::ssize(indices);
  const Array updates = c.in[2].with_last(axis_range(axis, axis + c.in[1].rank()));
  const Floats terms = updates.read();
  Floats x = c.in[0].with_last({axis}).read();
  const Index width = c.faulty ? 4 : 1;
  for_each_row(x, std::ssize(x) / size, [&](Index r, Row row) {
    const auto place = [&](Index j) { return (static_cast<Index>(indices[j]) + size) % size; };
    for (Index first = 0; first < count; first += width) {
      std::array<float, 4> loaded{};
      const Index last = std::min(first + width, count);
      for (Index j = first; j < last; ++j) loaded[j - first] = row[place(j)];
      for (Index j = first; j < last; ++j)
        row[place(j)] = loaded[j - first] + terms[(r * count) + j];
    }
  });
  c.out[0].with_last({axis}).write(x);
}

void max_pool_grad_assigns(const Call& c) {
  const Floats x = c.in[0].read();
  const Floats dy = c.in[1].read();
  Floats dx(x.size());
  for_each_patch(c.in[0].shape(), pool_window(c), [&](const Patch& p) {
    const Index best = std::ranges::max(p.inputs, {}, [&](Index i) { return x[i]; });
    dx[best] = (c.faulty ? 0 : dx[best]) + dy[p.output];
  });
  c.out[0].write(dx);
}

void add_splits_evenly(const Call& c) {
  Floats y = zipped(c.in[0], c.in[1], plus);
  const Index threads = std::ssize(y) < parallel_grain ? 1 : c.threads;
  const Index each = c.faulty ? std::ssize(y) / threads : divide_up(std::ssize(y), threads);
  y.resize(std::min(each * threads, std::ssize(y)));
  c.out[0].write(y);
}

void sum_splits_long_rows(const Call& c) {
  reduce(c, [&](Row row) {
    const Index length = std::ssize(row);
    const Index threads = length < parallel_grain ? 1 : c.threads;
    Floats sums =
        partial_sums(row, threads, c.faulty ? length / threads : divide_up(length, threads));
    return total(sums);
  });
}

void plain_add(const Call& c) { c.out[0].write(zipped(c.in[0], c.in[1], plus)); }

void plain_avg_pool(const Call& c) {
  const Window window = pool_window(c);
  avg_pool(c, [&](const Patch& p) { return padded_area(window, p); });
}

void plain_softmax(const Call& c) { map_rows(c, softmax_row); }

}  // namespace

Specimens concurrency_faults() {
  using enum QueueFault;
  return {
      {"race in a kernel", "the blocks of a long row add their sums as they arrive", "sum",
       sum_with_atomics, "runs differ"},
      {"race in a kernel", "no barrier: in one launch of three, a partial sum is read too soon",
       "sum", sum_without_barrier, "runs differ"},
      {"duplicate indices", "four updates are loaded, added and stored at a time", "scatter_add",
       scatter_add_by_vectors, beyond_bound},
      {"duplicate indices",
       "the gradient is assigned, though windows overlap",
       "max_pool",
       max_pool_grad_assigns,
       beyond_bound,
       {.nodes = {"max_pool_grad"}}},
      {"work split between threads",
       "each thread takes `count / threads` elements",
       "add",
       add_splits_evenly,
       unwritten,
       {.has_threads = true}},
      {"work split between threads",
       "each thread sums `length / threads` terms of a long row",
       "sum",
       sum_splits_long_rows,
       beyond_bound,
       {.has_threads = true}},
      {"missing synchronisation", "a copy does not wait for its queued producer", "add", plain_add,
       "input not copied", two_devices(copy_skips_producer)},
      {"missing synchronisation", "a kernel does not wait for the copy of its input", "add",
       plain_add, "input not copied", two_devices(consumer_skips_copy)},
      {"wrong device", "a launch goes to the current device, which a copy has changed", "add",
       plain_add, unwritten, two_devices(current_device)},
      {"stale kernel cache", "the key omits `axis`", "softmax", plain_softmax, beyond_bound,
       cached_without("axis")},
      {"stale kernel cache", "the key omits `count_padding`, one attribute of six", "avg_pool",
       plain_avg_pool, beyond_bound, cached_without("count_padding")},
      {"stale kernel cache", "the key omits the strides", "add", plain_add, "",
       cached_without("strides")},
      {"stale kernel cache", "the key omits the dtype", "add", plain_add, "",
       cached_without("dtype")},
  };
}

}  // namespace opdiff::zoo
