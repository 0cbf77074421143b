#include "report/text.hpp"

#include <fmt/color.h>
#include <fmt/ranges.h>

#include "tensor/text.hpp"

namespace opdiff {
namespace {

std::string shouted(Status status) {
  std::string word = to_string(status);
  if (is_failure(status)) std::ranges::transform(word, word.begin(), ::toupper);
  return word;
}

std::string coloured(const std::string& text, fmt::terminal_color colour, bool in_colour) {
  return in_colour ? fmt::format(fmt::fg(colour), "{}", text) : text;
}

/// A row for each key of a map of counts, and a column for each backend that ran.
Rows rows_by(const Head& head, const char* title, auto counts_of, auto cell) {
  Rows rows{{title}};
  std::map<std::string, std::vector<std::string>> cells;
  for (const BackendSummary& backend : head.backends) {
    if (!backend.ran()) continue;
    rows[0].push_back(backend.name);
    for (const auto& [key, counts] : counts_of(backend))
      cells.try_emplace(key, 1, key).first->second.push_back(cell(counts));
  }
  for (const auto& entry : cells) rows.push_back(entry.second);
  return rows;
}

std::string needed_text(const BackendSummary& backend) {
  if (backend.known_needed.empty()) return "";
  std::string text =
      fmt::format("\nKnown issues of {}, and the results that needed them:\n", backend.name);
  for (const auto& [issue, count] : backend.known_needed) {
    text += fmt::format("  {:>6}  {}\n", count, issue);
    if (const auto calls = backend.known_calls.find(issue); calls != backend.known_calls.end())
      text += fmt::format("          needed {} of {} calls matched\n", calls->second.needed,
                          calls->second.matched);
  }
  return text;
}

}  // namespace

std::string result_text(Status status, const TrialId& id, const std::string& backend,
                        const std::string& details, bool in_colour) {
  std::string text =
      coloured(shouted(status), fmt::terminal_color::red, in_colour && is_failure(status));
  for (const std::string& part : {id.text(), backend})
    text += part.empty() ? "" : "  " + printable(part);
  return details.empty() ? text : text + indented("\n" + printable(details, true));
}

std::string basis_text(const Result& result, const Contract& contract) {
  if (result.status != Status::pass && result.status != Status::known) return "";
  std::string text =
      fmt::format("Right under {}{}.\n", contract.name,
                  result.grade == "strict" ? "" : fmt::format(", at the grade '{}'", result.grade));
  if (!result.known.empty())
    text += fmt::format("It needs the known issue '{}'.\n", fmt::join(result.known, "', '"));
  return text + fmt::format("{:.3g}% of the elements are blind, and {}.\n", 100 * result.blind,
                            result.resolution == 0 ? "any error would have failed"
                            : result.resolution < infinity
                                ? fmt::format("a relative error of {:.2g} would have failed",
                                              result.resolution)
                                : "no relative error is sure to fail");
}

std::string details_of(const Record& record, const std::string& notes) {
  std::string text = record.message;
  if (!is_failure(record.status)) return text;
  if (!record.libraries.empty())
    text += fmt::format("\nran on: {}", fmt::join(record.libraries, ", "));
  text += notes;
  if (!record.replay.empty()) text += "\nsaved in: " + record.replay;
  return record.again.empty() ? text : text + "\nagain: " + record.again;
}

std::string more_alike(std::int64_t count, std::string_view cause) {
  return count < 2
             ? ""
             : fmt::format("\n{} more trials seem to have the same cause: {}", count - 1, cause);
}

std::string counts_text(const Counts& counts) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < status_names.size(); ++i) {
    if (counts.by_status[i] > 0)
      parts.push_back(fmt::format("{} {}", counts.by_status[i], shouted(static_cast<Status>(i))));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string table_text(const Rows& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      text += fmt::format("{:<{}}   ", row[i], widths[i]);
    text += fmt::format("{}\n", row.back());
  }
  return text;
}

std::string unneeded_text(const Head& head) {
  std::string text;
  for (const BackendSummary& backend : head.backends) {
    for (const auto& [issue, count] : backend.known_reached) {
      if (backend.known_needed.contains(issue)) continue;
      text += fmt::format(
          "\nThe known issue '{}' of {} may no longer be needed: {} results reached it, and none "
          "needed it.\n",
          issue, backend.name, count);
    }
  }
  return text;
}

std::vector<std::string> backends_that_pass(const Records& records) {
  std::vector<std::string> names;
  for (const auto& entry : records) {
    if (entry.second.status == Status::pass) names.push_back(entry.second.backend);
  }
  return names;
}

void Summary::add(const Records& records) {
  ++trials_;
  for (const auto& [index, record] : records) {
    Backend& backend = backends_[record.backend];
    const std::string name = record.id.name();
    ++backend.by_name[name][record.status];
    if (record.status == Status::skip) ++backend.skips[first_line(record.message).substr(0, 90)];
    if (is_failure(record.status)) {
      FailureGroup& group = backend.failures[{name, record.cause}];
      if (group.count++ == 0 || record.place < group.first.place)
        group = {record, group.count, backends_that_pass(records)};
    } else if (!record.message.empty()) {
      const auto rank = [](const Record& r) {
        return std::pair(r.route != Route::partial, r.place);
      };
      Record& first = backend.caveats.try_emplace(name, record).first->second;
      if (rank(record) < rank(first)) first = record;
    }
  }
}

void Summary::replace_failures(const std::string& backend, const std::vector<FailureGroup>& bugs) {
  auto& failures = backends_[backend].failures = {};
  for (const FailureGroup& bug : bugs) failures[{bug.first.id.text(), bug.first.cause}] = bug;
}

Counts Summary::total() const {
  Counts sum;
  for (const auto& backend : backends_) {
    for (const auto& entry : backend.second.by_name) sum.merge(entry.second);
  }
  return sum;
}

std::string Summary::failures_text(bool in_colour) const {
  std::string text;
  for (const auto& [name, backend] : backends_) {
    for (const auto& [key, group] : backend.failures) {
      const Record& first = group.first;
      std::string notes = more_alike(group.count, to_string(first.cause));
      if (!group.right_on.empty())
        notes = fmt::format("\nright on: {}{}", fmt::join(group.right_on, ", "), notes);
      text += "\n" +
              result_text(first.status, first.id, name, details_of(first, notes), in_colour) + "\n";
    }
  }
  return text;
}

/// What ran only in part, and why nothing of a user's file was judged.
std::string Summary::caveats_text(const Named& named) const {
  std::string text;
  for (const auto& [backend_name, backend] : backends_) {
    for (const auto& [name, caveat] : backend.caveats) {
      const Counts& counts = backend.by_name.at(name);
      const bool unjudged = counts[Status::skip] + counts[Status::inconclusive] == counts.total();
      const bool partial = caveat.route == Route::partial;
      if (!partial && (!unjudged || named.files.empty())) continue;
      const bool advises = partial && !named.files.empty() && !named.allow_partial;
      text += "\n" +
              result_text(caveat.status, caveat.id, backend_name,
                          caveat.message +
                              (advises ? "\n--allow-partial accepts a graph that is judged in part."
                                       : "")) +
              "\n";
    }
  }
  return text;
}

std::string Summary::skips_text() const {
  std::string text;
  for (const auto& [name, backend] : backends_) {
    std::vector<std::pair<std::string, std::int64_t>> reasons(backend.skips.begin(),
                                                              backend.skips.end());
    std::ranges::stable_sort(reasons, std::greater(), [](const auto& x) { return x.second; });
    reasons.resize(std::min<std::size_t>(reasons.size(), 5));
    if (!reasons.empty()) text += fmt::format("\nThe commonest reasons why {} skipped:\n", name);
    for (const auto& [reason, count] : reasons)
      text += fmt::format("{:8}  {}\n", count, printable(reason));
  }
  return text;
}

std::string Summary::text(const Head& head, bool is_success, bool in_colour) const {
  std::string text = failures_text(in_colour) + caveats_text(head.named.at(0));
  for (const BackendSummary& backend : head.backends) text += needed_text(backend);
  text += unneeded_text(head) + skips_text();

  const Rows views = rows_by(
      head, "layouts declined", [](const BackendSummary& b) { return b.layouts; },
      [](const Counts& counts) {
        return fmt::format("{} of {}", counts[Status::skip], counts.total());
      });
  if (views.size() > 1) text += "\n" + table_text(views);
  const auto by_name = [&](const BackendSummary& b) {
    return backends_.contains(b.name) ? backends_.at(b.name).by_name : Backend{}.by_name;
  };
  Rows ops = rows_by(head, "op", by_name, counts_text);
  ops.push_back({"all"});
  for (const BackendSummary& backend : head.backends) {
    if (backend.ran()) ops.back().push_back(counts_text(backend.counts));
  }
  text += "\n" + table_text(ops);

  if (head.verdict != Head{}.verdict)
    text += fmt::format("\nThese verdicts are not derived. They rest on {}.\n", head.verdict);
  const Counts sum = total();
  const bool failed = sum[Status::fail] + sum[Status::crash] + sum[Status::timeout] > 0;
  using enum fmt::terminal_color;
  return text + fmt::format("\n{} trials, seed {}, {:.0f} s: {}\n", trials_, head.seed,
                            head.seconds,
                            coloured(counts_text(sum),
                                     failed       ? red
                                     : is_success ? green
                                                  : yellow,
                                     in_colour));
}

}  // namespace opdiff
