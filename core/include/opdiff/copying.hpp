#pragma once

// For a library that owns its memory. See docs/backends.md.

#include "opdiff/backend.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

/// Copies a program's inputs out of a `HostBackend`'s buffers, and its results into them. The
/// library never sees opdiff's strides or guards, so a result says "on copies".
class CopyingExecutable : public Executable {
 public:
  /// Why `compile` must decline the program, if it is about views or shared buffers: a pass
  /// would claim what was not tested.
  static std::optional<Declined> refusal(const Program& program);

  /// Throws `Error` for a program that has a `refusal`.
  CopyingExecutable(Program program, std::string library);

  void run(std::span<Buffer* const> buffers) final;
  std::string library() const final { return library_ + ", on copies"; }

 protected:
  const Program& program() const { return program_; }

 private:
  /// The graph's outputs, from its inputs and constants, which are dense.
  virtual std::vector<Tensor> compute(const std::vector<Tensor>& inputs) = 0;

  Program program_;
  std::string library_;
};

}  // namespace opdiff
#pragma GCC visibility pop
