#include "sweep/sweep.hpp"

#include <cstring>
#include <ranges>
#include <utility>

#include "judge/blindness.hpp"
#include "judge/message.hpp"
#include "sweep/driver.hpp"
#include "sweep/expectation.hpp"
#include "tensor/poison.hpp"

namespace opdiff {
namespace {

/// The oracle takes this many inputs at a time, which stay in the cache.
constexpr std::size_t block_size = 4096;

using Places = std::vector<std::uint32_t>;

/// One backend's part in a sweep.
class Judge {
 public:
  Judge(const Space& space, const TestedBackend& tested)
      : space_(space), tested_(tested), contract_(tested.description.contract) {}

  /// Does `work` unless the backend is out, which an exception then puts it.
  template <class Work>
  void attempt(Work work) {
    try {
      if (!findings.ended) work();
    } catch (const CostlyPattern&) {
      throw;
    } catch (const std::exception& error) {
      findings.ended = failure_of(fault_of(error));
    }
  }

  void start() {
    tested_.backend->set_threads(1);
    const Driver& made = driver.emplace(space_, tested_);
    if (!made.declined().empty()) findings.ended = {.message = made.declined()};
    findings.route = made.route();
    findings.libraries = made.libraries();
    for (const KnownIssue* issue : made.issues()) {
      if (issue->causes.empty()) (issue->patterns.empty() ? wider_ : by_pattern_).push_back(issue);
      if (is_covered(*issue)) findings.reached.insert(issue->name);
    }
  }

  void finish() {
    const std::optional<Fault> fault = driver->check_memory();
    if (fault && !excuses(fault->cause)) findings.ended = failure_of(*fault);
  }

  /// Where a monotone primitive is flat or the identity, a chunk's largest error is at an end.
  bool clears_by_its_ends(Patterns chunk, Expectation& ends) {
    if (contract_.keeps_nan_payload) return false;
    std::uint64_t result = 0;
    const bool is_flat = driver->results_are_alike(result);
    if (!is_flat && !driver->results_are_inputs()) return false;
    ends.move_to(std::array{chunk.first, chunk.last});
    const std::array<std::uint32_t, 2 * widest_vector> results{
        static_cast<std::uint32_t>(is_flat ? result : chunk.first),
        static_cast<std::uint32_t>(is_flat ? result : chunk.last)};
    for (std::size_t end = 0; end < 2; ++end) {
      const double got = std::bit_cast<float>(results[end]);
      const double value = ends.ranges(contract_).elements[end].value;
      // What rounds to one number at both ends does so throughout. And each of these primitives
      // that leaves both ends as they are, even in f64, leaves all between them.
      const double right = is_flat ? format_of(DType::f32).round(value) : value;
      if (std::isnan(got)
              ? !is_flat || !std::isnan(right)
              : std::bit_cast<std::uint64_t>(got) != std::bit_cast<std::uint64_t>(right))
        return false;
    }
    Measured measured;
    measure(block_of(ends, reinterpret_cast<const std::byte*>(results.data())), 0, 2, measured);
    if (!measured.rejected.empty()) return false;
    measured.histogram = {Driver::chunk};
    add(measured, measured.max_at == 0 ? chunk.first : chunk.last, Driver::chunk);
    return true;
  }

  /// Judges `inputs`, which lie in the block that starts at `start`.
  void judge(Patterns inputs, std::uint64_t start, Expectation& expected) {
    const std::size_t size = size_of(expected.dtype());
    Block block = block_of(expected, &driver->results()[start % Driver::chunk * size]);
    block.may_echo_poison = [this, start](std::size_t i) { return has_poison_payload(start + i); };
    Places rejected;
    for (std::uint64_t first = inputs.first;;) {
      const std::uint64_t last = std::min(space_.binade(first).last, inputs.last);
      const double so_far = findings.binade(space_.binade(first).first).ulps;
      Measured measured{
          .worst_ratio = findings.worst_ratio, .max_ulp = so_far, .rejected = std::move(rejected)};
      measure(block, first - start, last - start + 1, measured);
      add(measured, measured.max_ulp > so_far ? start + measured.max_at : last, last - first + 1);
      rejected = std::move(measured.rejected);
      if (last == inputs.last) break;
      first = last + 1;
    }
    note_power(block, inputs.first - start, inputs.last - start + 1);
    Places payloads;
    if (contract_.keeps_nan_payload) payloads = lost_payloads(inputs, start, block);
    if (rejected.empty() && payloads.empty()) return;
    const std::size_t beyond = rejected.size() + payloads.size();
    excuse_by_allowances(rejected, block, expected);
    rejected.insert(rejected.end(), payloads.begin(), payloads.end());
    if (!payloads.empty()) std::ranges::sort(rejected);
    const std::uint64_t before = findings.rejected;
    const Ranges& plain = expected.ranges(contract_);
    for (const std::uint32_t i : rejected)
      reject(start + i, block.got + (i * size), plain.elements[i], block.dtype);
    findings.excused += beyond - (findings.rejected - before);
  }

  SweepFindings findings;
  std::optional<Driver> driver;

 private:
  Block block_of(Expectation& expected, const std::byte* got) const {
    Block block{expected.ranges(contract_).elements.planes(), expected.dtype(), got};
    if (!contract_.flushes_subnormals) return block;
    block.flushed_below = format_of(compute_type(space_.dtype())).least_normal;
    block.operands = expected.unusual_operands();
    return block;
  }

  void add(const Measured& measured, std::uint64_t peak, std::uint64_t count) {
    findings.values += count;
    findings.worst_ratio = std::max(findings.worst_ratio, measured.worst_ratio);
    findings.peak.merge({measured.max_ulp, peak});
    double& largest = findings.binade(space_.binade(peak).first).ulps;
    largest = std::max(largest, measured.max_ulp);
    for (int bin = 0; bin < std::ssize(measured.histogram); ++bin) {
      if (measured.histogram[bin] == 0) continue;
      const bool is_last = bin + 1 == std::ssize(measured.histogram);
      findings.histogram[is_last ? infinity : std::ldexp(0.5, bin)] += measured.histogram[bin];
    }
  }

  /// A sweep's row is its whole range, so only a result that the contract leaves free is blind.
  /// The contract does so for whole stretches of inputs.
  void note_power(const Block& block, std::size_t first, std::size_t end) {
    const Format& format = format_of(block.dtype);
    Power& power = findings.power;
    power.resolution = std::min(power.resolution, resolution_of(block.want.get(first), format));
    const auto is_free = [&](std::size_t i) {
      return block.want.low[i] == -infinity && block.want.high[i] == infinity;
    };
    if (!is_free(first) && !is_free(end - 1)) return;
    for (std::size_t i = first; i < end; ++i) {
      const double value = block.want.value[i];
      const double got = decode(block.dtype, block.got + (i * format.bytes));
      power.blind += is_free(i) && !is_right(value, got, format) ? 1 : 0;
    }
  }

  bool has_poison_payload(std::uint64_t input) const {
    const Format& format = format_of(space_.dtype());
    std::uint64_t poison = 0;
    std::memcpy(&poison, filler(space_.dtype(), Filler::output_poison).data(), format.bytes);
    const std::uint64_t sign_and_quiet =
        (1ULL << ((8 * format.bytes) - 1)) | (1ULL << (format.precision - 2));
    const auto matches = [&](std::size_t operand) {
      return ((space_.bits(input, operand) ^ poison) & ~sign_and_quiet) == 0;
    };
    return matches(0) || matches(space_.operands() - 1);
  }

  /// The NaN results of NaN inputs whose payload, below the quiet bit, is another.
  Places lost_payloads(Patterns inputs, std::uint64_t start, const Block& block) const {
    Places lost;
    const Format& format = format_of(block.dtype);
    if (space_.operands() > 1 || block.dtype != space_.dtype()) return lost;
    const std::uint64_t payload = (1ULL << (format.precision - 2)) - 1;
    for (std::size_t i = inputs.first - start; i <= inputs.last - start; ++i) {
      const std::byte* got = block.got + (i * format.bytes);
      if (!std::isnan(block.want.value[i]) || !std::isnan(decode(block.dtype, got)) ||
          !std::isnan(space_.value(start + i, 0)) || is_output_poison(block.dtype, got)) {
        continue;
      }
      std::uint64_t bits = 0;
      std::memcpy(&bits, got, format.bytes);
      if (((bits ^ space_.bits(start + i, 0)) & payload) != 0) lost.push_back(i);
    }
    return lost;
  }

  /// Those of `places` that are still rejected with these issues' allowances.
  Places left_by(const Issues& issues, const Places& places, Block block,
                 Expectation& expected) const {
    if (issues.empty()) return places;
    const Ranges wider = expected.ranges(contract_, issues);
    block.want = wider.elements.planes();
    Measured measured{.worst_ratio = infinity, .max_ulp = infinity};
    measure(block, places.front(), places.back() + 1, measured);
    return std::move(measured.rejected);
  }

  /// An issue is needed only if the others cannot do without it.
  void excuse_by_allowances(Places& rejected, const Block& block, Expectation& expected) {
    if (rejected.empty() || wider_.empty()) return;
    const auto is_needed = [&](const KnownIssue* issue) {
      return findings.needed.contains(issue->name);
    };
    Issues used;
    std::ranges::copy_if(wider_, std::back_inserter(used), is_needed);
    rejected = left_by(used, rejected, block, expected);
    if (rejected.empty() || used.size() == wider_.size()) return;
    Places left = left_by(wider_, rejected, block, expected);
    if (left.size() == rejected.size()) return;
    used = wider_;
    for (const KnownIssue* issue : std::views::reverse(wider_)) {
      if (is_needed(issue)) continue;
      Issues fewer = used;
      std::erase(fewer, issue);
      if (left_by(fewer, rejected, block, expected).size() == left.size()) used = std::move(fewer);
    }
    for (const KnownIssue* issue : used) findings.needed.insert(issue->name);
    rejected = std::move(left);
  }

  /// Whether an entry expects failures of this kind.
  bool excuses(Cause cause) {
    return std::ranges::any_of(driver->issues(), [&](const KnownIssue* issue) {
      return issue->causes.contains(cause) && (findings.needed.insert(issue->name), true);
    });
  }

  void reject(std::uint64_t input, const std::byte* result, const Range& want, DType dtype) {
    const double got = decode(dtype, result);
    const bool unwritten = !is_tiny(dtype) && is_output_poison(dtype, result);
    const double excess = std::max(got - want.high, want.low - got);
    const bool special = !(excess > 0 && excess < infinity && std::isfinite(want.value));
    const Cause cause = cause_of(got, want, unwritten);
    for (const KnownIssue* issue : unwritten ? Issues{} : by_pattern_) {
      if (issue->has_pattern(space_.pattern(input)))
        return void(findings.needed.insert(issue->name));
    }
    if (excuses(cause)) return;
    const Stretch one{{input, input},
                      special ? infinity : excess / format_of(compute_type(dtype)).ulp(want.value),
                      special ? 0 : excess};
    if (findings.rejected++ == 0) findings.first = {input, got, want, cause};
    const std::uint64_t binade = space_.binade(input).first;
    findings.spans.try_emplace(findings.spans.end(), binade, one)->second.merge(one);
    std::vector<Stretch>& ranges = findings.ranges;
    if (!ranges.empty() && ranges.back().inputs.last + 1 == input) return ranges.back().merge(one);
    if (ranges.size() < SweepFindings::ranges_kept) ranges.push_back(one);
  }

  /// Whether the sweep has all the inputs that the entry is about, and so can tell if it is needed.
  bool is_covered(const KnownIssue& issue) const {
    // One that names no dtype is about f32 at least, and only the op's own sweep has its inputs.
    const auto names_op = [&](const Allowance& a) { return a.op == space_.name(); };
    if (std::ranges::none_of(issue.allowances, names_op) ||
        (issue.allowances[0].dtypes.empty() && space_.dtype() != DType::f32)) {
      return false;
    }
    if (space_.is_whole()) return !space_.is_sample();
    const auto [first, last] = space_.numbers();
    if (!issue.patterns.empty()) {
      return std::ranges::all_of(
          issue.patterns, [&](const Patterns& p) { return first <= p.first && p.last <= last; });
    }
    const std::optional<Allowance::Interval>& interval = issue.allowances[0].input;
    const double a = space_.value(first, 0);
    const double b = space_.value(last, 0);
    return interval && space_.operands() == 1 && std::signbit(a) == std::signbit(b) &&
           std::min(a, b) <= interval->low && interval->high <= std::max(a, b);
  }

  const Space& space_;
  const TestedBackend& tested_;
  const Contract& contract_;
  Issues wider_;
  Issues by_pattern_;
};

/// Calls `visit(part, start)` for each stretch of `size` inputs, from a multiple of that on.
template <class Visit>
void in_steps(Patterns inputs, std::uint64_t size, Visit visit) {
  for (std::uint64_t start = inputs.first / size * size;; start += size) {
    const std::uint64_t last = std::min(start + (size - 1), inputs.last);
    visit(Patterns{std::max(start, inputs.first), last}, start);
    if (last == inputs.last) return;
  }
}

}  // namespace

std::vector<SweepFindings> sweep(const Space& space, Patterns inputs,
                                 const std::vector<const TestedBackend*>& backends,
                                 const std::function<void(std::size_t)>& turn_to) {
  std::list<Judge> judges;
  for (const TestedBackend* tested : backends) judges.emplace_back(space, *tested);
  std::size_t current = backends.size();
  const auto each = [&](auto work) {
    std::size_t index = 0;
    for (auto judge = judges.begin(); judge != judges.end(); ++judge, ++index) {
      judge->attempt([&] {
        if (turn_to && std::exchange(current, index) != index) turn_to(index);
        work(*judge);
      });
    }
  };
  each([](Judge& judge) { judge.start(); });
  Expectation expected(space, block_size);
  Expectation ends(space, 2);
  const bool is_monotone = space.is_monotone();
  in_steps(inputs, Driver::chunk, [&](Patterns chunk, std::uint64_t first) {
    const bool is_whole = chunk.last - chunk.first + 1 == Driver::chunk;
    std::vector<Judge*> open;
    each([&](Judge& judge) {
      judge.driver->run(first);
      if (is_monotone && is_whole && judge.clears_by_its_ends(chunk, ends)) return;
      judge.driver->results();
      open.push_back(&judge);
    });
    if (open.empty()) return;
    in_steps(chunk, block_size, [&](Patterns block, std::uint64_t start) {
      expected.move_to(start);
      for (Judge* judge : open) judge->judge(block, start, expected);
    });
  });
  each([](Judge& judge) { judge.finish(); });
  for (const TestedBackend* tested : backends) tested->backend->set_threads(0);
  std::vector<SweepFindings> all;
  for (Judge& judge : judges) all.push_back(std::move(judge.findings));
  return all;
}

Result sweep(const Space& space, const TestedBackend& tested) {
  return result_of(sweep(space, space.numbers(), {&tested})[0], space,
                   tested.description.contract.name);
}

}  // namespace opdiff
