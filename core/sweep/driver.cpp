#include "sweep/driver.hpp"

#include <cstring>
#include <utility>

#include "graph/rebuild.hpp"
#include "oracle/oracle.hpp"

namespace opdiff {
namespace {

constexpr std::size_t piece_bytes = 8192;

}  // namespace

Driver::Driver(const Space& space, const TestedBackend& tested)
    : space_(space),
      backend_(*tested.backend),
      in_pieces_(dynamic_cast<HostBackend*>(tested.backend) != nullptr) {
  const Trial trial = plain_trial(space.id(), space.graph(chunk), Fill::ones);
  RoutePlan plan(trial, tested);
  route_ = plan.route;
  auto nodes = plan.whole ? std::nullopt : plan.compile_nodes();
  if (!plan.whole && !nodes) {
    declined_ = plan.declined;
    return;
  }

  const Graph& graph = plan.placed.graph;
  const Trial held = plain_trial({}, nodes ? with_every_value(graph) : graph, Fill::ones);
  program_ = program_of(place(held, held.graph), tested.description.device);
  output_ = held.graph.outputs().back();
  std::vector<Source> sources;
  for (ValueId id = 0; id < held.inputs.size(); ++id)
    sources.emplace_back(
        [values = inputs_.emplace_back(input_of(held, id))](const Tile&) { return values; });
  memory_.emplace(backend_, program_, whole_, std::vector<bool>(sources.size()), 0).load(sources);

  const std::vector<Buffer*> all(memory_->buffers().begin(), memory_->buffers().end());
  if (plan.whole) stages_.emplace_back(std::move(*plan.whole), all);
  for (std::size_t n = 0; nodes && n < nodes->size(); ++n) {
    std::vector<Buffer*> own;
    for (const auto& ids : {graph.nodes()[n].inputs, graph.nodes()[n].outputs}) {
      for (const ValueId id : ids) {
        if (std::ranges::count(own, all[id]) == 0) own.push_back(all[id]);
      }
    }
    stages_.emplace_back(std::move((*nodes)[n]), own);
  }
  note_issues(trial.graph, tested);
  scratch_.resize(in_pieces_ ? piece_bytes : chunk * size_of_value(0));
  results_.resize(result_bytes() + (widest_vector * sizeof(double)));
  poison_ = repeated(filler(held.graph.type(output_).dtype, Filler::output_poison),
                     in_pieces_ ? piece_bytes : result_bytes());
}

void Driver::note_issues(const Graph& graph, const TestedBackend& tested) {
  const auto add = [&](const KnownIssue* issue) {
    if (std::ranges::count(issues_, issue) == 0) issues_.push_back(issue);
  };
  for (const auto& stage : stages_) std::ranges::for_each(stage.first.issues, add);
  for (const KnownIssue& issue : tested.known) {
    const auto is_about = [&](const Allowance& allowance) {
      if (!issue.patterns.empty())
        return allowance.op == space_.name() && allowance.dtypes[0] == space_.dtype();
      return !issue.call && std::ranges::any_of(graph.nodes(), [&](const Node& node) {
        return concerns(allowance, graph, node);
      });
    };
    if (std::ranges::any_of(issue.allowances, is_about)) add(&issue);
  }
}

void Driver::run(std::uint64_t first) {
  first_ = first;
  has_results_ = false;
  for (ValueId id = 0; id < space_.operands(); ++id) {
    Buffer& to = *memory_->buffers()[id];
    const std::size_t size = size_of_value(id);
    for (std::size_t done = 0; done < chunk * size; done += scratch_.size()) {
      space_.write(first + (done / size), id, scratch_);
      backend_.write(to, (guard_elements * size) + done, scratch_);
    }
  }
  // The last chunk's results may well be right for this one too.
  write_repeated(backend_, result_buffer(), start_of(output_), result_bytes(), poison_);
  for (const auto& [stage, buffers] : stages_) stage.executable->run(buffers);
}

std::span<const std::byte> Driver::results() {
  const std::span bytes = std::span(results_).first(result_bytes());
  if (!std::exchange(has_results_, true)) backend_.read(result_buffer(), start_of(output_), bytes);
  return bytes;
}

bool Driver::results_are_alike(std::uint64_t& result) {
  const std::size_t size = size_of_value(output_);
  std::span<const std::byte> part = std::span(results_).first(piece_bytes);
  if (in_pieces_) backend_.read(result_buffer(), start_of(output_), {results_.data(), piece_bytes});
  if (!in_pieces_) part = results();
  std::memcpy(&result, part.data(), size);
  return std::memcmp(part.data(), &part[size], part.size() - size) == 0 &&
         (!in_pieces_ ||
          holds_repeated(backend_, result_buffer(), start_of(output_), result_bytes(), part));
}

bool Driver::results_are_inputs() {
  const std::span<const std::byte> found = results();
  for (std::size_t done = 0; done < found.size(); done += scratch_.size()) {
    space_.write(first_ + (done / size_of_value(0)), 0, scratch_);
    if (std::memcmp(&found[done], scratch_.data(), scratch_.size()) != 0) return false;
  }
  return true;
}

std::optional<Fault> Driver::check_memory() {
  for (ValueId id = 0; id < space_.operands(); ++id) {
    std::vector<std::byte> given(chunk * size_of_value(id));
    space_.write(first_, id, given);
    inputs_[id] = {inputs_[id].dtype(), inputs_[id].layout(), std::move(given)};
  }
  std::optional<Fault> fault;
  memory_->outputs({}, fault);
  memory_->check_inputs({}, inputs_, fault);
  return fault;
}

std::set<std::string> Driver::libraries() const {
  std::set<std::string> names;
  for (const auto& stage : stages_) names.insert(stage.first.executable->library());
  names.erase("");
  return names;
}

}  // namespace opdiff
