#include "runner/reports/stored.hpp"

#include <fmt/ranges.h>

#include "formats/json_reader.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr int newest_format = 1;

// A pattern has the kinds that values must have. An object's keys are optional, and "*" stands for
// any key. A list of one stands for any length. 0 is a count, 0.5 any number, and null anything.
const Json& result_pattern() {
  static const Json pattern = Json::parse(R"({
    "id": "", "backend": "", "tags": [""], "status": "", "route": "", "worst_ratio": 0.5,
    "blind": 0.5, "resolution": 0.5, "grade": "", "isa": "",
    "outputs": [{"name": "", "count": 0, "rejected": 0, "worst": {"index": [0]},
                 "*": {"min": 0.5, "median": 0.5, "max": 0.5}}],
    "cause": "", "op": "", "message": "", "libraries": [""], "known": [""], "layout": "",
    "crossed": "", "again": "", "replay": "", "nodes": 0, "place": 0, "alike": 0, "untimed": "",
    "time": {"clock": "", "median": 0.5, "min": 0.5, "max": 0.5, "spread": 0.5, "repeats": 0},
    "skipped": [{"node": "", "reason": ""}],
    "maps": [{"output": 0, "shape": [0], "cell": [0, 0], "rows": [""]}],
    "graph": {"omitted": 0,
              "boxes": [{"kind": "", "name": "", "type": "", "note": "", "from": [0], "node": 0}]},
    "values": 0, "sample": true, "max_ulp": 0.5, "max_ulp_input": 0, "max_ulp_at": "",
    "rejected": 0, "excused": 0, "ranges": [[0, 0]], "ranges_cut": true,
    "ulp_histogram": [[0.5, 0]], "binades": [[0, 0, 0.5, ""]]})");
  return pattern;
}

const Json& head_pattern() {
  static const Json pattern = Json::parse(R"({
    "version": "", "command": "", "seed": 0, "level": "", "verdict": "", "seconds": 0.5,
    "shard": [0, 0], "interrupted": true, "gaps": [""], "results": [null],
    "named": [{"backends": [""], "files": [""], "filters": [""], "unmatched": [""],
               "allow_partial": true}],
    "unjudged": [""], "weights": {"*": ""},
    "reached": {"*": {"*": 0}},
    "backends": [{
      "name": "", "unavailable": "", "version": "", "isa": "", "device": "", "contract": "",
      "counts": {"*": 0}, "layouts": {"*": {"*": 0}},
      "known_needed": {"*": 0}, "known_unneeded": [""],
      "known_calls": {"*": {"matched": 0, "needed": 0}},
      "statistics": {"*": {"count": 0, "rejected": 0,
                           "*": {"min": 0.5, "median": 0.5, "max": 0.5, "bins": [[0, 0]]}}}}],
    "pairs": [{
      "backends": ["", ""], "distance": {"absolute": 0.5, "ulp": 0.5, "special": 0},
      "ops": {"*": {"absolute": 0.5, "ulp": 0.5, "special": 0, "id": "", "place": 0}}}]})");
  return pattern;
}

/// Nothing, or the way down to a value that does not fit, and what it should be.
std::optional<std::string> misfit(const Json& value, const Json& pattern) {
  if (pattern.is_object()) {
    if (!value.is_object()) return ": it must be an object";
    for (auto item = value.begin(); item != value.end(); ++item) {
      auto part = pattern.find(item.key());
      if (part == pattern.end() && item->is_object()) part = pattern.find("*");
      if (part == pattern.end() && pattern.size() == 1) part = pattern.find("*");
      if (part == pattern.end()) continue;
      if (auto why = misfit(*item, *part)) return "." + printable(item.key()) + *why;
    }
  } else if (pattern.is_array()) {
    if (!value.is_array()) return ": it must be a list";
    if (pattern.size() > 1 && value.size() != pattern.size())
      return fmt::format(": it must have {} items", pattern.size());
    for (std::size_t i = 0; i < value.size(); ++i) {
      if (auto why = misfit(value[i], pattern[pattern.size() > 1 ? i : 0]))
        return fmt::format("[{}]{}", i, *why);
    }
  } else if (pattern.is_number_float()) {
    if (!value.is_number()) return ": it must be a number";
  } else if (!pattern.is_null() && value.type() != pattern.type()) {
    return pattern.is_string()    ? ": it must be text in quotes"
           : pattern.is_boolean() ? ": it must be true or false"
                                  : ": it must be an integer that is not negative";
  }
  return std::nullopt;
}

void check_fit(const Json& value, const Json& pattern, const JsonPlace& place) {
  if (const auto why = misfit(value, pattern))
    place.refuse(why->substr(why->find_first_not_of(".: ")));
}

}  // namespace

Json read_report(const std::string& path, const ResultVisitor& visit) {
  std::map<std::string, std::map<std::string, std::uint64_t>> renamed;  // by backend and status
  const auto check = [&](Json& result, const JsonPlace& place) {
    check_fit(result, result_pattern(), place);
    for (const char* key : {"id", "backend", "status"}) {
      if (!result.contains(key)) place.refuse(fmt::format("'{}' is missing", key));
    }
    place.checked([&] { return status_of(result); });
    // Release 0.1.0 gave the status of the nodes that ran.
    if (text_at(result, "route") == "partial" && status_of(result) <= Status::known) {
      ++renamed[result["backend"]][result["status"]];
      result["status"] = to_string(Status::partial);
    }
    visit(result);
  };
  const JsonFile file(path, newest_format, "results", check);
  if (!file.top().has("results")) file.top().refuse("it is not a report, as it has no 'results'");
  check_fit(file.root(), head_pattern(), file.top());
  Json head = file.root();
  head.erase("results");
  for (Json* backend : values_at(head, "backends")) {
    for (const auto& [status, count] : renamed[text_at(*backend, "name")]) {
      if (number_at(field(*backend, "counts"), status.c_str()) < static_cast<double>(count))
        continue;
      Json& counts = (*backend)["counts"];
      counts[status] = counts[status].get<std::uint64_t>() - count;
      counts["partial"] = counts.value("partial", std::uint64_t{0}) + count;
    }
  }
  const auto [index, count] = shard_in(head);
  if (index < 1 || index > count || count > 1'000'000)
    file.top()["shard"].refuse("it must be [I, N], with I from 1 to N and N at most a million");
  return head;
}

const Json& field(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

const std::string& text_at(const Json& object, const char* key) {
  static const std::string absent;
  const Json& value = field(object, key);
  return value.is_string() ? value.get_ref<const std::string&>() : absent;
}

double number_at(const Json& object, const char* key) {
  const Json& value = field(object, key);
  return value.is_number() ? value.get<double>() : 0;
}

std::vector<Json*> values_at(Json& object, const char* key) {
  std::vector<Json*> values;
  if (!object.contains(key)) return values;
  for (Json& value : object[key]) values.push_back(&value);
  return values;
}

Status status_of(const Json& result) {
  const std::string& name = text_at(result, "status");
  const auto* found = std::ranges::find(status_names, name);
  if (found == status_names.end())
    throw unknown_name("status", printable(name), {status_names.begin(), status_names.end()});
  return static_cast<Status>(found - status_names.begin());
}

std::string name_of(const Json& result) {
  const std::string& id = text_at(result, "id");
  return id.substr(0, id.find('/'));
}

std::vector<std::string> gaps_in(const Json& head) {
  auto gaps = head.value("gaps", std::vector<std::string>{});
  if (gaps.empty() && field(head, "interrupted") == true)
    gaps.emplace_back("The run was interrupted.");
  return gaps;
}

std::pair<std::int64_t, std::int64_t> shard_in(const Json& head) {
  return head.value("shard", std::pair<std::int64_t, std::int64_t>{1, 1});
}

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string printable(std::string_view text, bool keep_lines) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) -> unsigned char {
      return at < text.size() ? text[at] : 0;
    };
    if ((byte(i) < 0x20 && (!keep_lines || byte(i) != '\n')) || byte(i) == 0x7f) {
      out += fmt::format("\\x{:02x}", byte(i));
    } else if (byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0) {
      out += fmt::format("\\x{:02x}", byte(++i));
    } else if (byte(i) == 0xef && byte(i + 1) == 0xbf && byte(i + 2) >= 0xbe) {
      out += byte(i += 2) == 0xbe ? "\\ufffe" : "\\uffff";
    } else {
      out += text[i];
    }
  }
  return out;
}

}  // namespace opdiff
