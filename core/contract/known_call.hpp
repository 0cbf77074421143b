#pragma once

// The keys `call` and `where` of a known issue: which calls it is about.

#include <functional>

#include "opdiff/backend.hpp"
#include "opdiff/error.hpp"

namespace opdiff {

class JsonPlace;

/// A pattern that went past its limits. The file is at fault, so this never becomes a result.
class CostlyPattern : public Error {
 public:
  using Error::Error;
};

/// May throw `CostlyPattern`.
using CallTest = std::function<bool(const Program&, const std::string& signature)>;

/// Empty if the entry has neither key.
CallTest call_test_of(const JsonPlace& entry);

}  // namespace opdiff
