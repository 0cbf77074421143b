#include "trial/id.hpp"

#include <fmt/format.h>

namespace opdiff {

TrialId::TrialId(std::string_view name, DType dtype, std::string_view shapes, std::string_view fill,
                 std::string_view variant)
    : text_(fmt::format("{}/{}/{}/{}/{}", name, to_string(dtype), shapes, fill, variant)) {}

std::string TrialId::part(int index) const {
  std::size_t start = 0;
  for (; index > 0; --index) {
    start = text_.find('/', start) + 1;
    if (start == 0) return "";
  }
  return text_.substr(start, text_.find('/', start) - start);
}

}  // namespace opdiff
