#include "opdiff/error.hpp"
#include "python/core/bindings.hpp"

NB_MODULE(_core, module) {
  using namespace opdiff;
  // Results may outlive the interpreter, in a notebook's history or in pytest's.
  nb::set_leak_warnings(false);
  const nb::exception<Error> error(module, "Error", PyExc_ValueError);
  bind_tensors(module);
  bind_graphs(module);
  bind_verdicts(module);
  bind_trials(module);
}
