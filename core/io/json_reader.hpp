#pragma once

// Reads the JSON files that users type, with errors that name the file, the place and the cause.

#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace opdiff {

/// A value in a file. Each accessor throws `Error` if the value is of another kind.
class JsonPlace {
 public:
  JsonPlace(const nlohmann::ordered_json& value, std::string place)
      : value_(&value), place_(std::move(place)) {}

  const std::string& place() const { return place_; }
  [[noreturn]] void refuse(const std::string& cause) const;

  /// What `make` gives. An exception from it is reported at this place.
  template <class Make>
  auto checked(Make make) const {
    try {
      return make();
    } catch (const std::exception& error) {
      if (std::string_view(error.what()).starts_with(place_)) throw;
      refuse(error.what());
    }
  }

  bool has(const std::string& key) const;
  JsonPlace operator[](const std::string& key) const;
  std::vector<std::string> keys() const;
  /// Refuses any other key, and names the nearest of these.
  void allow_keys(const std::vector<std::string>& allowed) const;

  bool is_list() const;
  bool is_text() const;
  bool is_number() const;
  std::vector<JsonPlace> items() const;
  /// Of the list under `key`, or none if there is no such key.
  std::vector<JsonPlace> optional_items(const std::string& key) const;

  std::string text() const;
  bool flag() const;
  /// A number, or "inf", "-inf" or "nan" as text.
  double number() const;
  std::int64_t integer() const;
  /// An integer that is not negative.
  std::size_t count() const;
  /// The same, up to 2^64 - 1.
  std::uint64_t bits() const;

 private:
  const nlohmann::ordered_json* value_;
  std::string place_;
};

/// JSON has no NaN or infinity, so those are text.
nlohmann::ordered_json number_json(double x);

class JsonFile {
 public:
  static constexpr std::uintmax_t max_bytes = 64 << 20;
  static constexpr int max_depth = 32;

  /// Comments are allowed. It refuses a file whose "format" is missing or above `newest_format`.
  JsonFile(const std::filesystem::path& file, int newest_format);

  /// The same for text that is not in a file. Messages call it `name`.
  JsonFile(std::string name, const std::string& text, int newest_format);

  using Visitor = std::function<void(nlohmann::ordered_json& item, const JsonPlace& place)>;
  /// For a file of any size. Each item of its `list` goes to `visit` once it is read, and is not
  /// kept.
  JsonFile(const std::filesystem::path& file, int newest_format, const std::string& list,
           const Visitor& visit);

  const nlohmann::ordered_json& root() const { return *root_; }
  JsonPlace top() const { return {*root_, name_ + ":"}; }

 private:
  std::string name_;
  std::shared_ptr<const nlohmann::ordered_json> root_;
};

}  // namespace opdiff
