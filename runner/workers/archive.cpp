#include "runner/workers/archive.hpp"

#include <cereal/types/tuple.hpp>
#include <cereal/types/variant.hpp>

#include "report/fields.hpp"

namespace opdiff {

/// The visitor for report/fields.hpp. It takes every field, whether or not a report shows it.
template <class Archive>
struct EveryField {
  Archive& archive;

  void operator()(const char*, auto&& x, bool /*shown*/ = true) { archive(x); }
  void required(const char*, auto& x) { archive(x); }
  void element(const char*, auto& x) { archive(x); }
  void list(auto&... all) { archive(all...); }
  void inside(auto& x) { archive(x); }
  void unshown(auto&... all) { archive(all...); }
};

template <class Archive, class T>
void visit_fields(Archive& archive, const T& x) {
  EveryField<Archive> visitor{archive};
  fields(visitor, const_cast<T&>(x));
}

template <class T, class... Types>
concept OneOf = (std::same_as<T, Types> || ...);

template <class Archive,
          OneOf<Worst, Statistics, Distance, HeatMap, Sketch, Sketch::Box, Skipped, KnownCalls,
                Result, Stretch, Binade, Rejection, SweepFindings, Timing>
              T>
void serialize(Archive& archive, T& x) {
  visit_fields(archive, x);
}

// Bins are most of an answer and of a journal, and most of their counts are small.
void save(auto& archive, const Distribution& x) {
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

void load(auto& archive, Distribution& x) {
  std::vector<std::uint16_t> small;
  archive(x.min, x.max, small, x.bins);
  for (std::size_t i = 0; i < small.size(); i += 2)
    x.bins.emplace_hint(x.bins.end(), small[i], small[i + 1]);
}

void save(auto& archive, const Tensor& x) {
  archive(x.dtype(), x.shape(), cereal::binary_data(x.storage().data(), x.storage().size()));
}

void load(auto& archive, Tensor& x) {
  DType dtype{};
  Shape shape;
  archive(dtype, shape);
  std::vector<std::byte> bytes(element_count(shape) * size_of(dtype));
  archive(cereal::binary_data(bytes.data(), bytes.size()));
  x = Tensor(dtype, Layout::dense(shape), std::move(bytes));
}

void save(auto& archive, const Attributes& x) { archive(x.entries()); }

void load(auto& archive, Attributes& x) {
  Attributes::Map entries;
  archive(entries);
  for (const auto& [name, value] : entries) x = x.with(name, value);
}

void serialize(auto& archive, Placement& x) {
  archive(x.layout.shape, x.layout.strides, x.layout.offset, x.shares, x.remote);
}

void serialize(auto& archive, MaterialisedTrial::Ref& x) { archive(x.step, x.index); }

void serialize(auto& archive, MaterialisedTrial::Input& x) {
  archive(x.name, x.values, x.place, x.constant);
}

void serialize(auto& archive, MaterialisedTrial::Step& x) {
  archive(x.op, x.operands, x.attributes, x.name);
}

void serialize(auto& archive, MaterialisedTrial::Output& x) { archive(x.value, x.place); }

// cereal's own would need a `Tensor` that can be made with no arguments.
void load(auto& archive, std::vector<Tensor>& tensors) {
  cereal::size_type count = 0;
  archive(cereal::make_size_tag(count));
  tensors.assign(count, Tensor(DType::f32, {0}, std::span<const double>{}));
  for (Tensor& tensor : tensors) archive(tensor);
}

void serialize_trial(auto& archive, auto& x, auto&& twin) {
  archive(x.id, x.inputs, x.steps, x.outputs, x.runs, x.threads, x.may_be_partial,
          x.twin_is_resized, twin);
}

void save(cereal::BinaryOutputArchive& archive, const MaterialisedTrial& x) {
  serialize_trial(archive, x, x.twin ? saved(*x.twin) : "");
}

void load(cereal::BinaryInputArchive& archive, MaterialisedTrial& x) {
  std::string twin;
  serialize_trial(archive, x, twin);
  if (!twin.empty()) x.twin = std::make_shared<MaterialisedTrial>(loaded<MaterialisedTrial>(twin));
}

void save(cereal::BinaryOutputArchive& archive, const Record& x) { visit_fields(archive, x); }
void load(cereal::BinaryInputArchive& archive, Record& x) { visit_fields(archive, x); }
void save(cereal::BinaryOutputArchive& archive, const BackendInfo& x) { visit_fields(archive, x); }
void load(cereal::BinaryInputArchive& archive, BackendInfo& x) { visit_fields(archive, x); }

}  // namespace opdiff
