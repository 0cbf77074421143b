#pragma once

#include <opdiff/cases.hpp>
#include <opdiff/composite.hpp>

inline void add_axpy() {
  using namespace opdiff;
  define_op({.name = "axpy",
             .operands = {"x", "y"},
             .attributes = {{"alpha", 2.0}},
             .elementwise = true,
             .define = [](const Values& in, const Attributes& attributes) {
               return Values{(attributes.real("alpha") * in[0]) + in[1]};
             }});
  catalogue()
      .add("axpy", {{"alpha", 0.3}})
      .shapes(elementwise_shapes())
      .fills(Fill::normal, Fill::wide, Fill::special);
}
