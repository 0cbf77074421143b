#include "opdiff/backend.hpp"

#include <algorithm>
#include <new>

namespace opdiff {
namespace {

class HostBuffer : public Buffer {
 public:
  explicit HostBuffer(std::size_t size)
      : bytes_(static_cast<std::byte*>(::operator new(size, alignment))), size_(size) {}

  std::span<std::byte> memory() const { return {bytes_.get(), size_}; }

 private:
  static constexpr std::align_val_t alignment{64};
  struct Free {
    void operator()(std::byte* bytes) const { ::operator delete(bytes, alignment); }
  };

  std::unique_ptr<std::byte, Free> bytes_;
  std::size_t size_;
};

}  // namespace

void Backend::copy(Buffer&, Buffer&) {
  throw Error("the backend describes a peer device, but does not implement copy()");
}

bool Backend::set_threads(int) { return false; }
std::optional<std::size_t> Backend::free_memory(int) { return std::nullopt; }
bool Backend::healthy() { return true; }

void Backend::clear_caches() {}

std::unique_ptr<Buffer> HostBackend::allocate(int, std::size_t bytes) {
  return std::make_unique<HostBuffer>(bytes);
}

void HostBackend::write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, memory(to).subspan(offset).begin());
}

void HostBackend::read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) {
  std::ranges::copy(memory(from).subspan(offset, bytes.size()), bytes.begin());
}

std::span<std::byte> HostBackend::memory(Buffer& buffer) {
  return dynamic_cast<HostBuffer&>(buffer).memory();
}

}  // namespace opdiff
