#include "runner/named.hpp"

namespace opdiff {

Named named_by(const Options& options) {
  Named named{.backends = options.backends,
              .filters = options.filters,
              .allow_partial = options.allow_partial};
  std::erase(named.backends, options.reference);
  for (const std::filesystem::path& file : graph_files(options)) named.files.push_back(file.stem());
  return named;
}

}  // namespace opdiff
