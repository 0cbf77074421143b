#include "formats/json_reader.hpp"
#include "given/contracts.hpp"
#include "graph/op.hpp"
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
    {"deterministic", &Contract::deterministic}};

double size_at(const JsonPlace& place) {
  if (!(place.number() >= 0 && place.number() < infinity))
    place.refuse("it must be finite, and not negative");
  return place.number();
}

void read_ulps(const JsonPlace& table, Contract::Ulps& ulps) {
  table.allow_keys(keys_of(Contract{}.ulps_f32));
  for (const std::string& function : table.keys()) ulps[function] = size_at(table[function]);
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

}  // namespace

Contract read_contract(const std::filesystem::path& file) {
  const JsonFile json(file, contract_format);
  const JsonPlace top = json.top();
  std::vector<std::string> keys = keys_of(flags);
  keys.insert(keys.end(), {"format", "name", "ulps_f32", "ulps_f64", "allowances", "matmul_bits",
                           "truncating_matmul", "absolute_step"});
  top.allow_keys(keys);
  Contract contract{.name = top.has("name") ? top["name"].text()
                                            : "the contract in " + file.filename().string()};
  for (const auto& [key, member] : flags) {
    if (top.has(key)) contract.*member = top[key].flag();
  }
  if (top.has("ulps_f32")) read_ulps(top["ulps_f32"], contract.ulps_f32);
  if (top.has("ulps_f64")) read_ulps(top["ulps_f64"], contract.ulps_f64);
  for (const JsonPlace& entry : top.optional_items("allowances"))
    read_allowances(entry, contract.allowances);
  if (top.has("matmul_bits")) {
    const std::int64_t bits = top["matmul_bits"].integer();
    if (bits < 2 || bits > 24) top["matmul_bits"].refuse("it must lie between 2 and 24");
    contract.matmul_bits = static_cast<int>(bits);
  }
  for (const JsonPlace& name : top.optional_items("truncating_matmul"))
    contract.truncating_matmul.push_back(name.checked([&] { return parse_dtype(name.text()); }));
  if (top.has("absolute_step")) contract.absolute_step = size_at(top["absolute_step"]);
  return contract;
}

}  // namespace opdiff
