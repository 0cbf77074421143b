#pragma once

// What a `Case` holds.

#include "opdiff/cases.hpp"

namespace opdiff {

struct Trial;

/// An input that does not follow the trial's dtype or fill: indices, masks, variances.
struct Pin {
  std::function<Fill(const Shapes&)> fill;
  std::function<DType(DType)> dtype;
};

struct CaseData {
  std::string name;
  std::string label;
  std::vector<std::string> operands;
  std::size_t least_inputs = 0;
  std::function<Values(const Values&)> build;
  ShapeList shapes;
  ShapeList sampled;
  ShapeList huge;
  std::vector<Fill> fills{Fill::normal};
  std::vector<DType> dtypes{DType::f32, DType::f64, DType::f16, DType::bf16};
  std::map<std::size_t, Pin> pins;
  bool crossed = true;
  bool every_size = false;  ///< whether each shape, and not just one, is run after another
  int runs = 1;
  /// For a model, which is not crossed with anything. The fields after `name` are then not used.
  std::function<std::vector<Trial>(Level, std::uint64_t seed)> own_trials;

  /// An empty one if that input has none.
  const Pin& pin_of(std::size_t operand) const;
  DType dtype_of(std::size_t operand, DType dtype) const;
  /// `given`, with its last shape repeated for the inputs that it leaves out.
  Shapes padded(Shapes given) const;
  Graph graph(const Shapes& given, DType dtype) const;
};

ShapeList joined(ShapeList first, const ShapeList& second);

/// Fills for sums and what is made of them: both exact and full-mantissa terms.
std::vector<Fill> summands();

}  // namespace opdiff
