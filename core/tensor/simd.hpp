#pragma once

// Comes first in each file of vector code, which Highway compiles once for each instruction set.
//
// Such code gives the same bits on all of them: it fuses no multiplication that rounds, and adds
// in an order that does not depend on the width of a vector.

#include <hwy/detect_compiler_arch.h>

#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_EMU128 | HWY_SCALAR))
#else
// Vectors of unknown size cannot be members of a struct.
#define HWY_DISABLED_TARGETS (HWY_ALL_SVE | HWY_RVV)
#endif
