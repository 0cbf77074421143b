#include <fmt/ranges.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "runner/commands.hpp"
#include "runner/judge_contract.hpp"
#include "runner/judge_files.hpp"
#include "runner/report.hpp"
#include "runner/reports/outcome.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Words = std::vector<std::string>;

/// What a report calls whatever computed the outputs.
const std::string elsewhere = "external";

Words output_names(const Submission& submission) {
  Words names;
  for (const Claim& claim : submission.claims)
    names.insert(names.end(), claim.output_names.begin(), claim.output_names.end());
  return names;
}

std::string first_few(const Words& names) {
  const auto few = std::span(names).first(std::min<std::size_t>(names.size(), 6));
  const std::size_t more = names.size() - few.size();
  return fmt::format("'{}'{}", fmt::join(few, "', '"),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string scope_of(const Submission& submission) {
  std::int64_t count = 0;
  for (const Claim& claim : submission.claims) {
    for (const Tensor& output : claim.outputs) count += element_count(output.shape());
  }
  std::string text = fmt::format("Judged: {} ({} element{}).", first_few(output_names(submission)),
                                 count, count == 1 ? "" : "s");
  if (!submission.left_out.empty())
    text += fmt::format("\nNot given, so not judged: {}.", first_few(submission.left_out));
  return text;
}

/// The outputs name no backend, so a file holds whatever backend and version it is about.
std::vector<KnownIssue> known_issues(const Options& options) {
  std::vector<KnownIssue> all;
  for (const std::string& file : options.known_files)
    std::ranges::move(read_known_issues(file), std::back_inserter(all));
  return all;
}

void print_result(const std::string& id, const Result& result, const Contract& contract) {
  const bool failed = is_failure(result.status);
  fmt::print("{}  {}\n  ", failed ? "FAIL" : to_string(result.status), id);
  if (result.status == Status::pass || result.status == Status::known) {
    const std::string grade =
        result.grade == "strict" ? "" : fmt::format(", at the grade '{}'", result.grade);
    fmt::print("Right under {}{}.\n  ", contract.name, grade);
    if (!result.known.empty())
      fmt::print("It needs the known issue '{}'.\n  ", fmt::join(result.known, "', '"));
    fmt::print("{:.3g}% of the elements are blind, and {}.\n  ", 100 * result.blind,
               result.resolution == 0 ? "any error would have failed"
               : result.resolution < infinity
                   ? fmt::format("a relative error of {:.2g} would have failed", result.resolution)
                   : "no relative error is sure to fail");
  }
  for (const char letter : result.message) fmt::print("{}{}", letter, letter == '\n' ? "  " : "");
  fmt::print("\n");
  std::fflush(stdout);
}

}  // namespace

ExitCode judge_command(const Options& options) {
  const auto start = std::chrono::steady_clock::now();
  const Contract contract = chosen_contract(options);
  const std::vector<KnownIssue> known = known_issues(options);
  const Submission submission = read_submission(options);
  Report report(options);

  Result result = judge_claims(submission.claims, contract, known, report.is_wanted());
  if (submission.only_intermediates &&
      (result.status == Status::pass || result.status == Status::known)) {
    result.status = Status::partial;
    result.message.insert(0, result.message.empty() ? "" : "\n")
        .insert(0, "No output of the graph was given, and no gradient");
  }
  result.message += (result.message.empty() ? "" : "\n") + scope_of(submission);
  Entry entry{.id = fmt::format("{}/{}/{}/given/dense",
                                std::filesystem::path(options.operands[0]).stem().string(),
                                to_string(submission.first.dtype),
                                to_string(submission.first.shape))};
  print_result(entry.id, result, contract);

  RunTally tally({{.name = elsewhere, .contract = contract.name}}, {0});
  if (options.shard.has(0)) tally.add(entry, {{0, Answer{result}}});
  Json json = result_json(entry, elsewhere, result);
  const Words names = output_names(submission);
  for (std::size_t i = 0; i < result.outputs.size(); ++i) json["outputs"][i]["name"] = names[i];
  report.add_only(json);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return announce(report.write(summary_json(tally, options), time.count()));
}

}  // namespace opdiff
