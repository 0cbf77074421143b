#pragma once

// Which ops, attributes and types the importer takes.

#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {

const Rules& all_rules();

/// What is missing, each with the places that need it.
class Gaps {
 public:
  /// Notes all that a node lacks, as far as that shows without its inputs.
  void check(const Operation& operation);
  void add(const std::string& what, const std::string& where) { places_[what].push_back(where); }
  /// Throws one `Error` that lists them all, if there is any.
  void report() const;

 private:
  std::map<std::string, std::vector<std::string>> places_;
};

}  // namespace opdiff::onnx_import
