#pragma once

// Which trials a command line asks for.

#include "runner/options.hpp"

namespace opdiff {

/// A trial by its place, which is enough for a worker to make it again.
struct Entry {
  std::size_t case_index = 0;
  std::size_t trial_index = 0;
  std::string id;
  std::vector<std::string> tags;
  std::string view;

  std::string name() const { return id.substr(0, id.find('/')); }
};

/// The catalogue, or the graph files named.
Cases cases_for(const Options& options);

std::vector<Entry> select_trials(const Cases& cases, const Options& options);

}  // namespace opdiff
