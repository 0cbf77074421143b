#include "runner/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "runner/identity.hpp"
#include "runner/output_file.hpp"
#include "runner/protocol.hpp"
#include "tensor/text.hpp"

namespace opdiff {

// A loss has only these fields.
template <class Archive>
void serialize(Archive& archive, Reply& x) {
  bool is_lost = x.loss.has_value();
  archive(x.bytes, is_lost);
  if (!is_lost) return;
  Result& loss = x.loss ? *x.loss : x.loss.emplace();
  archive(loss.status, loss.cause, loss.message);
}

namespace {

namespace fs = std::filesystem;

/// The first record has this number, and says what the run is.
constexpr std::int64_t heading = -1;

struct Identity {
  std::string format = "opdiff journal 1";
  std::string run;
  std::string machinery;
  std::map<std::string, std::string> weights;
};

Identity identity_of(const Options& options, const std::vector<BackendInfo>& infos) {
  Identity identity;
  // A run without a report gathers no statistics.
  identity.run = fmt::format("{} --shard {}/{}{}", selection_text(options), options.shard.index + 1,
                             options.shard.count, wants_report(options) ? ", with a report" : "");
  identity.machinery = "build " + build_digest(options);
  for (const BackendInfo& info : infos) {
    if (info.unavailable.empty())
      identity.machinery += fmt::format("; {} {}{} on {}", info.name, info.version,
                                        info.isa.empty() ? "" : " (" + info.isa + ")", info.device);
  }
  identity.weights = weight_digests(options);
  return identity;
}

void check_same(const fs::path& path, const std::string& bytes, const Identity& now) {
  const std::string advice = "Leave out --resume to start again.";
  Identity then;
  load_into(bytes, then.format, then.run, then.machinery);
  require(then.run == now.run, "{} is of a run with other options. {}\n  then: {}\n  now:  {}",
          path.string(), advice, then.run, now.run);
  require(then.machinery == now.machinery,
          "{} is of another build, other backends or another instruction set. {}\n  then: {}\n  "
          "now:  {}",
          path.string(), advice, then.machinery, now.machinery);
  load_into(bytes, then.format, then.run, then.machinery, then.weights);
  require(then.weights == now.weights, "{} is of a run with other external weights. {}",
          path.string(), advice);
}

}  // namespace

fs::path journal_path(const Options& options) {
  if (is_plain_file(options.json)) return options.json + ".journal";
  if (!options.out.empty()) {
    const Shard& shard = options.shard;
    return fs::path(options.out) /
           (shard.count == 1 ? "run.journal"
                             : fmt::format("run.{}-of-{}.journal", shard.index + 1, shard.count));
  }
  for (const std::string& report : {options.junit, options.html}) {
    if (is_plain_file(report)) return report + ".journal";
  }
  return {};
}

std::unique_ptr<Journal> Journal::open(const Options& options,
                                       const std::vector<BackendInfo>& infos) {
  const fs::path path = journal_path(options);
  if (path.empty()) return nullptr;
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file) cannot_write(path);
  // Some cluster file systems have no locks, so other errors pass.
  if (flock(*file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    require(!options.resume, "{} belongs to a run that is still going", path.string());
    fmt::print(stderr, "Another run is writing {}, so this one keeps no journal.\n", path.string());
    return nullptr;
  }
  const bool has_earlier = fs::file_size(path) > 0;
  auto journal = std::make_unique<Journal>(path, std::move(file));
  const Identity identity = identity_of(options, infos);
  const std::string first = journal->records_.first().value_or("");
  require(!has_earlier || first.starts_with(saved(identity.format)),
          "{} is not a journal that this version can read. Move it, or delete it", path.string());
  if (options.resume && has_earlier) {
    check_same(path, first, identity);
    return journal;
  }
  if (options.resume)
    fmt::print(stderr, "There is no journal {}, so the run starts from the beginning.\n",
               path.string());
  journal->records_.clear();
  try {
    journal->records_.add(
        heading, saved(identity.format, identity.run, identity.machinery, identity.weights));
  } catch (const Error&) {
    fs::remove(path);
    throw;
  }
  return journal;
}

Journal::Journal(fs::path path, Descriptor file)
    : path_(std::move(path)), records_(std::move(file), path_) {}

double Journal::replay(const Workers::Listener& listener) {
  double seconds = 0;
  records_.recover([&](std::int64_t number, const std::string& bytes) {
    if (number == heading) return;
    Job job;
    Replies replies;
    load_into(bytes, job, replies, seconds);
    listener(job, replies);
  });
  return seconds;
}

void Journal::add(const Job& job, const Replies& replies, double seconds) {
  records_.add(job.number, saved(job, replies, seconds));
}

}  // namespace opdiff
