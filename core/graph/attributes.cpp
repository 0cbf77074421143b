#include "opdiff/graph.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

template <class T>
const T& attribute(const Attributes::Map& entries, std::string_view name, const char* wanted) {
  const auto entry = entries.find(name);
  if (entry == entries.end()) throw unknown_name("attribute", name, keys_of(entries));
  const T* value = std::get_if<T>(&entry->second);
  if (value == nullptr) throw Error(fmt::format("attribute '{}' must be {}", name, wanted));
  return *value;
}

}  // namespace

std::int64_t Attributes::integer(std::string_view name) const {
  return attribute<std::int64_t>(entries_, name, "an integer");
}

double Attributes::real(std::string_view name) const {
  const auto entry = entries_.find(name);
  if (entry != entries_.end() && std::holds_alternative<std::int64_t>(entry->second)) {
    return static_cast<double>(integer(name));
  }
  return attribute<double>(entries_, name, "a number");
}

const Shape& Attributes::integers(std::string_view name) const {
  return attribute<Shape>(entries_, name, "a list of integers");
}

const std::string& Attributes::text(std::string_view name) const {
  return attribute<std::string>(entries_, name, "text");
}

Attributes Attributes::with(const std::string& name, Attribute value) const {
  Attributes result = *this;
  result.entries_.insert_or_assign(name, std::move(value));
  return result;
}

}  // namespace opdiff
