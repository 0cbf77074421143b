#pragma once

// PoCL preprocesses a source before it looks in its own cache, which takes longer than all the
// trials that use the kernel. So its binaries are kept on disk.

#include <filesystem>
#include <optional>
#include <string>

namespace opdiff::opencl {

class BinaryCache {
 public:
  /// `builder` names the driver, the device and the options. All of PoCL's settings in the
  /// environment, POCL_EXTRA_BUILD_FLAGS among them, are part of the key too.
  explicit BinaryCache(std::string builder);

  std::optional<std::string> find(const std::string& source) const;
  /// A cache that cannot be written only costs time.
  void keep(const std::string& source, const std::string& binary) const;

 private:
  std::filesystem::path file_of(const std::string& key) const;

  std::string builder_;
  std::filesystem::path folder_;  ///< empty if there is no place for it
};

}  // namespace opdiff::opencl
