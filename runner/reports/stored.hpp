#pragma once

// A JSON report, read back one result at a time.

#include <functional>
#include <nlohmann/json.hpp>

#include "check/result.hpp"

namespace opdiff {

using Json = nlohmann::ordered_json;
using ResultVisitor = std::function<void(Json& result)>;

/// Gives the head, which is all but the results. The keys that opdiff knows are of the right kinds.
/// Throws `Error` with the place and the cause if this is not a whole report of a known format.
Json read_report(const std::string& file, const ResultVisitor& visit);

/// These give an empty value where the key is absent.
const Json& field(const Json& object, const char* key);
const std::string& text_at(const Json& object, const char* key);
double number_at(const Json& object, const char* key);
/// The values of the list or object under `key`, if there is one.
std::vector<Json*> values_at(Json& object, const char* key);

Status status_of(const Json& result);
inline bool is_judged(Status status) {
  return status != Status::skip && status != Status::inconclusive;
}
/// The op's or the scenario's, with which an id starts.
std::string name_of(const Json& result);

/// Why a report lacks results that its run should have had, as sentences.
std::vector<std::string> gaps_in(const Json& head);
/// As [I, N], from 1. A whole run is [1, 1].
std::pair<std::int64_t, std::int64_t> shard_in(const Json& head);

/// On one line.
std::string dumped(const Json& json);
/// With escapes such as \x1b for what a terminal would obey or XML forbids. Lines may stay lines.
std::string printable(std::string_view text, bool keep_lines = false);

}  // namespace opdiff
