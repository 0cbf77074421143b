#pragma once

#include <ranges>

#include "tensor/text.hpp"

namespace opdiff {

/// `name/dtype/shape/fill/variant`. It keeps its text, on which a trial's data depend. A part that
/// the text lacks is empty.
class TrialId {
 public:
  TrialId(std::string text = "") : text_(std::move(text)) {}
  TrialId(std::string_view name, DType dtype, std::string_view shapes, std::string_view fill,
          std::string_view variant)
      : text_(fmt::format("{}/{}/{}/{}/{}", name, to_string(dtype), shapes, fill, variant)) {}

  const std::string& text() const { return text_; }
  /// The op's, the scenario's or the file's.
  std::string name() const { return part(0); }
  std::string dtype() const { return part(1); }
  std::string shapes() const { return part(2); }
  std::string fill() const { return part(3); }
  std::string variant() const { return part(4); }

  auto operator<=>(const TrialId&) const = default;

 private:
  std::string part(int index) const {
    for (const auto piece : std::views::split(text_, '/') | std::views::drop(index))
      return {piece.begin(), piece.end()};
    return "";
  }

  std::string text_;
};

inline const std::string& format_as(const TrialId& id) { return id.text(); }

}  // namespace opdiff
