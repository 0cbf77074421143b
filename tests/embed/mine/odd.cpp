// A plug-in that is wrong in the way that the variable ODD names, or else has only an op.

#include <cstdlib>
#include <opdiff/backend.hpp>

#include "axpy.hpp"

const opdiff::Plugin* opdiff_plugin() {
  const char* variable = std::getenv("ODD");
  const std::string odd = variable != nullptr ? variable : "";
  add_axpy();
  if (odd == "twice") add_axpy();
  if (odd == "no_shapes") opdiff::catalogue().add("axpy").label("bare");
  if (odd == "same_ids") opdiff::catalogue().add("axpy").shapes(opdiff::row_shapes());
  static const opdiff::Plugin plugin{
      .interface = opdiff::plugin_interface + (odd == "newer" ? 1 : 0), .name = "odd"};
  return odd == "null" ? nullptr : &plugin;
}
