#include "contract/known.hpp"

#include <charconv>

#include "backend/pool.hpp"
#include "backend/signature.hpp"
#include "graph/op.hpp"
#include "io/json_reader.hpp"
#include "oracle/oracle.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr int known_format = 1;

std::optional<Allowance::Interval> interval(const JsonPlace& entry, const char* key) {
  if (!entry.has(key)) return std::nullopt;
  const std::vector<JsonPlace> ends = entry[key].items();
  if (ends.size() != 2 || !(ends[0].number() <= ends[1].number())) {
    entry[key].refuse("it must be [low, high], with low <= high");
  }
  if (ends[0].number() == -infinity && ends[1].number() == infinity) return std::nullopt;
  return Allowance::Interval{ends[0].number(), ends[1].number()};
}

double amount(const JsonPlace& entry, const char* key) {
  if (!entry.has(key)) return 0;
  const double value = entry[key].number();
  if (!(value > 0 && value < infinity)) entry[key].refuse("it must be a number above zero");
  return value;
}

bool is_about(const KnownIssue& issue, const Program& program, const Executable& executable) {
  const bool has_op = std::ranges::any_of(issue.allowances, [&](const Allowance& allowance) {
    return std::ranges::any_of(program.graph.nodes(), [&](const Node& node) {
      return concerns(allowance, program.graph, node);
    });
  });
  return has_op && issue.patterns.empty() &&
         (!issue.call || issue.call(program, signature_of(program, executable)));
}

/// A kernel's name that starts with the backend's, in the letter case that `pattern` gives it.
std::string some_kernel(const std::string& backend, const std::string& pattern) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  const auto found = std::ranges::search(pattern, backend, {}, lower, lower);
  return (found.empty() ? backend : std::string(found.begin(), found.end())) + " kernel";
}

void refuse_if_blanket(const JsonPlace& entry, const KnownIssue& issue) {
  std::vector<std::string> libraries{""};
  if (entry.has("call")) libraries.push_back(some_kernel(issue.backend, entry["call"].text()));
  for (const Allowance& allowance : issue.allowances) {
    for (const std::string& library : libraries) {
      if (!excuses_everything(issue, allowance, library)) continue;
      entry.refuse(fmt::format(
          "it would excuse every result of {}, so '{}' would hide any new fault. Narrow it with "
          "'call', 'where', 'input' or 'result', or allow a smaller error",
          allowance.op, issue.name));
    }
  }
}

KnownIssue issue_of(const JsonPlace& entry, const std::string& backend) {
  entry.allow_keys({"name", "reason", "ops", "dtypes", "version", "isa", "call", "operand", "input",
                    "result", "ulps", "ulps_per_input", "absolute", "anything", "fails", "patterns",
                    "where"});
  KnownIssue issue{entry["name"].text(), entry["reason"].text(), backend};
  if (issue.reason.empty()) entry["reason"].refuse("an entry must give its reason");
  if (entry.has("version")) issue.version = entry["version"].text();
  if (entry.has("isa")) issue.isa = entry["isa"].text();
  issue.call = call_test_of(entry);
  for (const JsonPlace& cause : entry.optional_items("fails")) {
    issue.causes.insert(
        cause.checked([&] { return parse_name<Cause>("cause", cause.text(), cause_names); }));
    if (issue.causes.contains(Cause::none) || issue.causes.contains(Cause::timeout))
      cause.refuse("it is not a cause that an entry can excuse");
  }
  Allowance allowance = allowance_of(entry);
  for (const JsonPlace& range : entry.optional_items("patterns"))
    issue.patterns.push_back(range.checked([&] { return parse_patterns(range.text()); }));
  const bool by_pattern = !issue.patterns.empty();
  if (by_pattern && (!allowance.anything || allowance.dtypes.size() != 1 || issue.call ||
                     allowance.input || allowance.result)) {
    entry.refuse(
        "'patterns' needs 'anything' and one of 'dtypes', and takes no 'call', 'where', 'input' "
        "or 'result'");
  }
  const bool widens =
      allowance.anything || allowance.ulps + allowance.ulps_per_input + allowance.absolute > 0;
  if (widens == !issue.causes.empty()) {
    entry.refuse("it needs either 'fails', or else 'ulps', 'absolute' or 'anything'");
  }
  if (!widens && (allowance.input || allowance.result)) {
    entry.refuse("'fails' is about whole calls; with 'input' or 'result', use 'anything'");
  }
  for (const JsonPlace& op : entry["ops"].items()) {
    // A sweep also knows the gradients that are not ops.
    const std::string name = op.text();
    const bool is_gradient = by_pattern && name.ends_with("_grad") &&
                             all_ops().contains(name.substr(0, name.rfind('_')));
    allowance.op = is_gradient ? name : op.checked([&] { return find_op(name).name; });
    issue.allowances.push_back(allowance);
  }
  if (issue.allowances.empty()) entry["ops"].refuse("it names no op");
  refuse_if_blanket(entry, issue);
  return issue;
}

}  // namespace

bool KnownIssue::has_pattern(std::uint64_t bits) const {
  return std::ranges::any_of(patterns,
                             [&](Patterns p) { return p.first <= bits && bits <= p.last; });
}

Allowance allowance_of(const JsonPlace& entry) {
  Allowance allowance{.operand = entry.has("operand") ? entry["operand"].count() : 0,
                      .input = interval(entry, "input"),
                      .result = interval(entry, "result"),
                      .ulps = amount(entry, "ulps"),
                      .ulps_per_input = amount(entry, "ulps_per_input"),
                      .absolute = amount(entry, "absolute"),
                      .anything = entry.has("anything") && entry["anything"].flag()};
  for (const JsonPlace& name : entry.optional_items("dtypes")) {
    allowance.dtypes.push_back(name.checked([&] { return parse_dtype(name.text()); }));
  }
  return allowance;
}

Patterns parse_patterns(const std::string& text) {
  const auto number = [&](std::string_view digits) {
    const bool hex = digits.starts_with("0x") || digits.starts_with("0X");
    const char* end = digits.data() + digits.size();
    std::uint64_t value = 0;
    const auto [rest, error] =
        std::from_chars(digits.data() + (hex ? 2 : 0), end, value, hex ? 16 : 10);
    require(error != std::errc::result_out_of_range, "the range {} goes past 64 bits", text);
    require(error == std::errc{} && rest == end,
            "a range is FIRST:LAST, two bit patterns such as 0x3f800000 or 1065353216, not '{}'",
            text);
    return value;
  };
  const std::string_view all = text;
  const std::size_t colon = std::min(all.find(':'), all.size());
  const Patterns range{number(all.substr(0, colon)),
                       number(all.substr(std::min(colon + 1, all.size())))};
  require(range.first <= range.last,
          "the range {} is reversed: its first pattern lies above its last", text);
  return range;
}

std::vector<KnownIssue> read_known_issues(const std::filesystem::path& file) {
  const JsonFile json(file, known_format);
  const JsonPlace top = json.top();
  top.allow_keys({"format", "backend", "issues"});
  std::vector<KnownIssue> issues;
  for (const JsonPlace& entry : top["issues"].items()) {
    KnownIssue issue = issue_of(entry, top["backend"].text());
    if (std::ranges::count(issues, issue.name, &KnownIssue::name) > 0) {
      entry["name"].refuse("another entry has this name");
    }
    issues.push_back(std::move(issue));
  }
  return issues;
}

std::vector<KnownIssue> shipped_known_issues(const std::string& backend) {
  const std::filesystem::path file = module_folder() / (backend + ".known.json");
  return std::filesystem::exists(file) ? read_known_issues(file) : std::vector<KnownIssue>{};
}

std::vector<KnownIssue> issues_for(const std::vector<KnownIssue>& all, const std::string& backend,
                                   const Description& description) {
  std::vector<KnownIssue> issues = all;
  std::erase_if(issues, [&](const KnownIssue& issue) {
    return issue.backend != backend || !matches_glob(issue.version, description.version) ||
           !matches_glob(issue.isa, description.isa);
  });
  return issues;
}

std::vector<const KnownIssue*> issues_about(const std::vector<KnownIssue>& issues,
                                            const Program& program, const Executable& executable) {
  std::vector<const KnownIssue*> found;
  for (const KnownIssue& issue : issues) {
    if (is_about(issue, program, executable)) found.push_back(&issue);
  }
  return found;
}

std::vector<const KnownIssue*> crashes_in_compiling(const std::vector<KnownIssue>& issues,
                                                    const Program& program) {
  struct Uncompiled : Executable {
    void run(std::span<Buffer* const>) override {}
  };
  std::vector<const KnownIssue*> found;
  for (const KnownIssue& issue : issues) {
    if (issue.causes.contains(Cause::crash) && is_about(issue, program, Uncompiled()))
      found.push_back(&issue);
  }
  return found;
}

}  // namespace opdiff
