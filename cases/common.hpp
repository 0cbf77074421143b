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

/// For what picks the largest or the least.
std::vector<Fill> contenders();
/// For a softmax, and what is built on it.
std::vector<Fill> logits();

/// The first `count` inputs after the data are normal, and stay in f32.
Case& parameters(Case& c, std::size_t count);

/// More terms than the 4,096 or 8,192 at which a kernel may stop.
inline constexpr std::int64_t long_axis = 9001;

inline const std::vector<DType> integer_dtypes{DType::i32, DType::i64, DType::i8, DType::u8};
/// A labelled case has these, since kernels seldom treat them apart.
inline const std::vector<DType> rare_integer_dtypes{DType::i16, DType::u16, DType::u32, DType::u64};
inline const std::vector<DType> storage_dtypes{DType::e4m3, DType::e5m2, DType::boolean, DType::i32,
                                               DType::i64,  DType::i8,   DType::u8,      DType::u16,
                                               DType::i4,   DType::e2m1};

void add_elementwise_cases(Cases& cases);
void add_reduction_cases(Cases& cases);
void add_movement_cases(Cases& cases);
void add_matrix_cases(Cases& cases);
void add_normalisation_cases(Cases& cases);
void add_window_cases(Cases& cases);
void add_resampling_cases(Cases& cases);
void add_language_cases(Cases& cases);
void add_quantisation_cases(Cases& cases);
void add_training_cases(Cases& cases);
void add_scenarios(Cases& cases);

}  // namespace opdiff
