// Prints the CPU seconds of one whole check: fill, compile, run in guarded memory, reference and
// comparison. Only the graph is kept from one check to the next, and the library's own cache of
// kernels, as PyTorch keeps its.
//
//   opdiff_bench BACKEND OP ROWS COLUMNS [grad]
//
// OP is add, softmax, layer_norm, matmul, or chainN for N nodes in a row.

#include <fmt/format.h>

#include <ctime>

#include "backend/pool.hpp"
#include "execute/check.hpp"
#include "opdiff/ops.hpp"
#include "platform/system.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

Graph graph_named(const std::string& op, std::int64_t rows, std::int64_t columns, bool first_only) {
  const auto operand = [](const Shape& shape) { return input("x", DType::f32, shape); };
  Values in{operand({rows, columns})};
  if (op == "add") in.push_back(operand({rows, columns}));
  if (op == "matmul") in.push_back(operand({columns, columns}));
  if (op == "layer_norm") in.insert(in.end(), {operand({columns}), operand({columns})});
  if (!op.starts_with("chain")) return {in, first_only ? Values{call(op, in)} : call_all(op, in)};
  Value y = in[0];
  for (int node = std::stoi(op.substr(5)); node > 0; --node) y = node % 2 == 0 ? y + in[0] : -y;
  return {in, {y}};
}

double now() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// The best of five rounds, each of at least 0.1 s.
double seconds_of(const std::vector<std::string>& words) {
  require(words.size() >= 4, "usage: opdiff_bench BACKEND OP ROWS COLUMNS [grad]");
  Graph graph = graph_named(words[1], std::stoll(words[2]), std::stoll(words[3]), words.size() > 4);
  if (words.size() > 4) {
    std::vector<ValueId> all;
    for (ValueId id = 0; id < graph.inputs().size(); ++id) all.push_back(id);
    graph = with_gradients(graph, all);
  }
  Pool pool;
  TestedBackend subject(pool.get(words[0]));
  subject.keeps_caches = true;
  subject.backend->set_threads(1);
  Trial trial = plain_trial(words[1], graph, Fill::normal);
  const auto once = [&] {
    ++trial.seed;
    Reference reference(trial);
    reference.wants_statistics = false;
    const Result result = check(reference, subject);
    require(result.status == Status::pass, "{}: {}", to_string(result.status), result.message);
  };
  once();
  double best = infinity;
  for (int round = 0; round < 5; ++round) {
    const double start = now();
    int count = 0;
    for (; now() - start < 0.1; ++count) once();
    best = std::min(best, (now() - start) / count);
  }
  return best;
}

}  // namespace
}  // namespace opdiff

int main(int argc, char** argv) {
  opdiff::keep_freed_memory();
  try {
    fmt::print("{:.3e}\n", opdiff::seconds_of({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    fmt::print(stderr, "opdiff_bench: {}\n", error.what());
    return 1;
  }
}
