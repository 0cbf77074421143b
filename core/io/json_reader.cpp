#include "io/json_reader.hpp"

#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "io/about.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Json = nlohmann::ordered_json;

/// Refuses deep nesting, and a key given twice, of which the parser would keep one in silence.
class Watcher {
 public:
  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    require(depth < JsonFile::max_depth, "it is nested more than {} deep", JsonFile::max_depth);
    if (event == Json::parse_event_t::object_start) open_.emplace_back();
    if (event == Json::parse_event_t::object_end) open_.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_.back().insert(parsed.get<std::string>()).second) {
      throw Error(fmt::format("the key {} is given twice", parsed.dump()));
    }
    return true;
  }

 private:
  std::vector<std::set<std::string>> open_;
};

/// Names the cause for two things that other programs write, where the parser would only point.
Json parsed_json(std::istream& stream, const Json::parser_callback_t& watch) {
  try {
    return Json::parse(stream, watch, true, true);
  } catch (const Json::parse_error& error) {
    // The parser has stopped after the first byte that it cannot take.
    std::string rest(7, ' ');
    stream.read(rest.data(), std::ssize(rest));
    require(rest.find('\0') == std::string::npos,
            "it is in UTF-16, as Windows PowerShell's > writes, or is not text; save it as UTF-8");
    const std::string_view cause = error.what();
    require(rest != "nfinity" && !rest.starts_with("aN"),
            "{}: JSON has no Infinity or NaN, though Python writes them; "
            R"(write "inf", "-inf" or "nan", in quotes)",
            cause.substr(0, cause.find(": ")));
    throw;
  }
}

/// An error gets the file's name in front, unless `watch` has put it there.
Json read_json(const std::filesystem::path& file, const Json::parser_callback_t& watch,
               std::uintmax_t max_bytes = UINTMAX_MAX) {
  try {
    std::ifstream stream(file);
    if (!stream) throw Error(std::strerror(errno));
    require(!std::filesystem::is_directory(file), "it is a folder");
    std::error_code no_size;  // a pipe has none
    require(std::filesystem::file_size(file, no_size) <= max_bytes || no_size,
            "it is larger than the limit of {} MiB", max_bytes >> 20);
    return parsed_json(stream, watch);
  } catch (const std::exception& error) {
    const std::string cause = error.what();
    if (cause.starts_with(file.string() + ":")) throw;
    throw Error(file.string() + ": " +
                cause.substr(cause.starts_with("[json") ? cause.find(' ') + 1 : 0));
  }
}

void check_format(const JsonPlace& place, int newest) {
  if (const std::int64_t format = place.integer(); format < 1 || format > newest) {
    place.refuse(fmt::format("version {} is not known here; this opdiff reads up to version {}",
                             format, newest));
  }
}

}  // namespace

Json number_json(double x) {
  return std::isfinite(x) ? Json(x) : Json(std::isnan(x) ? "nan" : x > 0 ? "inf" : "-inf");
}

void JsonPlace::refuse(const std::string& cause) const {
  throw Error(fmt::format("{}{} {}", place_, place_.ends_with(':') ? "" : ":", cause));
}

bool JsonPlace::has(const std::string& key) const {
  if (!value_->is_object()) refuse("it must be an object");
  return value_->contains(key);
}

JsonPlace JsonPlace::operator[](const std::string& key) const {
  if (!has(key)) refuse("'" + key + "' is missing");
  return {value_->at(key), place_ + (place_.ends_with(':') ? " " : ".") + key};
}

std::vector<std::string> JsonPlace::keys() const {
  if (!value_->is_object()) refuse("it must be an object");
  return keys_of(value_->get_ref<const Json::object_t&>());
}

void JsonPlace::allow_keys(const std::vector<std::string>& allowed) const {
  for (const std::string& key : keys()) {
    if (std::ranges::count(allowed, key) == 0) refuse(unknown_name("key", key, allowed).what());
  }
}

bool JsonPlace::is_list() const { return value_->is_array(); }
bool JsonPlace::is_text() const { return value_->is_string(); }
bool JsonPlace::is_number() const { return value_->is_number(); }

std::vector<JsonPlace> JsonPlace::items() const {
  if (!is_list()) refuse("it must be a list");
  std::vector<JsonPlace> result;
  for (const Json& item : *value_)
    result.emplace_back(item, fmt::format("{}[{}]", place_, result.size()));
  return result;
}

std::vector<JsonPlace> JsonPlace::optional_items(const std::string& key) const {
  return has(key) ? (*this)[key].items() : std::vector<JsonPlace>{};
}

std::string JsonPlace::text() const {
  if (!is_text()) refuse("it must be text in quotes");
  return value_->get<std::string>();
}

bool JsonPlace::flag() const {
  if (!value_->is_boolean()) refuse("it must be true or false");
  return value_->get<bool>();
}

double JsonPlace::number() const {
  if (*value_ == "inf") return infinity;
  if (*value_ == "-inf") return -infinity;
  if (*value_ == "nan") return not_a_number;
  if (!value_->is_number()) refuse(R"(it must be a number, "inf", "-inf" or "nan")");
  return value_->get<double>();
}

std::int64_t JsonPlace::integer() const {
  if (value_->is_boolean()) return flag() ? 1 : 0;
  const double value = value_->is_number() ? number() : 0.5;
  if (value != std::rint(value) || std::abs(value) > 0x1p53)
    refuse("it must be an integer, up to 2^53");
  return static_cast<std::int64_t>(value);
}

std::size_t JsonPlace::count() const {
  if (integer() < 0) refuse("it must not be negative");
  return integer();
}

std::uint64_t JsonPlace::bits() const {
  return value_->is_number_unsigned() ? value_->get<std::uint64_t>() : count();
}

JsonFile::JsonFile(const std::filesystem::path& file, int newest_format) : name_(file.string()) {
  root_ = std::make_shared<Json>(read_json(file, Watcher{}, max_bytes));
  check_format(top()["format"], newest_format);
}

JsonFile::JsonFile(std::string name, const std::string& text, int newest_format)
    : name_(std::move(name)) {
  root_ = std::make_shared<Json>(
      about<std::exception>(name_, [&] { return Json::parse(text, Watcher{}); }));
  check_format(top()["format"], newest_format);
}

JsonFile::JsonFile(const std::filesystem::path& file, int newest_format, const std::string& list,
                   const Visitor& visit)
    : name_(file.string()) {
  using Event = Json::parse_event_t;
  Watcher watcher;
  std::string key;
  std::size_t items = 0;
  const auto watch = [&](int depth, Event event, Json& parsed) {
    watcher(depth, event, parsed);
    if (depth == 1 && event == Event::key) key = parsed;
    // A newer file is refused for being newer, before its items can seem wrong.
    if (depth == 1 && event == Event::value && key == "format")
      check_format({parsed, name_ + ": format"}, newest_format);
    const bool is_whole =
        event == Event::object_end || event == Event::array_end || event == Event::value;
    if (depth != 2 || !is_whole || key != list) return true;
    visit(parsed, {parsed, fmt::format("{}: {}[{}]", name_, list, items++)});
    return false;
  };
  root_ = std::make_shared<Json>(read_json(file, watch));
  check_format(top()["format"], newest_format);
}

}  // namespace opdiff
