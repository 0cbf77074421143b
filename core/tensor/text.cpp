#include "tensor/text.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace opdiff {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replaced = diagonal + (lower(letter) == lower(b[j]) ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

Error unknown_name(std::string_view kind, std::string_view name,
                   const std::vector<std::string>& known) {
  if (known.empty()) return Error{fmt::format("unknown {} '{}'; there are none", kind, name)};
  const auto nearest = std::ranges::min_element(known, {}, [&](const std::string& other) {
    return other.empty() ? SIZE_MAX : edit_distance(name, other);
  });
  return Error{fmt::format("unknown {} '{}'; the nearest is '{}'", kind, name, *nearest)};
}

std::string list_text(const Shape& numbers) { return fmt::format("{}", numbers); }

bool matches_glob(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

std::string indented(std::string_view text) {
  std::string result;
  for (const char letter : text) result.append(1, letter).append(letter == '\n' ? "  " : "");
  return result;
}

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::string printable(std::string_view text, bool keep_lines) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) -> unsigned char {
      return at < text.size() ? text[at] : 0;
    };
    if ((byte(i) < 0x20 && !(keep_lines && (byte(i) == '\n' || byte(i) == '\t'))) ||
        byte(i) == 0x7f) {
      out += fmt::format("\\x{:02x}", byte(i));
    } else if (byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0) {
      out += fmt::format("\\x{:02x}", byte(++i));
    } else if (byte(i) == 0xef && byte(i + 1) == 0xbf && byte(i + 2) >= 0xbe) {
      out += byte(i += 2) == 0xbe ? "\\ufffe" : "\\uffff";
    } else {
      out += text[i];
    }
  }
  return out;
}

}  // namespace opdiff
