#pragma once

#include <filesystem>

#include "catalogue/case.hpp"

namespace opdiff {

/// Adds a case for each graph file, named after the file, at every combination of `sizes`.
void add_graph_files(Cases& cases, const std::vector<std::filesystem::path>& files,
                     const std::map<std::string, Shape>& sizes);

}  // namespace opdiff
