/* The scalar functions that C lacks, with NumPy's answers. Signed integers must wrap, as they do under -fwrapv. */
#pragma once
#include <math.h>
#include <stdint.h>

static inline int64_t tf_min(int64_t a, int64_t b) { return a < b ? a : b; }

/* A divisor of 0 gives 0, and -1 is kept from the machine's division, which traps on overflow. */
static inline int64_t tf_floor_div(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? a * b : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
static inline int64_t tf_mod(int64_t a, int64_t b) { return b == 0 ? 0 : a - tf_floor_div(a, b) * b; }

/* A negative exponent gives the truncated reciprocal. */
static inline int64_t tf_pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (uint64_t bits = exponent; bits; bits >>= 1, base *= base) result *= bits & 1 ? base : 1;
  return result;
}

/* `f` is the suffix of the C library's functions for the type. */
#define TF_FLOAT_DIVISION(type, f)                                                                   \
  static inline type tf_float_mod##f(type a, type b) {                                               \
    const type rest = fmod##f(a, b);                                                                 \
    if (rest == 0) return copysign##f(0, b);                                                         \
    return (rest < 0) == (b < 0) ? rest : rest + b;                                                  \
  }                                                                                                  \
  static inline type tf_float_floor_div##f(type a, type b) {                                         \
    if (b == 0) return a / b;                                                                        \
    const type rest = fmod##f(a, b);                                                                 \
    const type whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)), low = floor##f(whole); \
    if (whole == 0) return copysign##f(0, a / b);                                                    \
    return whole - low > (type)0.5 ? low + 1 : low;                                                  \
  }
TF_FLOAT_DIVISION(float, f)
TF_FLOAT_DIVISION(double, )

static inline int64_t tf_clamp(int64_t x, int64_t low, int64_t high) { return x < low ? low : tf_min(x, high); }
static inline int64_t tf_truncate(double x, int64_t low, int64_t high) {
  return x != x ? 0 : x <= (double)low ? low : x >= (double)high ? high : (int64_t)x;
}

/* The narrow floats lie in memory as codes, and are computed as floats. */
typedef union { float value; uint32_t bits; } tf_float_bits;

/* A magnitude with `digits` bits of mantissa, under an exponent with that `bias`. */
static inline float tf_decode(uint32_t code, int digits, int bias) {
  return (tf_float_bits){.bits = code << (23 - digits)}.value * (tf_float_bits){.bits = (254 - bias) << 23}.value;
}
static inline uint32_t tf_encode(float x, int digits, int bias, float largest) {
  const float size = fabsf(x) < largest ? fabsf(x) : largest;
  const int exponent = tf_clamp((int)((tf_float_bits){size}.bits >> 23) - 127, 1 - bias, 127);
  return ((exponent + bias - 1) << digits) + (uint32_t)rintf(ldexpf(size, digits - exponent));
}
static inline uint32_t tf_sign_bit(float x) { return (tf_float_bits){x}.bits >> 31; }
static inline float tf_signed(float size, int is_negative) { return is_negative ? -size : size; }

static inline float tf_from_bf16(uint16_t code) { return (tf_float_bits){.bits = (uint32_t)code << 16}.value; }
static inline uint16_t tf_to_bf16(float x) {
  const uint32_t bits = (tf_float_bits){x}.bits;
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* 65536 has the code of infinity. */
static inline float tf_from_f16(uint16_t code) {
  const uint32_t size = code & 0x7fff;
  return tf_signed(size < 0x7c00 ? tf_decode(size, 10, 15) : size == 0x7c00 ? INFINITY : NAN, code >> 15);
}
static inline uint16_t tf_to_f16(float x) { return tf_sign_bit(x) << 15 | (x != x ? 0x7e00 : tf_encode(x, 10, 15, 65536)); }

static inline float tf_from_fp8e4m3(uint8_t code) {
  return tf_signed((code & 0x7f) == 0x7f ? NAN : tf_decode(code & 0x7f, 3, 7), code >> 7);
}
static inline uint8_t tf_to_fp8e4m3(float x) { return tf_sign_bit(x) << 7 | (x != x ? 0x7f : tf_encode(x, 3, 7, 448)); }

static inline float tf_from_f4e2m1(uint8_t code) { return tf_signed(tf_decode(code & 7, 1, 1), code & 8); }
static inline uint8_t tf_to_f4e2m1(float x) { return x != x ? 0 : tf_sign_bit(x) << 3 | tf_encode(x, 1, 1, 6); }

/* A power of two, with no sign and no zero. */
static inline float tf_from_f8e8m0(uint8_t code) { return code == 255 ? NAN : ldexpf(1, code - 127); }
static inline uint8_t tf_to_f8e8m0(float x) {
  if (!(x >= 0)) return 255;
  int exponent;
  const float mantissa = frexpf(fminf(fmaxf(x, 0x1p-127f), 0x1p127f), &exponent);
  return exponent - (mantissa < 0.75f) + 127;
}
