#pragma once

#include <opdiff/contract.hpp>

/// Of a mantissa's 16 bits, one is the sign. While a tensor stays below 8, the whole part needs
/// three, which leaves 12 for the fraction.
inline opdiff::Contract flex16_contract() {
  return {.name = "12 fraction bits", .keeps_sign_of_zero = false, .absolute_step = 0x1p-12};
}
