#include <fmt/ranges.h>

#include "backend/pool.hpp"
#include "runner/commands.hpp"
#include "runner/output_file.hpp"
#include "runner/report.hpp"
#include "runner/reports/combine.hpp"
#include "runner/reports/outcome.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// Results wait as CBOR, which takes a tenth of the memory of their trees.
using Packed = std::vector<std::uint8_t>;

struct Held {
  std::string id;
  std::string backend;
  std::optional<std::uint64_t> place;  ///< in the whole run
  Packed result;
  bool is_joined = false;  ///< from several parts of a sweep
};

struct Part {
  std::string file;
  Json head;
  std::int64_t index = 1;
  std::int64_t count = 1;
  std::vector<Held> results;
};

Part read_part(const std::string& file) {
  Part part{file};
  part.head = read_report(file, [&](Json& result) {
    std::optional<std::uint64_t> place;
    if (result.contains("place")) place = result["place"].get<std::uint64_t>();
    result.erase("place");
    part.results.push_back({result["id"], result["backend"], place, Json::to_cbor(result)});
    part.results.back().result.shrink_to_fit();
  });
  std::tie(part.index, part.count) = shard_in(part.head);
  return part;
}

/// Shards must be of one run. Whole runs need only have had the same data and the same standard.
void check_fit(const Part& first, const Part& part) {
  const auto refuse = [&](const std::string& why) {
    throw Error(
        fmt::format("{} does not belong with {}: {}", part.file, first.file, printable(why)));
  };
  const auto role = [](const Part& p) {
    return p.count == 1 ? "a whole run" : fmt::format("shard {}/{}", p.index, p.count);
  };
  if (part.count != first.count)
    refuse(fmt::format("it is {}, beside {}", role(part), role(first)));
  const auto same = [&](const char* key, const Json& otherwise) {
    const Json ours = part.head.value(key, otherwise);
    const Json theirs = first.head.value(key, otherwise);
    if (ours != theirs)
      refuse(fmt::format("its {} is {}, not {}", key, dumped(ours), dumped(theirs)));
  };
  same("command", "check");
  same("seed", 1);
  same("verdict", "derived");
  if (part.count == 1) return;
  same("version", nullptr);
  same("level", nullptr);
  if (field(part.head, "selection") != field(first.head, "selection"))
    refuse(fmt::format("it is {} of `{}`, not of `{}`", role(part), text_at(part.head, "selection"),
                       text_at(first.head, "selection")));
}

void check_weights(const std::vector<Part>& parts) {
  std::map<std::string, const Part*> first_with;
  for (const Part& part : parts) {
    for (const auto& [model, digest] : field(part.head, "weights").items()) {
      const Part& first = *first_with.try_emplace(model, &part).first->second;
      require(first.head["weights"][model] == digest,
              "{} does not belong with {}: it ran {} with other external weights", part.file,
              first.file, printable(model.substr(0, model.rfind('@'))));
    }
  }
}

/// Such as "2/8, 5/8 to 7/8".
std::string missing_shards(const std::vector<Part>& parts) {
  const std::int64_t count = parts[0].count;
  std::vector<std::string> names;
  std::int64_t next = 1;
  for (std::size_t i = 0; i <= parts.size(); ++i) {
    const std::int64_t index = i < parts.size() ? parts[i].index : count + 1;
    if (index - next > 8) {
      names.push_back(fmt::format("{}/{} to {}/{}", next, count, index - 1, count));
    } else {
      for (; next < index; ++next) names.push_back(fmt::format("{}/{}", next, count));
    }
    next = index + 1;
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

/// `parts` are in order. `head` is that of them all.
std::vector<std::string> gaps_among(const std::vector<Part>& parts, const Json& head) {
  std::vector<std::string> gaps;
  if (const std::string missing = missing_shards(parts); !missing.empty())
    gaps.push_back(fmt::format("Missing: shard {}.", missing));
  for (const Part& part : parts) {
    const std::string name =
        part.count == 1 ? part.file
                        : fmt::format("Shard {}/{} ({})", part.index, part.count, part.file);
    for (const std::string& gap : gaps_in(part.head))
      gaps.push_back(part.head.contains("gaps") ? gap : name + " was interrupted.");
    if (part.count == 1) continue;
    for (const Json& backend : field(head, "backends")) {
      const Json& own = field(part.head, "backends");
      const auto ran = [&](const Json& b) {
        return field(b, "name") == field(backend, "name") && !b.contains("unavailable");
      };
      if (ran(backend) && std::none_of(own.begin(), own.end(), ran))
        gaps.push_back(fmt::format("{} ran without {}.", name, text_at(backend, "name")));
    }
  }
  return gaps;
}

/// Shards' results go in the order of the whole run. Whole runs follow each other.
std::vector<Held*> in_order(std::vector<Part>& parts) {
  std::vector<Held*> all;
  for (Part& part : parts) {
    for (Held& held : part.results) all.push_back(&held);
  }
  std::ranges::stable_sort(all, {}, &Held::place);
  return all;
}

/// Shards may have used other devices, as `cuda:0` and `cuda:1`. Together they are `cuda`.
void unify_devices(std::vector<Part>& parts) {
  std::map<std::string, std::set<std::string>> names;
  std::set<std::string> several_at_once;
  for (const Part& part : parts) {
    std::set<std::string> own;
    for (const Json& backend : field(part.head, "backends")) {
      const std::string plain = backend_name(text_at(backend, "name"));
      names[plain].insert(text_at(backend, "name"));
      if (!own.insert(plain).second) several_at_once.insert(plain);
    }
  }
  const auto unified = [&](const std::string& name) {
    const std::string plain = backend_name(name);
    return names[plain].size() > 1 && !several_at_once.contains(plain) ? plain : name;
  };
  for (Part& part : parts) {
    for (Held& held : part.results) held.backend = unified(held.backend);
    for (Json* backend : values_at(part.head, "backends"))
      (*backend)["name"] = unified(text_at(*backend, "name"));
    for (const char* key : {"pairs", "named"}) {
      for (Json* item : values_at(part.head, key)) {
        for (Json* name : values_at(*item, "backends")) *name = unified(*name);
      }
    }
  }
}

/// Where a backend ran on several instruction sets, each of its results says which was its own.
void keep_instruction_sets(std::vector<Part>& parts) {
  const auto isas_in = [](const Part& part) {
    std::map<std::string, std::string> isas;
    for (const Json& backend : field(part.head, "backends")) {
      if (backend.contains("isa")) isas[text_at(backend, "name")] = text_at(backend, "isa");
    }
    return isas;
  };
  std::map<std::string, std::set<std::string>> mixed;
  for (const Part& part : parts) {
    for (const auto& [backend, isa] : isas_in(part)) mixed[backend].insert(isa);
  }
  std::erase_if(mixed, [](const auto& entry) { return entry.second.size() == 1; });
  for (const auto& [backend, isas] : mixed) {
    fmt::print("{} ran on several instruction sets: {}. Each of its results has its own `isa`.\n",
               printable(backend), printable(fmt::format("{}", fmt::join(isas, ", "))));
  }
  for (Part& part : parts) {
    auto isas = isas_in(part);
    for (Held& held : part.results) {
      if (!mixed.contains(held.backend)) continue;
      Json result = Json::from_cbor(held.result);
      result.emplace("isa", isas[held.backend]);
      held.result = Json::to_cbor(result);
    }
  }
}

std::vector<Named> named_among(const std::vector<Part>& parts) {
  std::vector<Named> all;
  for (const Part& part : parts) {
    for (const Named& named : named_in(part.head)) {
      if (std::ranges::count(all, named) == 0) all.push_back(named);
    }
  }
  return all;
}

/// Joins the parts of each sweep in the first of them, and empties the others. Any other result
/// that two reports have is doubled.
void join_results(std::vector<Part>& parts) {
  std::map<std::pair<std::string_view, std::string_view>, std::pair<const Part*, Held*>> seen;
  for (Part& part : parts) {
    for (Held& held : part.results) {
      const auto [owner, first] =
          seen.try_emplace({held.id, held.backend}, &part, &held).first->second;
      if (owner == &part) continue;
      require(part.count > 1 && text_at(part.head, "command") == "sweep",
              "{} on {} is doubled: it is in {} and in {}", printable(held.id),
              printable(held.backend), owner->file, part.file);
      Json whole = Json::from_cbor(first->result);
      add_sweep(whole, Json::from_cbor(std::exchange(held.result, {})));
      first->is_joined = true;
      first->result = Json::to_cbor(whole);
    }
  }
}

/// A forgotten name, as in `--json *.json`, makes the output of a report that was meant to be
/// joined. One that an earlier merge wrote is of another run, or shares results with the parts.
void check_not_a_part(const std::string& file, const std::vector<Part>& parts) {
  std::error_code absent;
  if (!is_plain_file(file) || !std::filesystem::exists(file, absent) ||
      std::filesystem::is_empty(file, absent)) {
    return;
  }
  const Part target = read_part(file);
  try {
    check_fit(parts.front(), target);
  } catch (const Error&) {
    return;
  }
  std::set<std::pair<std::string_view, std::string_view>> held;
  for (const Held& result : target.results) held.emplace(result.id, result.backend);
  const auto shares = [&](const Part& part) {
    return std::ranges::any_of(part.results,
                               [&](const Held& r) { return held.contains({r.id, r.backend}); });
  };
  require(held.empty() || std::ranges::any_of(parts, shares),
          "--json would overwrite {}, which has other results of this run. Give --json another "
          "name, or delete the file",
          file);
}

Json head_of(const std::vector<Part>& parts) {
  Json head = parts[0].head;
  for (const Part& part : std::span(parts).subspan(1)) add_head(head, part.head);
  finish_head(head);
  if (head.contains("shard")) head["shard"] = {1, 1};
  if (parts.size() > 1 && parts[0].count == 1) head.erase("selection");
  if (const std::vector<std::string> gaps = gaps_among(parts, head); !gaps.empty())
    head["gaps"] = gaps;
  return head;
}

}  // namespace

ExitCode merge_command(const Options& options) {
  require(!options.operands.empty(), "`runner merge` takes the reports to join");
  Report report(options);
  std::vector<Part> parts;
  for (const std::string& file : options.operands) {
    parts.push_back(read_part(file));
    check_fit(parts.front(), parts.back());
  }
  if (!options.json.empty()) check_not_a_part(options.json, parts);
  std::ranges::stable_sort(parts, {}, &Part::index);
  for (std::size_t i = 1; i < parts.size(); ++i) {
    require(parts[i].count == 1 || parts[i].index != parts[i - 1].index,
            "shard {}/{} is doubled: it is in {} and in {}", parts[i].index, parts[i].count,
            parts[i - 1].file, parts[i].file);
  }
  if (parts[0].count > 1) unify_devices(parts);
  check_weights(parts);
  keep_instruction_sets(parts);
  join_results(parts);
  Json head = head_of(parts);
  report.expect(named_among(parts));

  Recount recount;
  std::map<Status, std::int64_t> counts;
  std::map<std::array<std::string, 3>, std::pair<std::string, std::int64_t>> failures;
  std::vector<std::string> saved;
  std::int64_t place = 0;
  for (Held* held : in_order(parts)) {
    if (held->result.empty()) continue;
    std::vector<Json> one;
    Json& result = one.emplace_back(Json::from_cbor(std::exchange(held->result, {})));
    result["backend"] = held->backend;
    if (held->is_joined) finish_sweep(result);
    const Status status = status_of(result);
    recount.add(result);
    ++counts[status];
    if (is_failure(status)) {
      std::string cause = result.value("cause", to_string(status));
      if (result.contains("op")) cause += ", at " + text_at(result, "op");
      if (result.contains("replay")) saved.push_back(text_at(result, "replay"));
      ++failures.try_emplace({held->backend, name_of(result), cause}, held->id, 0)
            .first->second.second;
    }
    report.add(place++, one);
  }
  if (text_at(head, "command") == "sweep") recount.correct(head);

  for (const auto& [key, group] : failures) {
    fmt::print("FAIL  {}  {}  {}{}\n", printable(group.first), printable(key[0]), printable(key[2]),
               group.second > 1 ? fmt::format(", and {} more of this name", group.second - 1) : "");
  }
  for (const std::string& folder : saved) fmt::print("saved: {}\n", printable(folder));
  std::vector<std::string> totals;
  for (const auto& [status, count] : counts)
    totals.push_back(fmt::format(", {} {}", count, to_string(status)));
  fmt::print("{} results{}\n", place, fmt::join(totals, ""));
  const Conclusion conclusion = report.write_as(head);
  if (conclusion.gaps.empty()) return announce(conclusion);
  complain("the run is incomplete. " +
           printable(fmt::format("{}", fmt::join(conclusion.gaps, " "))));
  return exit_usage;
}

}  // namespace opdiff
