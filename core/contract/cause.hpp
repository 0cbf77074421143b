#pragma once

#include <array>
#include <cstdint>

namespace opdiff {

/// What kind of failure a result is. docs/reference.md says what each means.
enum class Cause : std::uint8_t {
  none,
  beyond_bound,
  crash,
  error,
  imbalance,
  input_changed,
  input_not_copied,
  poison_read,
  runs_differ,
  timeout,
  unwritten_output,
  write_out_of_bounds,
  wrong_indices,
  wrong_special_value
};

inline constexpr std::array cause_names{"",
                                        "beyond the bound",
                                        "crash",
                                        "error",
                                        "gradient does not add up",
                                        "input changed",
                                        "input not copied",
                                        "poison read",
                                        "runs differ",
                                        "timeout",
                                        "unwritten output",
                                        "write out of bounds",
                                        "wrong indices",
                                        "wrong special value"};

inline const char* to_string(Cause cause) { return cause_names[static_cast<std::size_t>(cause)]; }

}  // namespace opdiff
