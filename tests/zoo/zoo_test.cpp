#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>

#include "tests/zoo/hunt.hpp"

namespace opdiff::zoo {
namespace {

constexpr std::size_t kinds_of_fault = 48;

Specimens all_faults() {
  Specimens all;
  for (const auto family :
       {layout_faults, shape_faults, memory_faults, concurrency_faults, value_faults,
        gradient_faults, fused_faults, quantised_faults, row_faults}) {
    for (const Specimen& specimen : family()) all.push_back(specimen);
  }
  return all;
}

Specimens faults_at(Level level) {
  Specimens chosen = all_faults();
  std::erase_if(chosen, [&](const Specimen& s) { return s.traits.huge != (level == Level::huge); });
  return chosen;
}

std::string account_of(const Outcome& o, std::uint64_t seed) {
  return fmt::format("{}: {} ({}, switch {}, seed {})\n{}\n{}", o.specimen->kind, o.specimen->plant,
                     o.specimen->op, o.faulty ? "on" : "off", seed, o.failed, o.failure.message);
}

void expect_right(const Outcome& outcome, std::uint64_t seed) {
  INFO(account_of(outcome, seed));
  CHECK(outcome.failed.empty());
  CHECK_FALSE(outcome.passed.empty());
}

void expect_caught(const Outcome& outcome, std::uint64_t seed) {
  INFO(account_of(outcome, seed));
  CHECK_FALSE(outcome.failed.empty());
  if (outcome.failed.empty()) return;
  // An exception would be a fault of the specimen, and not the one that was planted.
  CHECK(outcome.failure.cause != Cause::error);
  if (!outcome.specimen->cause.empty())
    CHECK(to_string(outcome.failure.cause) == outcome.specimen->cause);
  if (outcome.specimen->traits.nodes.size() > 1) CHECK(outcome.failure.fails_only_fused);
}

void expect_verdicts(const std::vector<Outcome>& outcomes, std::uint64_t seed) {
  for (const Outcome& o : outcomes) (o.faulty ? expect_caught : expect_right)(o, seed);
}

void expect_subgradients_pass(std::uint64_t seed) {
  const Specimens specimens = valid_subgradients();
  for (const Outcome& outcome : hunt(specimens, {false, true}, Level::quick, seed)) {
    expect_right(outcome, seed);
    INFO(account_of(outcome, seed));
    CHECK(std::ranges::any_of(outcome.passed, [](const std::string& id) {
      return id.find("/small_integers/") != std::string::npos;
    }));
  }
}

void print_table(Level level) {
  const Specimens specimens = faults_at(level);
  std::set<std::string> kinds;
  std::size_t caught = 0;
  fmt::print(
      "| kind | how it is planted | the trial that catches it | cause |\n|---|---|---|---|\n");
  for (const Outcome& o : hunt(specimens, {true}, level, 1)) {
    const bool missed = o.failed.empty();
    fmt::print("| {} | {} | {} | {} |\n", o.specimen->kind, o.specimen->plant,
               missed ? "none" : "`" + o.failed + "`", to_string(o.failure.cause));
    if (missed) continue;
    kinds.insert(o.specimen->kind);
    ++caught;
  }
  fmt::print("\nCaught: {} of {}. Kinds: {}.\n", caught, specimens.size(), kinds.size());
  CHECK(caught == specimens.size());
}

}  // namespace

TEST_CASE("every kind of fault has a specimen", "[quick]") {
  std::set<std::string> kinds;
  for (const Specimen& specimen : all_faults()) kinds.insert(specimen.kind);
  CHECK(kinds.size() == kinds_of_fault);
}

TEST_CASE("each specimen fails with its fault, and passes without it", "[quick]") {
  const Specimens specimens = faults_at(Level::quick);
  expect_verdicts(hunt(specimens, {false, true}, Level::quick, 1), 1);
}

TEST_CASE("any valid subgradient passes", "[quick]") { expect_subgradients_pass(1); }

TEST_CASE("twenty seeds catch each fault", "[.seeds]") {
  const Specimens specimens = faults_at(Level::quick);
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    expect_verdicts(hunt(specimens, {true}, Level::quick, seed), seed);
  }
}

TEST_CASE("other seeds raise no false alarm", "[.seeds]") {
  const Specimens specimens = faults_at(Level::quick);
  for (std::uint64_t seed = 2; seed <= 5; ++seed) {
    expect_verdicts(hunt(specimens, {false}, Level::quick, seed), seed);
    expect_subgradients_pass(seed);
  }
}

TEST_CASE("the huge level catches an index that overflows", "[.huge]") {
  const Specimens specimens = faults_at(Level::huge);
  const std::vector<Outcome> outcomes = hunt(specimens, {false, true}, Level::huge, 1);
  for (const Outcome& outcome : outcomes) {
    if (outcome.skipped.find("GiB") != std::string::npos) SKIP(outcome.skipped);
  }
  expect_verdicts(outcomes, 1);
}

TEST_CASE("print the table of the default level", "[.table]") { print_table(Level::quick); }
TEST_CASE("print the table of the huge level", "[.huge_table]") { print_table(Level::huge); }

}  // namespace opdiff::zoo
