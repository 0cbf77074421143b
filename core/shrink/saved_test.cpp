// A failure as the source of a Catch2 test.

#include <fmt/ranges.h>

#include <cmath>

#include "backend/pool.hpp"
#include "graph/op.hpp"
#include "shrink/saved_failure.hpp"

namespace opdiff {
namespace {

/// More numbers than this take a compiler too long.
constexpr std::int64_t most_written = 1 << 17;

/// A C++ string literal. Octal escapes end after three digits, where hexadecimal ones run on.
std::string literal(const std::string& text) {
  std::string result = "\"";
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    result += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return result + "\"";
}

std::string literals(const std::vector<std::string>& texts) {
  std::vector<std::string> all;
  for (const std::string& text : texts) all.push_back(literal(text));
  return fmt::format("{{{}}}", fmt::join(all, ", "));
}

/// With the fewest digits that give the same element.
std::string number(double x, DType dtype) {
  if (std::isnan(x)) return "NAN";
  if (std::isinf(x)) return x > 0 ? "INFINITY" : "-INFINITY";
  if (x == 0) return std::signbit(x) ? "-0.0" : "0";
  if (std::abs(x) > 1e9) return fmt::format("{:.17e}", x);
  return is_float(dtype) && dtype != DType::f64 ? fmt::format("{:.9g}", x) : fmt::format("{}", x);
}

std::string list(const Shape& numbers) { return fmt::format("{{{}}}", fmt::join(numbers, ", ")); }

std::string tensor_source(const Tensor& tensor, std::size_t index) {
  const std::string type = fmt::format(
      "DType::{}, {}", tensor.dtype() == DType::boolean ? "boolean" : to_string(tensor.dtype()),
      list(tensor.shape()));
  if (element_count(tensor.shape()) > most_written) {
    return fmt::format("Fill::{}.generate({}, 1) /* the real values are in input{}.npy */",
                       is_float(tensor.dtype()) ? "positive" : "zeros", type, index);
  }
  std::string numbers;
  std::size_t line = 0;
  for (const double x : tensor.values()) {
    const bool wraps = numbers.size() > line + 60;
    if (!numbers.empty()) numbers += wraps ? ",\n      " : ", ";
    if (wraps) line = numbers.size();
    numbers += number(x, tensor.dtype());
  }
  return fmt::format("Tensor({}, std::vector<double>{{{}}})", type, numbers);
}

std::string attributes_source(const MaterialisedTrial::Step& step) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : step.attributes.entries()) {
    if (value == find_op(step.op).attributes.entries().at(name)) continue;
    std::string text;
    if (const auto* x = std::get_if<std::int64_t>(&value)) text = std::to_string(*x);
    if (const auto* x = std::get_if<double>(&value)) text = number(*x, DType::f64);
    if (const auto* x = std::get_if<Shape>(&value)) text = "Shape" + list(*x);
    if (const auto* x = std::get_if<std::string>(&value)) text = literal(*x);
    entries.push_back(fmt::format("{{{}, {}}}", literal(name), text));
  }
  return entries.empty() ? "" : fmt::format(", {{{}}}", fmt::join(entries, ", "));
}

/// Nothing for a dense tensor in a buffer of its own.
std::string place_source(const Placement& place) {
  std::vector<std::string> fields;
  if (place.layout.strides != Layout::dense(place.layout.shape).strides)
    fields.push_back(".strides = " + list(place.layout.strides));
  if (place.layout.offset != 0) fields.push_back(fmt::format(".offset = {}", place.layout.offset));
  if (place.shares) fields.push_back(fmt::format(".shares = {}", *place.shares));
  if (place.remote) fields.emplace_back(".remote = true");
  return fields.empty() ? "" : fmt::format(", {{{}}}", fmt::join(fields, ", "));
}

/// Declares the reproduction `name`. Its values' names start with `prefix`.
std::string trial_source(const MaterialisedTrial& trial, const std::string& name,
                         const std::string& prefix) {
  const auto value = [&](const MaterialisedTrial::Ref& ref) {
    return ref.step ? fmt::format("{}y{}[{}]", prefix, *ref.step, ref.index)
                    : fmt::format("{}x{}", prefix, ref.index);
  };
  std::string text = fmt::format("  Reproduction {};\n", name);
  for (std::size_t i = 0; i < trial.inputs.size(); ++i) {
    const MaterialisedTrial::Input& in = trial.inputs[i];
    text += fmt::format("  const Value {} = {}.{}{}{});\n", value({std::nullopt, i}), name,
                        in.constant ? "constant(" : "input(" + literal(in.name) + ", ",
                        tensor_source(in.values, i), in.constant ? "" : place_source(in.place));
  }
  for (std::size_t n = 0; n < trial.steps.size(); ++n) {
    const MaterialisedTrial::Step& step = trial.steps[n];
    std::vector<std::string> operands;
    for (const MaterialisedTrial::Ref& ref : step.operands) operands.push_back(value(ref));
    text += fmt::format("  const Values {}y{} = call_all({}, {{{}}}{});\n", prefix, n,
                        literal(step.op), fmt::join(operands, ", "), attributes_source(step));
  }
  for (const MaterialisedTrial::Output& output : trial.outputs)
    text +=
        fmt::format("  {}.output({}{});\n", name, value(output.value), place_source(output.place));
  if (trial.runs > 1) text += fmt::format("  {}.runs({});\n", name, trial.runs);
  if (trial.threads > 0) text += fmt::format("  {}.threads({});\n", name, trial.threads);
  return text;
}

}  // namespace

std::string catch2_test(const MaterialisedTrial& trial, const FailureNotes& notes) {
  std::string body = trial_source(trial, "trial", "");
  if (trial.twin) {
    body += trial_source(*trial.twin, "twin", "twin_") +
            fmt::format("  trial.in_turn_with(twin, {});\n", trial.twin_is_resized);
  }
  if (notes.tolerance) {
    body += fmt::format("  trial.tolerance({}, {});\n", notes.tolerance->relative,
                        notes.tolerance->absolute);
  }
  std::vector<std::string> setup;
  if (!notes.plugins.empty()) setup.push_back(".plugins = " + literals(notes.plugins));
  if (!notes.settings.empty()) setup.push_back(".settings = " + literals(notes.settings));
  if (notes.backend.known.empty()) setup.emplace_back(".known_issues = false");
  const std::string& backend = notes.backend.name;
  return fmt::format(
      "#include <cmath>\n#include <opdiff/catch2.hpp>\n#include <opdiff/reproduction.hpp>\n\n"
      "TEST_CASE({}, {}) {{\n  using namespace opdiff;\n{}{}"
      "  const BackendUnderTest backend = load_backend({}, {{{}}});\n"
      "  CHECK_THAT(trial.check(backend), Passes());\n}}\n",
      literal(fmt::format("{} on {}: {}", trial.id, backend, to_string(notes.result.cause))),
      literal("[" + plain_file_name(backend_name(backend)) + "]"),
      notes.only_when.empty() ? "" : "  INFO(" + literal(notes.only_when) + ");\n", body,
      literal(backend), fmt::join(setup, ", "));
}

}  // namespace opdiff
