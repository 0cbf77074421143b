#include "runner/messages.hpp"

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

namespace opdiff {

// Both ends are the same program, so the format needs no version.

template <class Archive>
void serialize(Archive& archive, BackendInfo& x) {
  archive(x.name, x.unavailable, x.version, x.isa, x.device, x.contract, x.known);
}

template <class Archive>
void serialize(Archive& archive, Distribution& x) {
  archive(x.min, x.max, x.bins);
}

template <class Archive>
void serialize(Archive& archive, Statistics& x) {
  Worst& worst = x.worst;
  archive(x.count, x.rejected, x.errors, worst.index, worst.inputs, worst.got, worst.ratio,
          worst.want.value, worst.want.low, worst.want.high, worst.want.may_be_nan);
}

template <class Archive>
void serialize(Archive& archive, Distance& x) {
  archive(x.absolute, x.ulp, x.special);
}

template <class Archive>
void serialize(Archive& archive, Result& x) {
  archive(x.status, x.route, x.worst_ratio, x.cause, x.op, x.message, x.libraries, x.crossed,
          x.outputs, x.control, x.known, x.reached, x.artifacts);
}

namespace {

template <class... Fields>
std::string saved(const Fields&... fields) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(fields...);
  return stream.str();
}

template <class... Fields>
void load_into(const std::string& bytes, Fields&... fields) {
  std::istringstream stream(bytes);
  cereal::BinaryInputArchive{stream}(fields...);
}

}  // namespace

std::string serialised(const Hello& x) { return saved(x.error, x.backends); }
std::string serialised(const Job& x) { return saved(x.case_index, x.trial_index, x.backends); }
std::string serialised(const Answer& x) { return saved(x.result, x.distances, x.worker_spent); }
void deserialise(const std::string& bytes, Hello& x) { load_into(bytes, x.error, x.backends); }
void deserialise(const std::string& bytes, Job& x) {
  load_into(bytes, x.case_index, x.trial_index, x.backends);
}
void deserialise(const std::string& bytes, Answer& x) {
  load_into(bytes, x.result, x.distances, x.worker_spent);
}

}  // namespace opdiff
