#include "runner/workers/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "io/output_file.hpp"
#include "runner/workers/archive.hpp"
#include "runner/workers/interrupt.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

/// The first record has this number, and says what the run is.
constexpr std::int64_t heading = -1;

const std::string format = "opdiff journal 1";

void check_same(const fs::path& path, const std::string& bytes, const RunIdentity& now) {
  const std::string advice = "Leave out --resume to start again.";
  std::string mark;
  RunIdentity then;
  load_into(bytes, mark, then.options, then.machinery);
  require(then.options == now.options,
          "{} is of a run with other options. {}\n  then: {}\n  now:  {}", path.string(), advice,
          then.options, now.options);
  require(then.machinery == now.machinery,
          "{} is of another build, other backends or another instruction set. {}\n  then: {}\n  "
          "now:  {}",
          path.string(), advice, then.machinery, now.machinery);
  load_into(bytes, mark, then.options, then.machinery, then.weights);
  require(then.weights == now.weights, "{} is of a run with other external weights. {}",
          path.string(), advice);
}

}  // namespace

std::unique_ptr<Journal> Journal::open(const fs::path& path, const RunIdentity& identity,
                                       bool resume) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file) cannot_write(path);
  // Some cluster file systems have no locks, so other errors pass.
  if (flock(*file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    require(!resume, "{} belongs to a run that is still going", path.string());
    say(stderr, "Another run is writing {}, so this one keeps no journal.\n", path.string());
    return nullptr;
  }
  const bool has_earlier = fs::file_size(path) > 0;
  auto journal = std::make_unique<Journal>(path, std::move(file));
  const std::string first = journal->spool_.first().value_or("");
  require(!has_earlier || first.starts_with(saved(format)),
          "{} is not a journal that this version can read. Move it, or delete it", path.string());
  if (resume && has_earlier) {
    check_same(path, first, identity);
    return journal;
  }
  if (resume)
    say(stderr, "There is no journal {}, so the run starts from the beginning.\n", path.string());
  journal->spool_.clear();
  try {
    journal->spool_.add(heading,
                        saved(format, identity.options, identity.machinery, identity.weights));
  } catch (const Error&) {
    fs::remove(path);
    throw;
  }
  return journal;
}

Journal::Journal(fs::path path, Descriptor file)
    : path_(std::move(path)), spool_(std::move(file), path_) {}

double Journal::replay(const Listener& listener) {
  double seconds = 0;
  spool_.recover([&](std::int64_t number, const std::string& bytes) {
    if (number == heading) return;
    Job job;
    Records records;
    load_into(bytes, job, records, seconds);
    listener(job, records);
  });
  return seconds;
}

void Journal::add(const Job& job, const Records& records, double seconds) {
  spool_.add(job.number, saved(job, records, seconds));
}

}  // namespace opdiff
