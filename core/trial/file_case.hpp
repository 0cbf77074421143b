#pragma once

// Cases from users' files.

#include <filesystem>

#include "trial/case.hpp"
#include "trial/trial.hpp"

namespace opdiff {

/// The sizes to try for each symbolic dimension.
using Dimensions = std::map<std::string, Shape>;

/// Every way to pick one size for each of `symbols`: from `given`, or else from its own.
std::vector<std::map<std::string, std::int64_t>> combinations(const Dimensions& symbols,
                                                              const Dimensions& given);

/// A graph that runs as it is written: dense, with no gradients, and in part if need be.
struct ModelGraph {
  Graph graph;
  std::vector<std::string> node_names;
  std::map<std::string, Fill> fills;  ///< by input; any other gets one that suits its type
  std::shared_ptr<const ModelFile> file;
};

/// The fill that gives just these values.
Fill given_fill(const Tensor& tensor);

CaseData model_case(const std::string& name, const std::vector<ModelGraph>& graphs);

/// A file that has been read, but not yet built at any size.
struct CaseFile {
  std::filesystem::path path;
  std::vector<std::string> symbols;
  std::function<CaseData(const Dimensions&)> make;
};

CaseFile graph_case_file(const std::filesystem::path& path);

/// Adds a case for each file, named after the file, at every combination of `sizes`.
void add_files(Cases& cases, const std::vector<CaseFile>& files, const Dimensions& sizes);

}  // namespace opdiff
