// From ranges to verdicts: the contract, statistics, tiles and known issues.

#include <unistd.h>

#include <fstream>

#include "execute/check.hpp"
#include "support.hpp"

namespace opdiff {
namespace {

/// Whether a result is rejected under the default contract and accepted under `contract`, or the
/// reverse if that one is `stricter`.
bool decides(const Contract& contract, const char* op, const Tensors& in, double result,
             bool stricter = false) {
  const Graph graph = node_graph(op, in);
  const Type& type = graph.type(graph.outputs()[0]);
  const Tensors out{Tensor(type.dtype, type.shape, Numbers{result})};
  return judged(graph, in, out).fault.has_value() != stricter &&
         judged(graph, in, out, contract).fault.has_value() == stricter;
}

TEST_CASE("each field of the contract has its effect") {
  const Tensor one = row(f32, {1});
  const Tensor zero = row(f32, {0});
  CHECK(decides({.ulps_f32 = {{"exp", 9}}}, "exp", {zero}, 1 + (8 * 0x1p-23)));
  CHECK(decides({.ulps_f32 = {}}, "exp", {zero}, 1 + 0x1p-23, true));
  CHECK(decides({.ulps_f64 = {{"exp", 9}}}, "exp", {row(f64, {0})}, 1 + (8 * 0x1p-52)));
  CHECK(decides({.allowances = {{.op = "exp", .absolute = 0.1}}}, "exp", {zero}, 1.05));
  CHECK(decides({.narrow_arithmetic = true}, "exp", {row(f16, {0})}, 1 + (2 * 0x1p-10)));
  CHECK(decides({.narrow_sums = true}, "sum", {row(bf16, Numbers(1000, 1))}, 256));
  const Tensors product{Tensor(f32, {1, 1}, Numbers{1 + 0x1p-12}), Tensor(f32, {1, 1}, Numbers{1})};
  CHECK(decides({.matmul_bits = 11}, "matmul", product, 1));
  CHECK(decides({.rounds_to_nearest = false}, "add", {one, row(f32, {0x1.fp-24})}, 1));
  CHECK(decides({.flushes_subnormals = false}, "mul", {row(f32, {0x1p-126}), row(f32, {0.5})}, 0,
                true));
  CHECK(decides({.flushes_subnormals = false}, "log", {row(f32, {0x1p-130})}, -infinity, true));
  CHECK(decides({.propagates_nan = false}, "relu", {row(f32, {not_a_number})}, 0));
  CHECK(decides({.propagates_nan = false}, "max", {row(f32, {not_a_number, 2})}, 2));
  CHECK(decides({.keeps_sign_of_zero = false}, "neg", {zero}, 0.0));
  CHECK(decides({.absolute_step = 0.25}, "neg", {row(f32, {1.1})}, -1));

  // Each of these terms is just under one ULP of the sum: truncation loses them all.
  Numbers terms(2000, 0x1.fp-24);
  terms[0] = 1;
  const Tensors lost{Tensor(f32, {1, 2000}, terms), Tensor(f32, {2000, 1}, Numbers(2000, 1))};
  CHECK(decides({.truncating_matmul = {f32}}, "matmul", lost, 1));
  CHECK(!decides({.truncating_matmul = {f16}}, "matmul", lost, 1));

  const Tensors in{zero};
  CHECK_THAT(judged(node_graph("exp", in), in, in, {.name = "a vendor's table"}).fault->message,
             ContainsSubstring("a vendor's table"));
}

TEST_CASE("a gradient is free only where it is a convention") {
  // The last of `in` is the upstream gradient, and `out` has the result and each gradient.
  const auto fails = [](const char* op, const Tensors& in, const Tensors& out) {
    const Graph graph = node_graph(op, {in.begin(), in.end() - 1});
    const std::vector<ValueId> wanted =
        in.size() == 2 ? std::vector<ValueId>{0} : std::vector<ValueId>{0, 1};
    return judged(with_gradients(graph, wanted), in, out).fault.has_value();
  };
  const auto of = [](double x) { return row(f32, {x}); };
  const auto scalar = [](double x) { return Tensor(f32, {}, Numbers{x}); };
  constexpr double nan = not_a_number;
  for (const double chosen : {0.0, nan}) {
    CHECK(!fails("pow", {of(0), of(0), of(1)}, {of(1), of(0), of(chosen)}));
    CHECK(!fails("pow", {of(infinity), of(-2), of(1)}, {of(0), of(0), of(chosen)}));
    CHECK(!fails("prod", {row(f32, {0, 0, infinity}), scalar(1)},
                 {scalar(nan), row(f32, Numbers(3, chosen))}));
    CHECK(!fails("max", {row(f32, {1, nan, 2}), scalar(1)},
                 {scalar(nan), row(f32, Numbers(3, chosen))}));
  }
  CHECK(!fails("maximum", {of(nan), of(2), of(1)}, {of(nan), of(1), of(1)}));

  CHECK(fails("pow", {of(0), of(2), of(1)}, {of(0), of(0), of(nan)}));
  CHECK(fails("prod", {row(f32, {0, 0, 3}), scalar(1)}, {scalar(0), row(f32, Numbers(3, nan))}));
  CHECK(fails("maximum", {of(infinity), of(infinity), of(1)}, {of(infinity), of(1), of(1)}));
}

TEST_CASE("a query that sees no key adds nothing to the gradients") {
  const auto column = [](const Numbers& x) { return Tensor(f32, {std::ssize(x), 1}, x); };
  Tensors in{column({1, 2}), column({3}), column({5}), Tensor(boolean, {2, 1}, Numbers{0, 1})};
  const Graph graph = with_gradients(node_graph("attention", in), {2});
  in.push_back(column({7, 9}));
  const auto verdict = [&](double row, double dv) {
    return judged(graph, in, {column({row, 5}), column({dv})});
  };
  for (const double row : {0.0, not_a_number}) {
    CHECK((!verdict(row, 9).fault && verdict(row, 9).conclusive()));
    CHECK(verdict(row, 16).fault);
    CHECK(verdict(row, not_a_number).fault);
  }
}

TEST_CASE("an allowance may carry a result into overflow, of either sign") {
  for (const double sign : {1, -1}) {
    CHECK(decides({.allowances = {{.op = "neg", .absolute = 40}}}, "neg",
                  {row(f16, {-sign * 65504})}, sign * infinity));
  }
}

TEST_CASE("a subnormal of f16 is not flushed, since it is computed in f32") {
  const Tensors in{row(f16, {0x1p-20})};
  CHECK(judged(node_graph("abs", in), in, {row(f16, {0})}).fault);
}

TEST_CASE("tied elements may share a gradient in any way that adds up") {
  const Tensors in{row(f32, {5, 1, 5}), row(f32, {2})};
  const auto cause = [&](const Numbers& shares) {
    return judged(node_graph("max_grad", in), in, {row(f32, shares)}).fault.value_or(Fault{}).cause;
  };
  CHECK(cause({2, 0, 0}) == Cause::none);
  CHECK(cause({0.5, 0, 1.5}) == Cause::none);
  CHECK(cause({2, 0, 2}) == Cause::imbalance);
  CHECK(cause({0, 0, 0}) == Cause::imbalance);
  CHECK(cause({1, 1, 0}) == Cause::beyond_bound);
}

/// A backend for `neg` in f32, whose results pass through `spoil`.
class Negator : public HostBackend {
 public:
  using Spoil = std::function<double(double y, std::int64_t index)>;
  explicit Negator(Spoil spoil, Contract contract = {})
      : spoil_(std::move(spoil)), contract_(std::move(contract)) {}

  Description describe() const override { return {.version = "1.2", .contract = contract_}; }
  Compiled compile(const Program& program) override {
    return std::make_unique<Kernel>(program, spoil_);
  }

 private:
  struct Kernel : Executable {
    Kernel(const Program& p, Spoil& spoil) : x(p.inputs[0]), y(p.outputs[0]), spoil(spoil) {}
    void run(std::span<Buffer* const> buffers) override {
      const std::byte* from = &memory(*buffers[x.buffer])[4 * x.layout.offset];
      std::byte* to = &memory(*buffers[y.buffer])[4 * y.layout.offset];
      for (std::int64_t i = element_count(x.layout.shape); i-- > 0;) {
        encode(f32, spoil(-decode(f32, from + (4 * i)), i), to + (4 * i));
      }
    }
    Argument x;
    Argument y;
    Spoil& spoil;
  };

  Spoil spoil_;
  Contract contract_;
};

Trial negation(const Shape& shape, const Fill& fill = Fill::normal) {
  const Value x = input("x", f32, shape);
  return plain_trial({"neg"}, Graph({x}, {-x}), fill);
}

Result run(const Trial& trial, const Negator::Spoil& spoil, const Contract& contract = {},
           const std::vector<KnownIssue>& known = {}) {
  Negator backend(spoil, contract);
  return check(trial, TestedBackend(backend, known));
}

double honest(double y, std::int64_t) { return y; }

TEST_CASE("runs may differ only where the contract says so") {
  Trial trial = negation({1});
  trial.runs = 2;
  const auto drifting = [step = 0.0](double y, auto) mutable { return y + (step += 1e-4); };
  CHECK(run(trial, drifting, {.absolute_step = 1e-3}).cause == Cause::runs_differ);
  CHECK(run(trial, drifting, {.deterministic = false, .absolute_step = 1e-3}).status ==
        Status::pass);
}

TEST_CASE("a check that cannot fail is inconclusive") {
  const Contract coarse{.absolute_step = 1};
  CHECK(run(negation({9}, Fill::tiny), honest).status == Status::pass);
  const auto on_grid = [](double y, auto) { return std::round(y); };
  CHECK(run(negation({9}, Fill::tiny), on_grid, coarse).status == Status::inconclusive);
  CHECK(run(negation({9}, Fill::tiny), honest, coarse).status == Status::pass);
  CHECK(run(negation({9}, Fill::wide), honest, coarse).status == Status::pass);
  CHECK(run(negation({9}, Fill::zeros), honest, coarse).status == Status::pass);

  const Tensors in{row(f32, {1, 2}), row(f32, {1e-5, 1e-5})};
  const Graph graph = node_graph("add", in);
  const Contract contract{.absolute_step = 1e-3};
  const Tensors out{in[0]};
  CHECK(judge({graph, in, out}, contract).conclusive());
  Verdict untouched = judge({graph, in, out, {0}}, contract);
  CHECK(!untouched.conclusive());

  // Skipped nodes do not hide that no other was checked.
  untouched.is_partial = true;
  Result result;
  conclude(untouched, result);
  CHECK(result.status == Status::inconclusive);
}

TEST_CASE("the statistics of tiles combine to those of the whole") {
  const auto verdict_on = [](const Numbers& x, const Numbers& y) {
    const Tensors in{row(f32, x)};
    return judge({node_graph("abs", in), in, {row(f32, y)}, {}, {}, true, false}, {});
  };
  Verdict parts = verdict_on({1, 2}, {1, 2.5});
  parts.add_tile(verdict_on({4, 8, not_a_number, 16}, {3, 14, not_a_number, 16.25}));
  const Verdict whole =
      verdict_on({1, 2, 4, 8, not_a_number, 16}, {1, 2.5, 3, 14, not_a_number, 16.25});
  for (Statistics s : {parts.outputs[0], whole.outputs[0]}) {
    s.errors[0].summarise();
    CHECK((s.count == 6 && s.rejected == 4));
    CHECK((s.errors[0].min == 0 && s.errors[0].max == 6));
    CHECK(std::abs(s.errors[0].median.value() - 0.5) <= 0.5 / 16);
    CHECK(s.errors[1].max == 0.75);
    CHECK(s.errors[2].max == 6.0 / 22);
    CHECK(s.errors[3].max == 6 * 0x1p20);
  }
  for (std::size_t m = 0; m < Statistics::measures.size(); ++m) {
    CHECK(parts.outputs[0].errors[m].bins == whole.outputs[0].errors[m].bins);
  }
  const Distance d = distance_between({row(f32, {1, not_a_number, not_a_number})},
                                      {row(f32, {1.5, not_a_number, 1})});
  CHECK((d.absolute == 0.5 && d.ulp == 0x1p22 && d.special == 1));
}

TEST_CASE("a large trial is judged in tiles, up to its last element") {
  const Trial trial = negation({2903, 2897});
  REQUIRE(Tiling(trial).tiles().size() > 2);
  const Result result =
      run(trial, [](double y, auto i) { return i == (2903L * 2897) - 1 ? -y : y; });
  REQUIRE(result.status == Status::fail);
  CHECK(result.outputs[0].count == 2903L * 2897);
  CHECK(result.outputs[0].rejected == 1);
  CHECK(result.outputs[0].worst.index == Shape{2902, 2896});
}

TEST_CASE("a trial is cut only where its rows do not depend on each other") {
  const Value x = input("x", f32, {67, 67});
  const Value v = input("v", f32, {67});
  for (const auto& [y, must_split] : {std::pair{softmax(x, 1), true},
                                      {exp(x) + 1, true},
                                      {sum(x, {1}), true},
                                      {softmax(x, 0), false},
                                      {x + v, false},
                                      {transpose(x, {1, 0}), false},
                                      {matmul(x, x), false},
                                      {call("cumsum", {x}, {{"axis", 0}}), false}}) {
    const Trial trial = plain_trial({"tiled"}, Graph({x, v}, {y}), Fill::normal);
    CAPTURE(trial.graph.nodes().back().name());
    const Tiling tiling(trial, 200);
    CHECK(tiling.is_whole() != must_split);
    if (tiling.is_whole()) continue;
    Numbers joined;
    for (const Tile& tile : tiling.tiles()) {
      const Tensors in{input_of(trial, 0, tile.first, tile.rows),
                       input_of(trial, 1, tile.first, tile.rows)};
      const Numbers part = right_values(evaluate(tiling.part(trial.graph, tile), in, {}, {})[0]);
      joined.insert(joined.end(), part.begin(), part.end());
    }
    const Tensors in{input_of(trial, 0), input_of(trial, 1)};
    CHECK(joined == right_values(evaluate(trial.graph, in, {}, {})[0]));
  }
}

std::vector<KnownIssue> read_text(const std::string& text) {
  struct File {
    std::filesystem::path path;
    ~File() { unlink(path.c_str()); }
  };
  const File file{std::filesystem::temp_directory_path() /
                  ("opdiff-" + std::to_string(getpid()) + ".known.json")};
  std::ofstream(file.path) << text;
  return read_known_issues(file.path);
}

std::vector<KnownIssue> entry_with(const std::string& fields) {
  return read_text(R"({"format": 1, "backend": "mock", "issues": [{"name": "n", "reason": "r", )" +
                   fields + "}]}");
}

TEST_CASE("a known issue gives `known`, and the other elements are still judged") {
  const Trial trial = negation({200});
  const auto known = entry_with(R"("ops": ["neg"], "input": [1, "inf"], "absolute": 0.1)");
  const auto off_below = [](double limit, double by) {
    return [=](double y, std::int64_t) { return y <= limit ? y + by : y; };
  };
  const Result excused = run(trial, off_below(-1, 0.09), {}, known);
  CHECK(excused.status == Status::known);
  CHECK(excused.known == std::set<std::string>{"n"});
  CHECK(run(trial, off_below(-1, 0.09)).status == Status::fail);
  CHECK(run(trial, off_below(-1, 0.11), {}, known).status == Status::fail);
  CHECK(run(trial, off_below(-0.9, 0.09), {}, known).status == Status::fail);
  const Result mended = run(trial, honest, {}, known);
  CHECK((mended.status == Status::pass && mended.known.empty() && mended.reached.contains("n")));
  for (const char* elsewhere :
       {R"("ops": ["abs"])", R"("ops": ["neg"], "dtypes": ["f16"])",
        R"("ops": ["neg"], "call": "no such call")", R"("ops": ["neg"], "result": [0, 9])"}) {
    CAPTURE(elsewhere);
    const auto other = entry_with(elsewhere + std::string(R"(, "absolute": 0.1)"));
    CHECK(run(trial, off_below(-1, 0.09), {}, other).status == Status::fail);
  }
  const auto versioned = entry_with(R"("ops": ["neg"], "ulps": 9, "version": "1.*")");
  CHECK(issues_for(versioned, "mock", {.version = "1.2"}).size() == 1);
  CHECK(issues_for(versioned, "mock", {.version = "2.1"}).empty());
  CHECK(issues_for(versioned, "other", {.version = "1.2"}).empty());
}

TEST_CASE("a known issue may hold for some sizes and strides alone") {
  const auto known = entry_with(R"x("ops": ["neg"], "fails": ["beyond the bound"],
      "where": ["size(0) % 4 == 3 or size(-1,0) > 100", "stride(0,-1) == 1"])x");
  const auto off = [](double y, std::int64_t) { return y + 1; };
  CHECK(run(negation({7}), off, {}, known).status == Status::known);
  CHECK(run(negation({104}), off, {}, known).status == Status::known);
  CHECK(run(negation({8}), off, {}, known).status == Status::fail);
  const KnownCalls calls = run(negation({7}), honest, {}, known).known_calls["n"];
  CHECK((calls.matched == 1 && calls.needed == 0));
}

TEST_CASE("a pattern that would not end is stopped, and its entry is named") {
  const auto use = [] {
    return run(negation({7}), honest, {},
               entry_with(R"x("ops": ["neg"], "ulps": 9, "call": "(.*)*(.*)*never")x"));
  };
  CHECK_THROWS_WITH(use(), ContainsSubstring("the known issue 'n' needs too many steps"));
}

TEST_CASE("a bad known-issue file is refused, with the place and the cause") {
  for (const auto& [fields, message] :
       {std::pair{R"("ops": ["ne"], "ulps": 1)", "issues[0].ops[0]: unknown op 'ne'"},
        {R"("ops": [], "ulps": 1)", "issues[0].ops: it names no op"},
        {R"("ulps": 1)", "issues[0]: 'ops' is missing"},
        {R"("ops": ["neg"], "ulp": 1)", "issues[0]: unknown key 'ulp'; the nearest is 'ulps'"},
        {R"("ops": ["neg"], "ulps": -1)", "issues[0].ulps: it must be a number above zero"},
        {R"("ops": ["neg"], "ulps": 1, "ulps": 2)", "given twice"},
        {R"("ops": ["neg"], "ulps": 1, "input": [2, 1])",
         "issues[0].input: it must be [low, high]"},
        {R"("ops": ["neg"], "ulps": 1, "dtypes": ["f31"])", "issues[0].dtypes[0]: unknown dtype"},
        {R"("ops": ["neg"], "ulps": 1, "call": "[")", "issues[0].call: "},
        {R"("ops": ["neg"])", "issues[0]: it needs either 'fails'"},
        {R"("ops": ["neg"], "anything": true)", "issues[0]: it would excuse every result"},
        {R"("ops": ["neg"], "call": ".", "anything": true)", "it would excuse every result"},
        {R"("ops": ["neg"], "call": "by mock", "fails": ["error"])", "would excuse every result"},
        {R"("ops": ["neg"], "input": [-1e30, 1e30], "anything": true)", "excuse every result"},
        {R"("ops": ["neg"], "absolute": 1e9)", "it would excuse every result"},
        {R"x("ops": ["neg"], "ulps": 1, "where": ["size(0)"])x", "compares nothing"},
        {R"("ops": ["neg"], "ulps": 1, "where": ["sise(0) > 1"])", "'sise(0)' is not a number"},
        {R"("ops": ["neg"], "fails": ["crush"])", "issues[0].fails[0]: unknown cause 'crush'"}}) {
    CHECK_THROWS_WITH(entry_with(fields),
                      ContainsSubstring(".known.json: ") && ContainsSubstring(message));
  }
  CHECK_THROWS_WITH(read_text("{\n\"format\": 1,,"), ContainsSubstring("line 2"));
  CHECK_THROWS_WITH(read_text(R"({"format": 2})"), ContainsSubstring("format: version 2"));
  CHECK_THROWS_WITH(read_known_issues("absent.json"),
                    ContainsSubstring("absent.json: No such file"));
}

}  // namespace
}  // namespace opdiff
