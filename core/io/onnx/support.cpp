#include "io/onnx/support.hpp"

#include <fmt/ranges.h>

#include <sstream>

namespace opdiff::onnx_import {
namespace {

/// The values that an attribute may have, as in "|a|b|", or "" for any. Nothing if it is not taken.
std::optional<std::string> allowed_values(const Rule& rule, const std::string& name) {
  std::istringstream words(rule.attributes);
  for (std::string word; words >> word;) {
    if (word == name) return "";
    if (word.starts_with(name + "=")) return "|" + word.substr(name.size() + 1) + "|";
  }
  return std::nullopt;
}

std::vector<std::string> words_of(const Attribute& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return {*text};
  if (const auto* number = std::get_if<std::int64_t>(&value)) return {std::to_string(*number)};
  std::vector<std::string> words;
  if (const auto* list = std::get_if<Shape>(&value)) {
    for (const std::int64_t number : *list) words.push_back(std::to_string(number));
  }
  return words;
}

/// What is wrong with one attribute, or "".
std::string gap_of(const Operation& operation, const Rule& rule, const std::string& name,
                   const Attribute& value) {
  std::string attribute = fmt::format("the attribute '{}' of {}", name, operation.type);
  if (!rule.convert) return has_attribute(operation, name) ? "" : attribute;
  const std::optional<std::string> allowed = allowed_values(rule, name);
  if (!allowed) return attribute;
  if (const auto* foreign = std::get_if<Foreign>(&value)) return foreign->what;
  const auto* code = std::get_if<std::int64_t>(&value);
  if (code != nullptr && *code != 0 && (name == "to" || name.ends_with("dtype"))) {
    const auto dtype = dtype_of(*code);
    if (const auto* foreign = std::get_if<Foreign>(&dtype)) return foreign->what;
  }
  const std::vector<std::string> words = words_of(value);
  const auto is_allowed = [&](const std::string& word) {
    return allowed->empty() ||
           (word.find('|') == word.npos && allowed->find("|" + word + "|") != word.npos);
  };
  if (std::ranges::all_of(words, is_allowed)) return "";
  return fmt::format("{} as {}", attribute, fmt::join(words, ","));
}

}  // namespace

const Rules& all_rules() {
  static const Rules all = [] {
    Rules merged;
    for (const auto family : {elementwise_rules, shape_rules, indexing_rules, reduction_rules,
                              network_rules, window_rules, resampling_rules, quantisation_rules,
                              recurrent_rules, fused_rules, attention_rules}) {
      merged.merge(family());
    }
    for (const char* defined :
         {"Attention", "BlackmanWindow", "CausalConvWithState", "Celu", "CenterCropPad",
          "DynamicQuantizeLinear", "HammingWindow", "HannWindow", "MeanVarianceNormalization",
          "NegativeLogLikelihoodLoss", "RotaryEmbedding", "Selu", "Shrink",
          "SoftmaxCrossEntropyLoss", "Softsign", "Swish", "ThresholdedRelu"}) {
      merged[defined];
    }
    return merged;
  }();
  return all;
}

void Gaps::check(const Operation& operation) {
  const auto rule = all_rules().find(operation.type);
  if (rule == all_rules().end()) return add("the op " + operation.type, operation.label);
  const bool is_standard = operation.type.find('.') == std::string::npos;
  if (is_standard && operation.opset < oldest_opset && !is_unchanged_since(operation)) {
    return add(fmt::format("the op {} in opset {}, which is older than {}", operation.type,
                           operation.opset, oldest_opset),
               operation.label);
  }
  for (const auto& [name, value] : operation.attributes) {
    const std::string gap = gap_of(operation, rule->second, name, value);
    if (!gap.empty()) add(gap, operation.label);
  }
}

void Gaps::report() const {
  if (places_.empty()) return;
  std::string text = "these are not supported:";
  for (const auto& [what, places] : places_) {
    text += fmt::format("\n  {}, in {}", what, places[0]);
    if (places.size() > 1) text += fmt::format(" and {} more", places.size() - 1);
  }
  throw Error(text);
}

}  // namespace opdiff::onnx_import
