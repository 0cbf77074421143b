#include <opdiff/catch2.hpp>

#include "backend.hpp"

OPDIFF_TEST_BACKEND("mine", MyBackend);

TEST_CASE("the cpu backend is built and found", "[built_in]") {
  CHECK_THAT(opdiff::BackendUnderTest("cpu").check({.filter = "attention/*/7x4/*"}),
             opdiff::Passes());
}
