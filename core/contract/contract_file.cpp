#include "contract/contracts.hpp"
#include "contract/known.hpp"
#include "graph/op.hpp"
#include "io/json_reader.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr int contract_format = 1;

const std::map<std::string, bool Contract::*> flags{
    {"narrow_arithmetic", &Contract::narrow_arithmetic},
    {"narrow_sums", &Contract::narrow_sums},
    {"rounds_to_nearest", &Contract::rounds_to_nearest},
    {"flushes_subnormals", &Contract::flushes_subnormals},
    {"propagates_nan", &Contract::propagates_nan},
    {"keeps_sign_of_zero", &Contract::keeps_sign_of_zero},
    {"keeps_nan_payload", &Contract::keeps_nan_payload},
    {"winograd", &Contract::winograd},
    {"deterministic", &Contract::deterministic}};

double size_at(const JsonPlace& place) {
  if (!(place.number() >= 0 && place.number() < infinity))
    place.refuse("it must be finite, and not negative");
  return place.number();
}

void read_ulps(const JsonPlace& table, Contract::Ulps& ulps) {
  table.allow_keys(keys_of(Contract{}.ulps_f32));
  for (const std::string& function : table.keys()) ulps[function] = size_at(table[function]);
  std::erase_if(ulps, [](const auto& entry) { return entry.second == 0; });
}

void read_allowances(const JsonPlace& entry, std::vector<Allowance>& allowances) {
  entry.allow_keys({"ops", "dtypes", "operand", "input", "result", "ulps", "ulps_per_input",
                    "absolute", "anything"});
  Allowance allowance = allowance_of(entry);
  if (!allowance.anything && allowance.ulps + allowance.ulps_per_input + allowance.absolute == 0)
    entry.refuse("it needs 'ulps', 'ulps_per_input', 'absolute' or 'anything'");
  if (entry["ops"].items().empty()) entry["ops"].refuse("it names no op");
  for (const JsonPlace& op : entry["ops"].items()) {
    allowance.op = op.checked([&] { return find_op(op.text()).name; });
    allowances.push_back(allowance);
  }
}

int bits_at(const JsonPlace& place) {
  if (place.integer() < 2 || place.integer() > 24) place.refuse("it must lie between 2 and 24");
  return static_cast<int>(place.integer());
}

/// Changes the fields that `place` has. It may also have the keys `others`.
void read_fields(const JsonPlace& place, std::vector<std::string> others, Contract& contract) {
  std::ranges::copy(keys_of(flags), std::back_inserter(others));
  others.insert(others.end(),
                {"ulps_f32", "ulps_f64", "allowances", "matmul_bits", "truncating_matmul",
                 "absolute_step", "grade", "fp8_accumulator_bits", "rounds_to", "activations"});
  place.allow_keys(others);
  const auto dtype_at = [](const JsonPlace& name) {
    return name.checked([&] { return parse_dtype(name.text()); });
  };
  for (const auto& [key, member] : flags) {
    if (place.has(key)) contract.*member = place[key].flag();
  }
  if (place.has("ulps_f32")) read_ulps(place["ulps_f32"], contract.ulps_f32);
  if (place.has("ulps_f64")) read_ulps(place["ulps_f64"], contract.ulps_f64);
  for (const JsonPlace& entry : place.optional_items("allowances"))
    read_allowances(entry, contract.allowances);
  if (place.has("matmul_bits")) contract.matmul_bits = bits_at(place["matmul_bits"]);
  if (place.has("fp8_accumulator_bits"))
    contract.fp8_accumulator_bits = bits_at(place["fp8_accumulator_bits"]);
  for (const JsonPlace& name : place.optional_items("truncating_matmul"))
    contract.truncating_matmul.push_back(dtype_at(name));
  if (place.has("absolute_step")) contract.absolute_step = size_at(place["absolute_step"]);
  if (place.has("grade"))
    contract.grade = place["grade"].checked(
        [&] { return parse_name<Grade>("grade", place["grade"].text(), grade_names); });
  if (place.has("activations")) {
    const JsonPlace given = place["activations"];
    given.allow_keys({"dtype", "group"});
    const DType dtype = dtype_at(given["dtype"]);
    if (!is_quantised_type(dtype))
      given["dtype"].refuse("it must be i8, u8, i4, u4, e4m3, e5m2 or e2m1");
    contract.activations = {
        dtype, given.has("group") ? static_cast<std::int64_t>(given["group"].count()) : 0};
  }
  if (place.has("rounds_to")) {
    contract.rounds_to = dtype_at(place["rounds_to"]);
    if (!is_float(*contract.rounds_to)) place["rounds_to"].refuse("it must be a float dtype");
  }
}

ContractScope read_scope(const JsonPlace& place, const Contract& whole) {
  ContractScope scope = scope_within(whole);
  read_fields(place, {"ops", "nodes"}, scope.contract);
  for (const JsonPlace& op : place.optional_items("ops"))
    scope.ops.push_back(op.checked([&] { return find_op(op.text()).name; }));
  for (const JsonPlace& node : place.optional_items("nodes"))
    scope.node_names.push_back(node.text());
  if (scope.ops.empty() && scope.node_names.empty()) place.refuse("it needs 'ops' or 'nodes'");
  return scope;
}

JsonFile shipped_file(const std::string& backend) {
  return {module_folder() / (backend + ".contract.json"), contract_format};
}

}  // namespace

ContractScope scope_within(const Contract& whole) {
  ContractScope scope{.contract = whole};
  scope.contract.allowances.clear();
  scope.contract.scopes.clear();
  return scope;
}

Contract read_contract(const std::filesystem::path& file) {
  const JsonFile json(file, contract_format);
  const JsonPlace top = json.top();
  Contract contract{.name = top.has("name") ? top["name"].text()
                                            : "the contract in " + file.filename().string()};
  read_fields(top, {"format", "name", "scopes"}, contract);
  for (const JsonPlace& scope : top.optional_items("scopes"))
    contract.scopes.push_back(read_scope(scope, contract));
  return contract;
}

Choices shipped_settings(const std::string& backend) {
  const JsonFile json = shipped_file(backend);
  Choices choices;
  for (const std::string& setting : json.top()["settings"].keys())
    choices[setting] = json.top()["settings"][setting].keys();
  return choices;
}

// The file is a contract file with one more key: under `settings`, what each value of each changes.
Contract shipped_contract(const std::string& backend,
                          const std::map<std::string, std::string>& settings) {
  const JsonFile json = shipped_file(backend);
  const JsonPlace top = json.top();
  Contract contract{.name = top["name"].text()};
  read_fields(top, {"format", "name", "scopes", "settings"}, contract);
  for (const std::string& setting : top["settings"].keys()) {
    if (!settings.contains(setting)) continue;
    const JsonPlace change = top["settings"][setting][settings.at(setting)];
    read_fields(change, {"with"}, contract);
    if (change.has("with")) contract.name += ", with " + change["with"].text();
  }
  for (const JsonPlace& scope : top.optional_items("scopes"))
    contract.scopes.push_back(read_scope(scope, contract));
  return contract;
}

}  // namespace opdiff
