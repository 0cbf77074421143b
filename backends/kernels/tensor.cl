// Reads and writes tensors. Dtypes and layouts come as parameters, so one kernel serves them all.
// Values are computed as float (suffix f), double (d) or i64 (l).

enum { F64, F32, F16, BF16, E4M3, E5M2, I8, U8, I32, I64, BOOL, I16, U16, U32, U64, I4, U4, E2M1, E8M0 };

// A tensor's parameters: its dtype, its offset, its rank, and a size and a stride for each axis.
typedef GLOBAL const i64* Tensor;
typedef GLOBAL unsigned char* Memory;

#define AT(type) ((GLOBAL type*)memory)[at]
#define EACH(i, count) for (i64 i = GROUP * LANES + LANE; i < (count); i += GROUPS * LANES)

CALLED_FUNCTION i64 position(Tensor t, i64 index) {
  i64 result = t[1];
  for (int axis = (int)t[2] - 1; axis > 0; --axis) {
    const i64 rest = index / t[3 + 2 * axis];
    result += (index - rest * t[3 + 2 * axis]) * t[4 + 2 * axis];
    index = rest;
  }
  return t[2] == 0 ? result : result + index * t[4];
}

FUNCTION int width_of(i64 dtype) {
  if (dtype == F64 || dtype == I64 || dtype == U64) return 64;
  if (dtype == F32 || dtype == I32 || dtype == U32) return 32;
  if (dtype <= BF16 || dtype == I16 || dtype == U16) return 16;
  return dtype >= I4 && dtype <= E2M1 ? 4 : 8;
}

CALLED_FUNCTION u64 load_bits(Memory memory, Tensor t, i64 index) {
  const i64 at = position(t, index);
  const int width = width_of(t[0]);
  if (width == 64) return AT(u64);
  if (width == 32) return AT(unsigned);
  if (width == 16) return AT(unsigned short);
  return width == 8 ? memory[at] : (memory[at >> 1] >> (4 * (at & 1))) & 15;
}

CALLED_FUNCTION void store_bits(Memory memory, Tensor t, i64 index, u64 bits) {
  const i64 at = position(t, index);
  const int width = width_of(t[0]);
  if (width == 64) {
    AT(u64) = bits;
  } else if (width == 32) {
    AT(unsigned) = (unsigned)bits;
  } else if (width == 16) {
    AT(unsigned short) = (unsigned short)bits;
  } else if (width == 8) {
    memory[at] = (unsigned char)bits;
  } else {
    // Other work-items write the rest of the word.
    GLOBAL unsigned* word = (GLOBAL unsigned*)memory + (at >> 3);
    ATOMIC_AND(word, ~(15u << (4 * (at & 7))));
    ATOMIC_OR(word, ((unsigned)bits & 15u) << (4 * (at & 7)));
  }
}

#define EXPONENT_BITS(dtype) ((dtype) == BF16 ? 8 : (dtype) == E4M3 ? 4 : (dtype) == E2M1 ? 2 : 5)
#define CODE_BITS(dtype) ((dtype) <= BF16 ? 15 : (dtype) == E2M1 ? 3 : 7)

FUNCTION float widen(unsigned bits, i64 dtype) {
  if (dtype == BF16) return FLOAT_OF(bits << 16);
  if (dtype == E8M0) return FLOAT_OF(bits == 0 ? 1u << 22 : bits == 255 ? 0x7fc00000u : bits << 23);
  const int fraction = CODE_BITS(dtype) - EXPONENT_BITS(dtype);
  const unsigned all = (1u << CODE_BITS(dtype)) - 1, code = bits & all;
  const unsigned rebias = 128 - (1u << (EXPONENT_BITS(dtype) - 1));
  unsigned wide = (code << (23 - fraction)) + (rebias << 23);
  if (code >> fraction == 0) wide = BITS_OF((float)code * FLOAT_OF((rebias + 1 - fraction) << 23));
  const bool is_special = dtype == E4M3 ? code == all : code >> fraction == all >> fraction;
  if (is_special && dtype != E2M1) wide |= 0x7f800000u;
  return FLOAT_OF(wide | (bits > all ? 0x80000000u : 0));
}

CALLED_FUNCTION unsigned narrow(float x, i64 dtype) {
  const int fraction = CODE_BITS(dtype) - EXPONENT_BITS(dtype);
  const unsigned all = (1u << CODE_BITS(dtype)) - 1, sign = BITS_OF(x) >> 31 << CODE_BITS(dtype);
  const unsigned overflow = dtype == E4M3 || dtype == E2M1 ? all : all >> fraction << fraction;
  const int rebias = 128 - (1 << (EXPONENT_BITS(dtype) - 1));
  unsigned value = BITS_OF(x) & 0x7fffffffu;
  if (dtype == E8M0) return value >= 0x7f400000u ? 255 : value < 0x600000u ? 0 : (value + 0x400000u) >> 23;
  if (value > 0x7f800000u) return sign | all;
  const int exponent = (int)(value >> 23);
  int shift = 23 - fraction;
  if (exponent > rebias || dtype == BF16) {
    value -= (unsigned)rebias << 23;
  } else {
    value = (value & 0x7fffffu) | 0x800000u;
    shift += rebias + 1 - exponent;
    if (shift > 25) return sign;
  }
  const unsigned code = (value + (1u << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
  return sign | (code < overflow ? code : overflow);
}

#define ROUNDED(x, dtype) widen(narrow(x, dtype), dtype)

// On the way to a narrower float, an inexact value is rounded to odd, so that it is rounded once.
#define TO_FLOAT(type)                                                                \
  const float f = (float)x;                                                           \
  if (dtype == F32 || f - f != 0 || (type)f == x || (BITS_OF(f) & 1) != 0) return f;  \
  return FLOAT_OF(BITS_OF(f) + (((type)f < x) == (x > 0) ? 1 : -1));

FUNCTION float f_from_l(i64 x, i64 dtype) { TO_FLOAT(i64) }

FUNCTION float load_f(Memory memory, Tensor t, i64 index) {
  if (t[0] == F32) return ((GLOBAL float*)memory)[position(t, index)];
  return widen((unsigned)load_bits(memory, t, index), t[0]);
}

FUNCTION void store_f(Memory memory, Tensor t, i64 index, float x) {
  store_bits(memory, t, index, t[0] == F32 ? BITS_OF(x) : narrow(x, t[0]));
}

// The integer of this dtype that has the low bits of x.
FUNCTION i64 wrapped(u64 x, i64 dtype) {
  const int spare = 64 - width_of(dtype);
  const bool is_signed = dtype == I4 || dtype == I8 || dtype == I16 || dtype == I32;
  return is_signed ? (i64)(x << spare) >> spare : (i64)(x << spare >> spare);
}

FUNCTION i64 load_l(Memory memory, Tensor t, i64 index) { return wrapped(load_bits(memory, t, index), t[0]); }
FUNCTION void store_l(Memory memory, Tensor t, i64 index, i64 x) { store_bits(memory, t, index, (u64)x); }

#ifdef HAS_F64
FUNCTION float f_from_d(double x, i64 dtype) { TO_FLOAT(double) }
FUNCTION double load_d(Memory memory, Tensor t, i64 index) { return ((GLOBAL double*)memory)[position(t, index)]; }
FUNCTION void store_d(Memory memory, Tensor t, i64 index, double x) { ((GLOBAL double*)memory)[position(t, index)] = x; }
#endif

// One element, bit for bit.
FUNCTION void move(Memory from, Tensor f, i64 source, Memory memory, Tensor t, i64 index) {
  store_bits(memory, t, index, load_bits(from, f, source));
}

// An index may count from the back. One that is out of range is undefined, but stays in bounds.
FUNCTION i64 place_of(i64 index, i64 size) {
  if (index < 0) index += size;
  return index < 0 ? 0 : index < size ? index : size - 1;
}
