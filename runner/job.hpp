#pragma once

// The unit of work that a worker gets, and what a command supplies to have it done.

#include <functional>

#include "check/check.hpp"
#include "runner/options.hpp"

namespace opdiff {

struct Job {
  /// Its place in the whole run, from 0 and without gaps. It decides its shard, and names it in
  /// the journal.
  std::int64_t number = 0;
  std::string bytes;  ///< whatever else its service needs to know
  /// Indices into `Workers::backends()`. If it is empty, `Run` fills in all that are in use.
  std::vector<std::size_t> backends;
  /// Jobs in a row with one group go to one worker, in one message.
  std::optional<std::size_t> group;
  bool alone = false;  ///< no other worker may be busy meanwhile
  /// Those of its backends that answered in an earlier worker, and did it no harm.
  std::vector<std::size_t> answered;
};

/// What came of a job on one backend.
struct Reply {
  std::string bytes;  ///< as its service sent them
  /// In their place: a `crash` or a `timeout`, with the signal and the end of the output.
  std::optional<Result> loss;
};

/// By the backend's index.
using Replies = std::map<std::size_t, Reply>;

/// The backends that a worker has loaded, by their indices.
using Subjects = std::map<std::size_t, Subject>;

/// How a service answers: once for each backend of the job.
class Outbox {
 public:
  virtual ~Outbox() = default;

  /// If it gives false, the backend has spoilt this process and the handler must return. Another
  /// worker then gets the job, with the backends that have yet to answer.
  virtual bool send(std::size_t backend, const std::string& bytes) = 0;
  /// A crash or a hang is laid to the first backend that has yet to answer. A handler that turns
  /// from one to another before it answers says so here, at the cost of a system call.
  virtual void turn_to(std::size_t backend) = 0;
};

using Handler = std::function<void(const Job&, Outbox&)>;

/// What workers do with one kind of job. Define each at namespace scope, with a name of its own.
class Service {
 public:
  /// Called in each worker before its first such job. Its arguments outlive the handler. An
  /// `Error` from it ends the run.
  using Make = Handler (*)(const Options&, const Subjects&);

  Service(std::string name, Make make);

  const std::string& name() const { return name_; }

 private:
  std::string name_;
};

/// Gives the next job, or nothing after the last. It is asked only as workers come free.
using JobSource = std::function<std::optional<Job>()>;

}  // namespace opdiff
