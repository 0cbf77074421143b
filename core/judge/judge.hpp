#pragma once

// The judge: from a graph, its inputs and outputs, a contract and known issues to a verdict. Every
// way into opdiff ends here. It knows nothing of backends.

#include "contract/known.hpp"
#include "judge/expectations.hpp"
#include "judge/verdict.hpp"

namespace opdiff {

using Issues = std::vector<const KnownIssue*>;

/// `kept` are the expectations of the evidence's graph and inputs, where other outputs will be
/// judged too. A large graph is judged in blocks, on all cores, and leaves them as they
/// are. Throws `Unjudged` if memory runs out.
Verdict judge(const Evidence& evidence, const Contract& contract, const Issues& issues = {},
              Expectations* kept = nullptr);

/// Drops the verdict's fault if one of `issues` expects a failure with its cause, and says whether.
bool excuse(const Issues& issues, Verdict& verdict);

/// A verdict by typed numbers, in place of the derived one.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// Outputs of another backend, which stand for the right values.
struct Leader {
  std::string name;
  std::vector<Tensor> outputs;
};

/// By a tolerance, by a leader, or by both. With no tolerance, two backends may be as far apart as
/// the derived range is wide.
Verdict judge_by_distance(const Evidence& evidence, const Contract& contract,
                          const std::optional<Tolerance>& tolerance,
                          const std::optional<Leader>& leader, Expectations* kept = nullptr);

/// The outputs' errors, for a report. It decides nothing.
std::vector<Statistics> errors_of(const Evidence& evidence, const Contract& contract);

}  // namespace opdiff
