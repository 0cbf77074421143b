// A libFuzzer target for the readers of .npy and .npz. docs/developing.md says how to run it.

#include <sys/mman.h>
#include <unistd.h>

#include "io/array.hpp"
#include "load/named_graph.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace opdiff;
  static const int file = memfd_create("array", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) < 0) std::abort();
  try {
    for (const auto& [name, array] : open_arrays({"/proc/self/fd/" + std::to_string(file)})) {
      for (int dtype = 0; dtype <= static_cast<int>(DType::boolean); ++dtype) {
        try {
          const Tensor tensor = array.read(static_cast<DType>(dtype));
          if (std::ssize(tensor.values()) != element_count(array.shape)) std::abort();
        } catch (const Error&) {
          continue;
        }
      }
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
