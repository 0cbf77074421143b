#pragma once

// The module opdiff._core. python/opdiff/_core.pyi gives its types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace opdiff {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void bind_tensors(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_verdicts(nb::module_& module);
void bind_trials(nb::module_& module);

}  // namespace opdiff
