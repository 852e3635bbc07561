/* Only GNU vector types and the C library. */
#pragma once

TF_INLINE vf32 tf_fma(vf32 a, vf32 b, vf32 c) { return a * b + c; }
TF_INLINE vd tf_fma_vd(vd a, vd b, vd c) { return a * b + c; }
#define TF_IS_FUSED 0
TF_LANEWISE(tf_sqrt_vd, vd, sqrt)
TF_INLINE vf32 tf_select_f32(vi32 mask, vf32 a, vf32 b) { return (vf32)((mask & (vi32)a) | (~mask & (vi32)b)); }
TF_INLINE vf32 tf_upper(vf32 a, vf32 b) { return tf_select_f32(a > b, a, b); }
TF_INLINE vf32 tf_lower(vf32 a, vf32 b) { return tf_select_f32(a < b, a, b); }
TF_LANEWISE(tf_sqrt_f32, vf32, sqrtf)
TF_LANEWISE(tf_floor_f32, vf32, floorf)
TF_LANEWISE(tf_ceil_f32, vf32, ceilf)
TF_LANEWISE(tf_round_f32, vf32, rintf)
TF_INLINE int tf_any(vi32 mask) { return mask[0] | mask[1] | mask[2] | mask[3]; }
#define tf_scale_or_zero tf_scale_in_steps

TF_INLINE vu32 tf_widen_halves(vu16 x) { return __builtin_convertvector(x, vu32); }
TF_INLINE vu16 tf_narrow_words(vu32 x) { return __builtin_convertvector(x, vu16); }

/* An f16's bits, moved into an f32's fields, are its value over two to the 112. */
TF_INLINE vf32 tf_from_f16(vu16 x) {
  const vu32 bits = tf_widen_halves(x), moved = (bits & 0x7fff) << 13;
  const vu32 special = (vu32)((vi32)moved >= 0x0f800000) & 0x7f800000;
  return (vf32)((vu32)((vf32)moved * 0x1p112f) | special | bits >> 15 << 31);
}

TF_INLINE vu16 tf_to_f16(vf32 x) {
  const vi32 bits = (vi32)x & 0x7fffffff;
  const vf32 size = (vf32)bits;
  /* Adding a half leaves a subnormal f16, rounded, in the low bits. */
  const vi32 small = (vi32)(size + 0.5f) - 0x3f000000, normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  vf32 half = tf_select_f32(size < 0x1p-14f, (vf32)small, (vf32)normal);
  half = tf_select_f32(size < 65536.0f, half, (vf32)(0x7c00 | ((size != size) & 0x200)));
  return tf_narrow_words((vu32)half | (vu32)x >> 31 << 15);
}

TF_PARTIAL_BY_LANES(words, vu32, uint32_t)
TF_PARTIAL_BY_LANES(halves, vu16, uint16_t)
TF_PARTIAL_BY_LANES(bytes, vu8, uint8_t)
#define tf_transpose_square tf_transpose_by_zips

TF_INLINE tf_four tf_sum_each(vf32 a, vf32 b, vf32 c, vf32 d) {
  vf32 rows[] = {a, b, c, d};
  tf_transpose_square(rows);
  return (rows[0] + rows[1]) + (rows[2] + rows[3]);
}
