#include "cases/common.hpp"

namespace opdiff {

Cases& catalogue() {
  static Cases all = [] {
    Cases cases;
    for (const auto add :
         {add_elementwise_cases, add_reduction_cases, add_movement_cases, add_matrix_cases,
          add_normalisation_cases, add_window_cases, add_resampling_cases, add_language_cases,
          add_quantisation_cases, add_training_cases, add_scenarios}) {
      add(cases);
    }
    return cases;
  }();
  return all;
}

}  // namespace opdiff
