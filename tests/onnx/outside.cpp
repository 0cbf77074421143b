// Against what others wrote: ONNX's node tests, and a real model.

#include <fmt/ranges.h>
#include <sys/resource.h>

#include "opdiff/prepared.hpp"
#include "tensor/text.hpp"
#include "tests/onnx/support.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;
using Patterns = std::vector<std::string>;

void need(const fs::path& data, const char* how) {
  if (fs::exists(data)) return;
  const std::string message = fmt::format("{} is missing; `{}` fetches it", data.string(), how);
  if (std::getenv("CI") != nullptr) FAIL(message);
  SKIP(message);
}

std::vector<fs::path> node_tests() {
  const fs::path root = fs::path(DATA) / "onnx_node_tests";
  need(root, "./run tests");
  std::vector<fs::path> folders(fs::directory_iterator(root), {});
  std::ranges::sort(folders);
  REQUIRE(folders.size() == 1765);
  return folders;
}

fs::path data_file(const fs::path& test, const char* kind, std::size_t index) {
  return test / fmt::format("test_data_set_0/{}_{}.pb", kind, index);
}

/// The tests whose expected outputs are wrong. docs/findings.md says why.
const Patterns wrong_data{"test_averagepool_2d_ceil_last_window_starts_on_pad",
                          "test_elu",
                          "test_elu_default",
                          "test_gridsample_bicubic",
                          "test_resize_downsample_scales_*_align_corners",
                          "test_nllloss_NCd1d2d3_none_no_weight_negative_ii_expanded"};
/// Those whose files hold sequences or optional values, and not tensors.
const Patterns unfit_data{"test_*seq*", "test_*opt*"};

bool any_matches(const Patterns& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](auto& pattern) { return matches_glob(pattern, name); });
}

TEST_CASE("judge accepts the expected outputs of ONNX's node tests", "[node_tests]") {
  Scratch scratch;
  std::map<int, std::vector<std::string>> by_exit;
  for (const fs::path& test : node_tests()) {
    std::string line = fmt::format("runner judge '{}/model.onnx'", test.string());
    const OnnxModel model(test / "model.onnx");
    for (const auto& [kind, names] :
         {std::pair{"input", model.inputs()}, std::pair{"output", model.outputs()}}) {
      for (std::size_t i = 0; i < names.size(); ++i)
        line += fmt::format(" --{} '{}={}'", kind, names[i], data_file(test, kind, i).string());
    }
    const int status = scratch.run(line);
    const std::string name = test.filename();
    by_exit[status].push_back(name);
    INFO(name);
    if (status != 2) {
      CHECK(status == (any_matches(wrong_data, name) ? 1 : 0));
    } else if (!any_matches(unfit_data, name)) {
      CHECK_THAT(scratch.output, ContainsSubstring("supported") || ContainsSubstring("is random"));
    }
  }
  fmt::print("{} accepted, {} rejected, {} refused, {} inconclusive\n", by_exit[0].size(),
             by_exit[1].size(), by_exit[2].size(), by_exit[3].size());
  CHECK(by_exit[0].size() >= 1460);
}

TestedBackend subject_of(Pool& pool, const std::string& name) {
  TestedBackend subject(pool.get(name));
  const fs::path shipped = module_folder() / (name + ".known.json");
  if (fs::exists(shipped))
    subject.known = issues_for(read_known_issues(shipped), name, subject.description);
  return subject;
}

/// Runs one in `stride` of the node tests that can be imported, on their own inputs.
void run_node_tests(const std::string& backend, std::size_t stride, double least_judged) {
  Pool pool;
  const TestedBackend subject = subject_of(pool, backend);
  std::map<std::string, int> counts;
  std::size_t imported = 0;
  for (const fs::path& test : node_tests()) {
    std::optional<Trial> trial;
    try {
      const OnnxModel model(test / "model.onnx");
      OnnxRequest request;
      for (const std::string& name : model.inputs()) {
        request.inputs.emplace(
            name, read_onnx_tensor(data_file(test, "input", request.inputs.size())).tensor);
      }
      trial = trial_of(model, request);
    } catch (const Error&) {
      continue;
    }
    if (imported++ % stride != 0) continue;
    const Result result = check(*trial, subject);
    INFO(test.filename().string() << " on " << backend << ": " << result.message);
    CHECK(!is_failure(result.status));
    ++counts[to_string(result.status)];
  }
  fmt::print("{}: {}\n", backend, counts);
  const std::size_t ran = imported / stride;
  CHECK(counts["pass"] + counts["known"] + counts["partial"] >=
        least_judged * static_cast<double>(ran));
  CHECK(imported >= 1460);
}

TEST_CASE("ONNX's node tests run on the backends", "[node_backends]") {
  run_node_tests("cpu", 1, 0.99);
  run_node_tests("onednn", 1, 0.7);
  // It builds a program for each node.
  run_node_tests("opencl", 60, 0.9);
}

TEST_CASE("all of ONNX's node tests run on opencl", "[node_opencl]") {
  run_node_tests("opencl", 1, 0.99);
}

const fs::path minilm = fs::path(DATA) / "all-MiniLM-L6-v2/onnx/model.onnx";

TEST_CASE("all-MiniLM-L6-v2 gets through in 4 GiB", "[minilm]") {
  need(minilm, "./run tests slow");
  Scratch scratch;
  CHECK(scratch.run("runner check '" + minilm.string() +
                    "' --dim batch_size=1 --dim sequence_length=128 "
                    "--backends cpu,onednn,opencl --allow-partial --json r.json") == 0);
  const nlohmann::json results = scratch.report()["results"];
  REQUIRE(results.size() == 3);
  for (const nlohmann::json& result : results) {
    INFO(result["backend"]);
    CHECK((result["status"] == "pass" || result["status"] == "known") ==
          (result["backend"] != "onednn"));
    CHECK((result["status"] == "partial") == (result["backend"] == "onednn"));
  }
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  CHECK(usage.ru_maxrss < (4 << 20));
}

TEST_CASE("all-MiniLM-L6-v2 is judged from its final output", "[minilm]") {
  need(minilm, "./run tests slow");
  const Trial trial =
      trial_of(OnnxModel(minilm), {.sizes = {{"batch_size", 1}, {"sequence_length", 32}}});
  Meddler meddler;
  std::vector<float> right;
  meddler.spoil = [&](const Graph& graph, std::span<float> y) {
    if (graph.nodes().size() > 100) right.assign(y.begin(), y.end());
  };
  REQUIRE(check(trial, TestedBackend(meddler)).status == Status::pass);

  std::vector<Tensor> inputs;
  for (ValueId id = 0; id < trial.graph.inputs().size(); ++id) {
    if (!trial.graph.inputs()[id].constant) inputs.push_back(input_of(trial, id));
  }
  const PreparedTrial prepared(trial.graph, {inputs.begin(), inputs.end()});
  const auto status_times = [&](float factor) {
    std::vector<float> y = right;
    for (float& x : y) x *= factor;
    return prepared.judge({y}).status;
  };
  CHECK(status_times(1) == Status::pass);
  CHECK(status_times(1.0001F) == Status::fail);
  CHECK(status_times(1e30F) == Status::fail);

  // As a broken graph optimiser would: each node is right alone.
  meddler.spoil = [](const Graph& graph, std::span<float> y) {
    if (graph.nodes().size() > 100) y[100] += 0.001F;
  };
  CHECK_THAT(check(trial, TestedBackend(meddler)).message,
             ContainsSubstring("the fault is in running them together"));
}

TEST_CASE("a small fault in one matmul of all-MiniLM-L6-v2 is traced to it", "[minilm]") {
  need(minilm, "./run tests slow");
  const std::string name = "'/encoder/layer.4/attention/output/dense/MatMul' (MatMul)";
  const Trial trial =
      trial_of(OnnxModel(minilm), {.sizes = {{"batch_size", 1}, {"sequence_length", 128}}});
  const auto place = std::ranges::find(trial.node_names, name) - trial.node_names.begin();
  const Tensor weights = *trial.graph.inputs().at(trial.graph.nodes().at(place).inputs[1]).constant;

  Meddler meddler;
  meddler.spoil = [&](const Graph& graph, std::span<float> y) {
    const std::optional<Tensor>& last = graph.inputs().back().constant;
    if (last && last->storage().data() == weights.storage().data())
      *std::ranges::max_element(y) *= 1.0001F;
  };
  const Result result = check(trial, TestedBackend(meddler));
  CHECK(result.status == Status::fail);
  CHECK_THAT(result.message, ContainsSubstring("The first wrong node is " + name));
}

}  // namespace
}  // namespace opdiff
