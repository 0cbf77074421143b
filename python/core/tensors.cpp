#include <nanobind/ndarray.h>

#include "execute/memory.hpp"
#include "python/core/bindings.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"
#include "trial/views.hpp"

namespace opdiff {
namespace {

using HostArray = nb::ndarray<nb::ro, nb::device::cpu>;
using State = std::tuple<std::string, Shape, nb::bytes>;

/// DLPack's codes, by their numbers, since nanobind does not name those of fp8.
DType dtype_of(const HostArray& array) {
  const int bits = array.dtype().bits;
  const std::map<int, std::string> names{{0, fmt::format("i{}", bits)},
                                         {1, fmt::format("u{}", bits)},
                                         {2, fmt::format("f{}", bits)},
                                         {4, "bf16"},
                                         {6, "bool"},
                                         {10, "e4m3"},
                                         {12, "e5m2"},
                                         {14, "e8m0"}};
  require(names.contains(array.dtype().code) && array.dtype().lanes == 1,
          "opdiff has no dtype for DLPack's code {}, with {} bits", array.dtype().code, bits);
  return parse_dtype(names.at(array.dtype().code));
}

/// A dense copy. With `dtype`, the array holds the bits of its elements.
Tensor copy_of(const HostArray& array, const std::string& dtype) {
  const DType own = dtype.empty() ? dtype_of(array) : parse_dtype(dtype);
  require(array.itemsize() == static_cast<std::size_t>(size_of(own)),
          "an element of {} does not take {} bytes", to_string(own), array.itemsize());
  require(array.ndim() <= max_rank, "a tensor may have {} axes, and this has {}", max_rank,
          array.ndim());
  Layout layout;
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    layout.shape.push_back(static_cast<std::int64_t>(array.shape(axis)));
    layout.strides.push_back(array.stride(axis));
  }
  const nb::gil_scoped_release without_gil;
  return gathered(own, static_cast<const std::byte*>(array.data()), layout);
}

nb::bytes bytes_of(const Tensor& x) {
  const std::vector<std::byte> bytes = to_buffer(x);
  return nb::bytes(bytes.data(), bytes.size());
}

std::optional<Layout> view_layout(const std::string& kind, const Shape& shape, std::uint64_t seed) {
  Random random(random_key(seed, kind));
  return view_kind(kind).make(shape, random);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("dtype", [](const Tensor& x) { return std::string(to_string(x.dtype())); })
      .def_prop_ro("shape", &Tensor::shape)
      .def("bytes", bytes_of)
      .def("__getstate__",
           [](const Tensor& x) {
             return State{std::string(to_string(x.dtype())), x.shape(), bytes_of(x)};
           })
      .def("__setstate__", [](Tensor& x, const State& state) {
        const auto& [dtype, shape, bytes] = state;
        new (&x) Tensor(from_buffer(parse_dtype(dtype), shape,
                                    {static_cast<const std::byte*>(bytes.data()), bytes.size()}));
      });
  nb::class_<Layout>(module, "Layout")
      .def_ro("shape", &Layout::shape)
      .def_ro("strides", &Layout::strides)
      .def_ro("offset", &Layout::offset);

  module.def("copy_of", copy_of, nb::arg("array").noconvert(), nb::arg("dtype") = "");
  module.def("dtype_named",
             [](const std::string& name) { return std::string(to_string(parse_dtype(name))); });
  module.def("is_float", [](const std::string& name) { return is_float(parse_dtype(name)); });
  module.def("poison",
             [](const std::string& name) { return poisoned_output({parse_dtype(name), {}}); });
  module.def("view_kinds", [] {
    std::vector<std::string> names;
    for (const ViewKind& kind : view_kinds()) names.push_back(kind.name);
    return names;
  });
  module.def("ordered_layout", [](const Shape& shape, const Shape& order) {
    const Shape stored = Layout::dense(shape).transposed(order).shape;
    return Layout::dense(stored).transposed(inverse_order(order));
  });
  module.def("view_layout", view_layout);
}

}  // namespace opdiff
