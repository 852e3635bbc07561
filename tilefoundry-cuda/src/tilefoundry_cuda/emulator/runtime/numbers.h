/* Number formats, as bit patterns. It includes no system header, because every translation compiles it. */

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef unsigned __int128 u128;
typedef __int128 s128;

#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline, unused))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ALL_LANES 0xffffffffu

enum { ROUND_RN, ROUND_RZ, ROUND_RM, ROUND_RP, ROUND_RNA };

typedef union {
  u32 bits;
  float value;
} either_f32;

typedef union {
  u64 bits;
  double value;
} either_f64;

INLINE float from_f32(u32 bits) { return (either_f32){.bits = bits}.value; }
INLINE double from_f64(u64 bits) { return (either_f64){.bits = bits}.value; }
INLINE u32 bits_of(float value) { return (either_f32){.value = value}.bits; }
INLINE u64 to_f64(double value) { return (either_f64){.value = value}.bits; }

/* A GPU's arithmetic gives one NaN in each format of up to 32 bits: all ones but the sign. */
INLINE u32 to_f32(float value) { return value != value ? 0x7fffffffu : bits_of(value); }

INLINE float from_bf16(u32 bits) { return from_f32(bits << 16); }

INLINE u32 to_bf16(float value) {
  u32 bits = bits_of(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

enum {
  F16_LEAST_NORMAL = 0x400,
  F16_INFINITY = 0x7c00,
  F16_DROPPED = 23 - 10,         /* bits of an f32's fraction */
  F16_REBIAS = (127 - 15) << 23, /* twice this takes infinity's exponent to that of f32 */
};

INLINE float from_f16(u32 bits) {
  u32 rest = bits & 0x7fff;
  u32 normal = (rest << F16_DROPPED) + (rest >= F16_INFINITY ? 2 * F16_REBIAS : F16_REBIAS);
  return from_f32((bits & 0x8000) << 16 | (rest < F16_LEAST_NORMAL ? bits_of((float)(s32)rest * 0x1p-24f) : normal));
}

INLINE u32 to_f16(float value) {
  u32 bits = bits_of(value), rest = bits & 0x7fffffff;
  u32 just_under_half = (1 << (F16_DROPPED - 1)) - 1, is_odd = rest >> F16_DROPPED & 1;
  u32 normal = (rest - F16_REBIAS + just_under_half + is_odd) >> F16_DROPPED;
  u32 subnormal = bits_of(from_f32(rest) + 0.5f) - bits_of(0.5f); /* floats near 0.5 are 2^-24 apart */
  u32 size = rest < bits_of(0x1p-14f) ? subnormal : MIN(normal, F16_INFINITY);
  return value != value ? 0x7fff : (bits >> 16 & 0x8000) | size;
}

INLINE float from_e5m2(u32 bits) { return from_f16((bits & 0xff) << 8); }

/* As an f16 with a zero before its exponent, whose bias is 8 more. */
INLINE float from_e4m3(u32 bits) {
  return (bits & 0x7f) == 0x7f ? __builtin_nanf("") : from_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

INLINE u32 flush_f32(u32 bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }
INLINE u64 flush_f64(u64 bits) { return bits & 0x7ffull << 52 ? bits : bits & 1ull << 63; }
INLINE u32 flush_f16(u32 bits) { return bits & F16_INFINITY ? bits : bits & 0x8000; }
INLINE u32 flush_bf16(u32 bits) { return bits & 0x7f80 ? bits : bits & 0x8000; }

/* Rounds magnitude * 2^scale to a binary format. `limit` is the code that an overflow gets: infinity's, or less. */
OUTLINE u64 round_scaled(int negative, u64 magnitude, int scale, int exponents, int fraction, int mode, u64 limit) {
  u64 sign = (u64)negative << (exponents + fraction), infinity = ((1ull << exponents) - 1) << fraction;
  if (!magnitude) return sign;
  int least = 2 - (1 << (exponents - 1)), exponent = MAX(63 - __builtin_clzll(magnitude) + scale, least);
  int dropped = MIN(exponent - fraction - scale, 100); /* by then all is gone, and a u128 can still shift so far */
  int outwards = mode == (negative ? ROUND_RM : ROUND_RP), nearest = mode == ROUND_RN || mode == ROUND_RNA;
  u64 kept = dropped <= 0 ? magnitude << -dropped : (u64)((u128)magnitude >> dropped);
  if (dropped > 0) {
    u128 rest = magnitude - ((u128)kept << dropped), half = (u128)1 << (dropped - 1);
    kept += nearest ? rest > half || (rest == half && (mode == ROUND_RNA || (kept & 1))) : outwards && rest;
  }
  if (limit == infinity && !nearest && !outwards) limit--;
  return sign | MIN(((u64)(exponent - least) << fraction) + kept, limit);
}

OUTLINE u64 round_double(double value, int exponents, int fraction, int mode, u64 limit) {
  u64 bits = to_f64(value), low = bits & ((1ull << 52) - 1);
  int biased = bits >> 52 & 0x7ff, width = exponents + fraction;
  if (biased == 0x7ff) return low ? (1ull << width) - 1 : bits >> 63 << width | limit;
  u64 magnitude = biased ? low | 1ull << 52 : low;
  return round_scaled(bits >> 63, magnitude, MAX(biased, 1) - 1023 - 52, exponents, fraction, mode, limit);
}
