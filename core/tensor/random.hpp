#pragma once

// Counter-based random numbers, the same on every machine.

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace opdiff {

/// Number `counter` of the SplitMix64 stream that starts at `key`.
constexpr std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t z = key + ((counter + 1) * 0x9e3779b97f4a7c15ULL);
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31);
}

constexpr std::uint64_t random_key(std::uint64_t seed, std::string_view text) {
  for (const char letter : text) seed = random_bits(seed, static_cast<unsigned char>(letter));
  return seed;
}

/// In [0, 1), with 53 random bits.
constexpr double unit_interval(std::uint64_t bits) {
  return static_cast<double>(static_cast<std::int64_t>(bits >> 11)) * 0x1p-53;
}

/// A sequence of choices. The standard library's distributions differ between vendors.
class Random {
 public:
  explicit Random(std::uint64_t key) : key_(key) {}

  /// From 0 to `count` - 1.
  std::int64_t below(std::uint64_t count) {
    return static_cast<std::int64_t>(random_bits(key_, counter_++) % count);
  }
  std::int64_t between(std::int64_t low, std::int64_t high) { return low + below(high - low + 1); }

  template <class T>
  T pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }

  template <class T>
  std::vector<T> shuffled(std::vector<T> items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
    return items;
  }

 private:
  std::uint64_t key_;
  std::uint64_t counter_ = 0;
};

/// The same on every machine. It tells accidents apart, and is no defence against design.
inline std::uint64_t digest_of(std::string_view bytes, std::uint64_t start) {
  std::uint64_t digest = random_bits(start, bytes.size());
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    digest = random_bits(digest, word);
  }
  return random_key(digest, bytes);
}

// Normal numbers from random bits, the same on every machine.

double normal_from(std::uint64_t bits);
/// `normal_from(random_bits(key, index))`, for the indices from `first` on.
void fill_normal(std::uint64_t key, std::uint64_t first, std::span<double> values);

}  // namespace opdiff
