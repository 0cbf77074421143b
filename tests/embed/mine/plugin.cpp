#include "axpy.hpp"
#include "backend.hpp"

const opdiff::Plugin* opdiff_plugin() {
  add_axpy();
  static const opdiff::Plugin plugin{.name = "mine", .make = opdiff::make_backend<MyBackend>};
  return &plugin;
}
