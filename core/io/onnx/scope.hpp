#pragma once

// The values of a model that is being imported, by name, and what is known of their elements.

#include "opdiff/graph.hpp"

namespace opdiff::onnx_import {

/// The oracle carries 32 bytes for each element.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 28;

class Scope {
 public:
  Scope() = default;
  /// Of a function. It asks `outer` for the elements of its inputs, which have their names there.
  explicit Scope(const Scope* outer) : outer_(outer) {}

  void add_input(const std::string& name, const Type& type, std::optional<Tensor> given);
  void add_constant(const std::string& name, const Tensor& tensor);
  /// `fixed` says that it depends on no input. If it is also small and exact, it is folded.
  void add(const std::string& name, const Value& value, bool fixed);

  bool has(const std::string& name) const { return entries_.contains(name); }
  const Value& at(const std::string& name) const { return entries_.at(name).value; }
  bool is_fixed(const std::string& name) const { return entries_.at(name).fixed; }
  /// The elements of a constant, or of an input that was given.
  const std::optional<Tensor>& stored(const std::string& name) const {
    return entries_.at(name).stored;
  }
  /// Works them out if need be. Throws `Error` if they depend on an input that was not given.
  Tensor elements(const std::string& name) const;

  const Values& inputs() const { return inputs_; }

 private:
  struct Entry {
    Value value;
    bool fixed = false;
    std::optional<Tensor> stored;
  };

  void insert(const std::string& name, Entry entry);

  std::map<std::string, Entry> entries_;
  Values inputs_;
  const Scope* outer_ = nullptr;
};

}  // namespace opdiff::onnx_import
