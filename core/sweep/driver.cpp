#include "sweep/driver.hpp"

#include <cstring>
#include <utility>

#include "check/poison.hpp"
#include "oracle/oracle.hpp"

namespace opdiff {
namespace {

constexpr std::size_t piece_bytes = 8192;

void add_once(std::vector<const KnownIssue*>& issues, const KnownIssue* issue) {
  if (std::ranges::count(issues, issue) == 0) issues.push_back(issue);
}

}  // namespace

Driver::Driver(const Space& space, const Subject& subject)
    : space_(space),
      subject_(subject),
      backend_(*subject.backend),
      in_pieces_(dynamic_cast<HostBackend*>(subject.backend) != nullptr) {
  const Trial trial = plain_trial(space.id(), space.graph(chunk), Fill::zeros);
  if (!compile(place(trial, trial.graph), false)) {
    const std::optional<Graph> lowered = lower(trial, backend_, subject.description.device);
    if (lowered) route_ = Route::lowered;
    const Placed placed = place(trial, lowered.value_or(trial.graph));
    if (!(lowered && compile(placed, false)) && !compile(placed, true)) return;
  }
  declined_.clear();
  for (const KnownIssue& issue : subject.known) {
    const auto is_about = [&](const Allowance& allowance) {
      if (!issue.patterns.empty())
        return allowance.op == space.name() && allowance.dtypes[0] == space.dtype();
      return !issue.call && std::ranges::any_of(trial.graph.nodes(), [&](const Node& node) {
        return concerns(allowance, trial.graph, node);
      });
    };
    if (std::ranges::any_of(issue.allowances, is_about)) add_once(issues_, &issue);
  }
  const ValueId output = graph_.outputs()[0];
  scratch_.resize(in_pieces_ ? piece_bytes : bytes_of(0));
  results_.resize(bytes_of(output) + (widest_vector * sizeof(double)));
  poison_ = repeated(filler(graph_.type(output).dtype, Filler::output_poison),
                     in_pieces_ ? piece_bytes : bytes_of(output));
}

bool Driver::compile(const Placed& placed, bool by_nodes) {
  graph_ = placed.graph;
  stages_.clear();
  buffers_.clear();
  issues_.clear();
  const int device = subject_.description.device;
  if (!by_nodes) {
    std::vector<ValueId> values;
    for (ValueId id = 0; id < graph_.inputs().size(); ++id) values.push_back(id);
    values.push_back(graph_.outputs()[0]);
    return compile(program_of(placed, device), values);
  }
  return std::ranges::all_of(graph_.nodes(), [&](const Node& node) {
    std::vector<ValueId> values = node.inputs;
    values.insert(values.end(), node.outputs.begin(), node.outputs.end());
    return compile(program_of(placed, node, device), values);
  });
}

/// `values` are the program's inputs and then its outputs.
bool Driver::compile(const Program& program, std::vector<ValueId> values) {
  Compiled compiled = backend_.compile(program);
  if (const auto* refusal = std::get_if<Declined>(&compiled)) {
    declined_ = refusal->reason;
    return false;
  }
  Stage& stage = stages_.emplace_back(Stage{std::move(std::get<0>(compiled)), {}});
  for (const KnownIssue* issue : issues_about(subject_.known, program, *stage.executable)) {
    add_once(issues_, issue);
    if (std::ranges::count(issue->causes, "crash") == 0) continue;
    declined_ = "the known issue '" + issue->name + "' says that it would crash";
    return false;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t inputs = program.inputs.size();
    const std::size_t place = (i < inputs ? program.inputs[i] : program.outputs[i - inputs]).buffer;
    if (place == stage.buffers.size()) stage.buffers.push_back(&buffer(values[i]));
  }
  return true;
}

std::size_t Driver::bytes_of(ValueId id) const {
  return element_count(graph_.type(id).shape) * size_of_value(id);
}

Buffer& Driver::buffer(ValueId id) {
  std::unique_ptr<Buffer>& made = buffers_[id];
  if (made) return *made;
  const Type& type = graph_.type(id);
  const std::size_t bytes = bytes_of(id) + (2 * start_of(id));
  made = backend_.allocate(subject_.description.device, bytes);
  backend_.write(*made, 0, repeated(filler(type.dtype, Filler::output_poison), bytes));
  if (id >= space_.operands() && id < graph_.inputs().size()) {
    const std::optional<Tensor>& constant = graph_.inputs()[id].constant;
    const Tensor values = constant ? Tensor(type.dtype, type.shape, constant->values())
                                   : Fill::ones.generate(type.dtype, type.shape, 0);
    backend_.write(*made, start_of(id), values.storage());
  }
  return *made;
}

void Driver::run(std::uint64_t first) {
  first_ = first;
  has_results_ = false;
  for (ValueId id = 0; id < space_.operands(); ++id) {
    Buffer& to = buffer(id);
    const std::size_t size = size_of_value(id);
    for (std::size_t done = 0; done < chunk * size; done += scratch_.size()) {
      space_.write(first + (done / size), id, scratch_);
      backend_.write(to, (guard_elements * size) + done, scratch_);
    }
  }
  // The last chunk's results may well be right for this one too.
  const ValueId output = graph_.outputs()[0];
  write_repeated(backend_, buffer(output), start_of(output), bytes_of(output), poison_);
  for (const Stage& stage : stages_) stage.executable->run(stage.buffers);
}

std::span<const std::byte> Driver::results() {
  const ValueId output = graph_.outputs()[0];
  const std::span bytes = std::span(results_).first(bytes_of(output));
  if (!std::exchange(has_results_, true)) backend_.read(buffer(output), start_of(output), bytes);
  return bytes;
}

bool Driver::results_are_alike(std::uint64_t& result) {
  const ValueId output = graph_.outputs()[0];
  const std::size_t size = size_of_value(output);
  std::span<const std::byte> part = std::span(results_).first(piece_bytes);
  if (in_pieces_) backend_.read(buffer(output), start_of(output), {results_.data(), piece_bytes});
  if (!in_pieces_) part = results();
  std::memcpy(&result, part.data(), size);
  return std::memcmp(part.data(), &part[size], part.size() - size) == 0 &&
         (!in_pieces_ ||
          holds_repeated(backend_, buffer(output), start_of(output), bytes_of(output), part));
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
  for (const auto& [id, memory] : buffers_) {
    const auto poison = filler(graph_.type(id).dtype, Filler::output_poison);
    for (const std::size_t guard : {std::size_t{0}, start_of(id) + bytes_of(id)}) {
      if (!holds_repeated(backend_, *memory, guard, start_of(id), poison))
        return Fault{"write out of bounds", "Something was written before or after a tensor."};
    }
    if (id >= space_.operands()) continue;
    std::vector<std::byte> given(bytes_of(id));
    space_.write(first_, id, given);
    if (!holds_repeated(backend_, *memory, start_of(id), given.size(), given))
      return Fault{"input changed", "After the run, an input does not hold what it was given."};
  }
  return std::nullopt;
}

std::set<std::string> Driver::libraries() const {
  std::set<std::string> names;
  for (const Stage& stage : stages_) names.insert(stage.executable->library());
  names.erase("");
  return names;
}

}  // namespace opdiff
