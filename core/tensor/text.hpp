#pragma once

// Pieces of messages.

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "opdiff/tensor.hpp"

namespace opdiff {

/// Throws `Error` with the formatted message unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// "unknown KIND 'NAME'", with the nearest of `known`.
Error unknown_name(std::string_view kind, std::string_view name,
                   const std::vector<std::string>& known);

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

/// Such as "[0, 2]".
std::string list_text(const Shape& numbers);

/// Whether `text` matches a shell pattern, in which `*` also matches `/`.
bool matches_glob(const std::string& pattern, const std::string& text);

}  // namespace opdiff
