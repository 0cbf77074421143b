#include "report/files/report.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "report/files/forms.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

void check_spares_others(const std::string& form, const fs::path& path, const ReportFiles& files) {
  std::error_code absent;
  for (const std::string& word : files.inputs) {
    for (const std::string& file : {word, word.substr(word.find('=') + 1)})
      require(!fs::equivalent(file, path, absent), "--{} would overwrite {}", form, file);
  }
  for (const auto& [other, file] : files.paths) {
    require(
        other == form || !is_plain_file(path) ||
            fs::weakly_canonical(fs::absolute(file)) != fs::weakly_canonical(fs::absolute(path)),
        "--{} and --{} are both {}", form, other, file);
    require(path != file + ".journal", "--{} is {}, where --{} keeps its journal", form,
            path.string(), other);
  }
}

/// A forgotten name, as in `--json part*.json`, makes an output of what was meant as an input.
void check_replaceable(const std::string& form, const fs::path& path, const ReportFiles& files) {
  check_spares_others(form, path, files);
  if (!has_contents(path)) return;
  const auto refuse = [&](const std::string& what) {
    throw Error(fmt::format(
        "--{0} would overwrite {1}, which is {2}. Give --{0} another name, or delete the file",
        form, path.string(), what));
  };
  if (form != "json") {
    std::string start(2000, '\0');
    std::ifstream(path).read(start.data(), std::ssize(start));
    if (form == "junit" && !is_junit_report(start)) refuse("not a JUnit report of opdiff's");
    if (form == "html" && !is_html_report(start)) refuse("not a page of opdiff's");
    return;
  }
  Shard shard;
  try {
    shard = read_report(path, [](Record&) {}).shard;
  } catch (const Error&) {
    refuse("not a JSON report that this version can read");
  }
  if (files.spares_shards && shard.count > 1)
    refuse(fmt::format("shard {}/{} of a run", shard.number, shard.count));
}

/// A path on the disk where the reports go.
fs::path scratch_path(const ReportFiles& files) {
  for (const auto& [form, path] : files.paths) {
    if (is_plain_file(path)) return path;
  }
  return fs::temp_directory_path() / "opdiff-report";
}

}  // namespace

Report::Report(const ReportFiles& files) {
  for (const auto& [form, path] : files.paths) {
    check_replaceable(form, path, files);
    files_.try_emplace(form, path);
  }
  if (!files_.empty()) spool_.emplace(scratch_path(files));
}

void Report::start(Head first) {
  head = std::move(first);
  outcome_ = Outcome(head.named);
}

void Report::add(std::int64_t place, Records records) {
  std::string lines;
  for (auto& [backend, record] : records) {
    outcome_.add(record);
    record.trim();
    // `merge` sorts by it.
    record.place = head.shard.count > 1 ? std::optional(place) : std::nullopt;
    if (is_wanted()) lines += line_of(record) + '\n';
  }
  if (is_wanted()) spool_->add(place, lines);
}

void Report::add_only(std::size_t backend, const Record& record) {
  has_all_ = true;
  if (!head.shard.has(0)) return outcome_.add(record);
  head.count({{backend, record}});
  add(0, {{backend, record}});
}

void Report::amend(std::int64_t place, const std::string& backend, RecordVisitor change) {
  amendments_[place][backend] = std::move(change);
}

void Report::each_line(const std::function<void(const std::string&)>& visit) const {
  spool_->visit([&](std::int64_t place, const std::string& bytes) {
    std::istringstream lines(bytes);
    for (std::string line; std::getline(lines, line); visit(line)) {
      if (!amendments_.contains(place)) continue;
      Record record = record_in(line);
      if (amendments_.at(place).contains(record.backend))
        amendments_.at(place).at(record.backend)(record);
      line = line_of(record);
    }
  });
}

void Report::write_json(std::ostream& stream) const {
  stream << "{\n";
  const Json keys = json_of(head);
  for (const auto& [key, value] : keys.items())
    stream << dumped(key) << ": " << dumped(value) << ",\n";
  stream << "\"results\": [";
  const char* separator = "\n";
  each_line([&](const std::string& line) { stream << std::exchange(separator, ",\n") << line; });
  stream << "\n]}\n";
}

Conclusion Report::conclusion() const {
  Head seen = head;
  if (has_all_) seen.shard = {};
  return outcome_.conclusion(seen);
}

Conclusion Report::write() {
  head.finish();
  Conclusion concluded = conclusion();
  head.unjudged = concluded.unjudged;
  const Results results = [&](const RecordVisitor& visit) {
    each_line([&](const std::string& line) {
      Record record = record_in(line);
      visit(record);
    });
  };
  for (auto& [form, file] : files_) {
    if (form == "json") write_json(file.open());
    if (form == "junit") write_junit(head, concluded, results, file.open());
    if (form == "html") write_html(head, concluded, results, file.open());
  }
  // None replaces an earlier report until all are whole.
  for (auto& entry : files_) entry.second.close();
  for (auto& entry : files_) entry.second.commit();
  return concluded;
}

void write_refusal(const ReportFiles& files, const std::string& form, const Head& head,
                   const std::string& why) {
  const auto path = files.paths.find(form);
  if (path == files.paths.end() || !is_plain_file(path->second)) return;
  check_replaceable(form, path->second, files);
  OutputFile file(path->second);
  (form == "junit" ? write_junit : write_html)(
      head, {.unjudged = {"the run stopped: " + why}}, [](const RecordVisitor&) {}, file.open());
  file.close();
  file.commit();
}

}  // namespace opdiff
