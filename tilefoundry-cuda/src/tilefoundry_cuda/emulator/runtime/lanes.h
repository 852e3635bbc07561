/* What the C of a translated instruction form may call. */
#include "numbers.h"

typedef struct {
  char *registers;
} warp;

#define OPERAND(type, index) ((type *)(w->registers + (o[index] & ~1ll)))

#define DEFINE_COMMIT(type)                                                             \
  OUTLINE void merge_##type(type *restrict to, const type *restrict from, u32 mask) {   \
    for (; mask; mask &= mask - 1) to[__builtin_ctz(mask)] = from[__builtin_ctz(mask)]; \
  }                                                                                     \
  INLINE void commit_##type(type *to, const type *from, u32 mask) {                     \
    if (mask == ALL_LANES) __builtin_memcpy(to, from, 32 * sizeof(type));               \
    else merge_##type(to, from, mask);                                                  \
  }
DEFINE_COMMIT(u32)
DEFINE_COMMIT(u64)

INLINE double saturate(double x) { return x > 0 ? MIN(x, 1) : 0; }
INLINE double rectify(double x) { return x <= 0 ? 0 : x; }

/* A NaN loses to a number, and -0 is less than +0. */
INLINE float min_float(float a, float b) {
  return a == b ? from_f32(bits_of(a) | bits_of(b)) : a < b || b != b ? a : b;
}
INLINE float max_float(float a, float b) {
  return a == b ? from_f32(bits_of(a) & bits_of(b)) : a > b || b != b ? a : b;
}
INLINE double min_double(double a, double b) {
  return a == b ? from_f64(to_f64(a) | to_f64(b)) : a < b || b != b ? a : b;
}
INLINE double max_double(double a, double b) {
  return a == b ? from_f64(to_f64(a) & to_f64(b)) : a > b || b != b ? a : b;
}

/* a * b + c for 16-bit formats, rounded to odd so that the rounding to 16 bits is as if it were the only one. */
INLINE double narrow_fma(double a, double b, double c) {
  double product = a * b, sum = product + c, part = sum - product;
  double error = (product - (sum - part)) + (c - part);
  if (!(error < 0 || error > 0) || (to_f64(sum) & 1)) return sum;
  return from_f64(to_f64(sum) + ((error > 0) == (sum > 0) ? 1 : -1));
}

INLINE u64 low_bits(u32 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

INLINE u64 extract_field(u64 a, u32 start, u32 length, u32 width, int is_signed) {
  u32 inside = start >= width ? 0 : MIN(length, width - start);
  u64 field = inside ? a >> start & low_bits(inside) : 0;
  return is_signed && length && (a >> MIN(start + length - 1, width - 1) & 1) ? field | ~low_bits(inside) : field;
}

INLINE u64 insert_field(u64 a, u64 b, u32 start, u32 length) {
  return start >= 64 ? b : (b & ~(low_bits(length) << start)) | (a & low_bits(length)) << start;
}

INLINE u64 reverse_bits(u64 a) {
  a = (a & 0x5555555555555555) << 1 | (a >> 1 & 0x5555555555555555);
  a = (a & 0x3333333333333333) << 2 | (a >> 2 & 0x3333333333333333);
  return __builtin_bswap64((a & 0x0f0f0f0f0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f0f0f0f0f));
}

INLINE u32 pick_byte(u32 a, u32 b, u32 selector) {
  u32 byte = (selector & 4 ? b : a) >> (selector & 3) * 8 & 0xff;
  return selector & 8 ? (byte >> 7) * 0xff : byte;
}

INLINE u32 permute(u32 a, u32 b, u32 c) {
  return pick_byte(a, b, c) | pick_byte(a, b, c >> 4) << 8 | pick_byte(a, b, c >> 8) << 16 |
         pick_byte(a, b, c >> 12) << 24;
}

INLINE u32 look_up(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; row++)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}
