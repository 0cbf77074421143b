// Reads and writes tensors. Dtypes and layouts come as parameters, so one kernel serves them all.
// Values are computed as float (suffix f), double (d) or i64 (l).

enum { F64, F32, F16, BF16, E4M3, E5M2, I8, U8, I32, I64, BOOL };

// A tensor's parameters: its dtype, its offset, its rank, and a size and a stride for each axis.
typedef GLOBAL const i64* Tensor;
typedef GLOBAL unsigned char* Memory;

#define AT(type) ((GLOBAL type*)memory)[position(t, index)]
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

#define EXPONENT_BITS(dtype) ((dtype) == BF16 ? 8 : (dtype) == E4M3 ? 4 : 5)
#define CODE_BITS(dtype) ((dtype) <= BF16 ? 15 : 7)

FUNCTION float widen(unsigned bits, i64 dtype) {
  if (dtype == BF16) return FLOAT_OF(bits << 16);
  const int fraction = CODE_BITS(dtype) - EXPONENT_BITS(dtype);
  const unsigned all = (1u << CODE_BITS(dtype)) - 1, code = bits & all;
  const unsigned rebias = 128 - (1u << (EXPONENT_BITS(dtype) - 1));
  unsigned wide = (code << (23 - fraction)) + (rebias << 23);
  if (code >> fraction == 0) wide = BITS_OF((float)code * FLOAT_OF((rebias + 1 - fraction) << 23));
  if (dtype == E4M3 ? code == all : code >> fraction == all >> fraction) wide |= 0x7f800000u;
  return FLOAT_OF(wide | (bits > all ? 0x80000000u : 0));
}

CALLED_FUNCTION unsigned narrow(float x, i64 dtype) {
  const int fraction = CODE_BITS(dtype) - EXPONENT_BITS(dtype);
  const unsigned all = (1u << CODE_BITS(dtype)) - 1, sign = BITS_OF(x) >> 31 << CODE_BITS(dtype);
  const unsigned overflow = dtype == E4M3 ? all : all >> fraction << fraction;
  const int rebias = 128 - (1 << (EXPONENT_BITS(dtype) - 1));
  unsigned value = BITS_OF(x) & 0x7fffffffu;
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
  if (t[0] == F32) return AT(float);
  return widen(t[0] <= BF16 ? AT(unsigned short) : AT(unsigned char), t[0]);
}

FUNCTION void store_f(Memory memory, Tensor t, i64 index, float x) {
  if (t[0] == F32) {
    AT(float) = x;
  } else if (t[0] <= BF16) {
    AT(unsigned short) = (unsigned short)narrow(x, t[0]);
  } else {
    AT(unsigned char) = (unsigned char)narrow(x, t[0]);
  }
}

FUNCTION i64 load_l(Memory memory, Tensor t, i64 index) {
  if (t[0] == I64) return AT(i64);
  if (t[0] == I32) return AT(int);
  return t[0] == I8 ? (i64)AT(signed char) : (i64)AT(unsigned char);
}

FUNCTION void store_l(Memory memory, Tensor t, i64 index, i64 x) {
  if (t[0] == I64) {
    AT(i64) = x;
  } else if (t[0] == I32) {
    AT(int) = (int)x;
  } else {
    AT(unsigned char) = (unsigned char)x;
  }
}

#ifdef HAS_F64
FUNCTION float f_from_d(double x, i64 dtype) { TO_FLOAT(double) }
FUNCTION double load_d(Memory memory, Tensor t, i64 index) { return AT(double); }
FUNCTION void store_d(Memory memory, Tensor t, i64 index, double x) { AT(double) = x; }
#endif

// One element, bit for bit.
FUNCTION void move(Memory from, Tensor f, i64 source, Memory memory, Tensor t, i64 index) {
  const i64 at = position(f, source);
  if (t[0] == F64 || t[0] == I64) {
    AT(u64) = ((GLOBAL u64*)from)[at];
  } else if (t[0] == F32 || t[0] == I32) {
    AT(unsigned) = ((GLOBAL unsigned*)from)[at];
  } else if (t[0] <= BF16) {
    AT(unsigned short) = ((GLOBAL unsigned short*)from)[at];
  } else {
    AT(unsigned char) = from[at];
  }
}

// An index may count from the back. One that is out of range is undefined, but stays in bounds.
FUNCTION i64 place_of(i64 index, i64 size) {
  if (index < 0) index += size;
  return index < 0 ? 0 : index < size ? index : size - 1;
}
