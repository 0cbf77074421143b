#pragma once

// Runs drafts on one backend, in a worker of their own.

#include "runner/dispatch.hpp"
#include "shrink/draft.hpp"

namespace opdiff {

/// The options that decide how `backend` is loaded and judged, as words of a command line.
std::vector<std::string> backend_arguments(const Options& options, const std::string& backend);

/// Checks the draft on the last of `backends`. The result keeps its outputs. Nothing after Ctrl-C.
std::optional<Result> run_draft(Workers& workers, const Draft& draft,
                                const std::vector<std::size_t>& backends);

class CandidateRunner {
 public:
  CandidateRunner(Options options, const std::string& backend);

  /// With `fresh`, in a process that has run nothing else.
  std::optional<Result> run(const Draft& draft, double timeout, bool fresh);

 private:
  Options options_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace opdiff
