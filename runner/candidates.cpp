#include "runner/candidates.hpp"

#include <fmt/format.h>

#include <cereal/types/variant.hpp>

#include "runner/archive.hpp"
#include "runner/interrupt.hpp"

namespace opdiff {

// Both ends are the same program, so the format needs no version.

template <class Archive>
void save(Archive& archive, const Tensor& x) {
  archive(x.dtype(), x.shape(), cereal::binary_data(x.storage().data(), x.storage().size()));
}

template <class Archive>
void load(Archive& archive, Tensor& x) {
  DType dtype{};
  Shape shape;
  archive(dtype, shape);
  std::vector<std::byte> bytes(element_count(shape) * size_of(dtype));
  archive(cereal::binary_data(bytes.data(), bytes.size()));
  x = Tensor(dtype, Layout::dense(shape), std::move(bytes));
}

template <class Archive>
void save(Archive& archive, const Attributes& x) {
  archive(x.entries());
}

template <class Archive>
void load(Archive& archive, Attributes& x) {
  Attributes::Map entries;
  archive(entries);
  for (const auto& [name, value] : entries) x = x.with(name, value);
}

template <class Archive>
void serialize(Archive& archive, Placement& x) {
  archive(x.layout.shape, x.layout.strides, x.layout.offset, x.shares, x.remote);
}

template <class Archive>
void serialize(Archive& archive, Draft::Ref& x) {
  archive(x.step, x.index);
}

template <class Archive>
void serialize(Archive& archive, Draft::Input& x) {
  archive(x.name, x.values, x.place, x.constant);
}

template <class Archive>
void serialize(Archive& archive, Draft::Step& x) {
  archive(x.op, x.operands, x.attributes, x.name);
}

template <class Archive>
void serialize(Archive& archive, Draft::Output& x) {
  archive(x.value, x.place);
}

namespace {

std::string bytes_of(const Draft& x) {
  return saved(x.id, x.inputs, x.steps, x.outputs, x.runs, x.threads, x.may_be_partial,
               x.twin_is_resized, x.twin ? bytes_of(*x.twin) : "");
}

Draft draft_from(const std::string& bytes) {
  Draft x;
  std::string twin;
  load_into(bytes, x.id, x.inputs, x.steps, x.outputs, x.runs, x.threads, x.may_be_partial,
            x.twin_is_resized, twin);
  if (!twin.empty()) x.twin = std::make_shared<Draft>(draft_from(twin));
  return x;
}

/// A `Tensor` cannot be made empty, to be loaded into.
using Outputs = std::vector<Draft::Input>;

Handler check_drafts(const Options& options, const Subjects& subjects) {
  return [&](const Job& job, Outbox& outbox) {
    Reference reference(trial_of(draft_from(job.bytes)), options.tolerance);
    for (const std::size_t index : job.backends) {
      Answer answer{!options.reference.empty() && index > 0 && job.backends.front() > 0
                        ? Result{.message = "the reference backend gave no outputs"}
                        : check(reference, subjects.at(index))};
      const std::vector<Tensor>& values = answer.result.values;
      if (!options.reference.empty() && index == 0 && !values.empty())
        reference.follow(values, options.reference);
      Outputs outputs;
      for (const Tensor& tensor : is_failure(answer.result.status) ? values : std::vector<Tensor>{})
        outputs.push_back({"", tensor});
      if (!outbox.send(index, saved(serialised(answer), outputs))) return;
    }
  };
}

const Service draft_service("draft", check_drafts);

}  // namespace

std::vector<std::string> backend_arguments(const Options& options, const std::string& backend) {
  std::vector<std::string> words{"--backends", backend};
  const auto add = [&](const char* option, const std::vector<std::string>& values) {
    for (const std::string& value : values) words.insert(words.end(), {option, value});
  };
  add("--plugin", options.plugins);
  add("--set", options.settings);
  add("--known", options.known_files);
  if (options.no_known) words.emplace_back("--no-known");
  if (options.tolerance) {
    add("--rtol", {fmt::format("{}", options.tolerance->relative)});
    add("--atol", {fmt::format("{}", options.tolerance->absolute)});
  }
  if (!options.reference.empty() && options.reference != backend)
    add("--reference", {options.reference});
  return words;
}

std::optional<Result> run_draft(Workers& workers, const Draft& draft,
                                const std::vector<std::size_t>& backends) {
  const Replies replies =
      workers.ask(draft_service, {.bytes = bytes_of(draft), .backends = backends});
  if (!replies.contains(backends.back())) return std::nullopt;
  const Reply& reply = replies.at(backends.back());
  if (reply.loss) return reply.loss;
  std::string bytes;
  Outputs outputs;
  load_into(reply.bytes, bytes, outputs);
  Answer answer;
  deserialise(bytes, answer);
  for (const Draft::Input& output : outputs) answer.result.values.push_back(output.values);
  return answer.result;
}

CandidateRunner::CandidateRunner(Options options, const std::string& backend)
    : options_(std::move(options)) {
  options_.arguments = backend_arguments(options_, backend);
  options_.arguments.insert(options_.arguments.begin(), "replay");
  options_.jobs = 1;
  options_.in_process = false;
  options_.quiet_workers = true;
}

std::optional<Result> CandidateRunner::run(const Draft& draft, double timeout, bool fresh) {
  if (interruption() != 0) return std::nullopt;
  options_.timeout = timeout;
  try {
    if (fresh) workers_.reset();
    if (!workers_) workers_ = start_workers(options_);
    const std::vector<BackendInfo>& infos = workers_->backends();
    std::vector<std::size_t> backends;
    for (const BackendInfo& info : infos) {
      if (!info.unavailable.empty()) return std::nullopt;
      backends.push_back(backends.size());
    }
    return run_draft(*workers_, draft, backends);
  } catch (const Unavailable&) {
    // A fault may leave a device unusable. What was found must still be reported.
    workers_.reset();
    return std::nullopt;
  }
}

}  // namespace opdiff
