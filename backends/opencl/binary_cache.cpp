#include "backends/opencl/binary_cache.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <set>
#include <sstream>

namespace opdiff::opencl {

BinaryCache::BinaryCache(std::string builder) : builder_(std::move(builder)) {
  std::set<std::string> settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("POCL_")) settings.emplace(*entry);
  }
  for (const std::string& setting : settings) builder_ += "\n" + setting;
  if (settings.contains("POCL_KERNEL_CACHE=0")) return;
  if (const char* home = std::getenv("HOME"))
    folder_ = std::filesystem::path(home) / ".cache/opdiff";
  if (const char* cache = std::getenv("XDG_CACHE_HOME"))
    folder_ = std::filesystem::path(cache) / "opdiff";
}

std::filesystem::path BinaryCache::file_of(const std::string& key) const {
  return folder_ / fmt::format("{:016x}.bin", std::hash<std::string>{}(key));
}

// A file holds the whole key, the binary's hash and the binary, so a clash or damage is a miss.
std::optional<std::string> BinaryCache::find(const std::string& source) const {
  if (folder_.empty()) return std::nullopt;
  const std::string key = builder_ + "\n" + source;
  std::ostringstream stream;
  stream << std::ifstream(file_of(key), std::ios::binary).rdbuf();
  const std::string content = stream.str();
  constexpr std::size_t digits = 16;
  if (content.size() < key.size() + digits) return std::nullopt;
  std::string binary = content.substr(key.size() + digits);
  if (!content.starts_with(fmt::format("{}{:016x}", key, std::hash<std::string>{}(binary))))
    return std::nullopt;
  return binary;
}

void BinaryCache::keep(const std::string& source, const std::string& binary) const {
  if (folder_.empty()) return;
  const std::string key = builder_ + "\n" + source;
  const std::filesystem::path trial = folder_ / fmt::format("{}.part", getpid());
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  std::ofstream(trial, std::ios::binary)
      << fmt::format("{}{:016x}", key, std::hash<std::string>{}(binary)) << binary;
  std::filesystem::rename(trial, file_of(key), ignored);
}

}  // namespace opdiff::opencl
