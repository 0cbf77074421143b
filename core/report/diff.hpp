#pragma once

// What changed between two reports.

#include "report/outcome.hpp"

namespace opdiff {

struct Difference {
  std::string text;
  Conclusion conclusion;  ///< it has failed if something is newly failing
};

/// Only the backends and filters that `named` has are compared, if it has any.
Difference diff_reports(const std::string& old_file, const std::string& new_file,
                        const Named& named);

}  // namespace opdiff
