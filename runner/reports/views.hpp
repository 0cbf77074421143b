#pragma once

// Other forms of a report. Each is made from the JSON report alone, so it serves every command.

#include <iosfwd>

#include "runner/reports/stored.hpp"

namespace opdiff {

/// Gives each result of a report to the visitor, in order.
using Results = std::function<void(const ResultVisitor&)>;

void write_junit(const Json& head, const Results& results, std::ostream& out);
void write_html(const Json& head, const Results& results, std::ostream& out);

}  // namespace opdiff
