#pragma once

// What the checks of a backend and of a kernel share.

#include "backend/pool.hpp"
#include "execute/check.hpp"
#include "opdiff/check.hpp"

namespace opdiff {

struct BackendState {
  std::string name;
  BackendUnderTest::Make make;  ///< null for a built-in backend
  std::vector<KnownIssue> known;
  Pool pool;
  std::unique_ptr<Backend> own;

  static BackendState& of(const BackendUnderTest& tested) { return *tested.state_; }

  /// The backend, made if need be. Throws `Unavailable`.
  TestedBackend loaded();
};

/// The trials that `options` ask for, of the cases with this name, or of all if it is empty.
void for_each_trial(const Cases& cases, const std::string& name, const CheckOptions& options,
                    const std::function<void(const Trial&)>& visit);

TrialResult plain_result(const TrialId& id, const std::string& backend, const Result& result);
TrialResult run_plainly(const Trial& trial, const std::string& backend,
                        const TestedBackend& loaded);

/// What `work` adds to a result. If it finds its backend unavailable, a skip that says why.
CheckResult collect(const std::string& backend, std::uint64_t seed,
                    const std::function<void(std::vector<TrialResult>&)>& work);

}  // namespace opdiff
