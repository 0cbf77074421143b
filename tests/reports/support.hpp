#pragma once

#include "tests/runner/run.hpp"

using Json = nlohmann::json;

/// A real report of opdiff 0.1.0, which has none of the later keys: 10 pass, 3 skip and 3 fail.
inline const std::string first_format = "'" HERE "/first-format.json'";

/// The start of a line that runs cpu, and a copy of it with this fault.
inline std::string with_fault(const std::string& fault) {
  return "runner --jobs 1 --plugin '" BLEMISH "' --backends cpu,blemish --set blemish.fault=" +
         fault;
}

inline Json parsed(const Scratch& scratch, const std::string& name) {
  return Json::parse(scratch.read(name));
}

inline Json result(const std::string& id, const std::string& status,
                   const Json& more = Json::object()) {
  Json json{{"id", id}, {"backend", "b"}, {"status", status}, {"worst_ratio", 0.2}};
  json.update(more);
  return json;
}

inline std::string report_of(const std::vector<Json>& results, Json head = Json::object()) {
  head.update({{"format", 1}, {"results", results}});
  return head.dump();
}
