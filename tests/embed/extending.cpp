// Backends, ops and cases from outside the library, and the catalogue under Catch2.

#include <opdiff/catch2.hpp>
#include <set>

#include "mine/axpy.hpp"
#include "mine/backend.hpp"
#include "tests/runner/run.hpp"

static const bool has_axpy = (add_axpy(), true);

OPDIFF_TEST_BACKEND("mine", MyBackend);

namespace opdiff {
namespace {

class Idle : public HostBackend {
  Description describe() const override { return {}; }
  Compiled compile(const Program&) override { return Declined{"it is idle"}; }
};

std::string text_of(const CheckResult& result) { return (std::ostringstream() << result).str(); }

TEST_CASE("an own op gets a reference, bounds and a gradient") {
  const CheckResult result = BackendUnderTest("cpu").check({.filter = "axpy/*", .tags = {"grad"}});
  CHECK_THAT(result, Passes());
  CHECK(result.count(Status::pass) > 10);

  const auto graph = [](const Value& x, const Value& y) { return call("axpy", {x, y}); };
  const auto with_alpha = [&](float alpha) {
    return Kernel("k", graph,
                  [=](const TensorView& x, const TensorView& y, const TensorView& z) {
                    for (std::int64_t i = 0; i < x.count(); ++i)
                      z.data<float>()[i] = (alpha * x.data<float>()[i]) + y.data<float>()[i];
                  })
        .check({.filter = "*/8x33/*"});
  };
  CHECK_THAT(with_alpha(2), Passes());
  CHECK_THAT(with_alpha(2.00001F), !Passes());
}

TEST_CASE("an own gradient rule replaces the derived one") {
  define_op(
      {.name = "straight_through",
       .define = [](const Values& in, const Attributes&) { return Values{call("round", in)}; },
       .gradient = [](const Values&, const Values&, const Values& upstream,
                      const Attributes&) { return upstream; }});
  const Value x = input("x", DType::f32, {1});
  const std::vector<float> values{1.4F};
  const std::vector<float> upstream{3};
  const PreparedTrial trial(with_gradients(Graph({x}, {call("straight_through", {x})}), {0}),
                            {values, upstream});
  CHECK(trial.expected(0).value.at(0) == 1);
  CHECK(trial.expected(1).value.at(0) == 3);
}

TEST_CASE("a bad op is refused") {
  const auto same = [](const Values& in, const Attributes&) { return in; };
  CHECK_THROWS_WITH(define_op({.name = "exp", .define = same}), ContainsSubstring("already"));
  CHECK_THROWS_WITH(define_op({.name = "a/b", .define = same}), ContainsSubstring("cannot name"));
  CHECK_THROWS_WITH(define_op({.name = "hollow"}), ContainsSubstring("no definition"));
  CHECK_THROWS_WITH(define_op({.name = "none", .operands = {}, .define = same}),
                    ContainsSubstring("each operand"));
}

TEST_CASE("a backend that declines everything, or cannot start, does not pass") {
  const CheckResult idle = BackendUnderTest("idle", make_backend<Idle>).check({.filter = "neg/*"});
  CHECK_THAT(idle, !Passes());
  CHECK_THAT(text_of(idle), ContainsSubstring("it is idle"));

  const auto absent = [](const BackendOptions&) -> std::unique_ptr<Backend> {
    throw Unavailable("no card");
  };
  const CheckResult none = BackendUnderTest("absent", absent).check();
  CHECK_THAT(none, !Passes());
  CHECK_THAT(text_of(none), ContainsSubstring("absent is unavailable: no card"));
  CHECK_THAT(BackendUnderTest("cpu").check({.filter = "nothing/*"}), !Passes());
  CHECK_THROWS_WITH(BackendUnderTest("cpv"), ContainsSubstring("cpu"));
}

TEST_CASE("the tests hold each of the runner's trials once") {
  const BackendUnderTest idle("idle", make_backend<Idle>);
  std::multiset<std::string> ours;
  for (const CatalogueTest& test : catalogue_tests()) {
    if (test.slow) continue;
    for (const TrialResult& trial : test.run(idle, 2).trials) ours.insert(trial.id);
  }
  Scratch scratch;
  REQUIRE(scratch.run("runner list cases --seed 2 --plugin " MINE " | cut -d' ' -f1 > ids") == 0);
  std::istringstream ids(scratch.read("ids"));
  const std::multiset<std::string> theirs{std::istream_iterator<std::string>(ids), {}};
  CHECK(ours.size() > 10'000);
  CHECK(bool(ours == theirs));
}

TEST_CASE("the verdicts and their words are the runner's") {
  Scratch scratch;
  const auto compare = [&](const BackendUnderTest& backend, const std::string& filter) {
    scratch.run("runner --jobs 1 --seed 3 --json r.json --plugin " MINE " --plugin " FAULTY
                " --backends " +
                backend.name() + " --filter '" + filter + "'");
    const nlohmann::json report = scratch.report();
    std::map<std::string, std::string> theirs;
    for (const auto& result : report["results"]) theirs[result["id"]] = result["status"];
    const CheckResult result = backend.check({.filter = filter, .seed = 3});
    std::map<std::string, std::string> ours;
    for (const TrialResult& trial : result.trials) ours[trial.id] = to_string(trial.status);
    CHECK(ours == theirs);
    return result;
  };
  CHECK_THAT(compare({"mine", make_backend<MyBackend>}, "axpy/*"), Passes());
  CHECK_THAT(compare(BackendUnderTest("cpu"), "softmax/*/normal/*"), Passes());
  if (scratch.has("onednn"))
    CHECK_THAT(compare(BackendUnderTest("onednn"), "log/*/dense"), Passes());

  // As the plug-in "faulty" does, this reads the first element in place of each.
  const std::string id = "neg/f32/1027/normal/dense";
  const Kernel stuck(
      "neg", [](const Value& x) { return -x; },
      [](const TensorView& x, const TensorView& y) {
        std::fill_n(y.data<float>(), y.count(), -*x.data<float>());
      });
  const CheckResult result = Kernel(stuck)
                                 .shapes({{{1027}}})
                                 .contract({.name = "the strict contract", .grade = Grade::strict})
                                 .check({.filter = id});
  REQUIRE(result.count(Status::fail) == 1);
  TrialResult failure = result.trials[0];
  failure.backend = "faulty";
  CHECK(scratch.run("runner --plugin " FAULTY " --backends faulty --filter " + id) == 1);
  CHECK_THAT(scratch.output, ContainsSubstring(Catch::StringMaker<TrialResult>::convert(failure)));
}

TEST_CASE("the runner sees a plug-in's ops and cases") {
  Scratch scratch;
  CHECK(scratch.run("runner list ops --plugin " MINE " | grep 'axpy  *composite'") == 0);
  CHECK(scratch.run("runner --jobs 1 --plugin " ODD " --backends cpu --filter 'axpy/*/dense'") ==
        0);
  CHECK(scratch.run("runner --jobs 1 --backends cpu --filter 'axpy/*/dense'") == 3);
  CHECK(scratch.run("runner --jobs 1 --plugin " MINE
                    " --backends mine --filter axpy/f32/1027/normal/dense --json r.json") == 0);
  CHECK(scratch.report()["results"][0]["route"] == "lowered");
}

TEST_CASE("what is not a plug-in of this version is refused") {
  Scratch scratch;
  scratch.write("text.so", "not a library");
  const std::vector<std::pair<std::string, std::string>> lines{
      {"runner --plugin text.so", "cannot load a plug-in"},
      {"runner --plugin absent.so", "absent.so"},
      {"runner --plugin " CORE, "not an opdiff plug-in"},
      {"ODD=null runner --plugin " ODD, "not an opdiff plug-in"},
      {"ODD=newer runner --plugin " ODD, "interface version 4"},
      {"ODD=twice runner --plugin " ODD, "already an op 'axpy'"},
      {"ODD=no_shapes runner --plugin " ODD, "has no shapes"},
      {"ODD=same_ids runner --plugin " ODD, "needs a label"}};
  for (const auto& [line, words] : lines) {
    CHECK(scratch.run(line + " --jobs 1 --backends cpu --filter 'axpy/*'") == 2);
    CHECK_THAT(scratch.output, ContainsSubstring(words));
  }
}

TEST_CASE("opdiff_tests takes tags, shards, seeds and reporters") {
  Scratch scratch;
  const auto output = [&](const std::string& arguments, int status = 0) {
    CHECK(scratch.run(TESTS " " + arguments) == status);
    return scratch.output;
  };
  const auto names = [&](const std::string& arguments) {
    return output("--list-tests --verbosity quiet " + arguments + " | sort");
  };
  CHECK(names("[cpu][exp][grad][view]") == "cpu/exp/grad+view\ncpu/exp/grad+view+device\n");
  for (const char* filter : {"", "[cpu][relu]", "[cpu][relu],[cuda]"})
    CHECK_THAT(names(filter), !ContainsSubstring("huge") && !ContainsSubstring("sweep"));
  CHECK(names("cpu/exp/plain,cpu/log/grad") == "cpu/exp/plain\ncpu/log/grad\n");
  CHECK_THAT(names("'cpu/relu/*'"), ContainsSubstring("plain") && !ContainsSubstring("huge"));
  CHECK(names("[cpu][relu][huge]") == "cpu/relu/huge\n");
  CHECK_THAT(output("[cpu][exp][sweep][f16] ~[grad] --success"),
             ContainsSubstring("pass  exp/f16/65536/all/sweep"));

  const std::string softmax = "[cpu][softmax] ~[view] ~[device] ";
  const std::string ids = " --success --reporter compact | grep -o 'softmax/f[^ ]*' | sort";
  const std::string all = output(softmax + ids);
  CHECK_THAT(all, ContainsSubstring("softmax/f32/8x1027/normal/dense"));
  CHECK(output(softmax + "--rng-seed 1" + ids) == all);
  CHECK(output(softmax + "--rng-seed 2" + ids) != all);
  const std::string shard = softmax + "--shard-count 2 --shard-index ";
  CHECK(output(shard + "0" + ids).size() + output(shard + "1" + ids).size() == all.size());
  CHECK_THAT(output(softmax + "--reporter junit"), ContainsSubstring("cpu/softmax/grad"));
  if (!scratch.has("cuda")) CHECK_THAT(output("[cuda][exp]", 4), ContainsSubstring("unavailable"));

  CHECK(scratch.run(CTEST " --test-dir " CATCH2_BUILD " -L cuda -L '^exp$' -L grad -N") == 0);
  CHECK_THAT(scratch.output, ContainsSubstring("cuda/exp/grad+view") && !ContainsSubstring("cpu/"));
  CHECK(scratch.run(CTEST " --test-dir " CATCH2_BUILD " -L '^cpu$' -L '^exp$' -L grad") == 0);
  CHECK_THAT(scratch.output, ContainsSubstring("Passed"));
}

}  // namespace
}  // namespace opdiff
