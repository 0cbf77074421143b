#include <fmt/ostream.h>
#include <fmt/ranges.h>

#include <boost/property_tree/xml_parser.hpp>
#include <sstream>

#include "report/files/forms.hpp"
#include "report/text.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace xml = boost::property_tree::xml_parser;
using Tree = boost::property_tree::ptree;

/// A suite's cases are written one by one, since a tree of them all would take far more memory.
struct Suite {
  std::int64_t tests = 0;
  std::map<std::string, std::int64_t> marked;  ///< by the element that marks a case
  std::stringstream cases;

  /// `mark` is "failure", "error", "skipped", or empty for a pass.
  void add(const std::string& group, const std::string& name, const std::string& mark,
           const std::string& type, const std::string& summary, const std::string& details) {
    Tree tree;
    tree.put("<xmlattr>.classname", printable(group));
    tree.put("<xmlattr>.name", printable(name));
    tree.put("<xmlattr>.time", "0");
    if (!mark.empty()) {
      Tree& element = tree.put(mark, printable(details, true));
      element.put("<xmlattr>.message", printable(summary));
      if (mark != "skipped") element.put("<xmlattr>.type", printable(type));
      ++marked[mark];
    }
    ++tests;
    xml::write_xml_element(cases, "testcase", tree, 2,
                           xml::xml_writer_make_settings<std::string>(' ', 2));
  }
};

void add_result(Suite& suite, const Record& record) {
  const Status status = record.status;
  std::string summary = first_line(record.message);
  std::string details;
  std::string mark = status == Status::pass ? "" : "skipped";
  if (is_failure(status)) {
    mark = status == Status::fail ? "failure" : "error";
    details = details_of(record);
    if (summary.empty()) summary = to_string(status);
  } else if (status == Status::known) {
    summary = fmt::format("known issue: {}", fmt::join(record.known, ", "));
  } else if (status == Status::inconclusive || status == Status::partial) {
    summary = fmt::format("{}: {}", to_string(status), summary);
    details = record.message;
  }
  suite.add(record.backend + "." + record.id.name(), record.id.text(), mark,
            record.cause == Cause::none ? to_string(status) : to_string(record.cause), summary,
            details);
}

}  // namespace

bool is_junit_report(std::string_view start) {
  return start.starts_with("<?xml") && start.find("<testsuites name=\"opdiff\"") < 100;
}

void write_junit(const Head& head, const Conclusion& conclusion, const Results& results,
                 std::ostream& out) {
  std::map<std::string, Suite> suites;
  results([&](const Record& record) { add_result(suites[record.backend], record); });
  // A CI system that sees only this file must not show a run as green that did not end well.
  std::vector<std::string> gaps = conclusion.sentences();
  if (conclusion.failed && suites.empty()) gaps.emplace_back(failed_elsewhere);
  if (!gaps.empty()) {
    suites["opdiff"].add("opdiff", "the run is complete", "error", "incomplete", gaps[0],
                         fmt::format("{}", fmt::join(gaps, "\n")));
  }

  Suite all;
  for (const auto& [backend, suite] : suites) {
    all.tests += suite.tests;
    for (const auto& [mark, count] : suite.marked) all.marked[mark] += count;
  }
  const auto counts = [](Suite& suite) {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}")", suite.tests,
                       suite.marked["failure"], suite.marked["error"]);
  };
  fmt::print(out,
             "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
             "<testsuites name=\"opdiff\" {} time=\"{:.3f}\">\n",
             counts(all), head.seconds);
  for (auto& [backend, suite] : suites) {
    fmt::print(out, "  <testsuite name=\"{}\" {} skipped=\"{}\" time=\"0\">\n",
               xml::encode_char_entities(printable(backend)), counts(suite),
               suite.marked["skipped"]);
    // Inserting the stream's buffer would not set an error if the disk filled up midway.
    out << suite.cases.view() << "  </testsuite>\n";
  }
  out << "</testsuites>\n";
}

}  // namespace opdiff
