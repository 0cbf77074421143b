#include <cmath>
#include <opdiff/catch2.hpp>
#include <opdiff/reproduction.hpp>

TEST_CASE("layer/f32/5x7,7x9/normal/b=transposed on flawed: beyond the bound", "[flawed]") {
  using namespace opdiff;
  INFO("It fails only when b is transposed.");
  Reproduction trial;
  const Value x0 = trial.input("a", Tensor(DType::f32, {1, 2}, std::vector<double>{1, 1}));
  const Value x1 = trial.input("b", Tensor(DType::f32, {2, 2}, std::vector<double>{1, 2, 3, 4}), {.strides = {1, 2}});
  const Values y0 = call_all("matmul", {x0, x1});
  trial.output(y0[0]);
  const BackendUnderTest backend = load_backend("flawed", {.plugins = {"libflawed.so"}, .known_issues = false});
  CHECK_THAT(trial.check(backend), Passes());
}
