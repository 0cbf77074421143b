#pragma once

// What opdiff needs of the system beyond POSIX. A port to another system replaces linux.cpp.

#include <filesystem>
#include <string>

namespace opdiff {

/// Such as "0.1.0".
std::string version();

/// In bytes. The largest size if it is not known.
std::size_t free_host_memory();
/// Those that this process may run on.
int usable_cores();

std::filesystem::path own_executable();
/// The file of this library.
std::filesystem::path own_library();
std::string name_of_parent_process();

// Each of the rest holds for the whole process, so only our own programs call it.

/// Trials free and take the same few sizes again and again. Given back, they cost page faults.
void keep_freed_memory();
/// This process ends when its parent does, and before it if memory runs out.
void end_before_parent();

}  // namespace opdiff
