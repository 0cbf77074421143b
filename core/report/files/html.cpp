#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ostream>
#include <unordered_map>

#include "page.hpp"
#include "report/files/forms.hpp"

namespace opdiff {
namespace {

/// Beyond this many bytes of pictures, only the first failures of a group keep theirs.
constexpr std::size_t room_for_all = 8 << 20;
constexpr std::size_t room_for_firsts = 24 << 20;
constexpr std::int64_t firsts = 3;

/// JSON in which nothing can end a script element.
std::string inert(const Json& json) {
  const std::string text = dumped(json);
  std::string safe;
  std::size_t from = 0;
  for (std::size_t at = 0; (at = text.find('<', from)) != std::string::npos; from = at + 1)
    safe.append(text, from, at - from).append("\\u003c");
  return safe.append(text, from);
}

/// Values that many results share are stored once, a line each.
class Shared {
 public:
  std::size_t index_of(const Json& value) {
    return indices_.try_emplace(inert(value), indices_.size()).first->second;
  }

  void write(std::ostream& out) const {
    std::vector<const std::string*> lines(indices_.size());
    for (const auto& [line, index] : indices_) lines[index] = &line;
    for (const std::string* line : lines) out << *line << '\n';
  }

 private:
  std::unordered_map<std::string, std::size_t> indices_;
};

/// JavaScript's numbers cannot hold every bit pattern.
void spell_patterns(Json& result) {
  const auto spell = [](Json& pattern) {
    pattern = fmt::format("{:#x}", pattern.get<std::uint64_t>());
  };
  if (result.contains("max_ulp_input")) spell(result["max_ulp_input"]);
  for (const char* key : {"ranges", "binades"}) {
    if (!result.contains(key)) continue;
    for (Json& range : result[key]) {
      spell(range[0]);
      spell(range[1]);
    }
  }
}

double largest_ulp(const Record& record) {
  double ulp = record.sweep ? record.sweep->peak.ulps : -1;
  for (const Statistics& output : record.outputs) {
    if (!output.errors.back().is_empty()) ulp = std::max(ulp, output.errors.back().max);
  }
  return ulp;
}

/// What the page's script reads. It parses `details` only as they are opened.
class PageData {
 public:
  void add(const Record& record) {
    const bool failed = is_failure(record.status);
    const double ulp = largest_ulp(record);
    const double ratio = std::isnan(record.worst_ratio) ? -1 : record.worst_ratio;
    const std::string id = inert(record.id.text());
    const bool early =
        failed &&
        ++group_sizes_[{record.backend, record.id.name(), record.op, to_string(record.cause)}] <=
            firsts;
    Json result = json_of(record);
    Json pictures = take(result, {"maps", "graph", "outputs"});
    Json kind = take(result, {"backend", "status", "tags", "route", "cause", "op", "known"});
    take(result, {"id", "worst_ratio", "control", "blind", "resolution"});
    for (const char* key : {"binades", "alike", "time"}) {
      if (result.contains(key)) kind["has"].push_back(key);
    }
    spell_patterns(result);
    if (failed && picture_bytes_ < (early || record.alike ? room_for_firsts : room_for_all)) {
      picture_bytes_ += dumped(pictures).size();
      result.update(pictures);
    } else if (failed && !pictures.empty()) {
      result["trimmed"] = true;
    }
    // Six digits, and no rounding up to infinity.
    rows_ += fmt::format("{}[{},{},{},{:.6g},{:.6g}]", rows_.empty() ? "" : ",\n", id,
                         kinds_.index_of(kind), details_.index_of(result), std::min(ratio, 1e308),
                         std::min(ulp, 1e308));
  }

  bool is_empty() const { return rows_.empty(); }

  void write(const Json& head, std::ostream& out) const {
    const auto open = [&](const char* id) -> std::ostream& {
      return out << R"(<script type="text/plain" id=")" << id << "\">";
    };
    open("data-head") << inert(head) << "</script>\n";
    open("data-rows") << '[' << rows_ << "]</script>\n";
    kinds_.write(open("data-kinds"));
    out << "</script>\n";
    details_.write(open("data-details"));
    out << "</script>\n";
  }

 private:
  static Json take(Json& from, std::initializer_list<const char*> keys) {
    Json taken = Json::object();
    for (const char* key : keys) {
      if (const auto found = from.find(key); found != from.end()) {
        taken[key] = std::move(*found);
        from.erase(found);
      }
    }
    return taken;
  }

  std::string rows_;
  Shared kinds_;
  Shared details_;
  std::map<std::array<std::string, 4>, std::int64_t> group_sizes_;
  std::size_t picture_bytes_ = 0;
};

}  // namespace

bool is_html_report(std::string_view start) {
  return start.starts_with("<!DOCTYPE html>") && start.find("<title>opdiff report</title>") < 1000;
}

void write_html(const Head& whole_head, const Conclusion& conclusion, const Results& results,
                std::ostream& out) {
  PageData data;
  results([&](const Record& record) { data.add(record); });
  Json head = json_of(whole_head);
  head["notices"] = conclusion.sentences();
  if (conclusion.failed && data.is_empty()) head["notices"].push_back(failed_elsewhere);
  head["ending"] = conclusion.failed          ? "failed"
                   : !conclusion.gaps.empty() ? "incomplete"
                   : !conclusion.is_success() ? "unjudged"
                                              : "success";
  head["seed"] = std::to_string(whole_head.seed);
  head.erase("pairs");
  for (Json& backend : head["backends"]) backend.erase("statistics");

  const std::string_view html = page::html;
  const std::size_t head_end = html.find("</head>");
  const std::size_t body_end = html.find("</body>");
  out << html.substr(0, head_end) << "<style>\n"
      << page::css << "</style>\n"
      << html.substr(head_end, body_end - head_end);
  data.write(head, out);
  out << "<script>\n\"use strict\";\n"
      << page::elements_js << page::pictures_js << page::details_js << page::page_js
      << "</script>\n"
      << html.substr(body_end);
}

}  // namespace opdiff
