#pragma once

// Other forms of a report. Each is made from the JSON report alone, so it serves every command.

#include <iosfwd>
#include <string>

namespace opdiff {

/// Each reads the JSON report in `report`, and throws `Error`, with `name`, if it is bad.
void write_junit(std::istream& report, const std::string& name, std::ostream& out);
void write_html(std::istream& report, const std::string& name, std::ostream& out);

}  // namespace opdiff
