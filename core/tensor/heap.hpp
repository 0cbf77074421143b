#pragma once

#include <malloc.h>

namespace opdiff {

/// Trials free and take the same few sizes again and again. Given back, they cost page faults.
/// This holds for the whole process, so only our own programs call it.
inline void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 192 << 20);
  // Each large request would first empty the fast bins, which costs more than they save.
  mallopt(M_MXFAST, 0);
}

}  // namespace opdiff
