#pragma once
#include <arm_neon.h>

TF_INLINE vf32 tf_fma(vf32 a, vf32 b, vf32 c) {
  return (vf32)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
TF_INLINE vd tf_fma_vd(vd a, vd b, vd c) { return (vd)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b); }
#define TF_IS_FUSED 1
TF_INLINE vd tf_sqrt_vd(vd x) { return (vd)vsqrtq_f64((float64x2_t)x); }
TF_INLINE vf32 tf_select_f32(vi32 mask, vf32 a, vf32 b) {
  return (vf32)vbslq_f32((uint32x4_t)mask, (float32x4_t)a, (float32x4_t)b);
}
TF_INLINE vf32 tf_upper(vf32 a, vf32 b) { return tf_select_f32(a > b, a, b); }
TF_INLINE vf32 tf_lower(vf32 a, vf32 b) { return tf_select_f32(a < b, a, b); }
TF_INLINE vf32 tf_sqrt_f32(vf32 x) { return (vf32)vsqrtq_f32((float32x4_t)x); }
TF_INLINE vf32 tf_floor_f32(vf32 x) { return (vf32)vrndmq_f32((float32x4_t)x); }
TF_INLINE vf32 tf_ceil_f32(vf32 x) { return (vf32)vrndpq_f32((float32x4_t)x); }
TF_INLINE vf32 tf_round_f32(vf32 x) { return (vf32)vrndnq_f32((float32x4_t)x); }
TF_INLINE int tf_any(vi32 mask) { return vmaxvq_u32((uint32x4_t)mask) != 0; }
#define tf_scale_or_zero tf_scale_in_steps

TF_INLINE vu32 tf_widen_halves(vu16 x) { return (vu32)vmovl_u16((uint16x4_t)x); }
TF_INLINE vu16 tf_narrow_words(vu32 x) { return (vu16)vmovn_u32((uint32x4_t)x); }
TF_INLINE vf32 tf_from_f16(vu16 x) { return (vf32)vcvt_f32_f16(vreinterpret_f16_u16((uint16x4_t)x)); }
TF_INLINE vu16 tf_to_f16(vf32 x) { return (vu16)vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)x)); }

TF_PARTIAL_BY_LANES(words, vu32, uint32_t)
TF_PARTIAL_BY_LANES(halves, vu16, uint16_t)
TF_PARTIAL_BY_LANES(bytes, vu8, uint8_t)
#define tf_transpose_square tf_transpose_by_zips

TF_INLINE tf_four tf_sum_each(vf32 a, vf32 b, vf32 c, vf32 d) {
  return (tf_four)vpaddq_f32(vpaddq_f32((float32x4_t)a, (float32x4_t)b), vpaddq_f32((float32x4_t)c, (float32x4_t)d));
}

#ifdef TF_ISA_NEON_BF16
TF_INLINE vf32 tf_dot_pairs(vu32 a, vu32 b, vf32 c) {
  return (vf32)vbfdotq_f32((float32x4_t)c, vreinterpretq_bf16_u32((uint32x4_t)a),
                           vreinterpretq_bf16_u32((uint32x4_t)b));
}
#endif
