/* Between each narrow dtype as it lies in memory and the vector that holds it. */
#pragma once

TF_INLINE vf32 tf_from_bf16(vu16 x) { return (vf32)(tf_widen_halves(x) << 16); }
TF_INLINE vu16 tf_to_bf16(vf32 x) {
#if defined(TF_ISA_AVX512_BF16) && defined(__AVX512BF16__)
  /* The instruction is exact but for subnormals, which it takes for zero. */
  if (__builtin_expect(!_mm512_fpclass_ps_mask(x, 0x20), 1)) return (vu16)_mm512_cvtneps_pbh(x);
#endif
  return tf_narrow_words(tf_bf16_bits(x) >> 16);
}
TF_INLINE vf32 tf_round_to_bf16(vf32 x) { return (vf32)(tf_bf16_bits(x) & 0xffff0000); }
TF_INLINE vf32 tf_round_to_f16(vf32 x) { return tf_from_f16(tf_to_f16(x)); }

#ifndef TF_HAS_BYTE_CONVERSIONS
/* Bytes go by way of halves, since gcc converts a lane at a time when the width changes fourfold. */
TF_INLINE vi32 tf_from_u8(vu8 x) { return (vi32)tf_widen_halves(__builtin_convertvector(x, vu16)); }
TF_INLINE vu8 tf_to_u8(vi32 x) { return __builtin_convertvector(tf_narrow_words((vu32)x & 0xff), vu8); }
TF_INLINE vi32 tf_from_i8(vi8 x) { return (tf_from_u8((vu8)x) ^ 0x80) - 0x80; }
#endif
TF_INLINE vi8 tf_to_i8(vi32 x) { return (vi8)tf_to_u8(x); }
TF_INLINE vi32 tf_from_mask(vu8 x) { return tf_from_u8(x) != 0; }
TF_INLINE vu8 tf_to_mask(vi32 x) { return tf_to_u8(x & 1); }

/* A small float has `digits` bits of mantissa, and an exponent with that `bias`. Adding a power of two whose last
 * place is the float's own rounds to it, and leaves the count of such places in the sum's low bits. */
TF_INLINE vi32 tf_small_float_code(vf32 x, int digits, int bias, float largest) {
  const vf32 size = tf_lower((vf32)((vi32)x & INT32_MAX), tf_splat_f32(largest));
  const vi32 least = tf_splat_i32((128 - bias) << 23), power = (vi32)tf_upper(size, (vf32)least) & 0x7f800000;
  const vi32 magic = power + ((23 - digits) << 23);
  return (vi32)(size + (vf32)magic) - magic + ((power - least) >> (23 - digits));
}

/* An f16 with the same fields, subnormal or not, differs from a small float by a power of two. */
TF_INLINE vf32 tf_from_fp8e4m3(vu8 x) {
  const vi32 code = tf_from_u8(x), size = code & 0x7f, is_nan = (size + 1) & 0x80;
  return tf_from_f16(tf_narrow_words((vu32)((size | is_nan) << 7 | (code & 0x80) << 8))) * 0x1p8f;
}
TF_INLINE vu8 tf_to_fp8e4m3(vf32 x) {
  return tf_to_u8(tf_small_float_code(x, 3, 7, 448) | ((x != x) & 0x7f) | ((vi32)x >> 24 & 0x80));
}
TF_INLINE vf32 tf_from_f4e2m1(vu8 x) {
  const vi32 code = tf_from_u8(x);
  return tf_from_f16(tf_narrow_words((vu32)((code & 7) << 9 | (code & 8) << 12))) * 0x1p14f;
}
TF_INLINE vu8 tf_to_f4e2m1(vf32 x) { return tf_to_u8((tf_small_float_code(x, 1, 1, 6) | ((vi32)x >> 28 & 8)) & (x == x)); }

/* An exponent alone. Its least value is a subnormal f32, and 255 is NaN. */
TF_INLINE vf32 tf_from_f8e8m0(vu8 x) {
  const vi32 code = tf_from_u8(x);
  return (vf32)(code << 23 | (((code == 0) | (code == 255)) & 0x400000));
}
TF_INLINE vu8 tf_to_f8e8m0(vf32 x) {
  const vi32 bits = (vi32)tf_lower(x, tf_splat_f32(0x1p127f));
  return tf_to_u8(((bits + 0x400000) >> 23 & (bits >= 0x600000)) | ~(x >= 0));
}

#define TF_ROUND_BY_STORING(name) \
  TF_INLINE vf32 tf_round_to_##name(vf32 x) { return tf_from_##name(tf_to_##name(x)); }
TF_ROUND_BY_STORING(fp8e4m3) TF_ROUND_BY_STORING(f4e2m1) TF_ROUND_BY_STORING(f8e8m0)
