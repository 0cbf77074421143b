#pragma once

// The shapes, fills and dtypes that many cases share.

#include "tensor/walk.hpp"
#include "trial/case.hpp"

namespace opdiff {

/// A few small tensors of rank 3 and 4, for a labelled case.
ShapeList block_shapes();
/// Two operands that broadcast: one of each kind, up to rank 8.
ShapeList broadcast_pairs();
/// Two operands, with each axis of `shape` in both, only in the first, or only in the second.
ShapeList every_broadcast(const Shape& shape);

/// Makes `c` a case of f32 `shapes` alone, each with an axis too long for a GPU grid's y or z.
void past_grid_limit(Case& c, const ShapeList& shapes);

/// For an elementwise op that takes any number.
std::vector<Fill> any_number();
/// For one that wants positive numbers. It meets negative ones too.
std::vector<Fill> positive_first();

inline const std::vector<DType> integer_dtypes{DType::i32, DType::i64, DType::i8, DType::u8};
inline const std::vector<DType> storage_dtypes{DType::e4m3, DType::e5m2, DType::boolean, DType::i32,
                                               DType::i64,  DType::i8,   DType::u8};

void add_elementwise_cases(Cases& cases);
void add_reduction_cases(Cases& cases);
void add_movement_cases(Cases& cases);
void add_matrix_cases(Cases& cases);
void add_normalisation_cases(Cases& cases);
void add_window_cases(Cases& cases);
void add_training_cases(Cases& cases);
void add_scenarios(Cases& cases);

}  // namespace opdiff
