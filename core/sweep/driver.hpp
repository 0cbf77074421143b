#pragma once

// Runs a sweep's graph on one backend, chunk after chunk, in the same guarded memory.

#include "execute/memory.hpp"
#include "execute/plan.hpp"
#include "sweep/space.hpp"

namespace opdiff {

class Driver {
 public:
  /// The backend gets this many inputs at once, from a multiple of it on. So an input is always
  /// in the same place, whatever the range or the shard.
  static constexpr std::size_t chunk = 1 << 16;

  Driver(const Space& space, const TestedBackend& tested);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  /// Why the backend cannot run it, or else empty.
  const std::string& declined() const { return declined_; }
  Route route() const { return route_; }
  std::set<std::string> libraries() const;
  /// The known issues that are about the op, or about a program that runs.
  const std::vector<const KnownIssue*>& issues() const { return issues_; }

  /// Runs the chunk that starts at the input `first`.
  void run(std::uint64_t first);
  /// The results of that chunk, with room for a vector after them.
  std::span<const std::byte> results();
  /// Whether they all have the same bits, which are then put in `result`.
  bool results_are_alike(std::uint64_t& result);
  /// Whether each has the bits of its first operand.
  bool results_are_inputs();
  /// Looks at the guard bands, and at the inputs of the last chunk.
  std::optional<Fault> check_memory();

 private:
  std::size_t size_of_value(ValueId id) const { return size_of(program_.graph.type(id).dtype); }
  std::size_t start_of(ValueId id) const { return guard_elements * size_of_value(id); }
  std::size_t result_bytes() const { return chunk * size_of_value(output_); }
  Buffer& result_buffer() const { return *memory_->buffers().back(); }
  void note_issues(const Graph& graph, const TestedBackend& tested);

  const Space& space_;
  Backend& backend_;
  /// Host memory is written and read in pieces that stay in the first-level cache.
  bool in_pieces_;
  Route route_ = Route::native;
  std::string declined_;
  std::vector<const KnownIssue*> issues_;
  /// Each program that runs, with its buffers.
  std::vector<std::pair<CompiledProgram, std::vector<Buffer*>>> stages_;
  Program program_;  ///< its outputs are all the values that those make, and last the result
  ValueId output_ = 0;
  Tiling whole_;
  std::vector<Tensor> inputs_;
  std::optional<Memory> memory_;
  std::uint64_t first_ = 0;
  std::vector<std::byte> scratch_;
  std::vector<std::byte> poison_;
  std::vector<std::byte> results_;
  bool has_results_ = false;
};

}  // namespace opdiff
