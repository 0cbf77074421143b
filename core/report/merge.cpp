#include "report/merge.hpp"

#include <fmt/ranges.h>

#include "io/output_file.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Held = MergedReports::Held;
using Part = MergedReports::Part;

Part read_part(const std::string& file) {
  Part part{file};
  part.head = read_report(file, [&](Record& record) {
    part.results.push_back({record.id.text(), record.backend, record.place, line_of(record)});
    part.results.back().line.shrink_to_fit();
  });
  return part;
}

std::string role_of(const Part& part) {
  const auto [number, count] = part.head.shard;
  return count == 1 ? "a whole run" : fmt::format("shard {}/{}", number, count);
}

/// Shards must be of one run. Whole runs need only have had the same data and the same standard.
std::optional<std::string> misfit(const Part& first, const Part& part) {
  const Head& ours = part.head;
  const Head& theirs = first.head;
  if (ours.shard.count != theirs.shard.count)
    return fmt::format("it is {}, beside {}", role_of(part), role_of(first));
  const auto differs = [](const char* what, const auto& own, const auto& other) {
    return fmt::format("its {} is {}, not {}", what, own, other);
  };
  if (ours.command != theirs.command) return differs("command", ours.command, theirs.command);
  if (ours.seed != theirs.seed) return differs("seed", ours.seed, theirs.seed);
  if (ours.verdict != theirs.verdict) return differs("verdict", ours.verdict, theirs.verdict);
  if (ours.shard.count == 1) return std::nullopt;
  if (ours.version != theirs.version) return differs("version", ours.version, theirs.version);
  if (ours.level != theirs.level) return differs("level", ours.level, theirs.level);
  if (ours.selection == theirs.selection) return std::nullopt;
  return fmt::format("it is {} of `{}`, not of `{}`", role_of(part), ours.selection,
                     theirs.selection);
}

void check_weights(const std::vector<Part>& parts) {
  std::map<std::string, const Part*> first_with;
  for (const Part& part : parts) {
    for (const auto& [model, digest] : part.head.weights) {
      const Part& first = *first_with.try_emplace(model, &part).first->second;
      require(first.head.weights.at(model) == digest,
              "{} does not belong with {}: it ran {} with other external weights", part.file,
              first.file, printable(model.substr(0, model.rfind('@'))));
    }
  }
}

/// Such as "2/8, 5/8 to 7/8".
std::string missing_shards(const std::vector<Part>& parts) {
  const std::int64_t count = parts[0].head.shard.count;
  std::vector<std::string> names;
  std::int64_t next = 1;
  for (std::size_t i = 0; i <= parts.size(); ++i) {
    const std::int64_t index = i < parts.size() ? parts[i].head.shard.number : count + 1;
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
std::vector<std::string> gaps_among(const std::vector<Part>& parts, const Head& head) {
  std::vector<std::string> gaps;
  if (const std::string missing = missing_shards(parts); !missing.empty())
    gaps.push_back(fmt::format("Missing: shard {}.", missing));
  for (const Part& part : parts) {
    const auto [number, count] = part.head.shard;
    const std::string name =
        count == 1 ? part.file : fmt::format("Shard {}/{} ({})", number, count, part.file);
    gaps.insert(gaps.end(), part.head.gaps.begin(), part.head.gaps.end());
    if (part.head.gaps.empty() && part.head.interrupted) gaps.push_back(name + " was interrupted.");
    for (const BackendSummary& backend : head.backends) {
      const auto ran = [&](const BackendSummary& b) { return b.name == backend.name && b.ran(); };
      if (count > 1 && backend.ran() && std::ranges::none_of(part.head.backends, ran))
        gaps.push_back(fmt::format("{} ran without {}.", name, backend.name));
    }
  }
  return gaps;
}

/// Shards may have used other devices, as `cuda:0` and `cuda:1`. Together they are `cuda`.
void unify_devices(std::vector<Part>& parts) {
  std::map<std::string, std::set<std::string>> names;
  std::set<std::string> several_at_once;
  for (const Part& part : parts) {
    std::set<std::string> own;
    for (const BackendSummary& backend : part.head.backends) {
      const std::string plain = backend_name(backend.name);
      names[plain].insert(backend.name);
      if (!own.insert(plain).second) several_at_once.insert(plain);
    }
  }
  const auto unify = [&](std::string& name) {
    const std::string plain = backend_name(name);
    if (names[plain].size() > 1 && !several_at_once.contains(plain)) name = plain;
  };
  for (Part& part : parts) {
    std::ranges::for_each(part.results, unify, &Held::backend);
    std::ranges::for_each(part.head.backends, unify, &BackendInfo::name);
    for (BackendPair& pair : part.head.pairs) std::ranges::for_each(pair.backends, unify);
    for (Named& named : part.head.named) std::ranges::for_each(named.backends, unify);
  }
}

/// Where a backend ran on several instruction sets, each of its results says which was its own.
std::vector<std::string> keep_instruction_sets(std::vector<Part>& parts) {
  std::map<std::string, std::set<std::string>> mixed;
  for (const Part& part : parts) {
    for (const BackendSummary& backend : part.head.backends) {
      if (backend.ran()) mixed[backend.name].insert(backend.isa);
    }
  }
  std::erase_if(mixed, [](const auto& entry) { return entry.second.size() == 1; });
  for (Part& part : parts) {
    for (const BackendSummary& backend : part.head.backends) {
      for (Held& held : mixed.contains(backend.name) ? part.results : std::span<Held>{}) {
        if (held.backend == backend.name) held.isa = backend.isa;
      }
    }
  }
  std::vector<std::string> notes;
  for (const auto& [backend, isas] : mixed) {
    notes.push_back(fmt::format(
        "{} ran on several instruction sets: {}. Each of its results has its own `isa`.", backend,
        fmt::join(isas, ", ")));
  }
  return notes;
}

/// Joins the parts of each sweep in the first of them. Any other result that two reports have is
/// doubled.
void join_results(std::vector<Part>& parts) {
  std::map<std::pair<std::string_view, std::string_view>, std::pair<const Part*, Held*>> seen;
  for (Part& part : parts) {
    for (Held& held : part.results) {
      const auto [owner, first] =
          seen.try_emplace({held.id, held.backend}, &part, &held).first->second;
      if (owner == &part) continue;
      require(part.head.shard.count > 1 && part.head.command == "sweep",
              "{} on {} is doubled: it is in {} and in {}", printable(held.id),
              printable(held.backend), owner->file, part.file);
      Record whole = first->record();
      whole.merge(held.record());
      held.line.clear();
      first->is_joined = true;
      first->line = line_of(whole);
    }
  }
}

/// A sweep is in many shards, and counts once.
void recount_sweeps(const std::vector<Part>& parts, BackendSummary& backend) {
  BackendSummary counted;
  for (const Part& part : parts) {
    for (const Held& held : part.results) {
      if (held.backend == backend.name && !held.line.empty()) counted.count(held.record());
    }
  }
  backend.counts = counted.counts;
  backend.known_needed = counted.known_needed;
}

/// A forgotten name, as in `--json *.json`, makes the output of a report that was meant to be
/// joined. One that an earlier merge wrote is of another run, or shares results with the parts.
void check_not_a_part(const std::string& file, const std::vector<Part>& parts) {
  if (!has_contents(file)) return;
  const Part target = read_part(file);
  if (misfit(parts.front(), target)) return;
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

}  // namespace

Record MergedReports::Held::record() const {
  Record made = record_in(line);
  made.backend = backend;
  if (made.isa.empty()) made.isa = isa;
  return made;
}

MergedReports::MergedReports(const std::vector<std::string>& files, const std::string& target) {
  for (const std::string& file : files) {
    parts_.push_back(read_part(file));
    if (const auto why = misfit(parts_.front(), parts_.back()))
      throw Error(fmt::format("{} does not belong with {}: {}", file, files[0], printable(*why)));
  }
  check_not_a_part(target, parts_);
  const auto number = [](const Part& part) { return part.head.shard.number; };
  std::ranges::stable_sort(parts_, {}, number);
  const bool are_shards = parts_[0].head.shard.count > 1;
  if (const auto twice = std::ranges::adjacent_find(parts_, {}, number);
      are_shards && twice != parts_.end())
    throw Error(fmt::format("{} is doubled: it is in {} and in {}", role_of(*twice), twice[0].file,
                            twice[1].file));
  if (are_shards) unify_devices(parts_);
  check_weights(parts_);
  notes = keep_instruction_sets(parts_);
  join_results(parts_);

  head = parts_[0].head;
  for (const Part& part : std::span(parts_).subspan(1)) head.merge(part.head);
  head.shard = {};
  if (parts_.size() > 1 && !are_shards) head.selection.clear();
  head.gaps = gaps_among(parts_, head);
  for (BackendSummary& backend : head.backends) {
    if (head.command == "sweep") recount_sweeps(parts_, backend);
  }
}

void MergedReports::drain(const RecordVisitor& visit) {
  std::vector<Held*> all;
  for (Part& part : parts_) {
    for (Held& held : part.results) {
      if (!held.line.empty()) all.push_back(&held);
    }
  }
  // Whole runs have no places, and follow each other.
  std::ranges::stable_sort(all, {}, &Held::place);
  for (Held* held : all) {
    Record record = held->record();
    if (held->is_joined) record.sweep->cut_ranges();
    if (held->is_joined && record.status == Status::fail && record.sweep->rejected > 0) {
      record.message =
          fmt::format("In all shards, {} of {} inputs are rejected. In one of them:\n{}",
                      record.sweep->rejected, record.sweep->values, record.message);
    }
    *held = {};
    visit(record);
  }
}

}  // namespace opdiff
