#pragma once

// The built-in ops. Each family is in the file of its name, and registry.cpp lists them.

#include "graph/op.hpp"

namespace opdiff {

std::vector<Op> activation_ops();
std::vector<Op> binary_ops();
std::vector<Op> convolution_ops();
std::vector<Op> elementwise_ops();
std::vector<Op> indexing_ops();
std::vector<Op> matrix_ops();
std::vector<Op> movement_ops();
std::vector<Op> normalisation_ops();
std::vector<Op> pooling_ops();
std::vector<Op> quantisation_ops();
std::vector<Op> reduction_ops();
std::vector<Op> softmax_ops();
std::vector<Op> training_ops();
std::vector<Op> unary_ops();

}  // namespace opdiff
