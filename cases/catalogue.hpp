#pragma once

#include "trial/case.hpp"

namespace opdiff {

void add_elementwise_cases(Cases& cases);
void add_reduction_cases(Cases& cases);
void add_movement_cases(Cases& cases);
void add_matrix_cases(Cases& cases);
void add_normalisation_cases(Cases& cases);
void add_window_cases(Cases& cases);
void add_training_cases(Cases& cases);
void add_scenarios(Cases& cases);

}  // namespace opdiff
