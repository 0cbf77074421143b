#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {

bool Call::has(std::size_t input) const {
  return input < operation_.inputs.size() && !operation_.inputs[input].empty();
}

const std::string& Call::name_of(std::size_t input) {
  require(has(input), "it lacks input {}", input);
  inputs_read_.insert(input);
  return operation_.inputs[input];
}

const Value& Call::operator[](std::size_t input) {
  const std::string& name = name_of(input);
  fixed_ = fixed_ && scope_.is_fixed(name);
  return scope_.at(name);
}

Values Call::all() {
  Values values{(*this)[0]};
  while (values.size() < operation_.inputs.size()) values.push_back((*this)[values.size()]);
  return values;
}

const Type& Call::type(std::size_t input) { return scope_.at(name_of(input)).type(); }

Tensor Call::known(std::size_t input) {
  constexpr std::int64_t longest = 1 << 16;
  require(element_count(type(input).shape) <= longest, "input {} has over {} elements", input,
          longest);
  return scope_.elements(name_of(input));
}

Shape Call::integers(std::size_t input) {
  require(!is_float(type(input).dtype), "input {} must hold integers", input);
  // Slice's ends may be the largest i64. These leave room to add a size.
  constexpr double limit = 0x1p60;
  Shape numbers;
  for (const double x : known(input).values()) {
    require(!std::isnan(x), "input {} is undefined", input);
    numbers.push_back(static_cast<std::int64_t>(std::clamp(x, -limit, limit)));
  }
  return numbers;
}

double Call::number(std::size_t input) {
  require(element_count(type(input).shape) == 1, "input {} must hold one number", input);
  return known(input).at(0);
}

const std::optional<Tensor>& Call::stored(std::size_t input) const {
  require(has(input), "it lacks input {}", input);
  return scope_.stored(operation_.inputs[input]);
}

const Attribute& Call::find(const std::string& name) {
  require(has(name), "it lacks the attribute '{}'", name);
  attributes_read_.insert(name);
  return operation_.attributes.at(name);
}

std::int64_t Call::axis(std::optional<std::int64_t> fallback) {
  return from_front(integer("axis", fallback), std::ssize(type(0).shape));
}

std::optional<Shape> Call::list_or_input(const std::string& name, std::size_t input) {
  if (has(input)) return integers(input);
  return has(name) ? std::optional(get<Shape>(name)) : std::nullopt;
}

DType Call::dtype(const std::string& name, std::optional<DType> fallback) {
  const std::int64_t code = integer(name, fallback ? std::optional<std::int64_t>(0) : std::nullopt);
  if (code == 0 && fallback) return *fallback;
  const auto type = dtype_of(code);
  if (const auto* foreign = std::get_if<Foreign>(&type))
    throw Error(foreign->what + " is not supported");
  return std::get<DType>(type);
}

void Call::check_all_read() const {
  for (const auto& entry : operation_.attributes) {
    require(attributes_read_.contains(entry.first),
            "the attribute '{}' is not supported with these inputs and attributes", entry.first);
  }
  for (std::size_t i = 0; i < operation_.inputs.size(); ++i) {
    require(!has(i) || inputs_read_.contains(i), "input {} is not supported", i);
  }
}

Shape from_front(Shape axes, std::int64_t rank) {
  for (std::int64_t& axis : axes) axis = from_front(axis, rank);
  require(std::set(axes.begin(), axes.end()).size() == axes.size(), "an axis is named twice");
  return axes;
}

Value sliced(const Value& x, std::int64_t axis, std::int64_t start, std::int64_t count,
             std::int64_t step) {
  Shape starts(x.rank());
  Shape sizes = x.shape();
  Shape steps(x.rank(), 1);
  starts[axis] = count > 0 ? start : 0;
  sizes[axis] = count;
  steps[axis] = count > 1 ? step : 1;
  if (sizes == x.shape() && starts[axis] == 0) return x;
  return call("slice", {x}, {{"start", starts}, {"size", sizes}, {"step", steps}});
}

Value flipped(const Value& x, std::int64_t axis) {
  return call("flip", {x}, {{"axes", Shape{axis}}});
}

}  // namespace opdiff::onnx_import
