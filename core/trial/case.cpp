#include "trial/case.hpp"

#include "graph/op.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

ShapeList joined(ShapeList first, const ShapeList& second) {
  append(first, second);
  return first;
}

const Pin& CaseData::pin_of(std::size_t operand) const {
  static const Pin none;
  return pins.contains(operand) ? pins.at(operand) : none;
}

DType CaseData::dtype_of(std::size_t operand, DType dtype) const {
  return pin_of(operand).dtype ? pin_of(operand).dtype(dtype) : dtype;
}

Shapes CaseData::padded(Shapes given) const {
  given.resize(std::max(given.size(), least_inputs), Shape(given.back()));
  return given;
}

Graph CaseData::graph(const Shapes& given, DType dtype) const {
  Values inputs;
  for (const Shape& shape : padded(given))
    inputs.push_back(input(operands.at(inputs.size()), dtype_of(inputs.size(), dtype), shape));
  return {inputs, build(inputs)};
}

Case::Case(CaseData data) : data_(std::make_unique<CaseData>(std::move(data))) {}
Case::Case(const Case& other) : Case(other.data()) {}
Case::~Case() = default;

Case& Case::operator=(const Case& other) {
  if (this != &other) *data_ = other.data();
  return *this;
}

Case& Case::label(std::string text) {
  data_->label = std::move(text);
  return *this;
}

Case& Case::shapes(const ShapeList& list) {
  append(data_->shapes, list);
  return *this;
}

Case& Case::sampled_shapes(const ShapeList& list) {
  append(data_->sampled, list);
  return *this;
}

Case& Case::huge_shapes(const ShapeList& list) {
  append(data_->huge, list);
  return *this;
}

Case& Case::fills(std::vector<Fill> list) {
  require(!list.empty(), "the case '{}' needs at least one fill", data_->name);
  data_->fills = std::move(list);
  return *this;
}

Case& Case::dtypes(std::vector<DType> list) {
  require(!list.empty(), "the case '{}' needs at least one dtype", data_->name);
  data_->dtypes = std::move(list);
  return *this;
}

Case& Case::more_dtypes(const std::vector<DType>& list) {
  append(data_->dtypes, list);
  return *this;
}

Case& Case::pin(std::size_t input, const Fill& fill) {
  data_->pins[input].fill = [fill](const Shapes&) { return fill; };
  return *this;
}

Case& Case::pin(std::size_t input, std::function<Fill(const Shapes&)> fill) {
  data_->pins[input].fill = std::move(fill);
  return *this;
}

Case& Case::pin(std::size_t input, DType dtype) {
  data_->pins[input].dtype = [dtype](DType) { return dtype; };
  return *this;
}

Case& Case::pin(std::size_t input, DType dtype, const Fill& fill) {
  return pin(input, dtype).pin(input, fill);
}

Case& Case::keep_wide(std::size_t input) {
  data_->pins[input].dtype = compute_type;
  return *this;
}

Case& Case::indices(std::size_t input, std::int64_t axis, bool from_back) {
  data_->pins[input].fill = [=](const Shapes& shapes) {
    const Shape& indexed = shapes[0];
    const std::int64_t size =
        std::max<std::int64_t>(indexed.at(axis < 0 ? axis + indexed.size() : axis), 1);
    return Fill::integers(from_back ? -size : 0, size - 1);
  };
  return pin(input, DType::i32);
}

Case& Case::as_written() {
  data_->crossed = false;
  return *this;
}

Case& Case::runs(int count) {
  data_->runs = count;
  return *this;
}

Case& Cases::add(CaseData data) { return cases_.emplace_back(std::move(data)); }

Case& Cases::add(const std::string& name, const Attributes& attributes) {
  const Op& op = find_op(name);
  CaseData data{.name = name,
                .build = [=](const Values& in) { return call_all(name, in, attributes); }};
  data.least_inputs =
      std::ranges::count_if(op.operands, [](const auto& n) { return !n.ends_with('?'); });
  for (std::size_t i = 0; i < 16; ++i) data.operands.push_back(op.operand_name(i));
  return add(std::move(data));
}

Case& Cases::add_graph(const std::string& name, std::size_t inputs,
                       std::function<Values(const Values&)> build) {
  require(!name.empty() && name.find('/') == std::string::npos,
          "'{}' cannot name a case: it starts its trials' ids, up to the first slash", name);
  return cases_.emplace_back(CaseData{.name = name,
                                      .operands = {"x", "y", "z", "w", "v", "u", "t", "s"},
                                      .least_inputs = inputs,
                                      .build = std::move(build)});
}

std::vector<Fill> summands() {
  return {Fill::normal,      Fill::zeros,       Fill::ones,           Fill::minus_ones,
          Fill::positive,    Fill::negative,    Fill::small_integers, Fill::tiny,
          Fill::wide,        Fill::near_one,    Fill::large_mean,     Fill::sparse(0.1),
          Fill::binary(0.5), Fill::rare_special};
}

}  // namespace opdiff
