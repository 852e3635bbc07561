/* Between each narrow float as it lies in memory and the f32 that holds it. */
#pragma once

TF_INLINE float tf_from_bf16(uint16_t x) { return __uint_as_float((uint32_t)x << 16); }
/* From registers. Taking the whole pair makes it one instruction for either half. */
TF_INLINE float tf_from_bf16(const uint16_t *pairs, int at) {
  const uint32_t pair = ((const uint32_t *)pairs)[at >> 1];
  return __uint_as_float(at & 1 ? pair & 0xffff0000 : pair << 16);
}
TF_INLINE float tf_from_f16(uint16_t x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}

#define TF_HALF(name)                                                                                        \
  TF_INLINE uint16_t tf_to_##name(float x) {                                                                 \
    uint16_t y;                                                                                              \
    asm("cvt.rn." #name ".f32 %0, %1;" : "=h"(y) : "f"(x));                                                  \
    return y;                                                                                                \
  }                                                                                                          \
  template <int count> TF_INLINE void tf_pack_##name(uint16_t *dst, const float *src) {                      \
    _Pragma("unroll") for (int i = 0; i < count; i += 2)                                                     \
      asm volatile("cvt.rn." #name "x2.f32 %0, %1, %2;" /* volatile, to stay above a wgmma's fence */        \
                   : "=r"(*(uint32_t *)(dst + i)) : "f"(src[i + 1]), "f"(src[i]));                           \
  }
TF_HALF(bf16)
TF_HALF(f16)

/* The code of |x| in a float with so many digits of mantissa, saturated. The sum with a large power of two rounds at
 * the small float's last place, and counts those places in its low bits. */
template <int digits, int bias> TF_INLINE uint32_t tf_small_float(float x, float largest) {
  const float size = fminf(fabsf(x), largest);
  const uint32_t least = (128 - bias) << 23, power = max(__float_as_uint(size), least) & 0x7f800000;
  const uint32_t rounder = power + ((23 - digits) << 23);
  return __float_as_uint(size + __uint_as_float(rounder)) - rounder + ((power - least) >> (23 - digits));
}

/* These have the fields of an f16, but for the bias. */
TF_INLINE float tf_from_fp8e4m3(uint8_t x) {
  return tf_from_f16((x & 0x7f) == 0x7f ? 0x7fff : (x & 0x7f) << 7 | (x & 0x80) << 8) * 0x1p8f;
}
TF_INLINE float tf_from_f4e2m1(uint8_t x) { return tf_from_f16((x & 7) << 9 | (x & 8) << 12) * 0x1p14f; }

TF_INLINE uint8_t tf_to_fp8e4m3(float x) {
  return (x != x ? 0x7f : tf_small_float<3, 7>(x, 448)) | (__float_as_uint(x) >> 24 & 0x80);
}
TF_INLINE uint8_t tf_to_f4e2m1(float x) { return x != x ? 0 : tf_small_float<1, 1>(x, 6) | (__float_as_uint(x) >> 28 & 8); }

/* Only an exponent: 0 stands for a subnormal f32, and 255 for NaN. */
TF_INLINE float tf_from_f8e8m0(uint8_t x) { return __uint_as_float((uint32_t)x << 23 | (x == 0 || x == 255) << 22); }
TF_INLINE uint8_t tf_to_f8e8m0(float x) {
  const int32_t bits = __float_as_int(fminf(x, 0x1p127f));
  return !(x >= 0) ? 255 : bits < 0x600000 ? 0 : (bits + 0x400000) >> 23;
}
