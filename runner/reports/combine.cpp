#include "runner/reports/combine.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/predicate.hpp>

namespace opdiff {
namespace {

using Keys = std::initializer_list<const char*>;
using Ends = std::pair<std::uint64_t, std::uint64_t>;

constexpr std::size_t most_ranges = 64;

/// Each key that `part` has is copied, or else combined with what `whole` has by `rule`.
void combine(Json& whole, const Json& part, Keys keys, void (*rule)(Json&, const Json&)) {
  for (const char* key : keys) {
    if (!part.contains(key)) continue;
    if (whole.contains(key)) {
      rule(whole[key], part[key]);
    } else {
      whole[key] = part[key];
    }
  }
}

/// The same, for every key of an object.
template <void (*rule)(Json&, const Json&)>
void each(Json& whole, const Json& part) {
  for (const auto& item : part.items()) combine(whole, part, {item.key().c_str()}, rule);
  whole = whole.get<std::map<std::string, Json>>();
}

void sum(Json& a, const Json& b) { a = a.get<std::uint64_t>() + b.get<std::uint64_t>(); }
void larger(Json& a, const Json& b) { a = std::max(a, b); }
void smaller(Json& a, const Json& b) { a = std::min(a, b); }

void unite(Json& a, const Json& b) {
  auto names = a.get<std::set<std::string>>();
  names.merge(b.get<std::set<std::string>>());
  a = names;
}

void list_both(Json& a, const Json& b) {
  const auto text = a.get<std::string>();
  if (!boost::contains(" | " + text + " | ", " | " + b.get<std::string>() + " | "))
    a = text + " | " + b.get<std::string>();
}

/// For lists that are sorted by their first items. Those with the same first item are combined.
template <void (*rule)(Json&, const Json&)>
void by_first(Json& a, const Json& b) {
  std::map<Json, Json> items;
  for (const Json* list : {&std::as_const(a), &b}) {
    for (const Json& item : *list) {
      if (const auto [at, is_new] = items.try_emplace(item[0], item); !is_new)
        rule(at->second, item);
    }
  }
  a = Json::array();
  for (auto& [first, item] : items) a.push_back(std::move(item));
}

void add_bin(Json& a, const Json& b) { sum(a[1], b[1]); }

void add_binade(Json& a, const Json& b) {
  larger(a[1], b[1]);
  larger(a[2], b[2]);
}

void join_ranges(Json& a, const Json& b) {
  auto all = a.get<std::vector<Ends>>();
  for (const Json& range : b) all.push_back(range.get<Ends>());
  std::ranges::sort(all);
  std::vector<Ends> joined;
  for (const auto& [first, last] : all) {
    if (joined.empty() || (first > joined.back().second && first - joined.back().second > 1))
      joined.emplace_back(first, last);
    joined.back().second = std::max(joined.back().second, last);
  }
  a = joined;
}

void add_distribution(Json& a, const Json& b) {
  // Two medians do not give a third.
  a.erase("median");
  if (a.contains("bins") && b.contains("bins")) {
    by_first<add_bin>(a["bins"], b["bins"]);
  } else {
    a.erase("bins");
  }
  combine(a, b, {"min"}, smaller);
  combine(a, b, {"max"}, larger);
}

void add_statistics(Json& a, const Json& b) {
  combine(a, b, {"count", "rejected"}, sum);
  for (const char* measure : Statistics::measures) combine(a, b, {measure}, add_distribution);
}

void add_counts(Json& a, const Json& b) {
  for (const char* status : status_names) combine(a, b, {status}, sum);
}

void add_calls(Json& a, const Json& b) { combine(a, b, {"matched", "needed"}, sum); }

void add_backend(Json& a, const Json& b) {
  if (b.contains("unavailable")) return;
  if (a.contains("unavailable")) {
    a = b;
    return;
  }
  combine(a, b, {"version", "isa", "device", "contract"}, list_both);
  combine(a, b, {"counts"}, add_counts);
  combine(a, b, {"known_needed"}, each<sum>);
  combine(a, b, {"known_calls"}, each<add_calls>);
  combine(a, b, {"known_unneeded"}, unite);
  combine(a, b, {"layouts"}, each<add_counts>);
  combine(a, b, {"statistics"}, each<add_statistics>);
}

void add_distance(Json& a, const Json& b) {
  const auto rank = [](const Json& d) {
    return std::pair(number_at(d, "ulp"), -number_at(d, "place"));
  };
  if (rank(b) > rank(a)) combine(a, b, {"id", "place"}, [](Json& x, const Json& y) { x = y; });
  combine(a, b, {"absolute", "ulp"}, larger);
  combine(a, b, {"special"}, sum);
}

void add_pair(Json& a, const Json& b) {
  combine(a, b, {"distance"}, add_distance);
  combine(a, b, {"ops"}, each<add_distance>);
}

void add_by(const char* key, Json& list, const Json& more, void (*rule)(Json&, const Json&)) {
  for (const Json& item : more) {
    const auto same = [&](const Json& other) { return field(other, key) == field(item, key); };
    const auto found = std::find_if(list.begin(), list.end(), same);
    found == list.end() ? list.push_back(item) : rule(*found, item);
  }
}

void finish_distribution(Json& json) {
  if (!json.contains("bins")) return;
  Distribution d{number_at(json, "min"), std::max(number_at(json, "min"), number_at(json, "max"))};
  for (const Json& bin : json["bins"]) d.bins[bin[0]] += bin[1].get<std::int64_t>();
  json = {{"min", d.min}, {"median", d.median()}, {"max", d.max}};
}

}  // namespace

void add_sweep(Json& whole, const Json& part) {
  const bool fails_earlier = !field(part, "ranges").empty() && !field(whole, "ranges").empty() &&
                             part["ranges"][0] < whole["ranges"][0];
  if (status_of(part) > status_of(whole) ||
      (status_of(part) == status_of(whole) && fails_earlier)) {
    for (const char* key : {"status", "route", "cause", "op", "message", "again"}) {
      part.contains(key) ? void(whole[key] = part[key]) : void(whole.erase(key));
    }
  }
  if (part.contains("max_ulp") &&
      (field(whole, "max_ulp") < part["max_ulp"] ||
       (whole["max_ulp"] == part["max_ulp"] &&
        field(part, "max_ulp_input") < field(whole, "max_ulp_input")))) {
    combine(whole, part, {"max_ulp", "max_ulp_input", "max_ulp_at"},
            [](Json& a, const Json& b) { a = b; });
  }
  const auto blind_values = [](const Json& x) {
    return std::round(number_at(x, "blind") * number_at(x, "values"));
  };
  const double blind = blind_values(whole) + blind_values(part);
  combine(whole, part, {"values", "rejected", "excused"}, sum);
  if (part.contains("blind")) whole["blind"] = blind / std::max(number_at(whole, "values"), 1.0);
  combine(whole, part, {"resolution"}, smaller);
  combine(whole, part, {"worst_ratio", "ranges_cut", "sample"}, larger);
  combine(whole, part, {"isa"}, list_both);
  combine(whole, part, {"known", "libraries"}, unite);
  combine(whole, part, {"ulp_histogram"}, by_first<add_bin>);
  combine(whole, part, {"binades"}, by_first<add_binade>);
  combine(whole, part, {"ranges"}, join_ranges);
}

void finish_sweep(Json& whole) {
  if (status_of(whole) == Status::fail && number_at(whole, "rejected") > 0) {
    whole["message"] = fmt::format(
        "In all shards, {} of {} inputs are rejected. In one of them:\n{}",
        dumped(whole["rejected"]), dumped(field(whole, "values")), text_at(whole, "message"));
  }
  if (field(whole, "ranges").size() <= most_ranges) return;
  whole["ranges"].erase(whole["ranges"].begin() + most_ranges, whole["ranges"].end());
  whole["ranges_cut"] = true;
}

void add_head(Json& whole, const Json& part) {
  combine(whole, part, {"seconds", "interrupted"}, larger);
  combine(whole, part, {"version", "level"}, list_both);
  combine(whole, part, {"weights"}, [](Json& a, const Json& b) { a.update(b); });
  combine(whole, part, {"reached"}, each<each<sum>>);
  combine(whole, part, {"backends"},
          [](Json& a, const Json& b) { add_by("name", a, b, add_backend); });
  combine(whole, part, {"pairs"},
          [](Json& a, const Json& b) { add_by("backends", a, b, add_pair); });
}

void finish_head(Json& whole) {
  for (Json* backend : values_at(whole, "backends")) {
    for (Json* statistics : values_at(*backend, "statistics")) {
      for (const char* measure : Statistics::measures) {
        if (statistics->contains(measure)) finish_distribution((*statistics)[measure]);
      }
    }
    if (!backend->contains("known_unneeded")) continue;
    std::vector<std::string> unneeded = (*backend)["known_unneeded"];
    std::erase_if(unneeded,
                  [&](const auto& name) { return field(*backend, "known_needed").contains(name); });
    (*backend)["known_unneeded"] = unneeded;
  }
  for (Json* pair : values_at(whole, "pairs")) {
    for (Json* distance : values_at(*pair, "ops")) distance->erase("place");
  }
}

void Recount::add(const Json& result) {
  Backend& backend = backends_[text_at(result, "backend")];
  ++backend.counts[static_cast<std::size_t>(status_of(result))];
  for (const Json& issue : field(result, "known")) ++backend.needed[issue];
}

void Recount::correct(Json& head) const {
  for (Json* backend : values_at(head, "backends")) {
    const auto found = backends_.find(text_at(*backend, "name"));
    if (found == backends_.end()) continue;
    for (std::size_t i = 0; i < status_names.size() && backend->contains("counts"); ++i)
      (*backend)["counts"][status_names[i]] = found->second.counts[i];
    if (backend->contains("known_needed")) (*backend)["known_needed"] = found->second.needed;
  }
}

}  // namespace opdiff
