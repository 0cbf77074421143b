#pragma once

// Values as bytes, through cereal. Give a type of your own a `serialize` function.

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

namespace opdiff {

template <class... Fields>
std::string saved(const Fields&... fields) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(fields...);
  return std::move(stream).str();
}

template <class... Fields>
void load_into(const std::string& bytes, Fields&... fields) {
  std::istringstream stream(bytes);
  cereal::BinaryInputArchive{stream}(fields...);
}

}  // namespace opdiff
