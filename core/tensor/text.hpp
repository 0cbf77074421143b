#pragma once

// Pieces of messages.

#include <fmt/format.h>

#include <algorithm>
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

/// The value of an enumeration that has this one of `names`. Throws `unknown_name` if none has.
template <class Enum, class Names>
Enum parse_name(std::string_view kind, std::string_view name, const Names& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw unknown_name(kind, name, {names.begin(), names.end()});
  return static_cast<Enum>(found - names.begin());
}

std::string lower_case(std::string text);
inline std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }
/// With two spaces before each line but the first.
std::string indented(std::string_view text);

/// With escapes such as \x1b for what a terminal would obey or XML forbids. Lines and tabs may
/// stay.
std::string printable(std::string_view text, bool keep_lines = false);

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
