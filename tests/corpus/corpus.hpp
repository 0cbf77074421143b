#pragma once

#include "judge/external.hpp"
#include "matrix.hpp"

namespace opdiff::corpus {

/// What one kernel gave. It is rounded to the graph's dtypes when it is judged.
struct Answer {
  std::string kernel;
  std::vector<Matrix> outputs;
};

struct Problem {
  std::string name;
  Graph graph;
  std::vector<Matrix> inputs;
  /// The first is the naive one, which stores each step as a framework's eager mode does.
  std::vector<Answer> honest;
  std::vector<Answer> faulty;

  std::vector<Tensor> input_tensors() const;
  std::vector<Tensor> tensors_of(const Answer& answer) const;
  ExternalOutputs external(const Answer& answer) const;
  /// What `runner judge` would say.
  Result result(const Answer& answer, const Contract& contract = {}) const;
};

/// The default contract, with what `--contract NAME` allows.
Contract relaxed(std::string_view name);

Problem attention_forward(const Setup& setup);
Problem attention_backward(const Setup& setup);
Problem layer_norms(const Setup& setup);
Problem rms_norms(const Setup& setup);
Problem linear_layers(const Setup& setup);
Problem weight_only_products(const Setup& setup);
Problem scans(const Setup& setup);
Problem softmaxes(const Setup& setup);
Problem log_softmaxes(const Setup& setup);
Problem gated_units(const Setup& setup);
Problem transformer(const Setup& setup, int blocks, int width);

/// What the blocks are made of. `to` rounds each step's result.
Matrix eager_attention(const Matrix& q, const Matrix& k, const Matrix& v, Rounding to);
Matrix flash_attention(const Matrix& q, const Matrix& k, const Matrix& v, Rounding to,
                       float scale_error = 1, int peek = 0);
Matrix two_pass_layer_norm(const Matrix& x, const Matrix& gamma, const Matrix& beta);

/// The sum is stored after each `step` terms.
Matrix narrow_product(const Matrix& a, const Matrix& b, Rounding sums, int step);
/// `sums` rounds each part, and each sum of parts.
Matrix split_k(const Matrix& a, const Matrix& b, int parts, Rounding sums = {});
/// The problem of `a` times `b`, with no answers.
Problem lone_product(const Matrix& a, const Matrix& b, DType operands, DType result);

/// The dtype of a sum that is too narrow: the tensor's own, or f16 beside f32.
inline Rounding too_narrow(DType dtype) { return {dtype == f32 ? f16 : dtype}; }

}  // namespace opdiff::corpus
