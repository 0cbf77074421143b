#pragma once

// The driver and cuDNN are opened at run time, so that the module loads without them.

#include <dlfcn.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace opdiff::cuda {

class Library {
 public:
  explicit Library(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW)) {}

  bool is_open() const { return handle_ != nullptr; }

  template <class Function>
  Function* function(const char* name) const {
    void* address = is_open() ? dlsym(handle_, name) : nullptr;
    if (address == nullptr) throw std::runtime_error(std::string("no library has ") + name);
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

/// Owns a handle of pointer type.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

}  // namespace opdiff::cuda

/// A library's function, with the type that its header declares.
#define OPDIFF_IMPORT(library, name) ((library).function<decltype(name)>(#name))
