#pragma once

#include "backends/python/process.hpp"
#include "opdiff/backend.hpp"

namespace opdiff::python {

/// What python/opdiff/backends/__init__.py reads as a `Program`.
Json program_json(const Program& program);

}  // namespace opdiff::python
