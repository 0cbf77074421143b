// The corpus, judged with nothing typed, beside the two rules that people use today.

#include <fmt/format.h>

#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>

#include "corpus.hpp"
#include "judge/judge.hpp"

namespace opdiff::corpus {
namespace {

/// How far one output is from its right values. A NaN is infinitely far.
struct Miss {
  Miss(const Tensor& got, const Ranges& want) {
    // The defaults of torch.testing.assert_close, whose reference has the output's dtype.
    const double rtol = got.dtype() == f32 ? 1.3e-6 : got.dtype() == f16 ? 1e-3 : 1.6e-2;
    const std::vector<double> values = got.values();
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double right = want.elements[i].value;
      const double error = std::isnan(values[i]) ? infinity : std::abs(values[i] - right);
      const double rounded = format_of(got.dtype()).round(right);
      largest = std::max(largest, error);
      norm = std::hypot(norm, error);
      right_norm = std::hypot(right_norm, right);
      is_close = is_close && std::abs(values[i] - rounded) <= 1e-5 + (rtol * std::abs(rounded));
    }
  }

  double largest = 0;
  double norm = 0;
  double right_norm = 0;
  bool is_close = true;
};

struct Score {
  static constexpr std::array rules{"opdiff", "assert_close", "twice the naive error"};

  int answers = 0;
  std::array<int, rules.size()> rejected{};
  int inconclusive = 0;
};

class Scorer {
 public:
  void add(const Problem& problem, const Setup& setup) {
    constexpr std::array kinds{"normal", "constant", "sorted", "outlier"};
    const std::string place = fmt::format(
        "{}{}, {}, {} data, seed {}", setup.is_large ? "large " : "", problem.name,
        to_string(setup.dtype), kinds[static_cast<std::size_t>(setup.data)], setup.seed);
    const std::vector<Tensor> inputs = problem.input_tensors();
    Expectations expected(problem.graph, inputs);
    const std::vector<Ranges>& want = expected.ranges({.grade = Grade::strict}, Sums::quick);
    const auto misses_of = [&](const Answer& answer) {
      std::vector<Miss> misses;
      for (const Tensor& y : problem.tensors_of(answer))
        misses.emplace_back(y, want[misses.size()]);
      return misses;
    };
    const std::vector<Miss> naive = misses_of(problem.honest[0]);
    const auto count = [&](const Answer& answer, const std::vector<Miss>& misses, Score& score) {
      Result result;
      conclude(judge({problem.graph, inputs, problem.tensors_of(answer)}, {}, {}, &expected),
               result);
      ++score.answers;
      score.inconclusive += result.status == Status::inconclusive ? 1 : 0;
      score.rejected[0] += result.status == Status::fail ? 1 : 0;
      score.rejected[1] += std::ranges::all_of(misses, &Miss::is_close) ? 0 : 1;
      score.rejected[2] += std::ranges::equal(misses, naive,
                                              [](const Miss& a, const Miss& b) {
                                                return a.largest <= 2 * b.largest;
                                              })
                               ? 0
                               : 1;
      return result;
    };

    std::vector<Miss> worst = naive;
    for (const Answer& answer : problem.honest) {
      const std::vector<Miss> misses = misses_of(answer);
      for (std::size_t i = 0; i < worst.size(); ++i) {
        worst[i].largest = std::max(worst[i].largest, misses[i].largest);
        worst[i].norm = std::max(worst[i].norm, misses[i].norm);
      }
    }
    // Where the right output cancels to nothing, as dq does on constant data, it is all rounding.
    const bool is_all_noise =
        std::ranges::any_of(worst, [](const Miss& m) { return m.norm > 0.05 * m.right_norm; });
    for (const Answer& answer : problem.honest) {
      const Result result = count(answer, misses_of(answer), honest_);
      INFO(place << ": " << answer.kernel << "\n" << result.message);
      // Beside an outlier, so may a single element be.
      const bool has_stray = setup.data == Data::outliers && result.blind < 1e-3;
      CHECK((result.status == Status::pass ||
             (result.status == Status::inconclusive && (is_all_noise || has_stray))));
    }
    // A fault that leaves these outputs about as accurate as an honest kernel's is none here.
    const auto is_harmless = [](const Miss& a, const Miss& b) {
      return a.largest <= 1.5 * b.largest && a.norm <= 1.5 * b.norm;
    };
    for (const Answer& answer : problem.faulty) {
      const std::vector<Miss> misses = misses_of(answer);
      if (std::ranges::equal(misses, worst, is_harmless)) continue;
      const Result result = count(answer, misses, faulty_);
      if (result.status != Status::fail)
        fmt::print("missed: {}: {} ({}, grade {}, {:.2f} of its bound)\n", place, answer.kernel,
                   to_string(result.status), result.grade, result.worst_ratio);
    }
  }

  void report() const {
    fmt::print("{} honest results, of which {} are inconclusive, and {} faulty ones\n",
               honest_.answers, honest_.inconclusive, faulty_.answers);
    for (std::size_t r = 0; r < Score::rules.size(); ++r) {
      fmt::print("{:>22}: {} false alarms, and {:.1f}% of the faults caught\n", Score::rules[r],
                 honest_.rejected[r], 100.0 * faulty_.rejected[r] / faulty_.answers);
    }
    CHECK(faulty_.rejected[0] >= 0.97 * faulty_.answers);
  }

 private:
  Score honest_;
  Score faulty_;
};

/// Each kernel and dtype gets every kind of data, or the kinds in turn.
enum class Part : std::uint8_t { small, small_in_turn, large_in_turn };

void add_problems(std::uint64_t seed, Part part, Scorer& scorer) {
  const bool is_large = part == Part::large_in_turn;
  std::vector makers{attention_forward, attention_backward,   layer_norms, rms_norms,
                     linear_layers,     weight_only_products, scans,       softmaxes,
                     log_softmaxes,     gated_units};
  if (!is_large) makers.push_back([](const Setup& setup) { return transformer(setup, 1, 128); });
  for (std::size_t m = 0; m < makers.size(); ++m) {
    std::size_t turn = m;
    for (const DType dtype : {f32, f16, bf16}) {
      ++turn;
      for (const Data data : {Data::normal, Data::constant, Data::sorted, Data::outliers}) {
        if (part != Part::small && static_cast<std::size_t>(data) != turn % 4) continue;
        const Setup setup{dtype, data, seed, is_large};
        scorer.add(makers[m](setup), setup);
      }
    }
  }
}

TEST_CASE("a sample of the corpus raises no false alarm, and 97% of its faults are caught",
          "[sample]") {
  Scorer scorer;
  add_problems(Catch::getSeed(), Part::small_in_turn, scorer);
  scorer.report();
}

TEST_CASE("the whole corpus raises no false alarm, and 97% of its faults are caught",
          "[.][whole]") {
  Scorer scorer;
  for (std::uint64_t seed = 0; seed < 5; ++seed)
    add_problems(Catch::getSeed() + seed, Part::small, scorer);
  add_problems(Catch::getSeed(), Part::large_in_turn, scorer);
  scorer.report();
}

}  // namespace
}  // namespace opdiff::corpus
