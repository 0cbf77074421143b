#include "backends/cuda/host/settings.hpp"

#include <array>
#include <numbers>

#include "tensor/number.hpp"

namespace opdiff::cuda {
namespace {

/// The guide counts from the correctly rounded value, and a contract from the exact one.
Contract::Ulps from_exact(Contract::Ulps table) {
  for (auto& entry : table) entry.second += 0.5;
  return table;
}

/// The guide's table of intrinsics, and its figures for -prec-div=false and -prec-sqrt=false.
void allow_fast_math(Contract& contract) {
  using Interval = Allowance::Interval;
  constexpr double pi = std::numbers::pi;
  const auto allow = [&](Allowance allowance) {
    allowance.dtypes = {DType::f32, DType::f16, DType::bf16};
    contract.allowances.push_back(std::move(allowance));
  };
  contract.name += ", with fast math";
  contract.flushes_subnormals = true;
  for (const auto& [op, ulps] :
       from_exact({{"div", 2}, {"reciprocal", 1}, {"sqrt", 1}, {"log", 3}})) {
    contract.ulps_f32[op] = ulps;
  }
  contract.ulps_f32["tanh"] = 0x1p13;  // a relative error of 2^-11
  allow({.op = "exp", .ulps_per_input = 1.173});
  allow({.op = "log", .input = Interval{0.5, 2}, .absolute = std::exp2(-21.41)});
  allow({.op = "sin", .input = Interval{-pi, pi}, .absolute = std::exp2(-21.41)});
  allow({.op = "cos", .input = Interval{-pi, pi}, .absolute = std::exp2(-21.19)});
  for (const double sign : {-1.0, 1.0}) {
    const auto beyond = [&](double limit) {
      return sign > 0 ? Interval{limit, infinity} : Interval{-infinity, -limit};
    };
    allow({.op = "div", .operand = 1, .input = beyond(0x1p126), .anything = true});
    allow({.op = "sin", .input = beyond(pi), .anything = true});
    allow({.op = "cos", .input = beyond(pi), .anything = true});
  }
}

}  // namespace

std::map<std::string, std::vector<std::string>> Settings::choices() {
  return {{"tf32", {"off", "on", "undeclared"}},
          {"fast_math", {"off", "on"}},
          {"cudnn", {"on", "off"}}};
}

Settings Settings::from(const BackendOptions& options) {
  const auto& given = options.settings;
  return {given.at("tf32") != "off", given.at("tf32") == "on", given.at("fast_math") == "on",
          given.at("cudnn") == "on"};
}

Contract contract_of(const Settings& settings) {
  Contract contract{.name = "the CUDA guide's contract"};
  contract.ulps_f32 = from_exact({{"rsqrt", 2},
                                  {"exp", 2},
                                  {"expm1", 1},
                                  {"log", 1},
                                  {"log1p", 1},
                                  {"sin", 2},
                                  {"cos", 2},
                                  {"tanh", 2},
                                  {"erf", 2},
                                  {"pow", 4}});
  contract.ulps_f64 = from_exact({{"rsqrt", 1},
                                  {"exp", 1},
                                  {"expm1", 1},
                                  {"log", 1},
                                  {"log1p", 1},
                                  {"sin", 2},
                                  {"cos", 2},
                                  {"tanh", 1},
                                  {"erf", 2},
                                  {"pow", 2}});
  contract.flushes_subnormals = false;
  contract.truncating_matmul = {DType::f16, DType::bf16};
  if (settings.tf32_in_contract) {
    contract.name += ", with TF32";
    contract.matmul_bits = 11;
    contract.truncating_matmul.push_back(DType::f32);
  }
  if (settings.fast_math) allow_fast_math(contract);
  return contract;
}

std::vector<std::string> nvrtc_options(const Settings& settings, int architecture) {
  std::vector<std::string> options{"--gpu-architecture=sm_" + std::to_string(architecture),
                                   "--disable-warnings"};
  if (settings.fast_math) options.insert(options.end(), {"--use_fast_math", "-DFAST_MATH"});
  return options;
}

const void* scaling_factor(DType dtype, bool one) {
  static constexpr std::array<double, 2> doubles{0, 1};
  static constexpr std::array<float, 2> floats{0, 1};
  if (dtype == DType::f64) return &doubles[one ? 1 : 0];
  return &floats[one ? 1 : 0];
}

}  // namespace opdiff::cuda
