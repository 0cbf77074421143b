#pragma once

// Tries a known issue on ordinary calls and values, to see whether it leaves anything to judge.

#include "contract/known.hpp"

namespace opdiff {

/// Whether no result of the op of `allowance` is found that could still fail under `issue`.
/// `library` is what the calls' signatures give as their kernel, and may be empty.
bool excuses_everything(const KnownIssue& issue, const Allowance& allowance,
                        const std::string& library);

}  // namespace opdiff
