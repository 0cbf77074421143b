#pragma once

// Other forms of a report. Each is made from its head and its records alone, so it serves every
// command.

#include <iosfwd>

#include "report/json.hpp"
#include "report/outcome.hpp"

namespace opdiff {

/// Gives each result of a report to the visitor, in order.
using Results = std::function<void(const RecordVisitor&)>;

/// For a shard of a command that has only one result.
inline constexpr const char* failed_elsewhere = "It failed. The first shard has the result.";

void write_junit(const Head& head, const Conclusion& conclusion, const Results& results,
                 std::ostream& out);
void write_html(const Head& head, const Conclusion& conclusion, const Results& results,
                std::ostream& out);

/// Whether a file that starts so was written by one of those.
bool is_junit_report(std::string_view start);
bool is_html_report(std::string_view start);

}  // namespace opdiff
