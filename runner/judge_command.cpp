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

/// What a report calls whatever computed the outputs.
const std::string elsewhere = "external";

/// In the order of the report's `outputs`.
std::string scope_of(const Submission& submission) {
  std::vector<std::string> names;
  std::int64_t count = 0;
  for (const Claim& claim : submission.claims) {
    names.insert(names.end(), claim.output_names.begin(), claim.output_names.end());
    for (const Tensor& output : claim.outputs) count += element_count(output.shape());
  }
  std::string text = fmt::format("Judged: '{}' ({} element{}).", fmt::join(names, "', '"), count,
                                 count == 1 ? "" : "s");
  if (!submission.left_out.empty())
    text +=
        fmt::format("\nNot given, so not judged: '{}'.", fmt::join(submission.left_out, "', '"));
  return text;
}

void print_result(const std::string& id, const Result& result, const Contract& contract) {
  const bool failed = is_failure(result.status);
  fmt::print("{}  {}\n  ", failed ? "FAIL" : to_string(result.status), id);
  if (result.status == Status::pass) {
    fmt::print("The worst error is {:.2g} of its bound, under {}.\n  ", result.worst_ratio,
               contract.name);
  }
  for (const char letter : result.message) fmt::print("{}{}", letter, letter == '\n' ? "  " : "");
  fmt::print("\n");
  std::fflush(stdout);
}

}  // namespace

ExitCode judge_command(const Options& options) {
  const auto start = std::chrono::steady_clock::now();
  const Contract contract = chosen_contract(options);
  const Submission submission = read_submission(options);
  Report report(options);

  Result result = judge_claims(submission.claims, contract, report.is_wanted());
  if (submission.only_intermediates && result.status == Status::pass) {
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
  report.add_only(result_json(entry, elsewhere, result));
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return announce(report.write(summary_json(tally, options), time.count()));
}

}  // namespace opdiff
