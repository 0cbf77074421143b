#pragma once

// The unit of work that a worker gets, and what a command supplies to have it done.

#include <functional>

#include "report/record.hpp"

namespace opdiff {

/// Which backends a worker loads, and by what they are judged.
struct BackendChoice {
  std::vector<std::string> names;  ///< empty for all that are available
  std::vector<std::string> plugins;
  std::vector<std::string> settings;
  std::vector<std::string> known_files;
  bool no_known = false;
  std::optional<Tolerance> tolerance;
  std::string reference;  ///< it is the first backend
  int local_rank = 0;     ///< among the ranks on this machine, under mpirun or srun
  bool wants_statistics = true;
};

/// What a worker has loaded.
struct Loaded {
  BackendChoice choice;
  std::map<std::size_t, TestedBackend> backends;  ///< by their indices
};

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

/// How a service answers: once for each backend of the job.
class Outbox {
 public:
  virtual ~Outbox() = default;

  /// If it gives false, the backend has spoilt this process and the handler must return. Another
  /// worker then gets the job, with the backends that have yet to answer.
  virtual bool send(std::size_t backend, const Record& record) = 0;
  /// A crash or a hang is laid to the first backend that has yet to answer. A handler that turns
  /// from one to another before it answers says so here, at the cost of a system call.
  virtual void turn_to(std::size_t backend) = 0;
};

using Handler = std::function<void(const Job&, Outbox&)>;

/// What workers do with one kind of job. main.cpp lists them all.
struct Service {
  const char* name;
  /// Called in each worker before its first such job, with what the command gave as the set-up.
  /// `loaded` outlives the handler. An `Error` from it ends the run.
  Handler (*make)(const std::string& setup, const Loaded& loaded);
};

/// Gets each job once all its backends have answered, in no fixed order. A crash or a time-out is a
/// record too, with the signal and the end of the output.
using Listener = std::function<void(const Job&, Records)>;

/// Gives the next job, or nothing after the last. It is asked only as workers come free.
using JobSource = std::function<std::optional<Job>()>;

}  // namespace opdiff
