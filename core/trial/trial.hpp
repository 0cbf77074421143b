#pragma once

#include <algorithm>
#include <filesystem>

#include "opdiff/fill.hpp"
#include "opdiff/graph.hpp"
#include "trial/id.hpp"

namespace opdiff {

/// Where an input or an output of a trial lies.
struct Placement {
  Layout layout;
  /// The input whose buffer it shares: an earlier one given twice, or one that it overwrites.
  std::optional<ValueId> shares;
  /// Whether it is made on the backend's peer device, and copied from there.
  bool remote = false;
};

/// The file that a graph was imported from.
struct ModelFile {
  using Names = std::vector<std::string>;

  std::filesystem::path path;
  Names outputs;
  Names results;  ///< all that its nodes make
  /// The graph with other outputs, and the names of its nodes.
  std::function<std::pair<Graph, Names>(const Names&)> with_outputs;
};

/// One check, as a plain value. Its data depend on `seed` and `id` alone.
struct Trial {
  TrialId id;
  std::vector<std::string> tags;
  std::uint64_t seed = 0;
  Graph graph;
  std::vector<Fill> fills;        ///< for each input; a constant ignores its own
  std::vector<Placement> inputs;  ///< for each input
  std::vector<Placement> outputs;
  std::string view;  ///< the kind of layout that it is about, if any
  /// What a model calls each node, for messages. Empty if they have no names.
  std::vector<std::string> node_names;
  std::vector<std::string> output_names;  ///< likewise
  std::shared_ptr<const ModelFile> model;
  /// Whether a declined node may be left out, with the oracle's value in its place.
  bool may_be_partial = false;
  bool omits_gradients = false;  ///< it asks for the gradient of one input alone
  int runs = 1;                  ///< of each compiled program
  int threads = 0;               ///< 0 for the backend's default
  /// A nearly identical trial. It runs after this one, and then this one runs again.
  std::shared_ptr<const Trial> twin;
  bool twin_is_resized =
      false;  ///< it differs in its sizes alone, so one compilation may serve both
};

/// The trial of `graph` with every tensor dense and on the host, and every input filled by `fill`.
Trial plain_trial(TrialId id, const Graph& graph, const Fill& fill, std::uint64_t seed = 1);

inline bool has_tag(const std::vector<std::string>& tags, std::string_view tag) {
  return std::ranges::count(tags, tag) > 0;
}

/// Whether every tensor is dense, in a buffer of its own, and fed from the host.
bool is_plain(const Trial& trial);

/// The shape of the elements that are stored: along an axis of stride 0 there is one.
Shape stored_shape(Shape shape, const Shape& strides);
/// A dense copy of `stored`, repeated along the axes that are longer in `shape`.
Tensor repeated_to(const Tensor& stored, const Shape& shape);

/// The values of an input, dense. With `rows`, only that many of its first axis, from `first` on.
Tensor input_of(const Trial& trial, ValueId input, std::int64_t first = 0,
                std::optional<std::int64_t> rows = std::nullopt);

}  // namespace opdiff
