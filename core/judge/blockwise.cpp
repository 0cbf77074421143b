#include "judge/blockwise.hpp"

#include <utility>

#include "judge/comparison.hpp"
#include "platform/own_work.hpp"

namespace opdiff {
namespace {

/// The intervals take 25 bytes for an element, and the noise test about as many.
constexpr double bytes_for_an_element = 32;

Blocks blocks_of(const Evidence& e, const Contract& contract) {
  const auto has_winograd = [](const ContractScope& scope) { return scope.contract.winograd; };
  // Its bound goes with the largest terms in an image's plane.
  const bool keeps_planes = contract.winograd || std::ranges::any_of(contract.scopes, has_winograd);
  return Blocks(e.graph, [&e, keeps_planes](const Graph& graph, const GraphCut& cut) {
    for (std::size_t i = 0; i < e.replaces.size(); ++i) {
      if (e.replaces[i] && cut.axis_of(*e.replaces[i]) != cut.axis_of(graph.outputs()[i]))
        return false;
    }
    for (ValueId id = 0; id < graph.types().size() && keeps_planes; ++id) {
      if (graph.type(id).shape.size() == 4 && cut.axis_of(id) >= 2) return false;
    }
    return true;
  });
}

double bytes_for(const Blocks& blocks) { return bytes_for_an_element * blocks.most_elements(); }

/// Gives the verdicts on the blocks from `first` on, up to one of which `goes_on` says false.
std::vector<Verdict> judge_from(std::size_t first, const Evidence& whole, const Blocks& blocks,
                                const std::function<Verdict(const BlockEvidence&)>& judge_block,
                                const std::function<bool(const Verdict&)>& goes_on) {
  constexpr std::size_t most_at_once = 512;
  std::vector<std::optional<Verdict>> found(std::min(blocks.size() - first, most_at_once));
  OwnWorkState& state = own_work_state();
  state.blocks_done = first;
  state.blocks = blocks.size();
  on_all_cores(found.size(), bytes_for(blocks), [&](std::size_t i) {
    found[i] = judge_block({whole, blocks[first + i]});
    ++state.blocks_done;
    return goes_on(*found[i]);
  });
  state.blocks = 0;
  std::vector<Verdict> verdicts;
  for (std::optional<Verdict>& verdict : found) {
    if (!verdict || !goes_on(verdicts.emplace_back(std::move(*verdict)))) break;
  }
  return verdicts;
}

/// Judges the blocks in order. Where their errors together are too large for the test that each has
/// passed, it starts again with a wider one.
class Sequence {
 public:
  Sequence(const Evidence& whole, const Contract& contract, bool has_issues, const Blocks& blocks)
      : whole_(whole), contract_(contract), has_issues_(has_issues), blocks_(blocks) {}

  Verdict verdict(const BlockJudge& judge_block) {
    const auto count = static_cast<double>(blocks_.size());
    while (next_ < blocks_.size() && !(all_.fault && whole_.stops_at_fault)) {
      const Course course = course_;
      const std::vector<Verdict> verdicts = judge_from(
          next_, whole_, blocks_,
          [&](const BlockEvidence& part) { return judge_block(part.evidence, course, count); },
          [&](const Verdict& verdict) { return after(course, verdict) == course; });
      for (const Verdict& verdict : verdicts) {
        add(verdict);
        if (course_ != course) break;
      }
    }
    return std::move(all_);
  }

 private:
  static Course after(Course course, const Verdict& verdict) {
    if (course.has_failed) return course;
    course.grade = std::max(course.grade, verdict.grade);
    course.has_resolution = course.has_resolution || verdict.noise >= Noise::all;
    course.has_failed = verdict.fault.has_value();
    return course;
  }

  void add(const Verdict& verdict) {
    const bool had_failed = course_.has_failed;
    all_.add_tile(verdict);
    if (!verdict.fault && course_.has_resolution && verdict.noise)
      (verdict.noise >= Noise::all ? needed_all_noise_ : has_quick_tests_) = true;
    course_ = after(course_, verdict);
    ++next_;
    if (!course_.has_failed) pool(verdict);
    if (course_.has_failed && !had_failed)
      course_.noise = needed_all_noise_ ? Noise::all : Noise::late;
  }

  void pool(const Verdict& verdict) {
    pooled_.resize(whole_.outputs.size());
    for (std::size_t o = 0; o < verdict.moments.size(); ++o) pooled_[o].add(verdict.moments[o]);
    // It is looked at after each block, to spare the rest, and most sharply after the last.
    const double tests = next_ == blocks_.size() ? 1 : static_cast<double>(blocks_.size());
    for (std::size_t o = 0; o < pooled_.size(); ++o) {
      const double resolution = all_.powers[o].resolution;
      const std::string why = test_as_a_whole(pooled_[o], tests, o, all_);
      if (has_quick_tests_) all_.powers[o].resolution = resolution;
      if (why.empty()) continue;
      if (widen()) {
        all_ = {};
        pooled_.clear();
        has_quick_tests_ = false;
        next_ = 0;
      } else {
        reject(whole_, o, {.basis = noise_basis(contract_), .as_a_whole = why}, all_);
        course_.has_failed = true;
      }
      return;
    }
  }

  /// False if the test was the widest.
  bool widen() {
    const std::vector<Grade> grades = overview_of(whole_.graph, contract_).grades;
    const auto wider = std::ranges::upper_bound(grades, course_.grade);
    if (course_.noise == Noise::drifting)
      return has_issues_ && !std::exchange(course_.needs_issues, true);
    if (course_.noise == Noise::late) {
      course_.noise = Noise::all;
    } else if (wider != grades.end()) {
      course_.grade = *wider;
    } else {
      course_.noise = Noise::drifting;
    }
    course_.is_forced = true;
    return true;
  }

  const Evidence& whole_;
  const Contract& contract_;
  bool has_issues_;
  const Blocks& blocks_;
  Course course_;
  std::size_t next_ = 0;
  Verdict all_;
  std::vector<Moments> pooled_;
  bool needed_all_noise_ = false;
  bool has_quick_tests_ = false;  ///< among those that are pooled
};

}  // namespace

BlockEvidence::BlockEvidence(const Evidence& whole, GraphBlock part)
    : block(std::move(part)),
      inputs(block.share_of(whole.inputs)),
      evidence{block.graph,
               inputs,
               outputs,
               whole.replaces,
               {},
               whole.with_statistics,
               whole.with_maps,
               whole.was_poisoned,
               whole.output_names} {
  for (std::size_t i = 0; i < whole.outputs.size(); ++i) {
    const ValueId id = block.graph.outputs()[i];
    outputs.push_back(block.share_of(whole.outputs[i], id));
    Shape& origin = evidence.positions.emplace_back(whole.position_of(i)).origin;
    std::ranges::transform(origin, block.origins[id], origin.begin(), std::plus());
  }
}

Verdict judge_each_block(
    const Evidence& whole, const Contract& contract,
    const std::function<Verdict(const Evidence&, const GraphBlock&)>& judge_block) {
  const Blocks blocks = blocks_of(whole, contract);
  return as_own_work(bytes_for(blocks), [&] {
    if (blocks.size() == 1) return judge_block(whole, blocks[0]);
    const auto judge_part = [&](const BlockEvidence& part) {
      return judge_block(part.evidence, part.block);
    };
    Verdict all;
    for (std::size_t next = 0; next < blocks.size();) {
      for (const Verdict& verdict :
           judge_from(next, whole, blocks, judge_part, [](const Verdict&) { return true; })) {
        all.add_tile(verdict);
        ++next;
      }
    }
    return all;
  });
}

Verdict judge_in_course(const Evidence& whole, const Contract& contract, bool has_issues,
                        const BlockJudge& judge_block) {
  const Blocks blocks = blocks_of(whole, contract);
  return as_own_work(bytes_for(blocks), [&] {
    return blocks.size() == 1 ? judge_block(whole, {}, 1)
                              : Sequence(whole, contract, has_issues, blocks).verdict(judge_block);
  });
}

}  // namespace opdiff
