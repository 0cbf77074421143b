// The catalogue on the built-in backends, as a Catch2 program.

#include <array>
#include <catch2/catch_session.hpp>
#include <cstdlib>
#include <regex>

#include "opdiff/catch2.hpp"

namespace {

/// Keeps hidden tests out of a filter, such as "[cpu][exp]", that does not name their kind.
void hide_slow_tests(std::vector<std::string>& filters) {
  for (const std::string& filter : filters) {
    for (const char* word : {"sweep", "huge", "[.]"}) {
      if (filter.find(word) != std::string::npos) return;
    }
  }
  // It goes before each alternative: after a name, Catch2 would read the ~ as part of that name.
  const std::regex alternative("[^,]+");
  for (std::string& filter : filters) filter = std::regex_replace(filter, alternative, "~[.]$&");
}

}  // namespace

int main(int argc, char** argv) {
  // ctest runs several of these at once, and OpenMP threads that spin get in each other's way.
  setenv("OMP_WAIT_POLICY", "passive", 0);
  const std::vector<opdiff::CatalogueTest> tests = opdiff::catalogue_tests();
  for (const char* name : {"cpu", "onednn", "opencl", "cuda"})
    opdiff::add_catch2_tests(opdiff::BackendUnderTest(name), tests);
  // These run only when a filter names them, as in "[ggml]" or "ggml/add".
  for (const std::string name : {"onnxruntime", "ggml", "torch", "inductor"}) {
    const auto names_it = [&](std::string_view word) {
      return word.find("[" + name + "]") != word.npos || word.starts_with(name + "/");
    };
    if (std::any_of(argv + 1, argv + argc, names_it))
      opdiff::add_catch2_tests(opdiff::BackendUnderTest(name), tests);
  }

  Catch::Session session;
  const std::array runner_seed{"opdiff_tests", "--rng-seed", "1"};
  session.applyCommandLine(runner_seed.size(), runner_seed.data());
  if (const int refused = session.applyCommandLine(argc, argv)) return refused;
  hide_slow_tests(session.configData().testsOrTags);
  return session.run();
}
