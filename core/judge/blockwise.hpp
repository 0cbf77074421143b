#pragma once

// One verdict from the blocks of a large graph. They are judged on all cores, and the verdict is
// that of judging them one after another.

#include "graph/blocks.hpp"
#include "judge/examination.hpp"

namespace opdiff {

/// The evidence of one block.
struct BlockEvidence {
  BlockEvidence(const Evidence& whole, GraphBlock part);
  BlockEvidence(const BlockEvidence&) = delete;
  BlockEvidence& operator=(const BlockEvidence&) = delete;

  GraphBlock block;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Evidence evidence;
};

/// Each on its own. A single block's evidence is `whole` itself.
Verdict judge_each_block(
    const Evidence& whole, const Contract& contract,
    const std::function<Verdict(const Evidence&, const GraphBlock&)>& judge_block);

/// Gets a block, how those before it have gone, and how many there are.
using BlockJudge = std::function<Verdict(const Evidence&, const Course&, double blocks)>;

/// The errors of all the blocks are also tested together, so that cutting loses no power.
/// `has_issues` says that known issues may widen the bounds.
Verdict judge_in_course(const Evidence& whole, const Contract& contract, bool has_issues,
                        const BlockJudge& judge_block);

}  // namespace opdiff
