#include "report/json.hpp"

#include <nlohmann/json.hpp>

#include "io/json_reader.hpp"
#include "report/fields.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

template <class T>
concept IsOptional = requires(T x) { x.has_value(); };
template <class T>
concept IsTuple = requires { std::tuple_size<T>::value; };
template <class T>
concept IsMap = requires { typename T::mapped_type; };
/// Any other map is a list of pairs.
template <class T>
concept IsObject = IsMap<T> && std::same_as<typename T::key_type, std::string>;

const auto& names_of(Status) { return status_names; }
const auto& names_of(Route) { return route_names; }
const auto& names_of(Cause) { return cause_names; }

class Writer {
 public:
  template <class T>
  static Json write(const T& x) {
    if constexpr (std::is_floating_point_v<T>) {
      // An error or a ratio stays a number: an infinite one is the largest that there is.
      return std::isnan(x) ? Json() : Json(std::min(x, std::numeric_limits<T>::max()));
    } else if constexpr (std::is_integral_v<T> || std::same_as<T, std::string>) {
      return x;
    } else if constexpr (std::is_enum_v<T>) {
      return names_of(x)[static_cast<std::size_t>(x)];
    } else if constexpr (std::same_as<T, TrialId>) {
      return x.text();
    } else if constexpr (IsOptional<T>) {
      return x ? write(*x) : Json();
    } else if constexpr (IsTuple<T>) {
      return std::apply([](const auto&... items) { return Json::array_t{write(items)...}; }, x);
    } else if constexpr (IsObject<T>) {
      Json object = Json::object();
      for (const auto& [key, value] : x) object[key] = write(value);
      return object;
    } else if constexpr (std::ranges::range<T>) {
      Json list = Json::array();
      for (const auto& item : x) list.push_back(write(item));
      return list;
    } else {
      Writer writer;
      fields(writer, const_cast<T&>(x));
      return std::move(writer.json_);
    }
  }

  void operator()(const char* key, const auto& x, bool shown = true) {
    if (Json value = shown ? write(x) : Json(); !value.is_null()) json_[key] = std::move(value);
  }
  void required(const char* key, const auto& x) { json_[key] = write(x); }
  void element(const char* key, double x) { json_[key] = number_json(x); }
  void element(const char* key, const std::vector<double>& all) {
    std::ranges::transform(all, std::back_inserter(json_[key] = Json::array()), number_json);
  }
  void list(const auto&... items) { json_ = write(std::tie(items...)); }
  void inside(auto& part) {
    if (part) fields(*this, *part);
  }
  void unshown(const auto&...) {}

 private:
  Json json_;
};

class Reader {
 public:
  explicit Reader(const JsonPlace& place) : place_(place) {}

  template <class T>
  static void read(const JsonPlace& place, T& x) {
    if constexpr (std::same_as<T, bool>) {
      x = place.flag();
    } else if constexpr (std::is_floating_point_v<T>) {
      x = place.number();
    } else if constexpr (std::is_integral_v<T>) {
      const std::uint64_t value = std::is_signed_v<T> ? place.count() : place.bits();
      if (!std::in_range<T>(value)) place.refuse("it is too large");
      x = static_cast<T>(value);
    } else if constexpr (std::is_enum_v<T>) {
      x = place.checked(
          [&] { return parse_name<T>("name", printable(place.text()), names_of(x)); });
    } else if constexpr (std::same_as<T, std::string> || std::same_as<T, TrialId>) {
      x = place.text();
    } else if constexpr (IsOptional<T>) {
      read(place, x.emplace());
    } else if constexpr (IsTuple<T>) {
      const std::vector<JsonPlace> items = place.items();
      if (items.size() != std::tuple_size_v<T>)
        place.refuse(fmt::format("it must have {} items", std::tuple_size_v<T>));
      std::apply([item = items.begin()](auto&... parts) mutable { (read(*item++, parts), ...); },
                 x);
    } else if constexpr (IsObject<T>) {
      for (const std::string& key : place.keys()) read(place[key], x[key]);
    } else if constexpr (IsMap<T>) {
      for (const JsonPlace& item : place.items())
        x.insert(made<std::pair<typename T::key_type, typename T::mapped_type>>(item));
    } else if constexpr (std::ranges::range<T>) {
      for (const JsonPlace& item : place.items())
        x.insert(x.end(), made<typename T::value_type>(item));
    } else {
      Reader reader(place);
      fields(reader, x);
    }
  }

  void operator()(const char* key, auto&& x, bool /*shown*/ = true) {
    if (place_.has(key)) required(key, x);
  }
  void required(const char* key, auto& x) {
    read(place_[key], x);
    keys_.insert(key);
  }
  void element(const char* key, auto& x) { (*this)(key, x); }
  void list(auto&... items) {
    std::tuple<decltype(items)...> all(items...);
    read(place_, all);
  }
  void inside(auto& part) {
    const std::size_t before = keys_.size();
    fields(*this, part.emplace());
    if (keys_.size() == before) part.reset();
  }
  void unshown(const auto&...) {}

  bool has_read(const std::string& key) const { return keys_.contains(key); }

 private:
  template <class T>
  static T made(const JsonPlace& place) {
    T x{};
    read(place, x);
    return x;
  }

  const JsonPlace& place_;
  std::set<std::string_view> keys_;
};

Json with_unknown_keys(const auto& x) {
  Json json = Writer::write(x);
  for (const auto& [key, value] : x.unknown) json[key] = Json::parse(value);
  return json;
}

template <class T>
T read_with_unknown_keys(const Json& json, const JsonPlace& place, T x) {
  Reader reader(place);
  fields(reader, x);
  for (const auto& [key, value] : json.items()) {
    if (!reader.has_read(key)) x.unknown[key] = dumped(value);
  }
  return x;
}

/// A figure that the record lacks is NaN, and so is left out again when it is written.
Record record_at(const Json& json, const JsonPlace& place) {
  return read_with_unknown_keys(
      json, place,
      Record{{.worst_ratio = not_a_number, .blind = not_a_number, .resolution = not_a_number}});
}

}  // namespace

Json json_of(const Record& record) { return with_unknown_keys(record); }
Json json_of(const Head& head) { return with_unknown_keys(head); }

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string line_of(const Record& record) { return dumped(json_of(record)); }

Record record_in(const std::string& line) {
  const Json json = Json::parse(line);
  return record_at(json, {json, ""});
}

Head read_report(const std::string& path, const RecordVisitor& visit) {
  std::map<std::string, Counts> renamed;  // by backend
  const JsonFile file(path, Head{}.format, "results", [&](Json& json, const JsonPlace& place) {
    Record record = record_at(json, place);
    // Release 0.1.0 gave the status of the nodes that ran.
    if (record.route == Route::partial && record.status <= Status::known) {
      --renamed[record.backend][record.status];
      ++renamed[record.backend][record.status = Status::partial];
    }
    visit(record);
  });
  if (!file.top().has("results")) file.top().refuse("it is not a report, as it has no 'results'");
  if (!file.top()["results"].is_list()) file.top()["results"].refuse("it must be a list");
  Head head = read_with_unknown_keys(file.root(), file.top(), Head{});
  head.unknown.erase("results");
  for (BackendSummary& backend : head.backends) {
    if (backend.counts.total() > 0) backend.counts.merge(renamed[backend.name]);
  }
  if (!head.shard.is_valid())
    file.top()["shard"].refuse("it must be [I, N], with I from 1 to N and N at most a million");
  return head;
}

}  // namespace opdiff
