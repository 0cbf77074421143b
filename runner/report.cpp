#include "runner/report.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "runner/console.hpp"
#include "runner/identity.hpp"
#include "runner/interrupt.hpp"
#include "runner/output_file.hpp"
#include "runner/records.hpp"
#include "runner/reports/views.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

constexpr int report_format = 1;

std::map<std::string, std::string> report_paths(const Options& options) {
  std::map<std::string, std::string> paths{
      {"json", options.json}, {"junit", options.junit}, {"html", options.html}};
  std::erase_if(paths, [](const auto& entry) { return entry.second.empty(); });
  return paths;
}

void check_spares_others(const std::string& option, const fs::path& path, const Options& options) {
  std::error_code absent;
  for (const auto& words : {options.operands, options.known_files, options.plugins, options.inputs,
                            options.outputs, std::vector{options.contract}}) {
    for (const std::string& word : words) {
      for (const std::string& file : {word, word.substr(word.find('=') + 1)})
        require(!fs::equivalent(file, path, absent), "--{} would overwrite {}", option, file);
    }
  }
  for (const auto& [other, file] : report_paths(options)) {
    require(
        other == option || !is_plain_file(path) ||
            fs::weakly_canonical(fs::absolute(file)) != fs::weakly_canonical(fs::absolute(path)),
        "--{} and --{} are both {}", option, other, file);
    require(path != file + ".journal", "--{} is {}, where --{} keeps its journal", option,
            path.string(), other);
  }
}

/// A forgotten name, as in `--json part*.json`, makes an output of what was meant as an input.
void check_replaceable(const std::string& option, const fs::path& path, const Options& options) {
  check_spares_others(option, path, options);
  std::error_code absent;
  if (!is_plain_file(path) || !fs::exists(path, absent) || fs::is_empty(path, absent)) return;
  const auto refuse = [&](const std::string& what) {
    throw Error(fmt::format(
        "--{0} would overwrite {1}, which is {2}. Give --{0} another name, or delete the file",
        option, path.string(), what));
  };
  if (option != "json") {
    std::string start(2000, '\0');
    std::ifstream(path).read(start.data(), std::ssize(start));
    if (option == "junit" && !is_junit_report(start)) refuse("not a JUnit report of opdiff's");
    if (option == "html" && !is_html_report(start)) refuse("not a page of opdiff's");
    return;
  }
  Json head;
  try {
    head = read_report(path, [](Json&) {});
  } catch (const Error&) {
    refuse("not a JSON report that this version can read");
  }
  if (const auto [index, count] = shard_in(head); options.command == "merge" && count > 1)
    refuse(fmt::format("shard {}/{} of a run", index, count));
}

/// A path on the disk where the reports go.
fs::path scratch_path(const Options& options) {
  for (const auto& [option, path] : report_paths(options)) {
    if (is_plain_file(path)) return path;
  }
  return fs::temp_directory_path() / "opdiff-report";
}

}  // namespace

Report::Report(const Options& options) : options_(options) {
  expect({named_by(options)});
  if (!options.out.empty()) prepare_folder(options.out);
  for (const auto& [option, path] : report_paths(options)) {
    check_replaceable(option, path, options);
    files_[option] = std::make_unique<OutputFile>(path);
  }
  if (files_.empty()) return;
  selection_ = selection_text(options);
  weights_ = weight_digests(options);
  results_ = std::make_unique<Records>(scratch_path(options));
}

Report::~Report() = default;

void Report::expect(std::vector<Named> named) {
  outcome_ = std::make_unique<Outcome>(std::move(named));
}

void Report::add(std::int64_t place, const std::vector<Json>& results) {
  for (const Json& result : results) outcome_->add(result);
  if (!is_wanted()) return;
  std::string lines;
  for (const Json& result : results) {
    lines += dumped(result);
    // `merge` sorts by it.
    if (options_.shard.count > 1)
      lines.insert(lines.size() - 1, fmt::format(",\"place\":{}", place));
    lines += '\n';
  }
  results_->add(place, lines);
}

void Report::add_only(const Json& result) {
  has_all_ = true;
  options_.shard.has(0) ? add(0, std::vector(1, result)) : outcome_->add(result);
}

void Report::amend(std::int64_t place, const std::string& backend, const Json& fields) {
  amendments_[place].emplace_back(backend, dumped(fields));
}

std::string Report::amended(std::int64_t place, const std::string& line) const {
  if (!amendments_.contains(place)) return line;
  Json result = Json::parse(line);
  for (const auto& [backend, fields] : amendments_.at(place)) {
    if (result["backend"] == backend) result.update(Json::parse(fields));
  }
  return dumped(result);
}

void Report::each_line(const std::function<void(const std::string&)>& visit) const {
  results_->visit([&](std::int64_t place, const std::string& bytes) {
    std::istringstream lines(bytes);
    for (std::string line; std::getline(lines, line);) visit(amended(place, line));
  });
}

void Report::write_json(std::ostream& stream, const Json& head) const {
  stream << "{\n";
  for (const auto& [key, value] : head.items())
    stream << dumped(key) << ": " << dumped(value) << ",\n";
  stream << "\"results\": [";
  const char* separator = "\n";
  each_line([&](const std::string& line) { stream << std::exchange(separator, ",\n") << line; });
  stream << "\n]}\n";
}

Json Report::own_head() const {
  const std::string note = verdict_note(options_);
  Json head{{"format", report_format},
            {"version", version()},
            {"command", options_.command},
            {"selection", selection_},
            {"shard", {options_.shard.index + 1, options_.shard.count}},
            {"seed", options_.seed},
            {"level", to_string(options_.level)},
            {"verdict", note.empty() ? "derived" : note}};
  if (!weights_.empty()) head["weights"] = weights_;
  if (interruption() != 0) head["interrupted"] = true;
  return head;
}

Conclusion Report::conclusion() const { return concluded(own_head()); }

Conclusion Report::concluded(Json head) const {
  if (has_all_) head.erase("shard");
  return outcome_->conclusion(head);
}

Conclusion Report::write(const Json& summary, double seconds) {
  Json head = own_head();
  head["seconds"] = seconds;
  head.update(summary);
  return write_as(head);
}

Conclusion Report::write_as(Json head) {
  Conclusion conclusion = concluded(head);
  if (!outcome_->named().empty()) head["named"] = named_json(outcome_->named());
  head.erase("unjudged");
  if (!conclusion.unjudged.empty()) head["unjudged"] = conclusion.unjudged;
  const Results results = [&](const ResultVisitor& visit) {
    each_line([&](const std::string& line) {
      Json result = Json::parse(line);
      visit(result);
    });
  };
  if (files_.contains("json")) write_json(files_["json"]->open(), head);
  if (files_.contains("junit")) write_junit(head, conclusion, results, files_["junit"]->open());
  if (files_.contains("html")) write_html(head, conclusion, results, files_["html"]->open());
  // None replaces an earlier report until all are whole.
  for (const auto& [option, file] : files_) file->close();
  for (const auto& [option, file] : files_) file->commit();
  return conclusion;
}

void complain(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "runner: %s\n", message.c_str());
}

ExitCode announce(const Conclusion& conclusion) {
  for (const std::string& text : conclusion.unjudged) complain(printable(text));
  return conclusion.failed ? exit_failure : conclusion.is_success() ? exit_ok : exit_nothing_judged;
}

void report_refusal(const Options& options, const std::string& message, ExitCode code) {
  const Json head{{"version", version()}, {"command", options.command}};
  const Conclusion conclusion{.unjudged = {"the run stopped: " + message}};
  for (const auto& [option, path] : report_paths(options)) {
    if (!is_plain_file(path) || option == "json" || (option == "html" && code == exit_usage))
      continue;
    try {
      check_replaceable(option, path, options);
      OutputFile file(path);
      (option == "junit" ? write_junit : write_html)(
          head, conclusion, [](const ResultVisitor&) {}, file.open());
      file.close();
      file.commit();
    } catch (const std::exception& error) {
      if (error.what() != message) complain(error.what());
    }
  }
}

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot write {}: {}", folder.string(), error.message());
  if (access(folder.c_str(), W_OK) != 0) cannot_write(folder);
}

}  // namespace opdiff
