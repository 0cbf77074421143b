// 1/7.9 is stored to within 2^-13, and the reciprocal's slope there is 7.9^2: about 0.0076.

#include <cmath>
#include <iostream>
#include <opdiff/prepared.hpp>

#include "contract.hpp"

int main() {
  using namespace opdiff;
  const Value x = input("x", DType::f32, {1});
  const std::vector<float> values{1 / 7.9F};
  const PreparedTrial trial(Graph({x}, {reciprocal(x)}), {values}, flex16_contract());
  const PreparedTrial::Expected want = trial.expected(0);
  // The result is stored too, which adds half a step.
  const double carried = want.high.at(0) - want.value.at(0) - 0x1p-13;
  std::cout << "the bound carried through the reciprocal is " << carried << '\n';
  return std::round(carried * 1e4) == 76 ? 0 : 1;
}
