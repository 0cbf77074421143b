#include "report/outcome.hpp"

#include <fmt/format.h>

#include "tensor/text.hpp"

namespace opdiff {
namespace {

std::string status_text(const Record& record) {
  return fmt::format("{} is '{}'{}{}", record.id, to_string(record.status),
                     record.message.empty() ? "" : ": ", first_line(record.message));
}

}  // namespace

std::vector<std::string> Conclusion::sentences() const {
  std::vector<std::string> all = gaps;
  for (std::string text : unjudged) {
    text[0] = static_cast<char>(std::toupper(text[0]));
    all.push_back(text + ".");
  }
  return all;
}

void Outcome::File::add(const Record& record) {
  const Status status = record.status;
  const bool is_whole = is_judged(status) && status != Status::partial;
  judged = judged || is_judged(status);
  whole = whole || is_whole;
  if (record.id.variant() != "dense") return;
  // Results come in any order, so of several reasons the least is kept.
  const auto keep = [why = status_text(record)](std::string& kept) {
    if (kept.empty() || why < kept) kept = why;
  };
  if (status == Status::skip || status == Status::partial) keep(declined);
  auto& why = sizes.try_emplace(record.id.dtype() + "/" + record.id.shapes(), "").first->second;
  if (is_whole) why.reset();
  if (why) keep(*why);
}

std::optional<std::string> Outcome::File::shortfall(bool allow_partial, bool is_shard) const {
  if (allow_partial && (judged || is_shard)) return std::nullopt;
  if (!declined.empty()) return declined;
  if (is_shard) return std::nullopt;
  for (const auto& [size, why] : sizes) {
    if (why) return why;
  }
  if (whole) return std::nullopt;
  return judged ? "some of its nodes were skipped" : "no trial of it was judged";
}

void Outcome::add(const Record& record) {
  const Status status = record.status;
  Backend& backend = backends_[record.backend];
  failed_ = failed_ || is_failure(status);
  backend.judged = backend.judged || is_judged(status);
  const std::string name = record.id.name();
  for (const Named& named : named_) {
    if (std::ranges::count(named.files, name) > 0) backend.files[name].add(record);
    for (const std::string& filter : named.filters) {
      if (is_judged(status) && !backend.filters.contains(filter) &&
          matches_glob(filter, record.id.text())) {
        backend.filters.insert(filter);
      }
    }
  }
}

std::vector<std::string> Outcome::unjudged_of(const Named& named, Backends backends,
                                              bool is_shard) {
  std::vector<std::string> all;
  for (const std::string& filter : named.filters) {
    const auto judged = [&](const auto& entry) { return entry.second.filters.contains(filter); };
    if (std::ranges::count(named.unmatched, filter) > 0) {
      all.push_back(fmt::format("no trial matches '{}'", filter));
    } else if (!is_shard && std::ranges::none_of(backends, judged)) {
      all.push_back(fmt::format("nothing that matches '{}' was judged", filter));
    }
  }
  for (const std::string& name : named.backends) {
    if (!is_shard && named.files.empty() && !backends[name].judged)
      all.push_back("nothing was judged on " + name);
  }
  const std::vector<std::string> asked =
      named.backends.empty() ? keys_of(backends) : named.backends;
  for (const std::string& name : named.files) {
    std::vector<std::string> short_on;
    for (const std::string& backend : asked) {
      const File& file = backends[backend].files[name];
      if (const auto why = file.shortfall(named.allow_partial, is_shard)) {
        short_on.push_back(fmt::format("{} of '{}' was judged on {}: {}",
                                       file.judged ? "not all" : "nothing", name, backend, *why));
      }
    }
    // Where no backend is named, any one will do.
    if (!named.backends.empty() || short_on.size() == asked.size())
      all.insert(all.end(), short_on.begin(), short_on.end());
  }
  return all;
}

Conclusion Outcome::conclusion(const Head& head) const {
  Conclusion conclusion{failed_, head.all_gaps()};
  if (!conclusion.gaps.empty()) return conclusion;
  const bool is_shard = head.shard.count > 1;
  // A backend that served as the reference was not judged itself.
  Backends backends = backends_;
  std::erase_if(backends, [&](const auto& entry) { return head.is_reference(entry.first); });
  const auto judged = [](const auto& entry) { return entry.second.judged; };
  if (!failed_ && std::ranges::none_of(backends, judged) && !(is_shard && backends_.empty()))
    conclusion.unjudged.emplace_back("nothing was judged");
  for (const Named& named : named_) {
    for (const std::string& text : unjudged_of(named, backends, is_shard)) {
      if (std::ranges::count(conclusion.unjudged, text) == 0) conclusion.unjudged.push_back(text);
    }
  }
  return conclusion;
}

}  // namespace opdiff
