#pragma once

// Graphs as JSON files. See docs/models.md.

#include <filesystem>

#include "opdiff/graph.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

/// `sizes` binds the file's symbolic dimensions. Throws `Error` with the place and the cause.
Graph load_graph(const std::filesystem::path& file,
                 const std::map<std::string, std::int64_t>& sizes = {});

void save_graph(const Graph& graph, const std::filesystem::path& file);

}  // namespace opdiff
#pragma GCC visibility pop
