#include "runner/messages.hpp"

#include "runner/archive.hpp"

namespace opdiff {

// Both ends are the same program, so the format needs no version.

// Bins are most of an answer and of a journal, and most of their counts are small.
template <class Archive>
void save(Archive& archive, const Distribution& x) {
  std::vector<std::uint16_t> small;
  std::map<std::uint16_t, std::int64_t> large;
  small.reserve(2 * x.bins.size());
  for (const auto& [bin, count] : x.bins) {
    if (count > UINT16_MAX) {
      large[bin] = count;
    } else {
      small.insert(small.end(), {bin, static_cast<std::uint16_t>(count)});
    }
  }
  archive(x.min, x.max, small, large);
}

template <class Archive>
void load(Archive& archive, Distribution& x) {
  std::vector<std::uint16_t> small;
  archive(x.min, x.max, small, x.bins);
  for (std::size_t i = 0; i < small.size(); i += 2)
    x.bins.emplace_hint(x.bins.end(), small[i], small[i + 1]);
}

template <class Archive>
void serialize(Archive& archive, Statistics& x) {
  Worst& worst = x.worst;
  archive(x.count, x.rejected, x.errors, worst.index, worst.inputs, worst.got, worst.ratio,
          worst.want.value, worst.want.low, worst.want.high, worst.want.may_be_nan);
}

template <class Archive>
void serialize(Archive& archive, Distance& x) {
  archive(x.absolute, x.ulp, x.special);
}

template <class Archive>
void serialize(Archive& archive, HeatMap& x) {
  archive(x.output, x.shape, x.cell_rows, x.cell_columns, x.cells);
}

template <class Archive>
void serialize(Archive& archive, Sketch::Box& x) {
  archive(x.kind, x.name, x.type, x.note, x.from, x.node, x.output, x.wrong);
}

template <class Archive>
void serialize(Archive& archive, Skipped& x) {
  archive(x.node, x.reason);
}

template <class Archive>
void serialize(Archive& archive, KnownCalls& x) {
  archive(x.matched, x.needed);
}

template <class Archive>
void serialize(Archive& archive, Result& x) {
  archive(x.maps, x.graph.boxes, x.graph.omitted, x.known_calls, x.blind, x.resolution, x.grade);
  archive(x.status, x.route, x.worst_ratio, x.cause, x.op, x.message, x.libraries, x.crossed,
          x.outputs, x.control, x.known, x.reached, x.artifacts, x.skipped);
}

std::string serialised(const Answer& x) { return saved(x.result, x.distances); }
void deserialise(const std::string& bytes, Answer& x) { load_into(bytes, x.result, x.distances); }

}  // namespace opdiff
