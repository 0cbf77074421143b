#pragma once

// Records and heads as JSON, and back.

#include <nlohmann/json_fwd.hpp>

#include "report/head.hpp"

namespace opdiff {

using Json = nlohmann::ordered_json;
using RecordVisitor = std::function<void(Record&)>;

Json json_of(const Record& record);
Json json_of(const Head& head);
/// On one line.
std::string dumped(const Json& json);

/// A record as one line of a report, which takes a fraction of its memory.
std::string line_of(const Record& record);
Record record_in(const std::string& line);

/// Visits each record once it is read, so a report may have any size. Throws `Error` with the place
/// and the cause if this is not a whole report of a known format.
Head read_report(const std::string& file, const RecordVisitor& visit);

}  // namespace opdiff
