#pragma once

// Backends whose fault lies around the kernel: in queues, or in a cache.

#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {

enum class QueueFault : std::uint8_t {
  copy_skips_producer,  ///< a copy does not wait for the work on its source
  consumer_skips_copy,  ///< the destination's queue does not wait for the copy
  current_device        ///< a launch goes to the queue of the device that was last selected
};

/// Two devices with one address space. Each has a queue, whose work is put off until something
/// waits for it: the worst schedule that real hardware may choose, and the same every time.
Traits two_devices(QueueFault fault);

/// Compiled programs are kept by a key. With the fault it omits `omitted`: an attribute's name,
/// "strides" or "dtype".
Traits cached_without(const std::string& omitted);

}  // namespace opdiff::zoo
