// Outputs that Python computed go to the judge, and records come back.

#include <sstream>

#include "api/checking.hpp"
#include "judge/external.hpp"
#include "platform/system.hpp"
#include "python/core/bindings.hpp"
#include "report/files/report.hpp"
#include "report/text.hpp"

namespace opdiff {
namespace {

using Names = std::vector<std::string>;

/// What a report calls whatever computed the outputs.
constexpr const char* kernel = "python";

/// A graph on one set of inputs. With `keeps`, the oracle's work serves every output that is
/// judged.
class Specification {
 public:
  Specification(const Graph& graph, const std::map<std::string, Tensor>& inputs, Names output_names,
                Names node_names, Contract contract, bool keeps)
      : blank_{graph,
               inputs_by_name(graph, inputs),
               {},
               std::move(output_names),
               std::move(node_names)},
        contract_(std::move(contract)) {
    if (keeps) blank_.kept = std::make_shared<Expectations>(graph, blank_.inputs);
  }

  Record judge(std::vector<Tensor> outputs, const std::string& id, bool with_statistics) const {
    std::vector<ExternalOutputs> all{blank_};
    all[0].outputs = std::move(outputs);
    Record record{judge_external(all, contract_, {}, with_statistics), id, kernel};
    record.message.insert(0, basis_text(record, contract_));
    if (record.message.ends_with('\n')) record.message.pop_back();
    return record;
  }

 private:
  ExternalOutputs blank_;
  Contract contract_;
};

Record record_of(const std::string& id, const std::string& status, const std::string& message) {
  const auto parsed = parse_name<Status>("status", status, status_names);
  return {{.status = parsed,
           .cause = is_failure(parsed) ? Cause::error : Cause::none,
           .message = message},
          id,
          kernel};
}

std::string summary_of(const std::vector<Record>& records, std::uint64_t seed) {
  CheckResult result{.seed = seed};
  for (const Record& record : records) {
    result.trials.push_back(plain_result(record.id, "", record));
    result.trials.back().message = details_of(record);
  }
  return (std::ostringstream() << result).str();
}

void write_html(const std::string& path, const std::vector<Record>& records, std::uint64_t seed) {
  Report report({.paths = {{"html", path}}});
  report.start({.version = version(), .seed = seed});
  report.head.backends.push_back({{.name = kernel}});
  for (std::int64_t place = 0; place < std::ssize(records); ++place) {
    Records one{{0, records[place]}};
    one[0].backend = kernel;
    report.head.count(one);
    report.add(place, one);
  }
  report.write();
}

}  // namespace

void bind_verdicts(nb::module_& module) {
  const nb::class_<Contract> contract(module, "Contract");
  module.def("contract_named", [](const std::string& words) {
    Pool pool;
    return chosen_contract(words, {}, pool);
  });

  nb::class_<HeatMap>(module, "HeatMap")
      .def_ro("output", &HeatMap::output)
      .def_ro("shape", &HeatMap::shape)
      .def_ro("cells", &HeatMap::cells);

  nb::class_<Record>(module, "Record")
      .def_prop_ro("id", [](const Record& r) { return r.id.text(); })
      .def_prop_ro("status", [](const Record& r) { return to_string(r.status); })
      .def_prop_ro("cause", [](const Record& r) { return to_string(r.cause); })
      .def_prop_ro("worst_ratio", [](const Record& r) { return r.worst_ratio; })
      .def_prop_ro("blind", [](const Record& r) { return r.blind; })
      .def_prop_ro("resolution", [](const Record& r) { return r.resolution; })
      .def_prop_ro("maps", [](const Record& r) { return r.maps; })
      .def_prop_rw(
          "message", [](const Record& r) { return r.message; },
          [](Record& r, std::string text) { r.message = std::move(text); })
      .def_rw("again", &Record::again)
      .def("__str__",
           [](const Record& r) { return result_text(r.status, r.id, "", details_of(r)); });
  module.def("record", record_of);
  module.def("summary", summary_of);
  module.def("write_html", write_html);

  nb::class_<Specification>(module, "Specification")
      .def(nb::init<const Graph&, const std::map<std::string, Tensor>&, Names, Names, Contract,
                    bool>())
      .def("judge", &Specification::judge, WithoutGil());
}

}  // namespace opdiff
