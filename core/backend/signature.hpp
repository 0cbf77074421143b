#pragma once

// A program in words, for messages and for the patterns of known issues.

#include "opdiff/backend.hpp"

namespace opdiff {

/// One line that names a program's ops, attributes, dtypes, shapes and strides, such as
/// "add f32[2x3]{1,2}:order10 f32[]{}:dense -> f32[2x3]{4,1}:gapped by oneDNN ref:any".
std::string signature_of(const Program& program, const Executable& executable);
/// The parts of a signature: one op with its attributes, and all the tensors.
std::string op_text(const std::string& name, const Attributes& attributes);
std::string tensors_text(const Program& program);
/// Of the tensors of a signature, in its order.
std::vector<Layout> layouts_of(const Program& program);

/// While one lives, the signature of a call stands in memory that outlasts a crash.
class CallInProgress {
 public:
  static constexpr std::size_t room = 2048;
  /// Gives this process `room` bytes for that. Without them, nothing is noted.
  static void note_in(char* memory);

  /// With no executable, the program is being compiled.
  explicit CallInProgress(const Program& program, const Executable* executable = nullptr);
  CallInProgress(const CallInProgress&) = delete;
  CallInProgress& operator=(const CallInProgress&) = delete;
  ~CallInProgress();
};

}  // namespace opdiff
