#pragma once

/* As in tf_avx2.h. */
#if !defined(__clang__) && __GNUC__ >= 11 && __GNUC__ <= 12 && defined(__AVX512F__)
#include <smmintrin.h>
#define _IMMINTRIN_H_INCLUDED
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlbwintrin.h>
#include <avx512vldqintrin.h>
#ifdef TF_ISA_AVX512_BF16
#include <avx512bf16vlintrin.h>
#include <avx512bf16intrin.h>
#endif
#undef _IMMINTRIN_H_INCLUDED
#else
#include <immintrin.h>
#endif

TF_INLINE __mmask16 tf_mask_bits(vi32 mask) { return _mm512_movepi32_mask((__m512i)mask); }
/* Given a constant mask, gcc 12 may load the whole vector, past the end of a tensor. So the value is hidden from it. */
TF_INLINE __mmask16 tf_first_bits(int count) {
  __mmask16 mask = (1u << count) - 1;
#ifdef __AVX512F__
  if (__builtin_constant_p(count) && count < 16) __asm__("" : "+k"(mask));
#endif
  return mask;
}

TF_INLINE vf32 tf_fma(vf32 a, vf32 b, vf32 c) { return _mm512_fmadd_ps(a, b, c); }
TF_INLINE vd tf_fma_vd(vd a, vd b, vd c) { return _mm512_fmadd_pd(a, b, c); }
#define TF_IS_FUSED 1
TF_INLINE vd tf_sqrt_vd(vd x) { return _mm512_sqrt_pd(x); }
TF_INLINE vf32 tf_select_f32(vi32 mask, vf32 a, vf32 b) { return (vf32)((mask & (vi32)a) | (~mask & (vi32)b)); }
TF_INLINE vf32 tf_upper(vf32 a, vf32 b) { return _mm512_max_ps(a, b); }
TF_INLINE vf32 tf_lower(vf32 a, vf32 b) { return _mm512_min_ps(a, b); }
#define TF_HAS_MASKED_EXTREMES
TF_INLINE vf32 tf_max_f32(vf32 a, vf32 b) { return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a); }
TF_INLINE vf32 tf_min_f32(vf32 a, vf32 b) { return _mm512_mask_min_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a); }
TF_INLINE vf32 tf_sqrt_f32(vf32 x) { return _mm512_sqrt_ps(x); }
TF_INLINE vf32 tf_floor_f32(vf32 x) { return _mm512_roundscale_ps(x, (_MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)); }
TF_INLINE vf32 tf_ceil_f32(vf32 x) { return _mm512_roundscale_ps(x, (_MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC)); }
TF_INLINE vf32 tf_round_f32(vf32 x) { return _mm512_roundscale_ps(x, (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)); }
TF_INLINE int tf_any(vi32 mask) { return tf_mask_bits(mask); }
#define tf_lane_bits tf_any
TF_INLINE vf32 tf_scale_or_zero(vf32 x, vf32 biased, vi32 zero) {
  return _mm512_scalef_ps((vf32)(~zero & (vi32)x), biased - TF_EXPONENT_BIAS);
}

TF_INLINE vu32 tf_widen_halves(vu16 x) { return (vu32)_mm512_cvtepu16_epi32((__m256i)x); }
TF_INLINE vu16 tf_narrow_words(vu32 x) { return (vu16)_mm512_cvtepi32_epi16((__m512i)x); }
#define TF_HAS_BYTE_CONVERSIONS
TF_INLINE vi32 tf_from_u8(vu8 x) { return (vi32)_mm512_cvtepu8_epi32((__m128i)x); }
TF_INLINE vi32 tf_from_i8(vi8 x) { return (vi32)_mm512_cvtepi8_epi32((__m128i)x); }
TF_INLINE vu8 tf_to_u8(vi32 x) { return (vu8)_mm512_cvtepi32_epi8((__m512i)x); }
TF_INLINE vf32 tf_from_f16(vu16 x) { return _mm512_cvtph_ps((__m256i)x); }
TF_INLINE vu16 tf_to_f16(vf32 x) { return (vu16)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }

TF_INLINE vu32 tf_read_words(const void *address, int count) {
  return (vu32)_mm512_maskz_loadu_epi32(tf_first_bits(count), address);
}
TF_INLINE void tf_write_words(void *address, vu32 x, int count) {
  _mm512_mask_storeu_epi32(address, tf_first_bits(count), (__m512i)x);
}
TF_INLINE vu16 tf_read_halves(const void *address, int count) {
  return (vu16)_mm256_maskz_loadu_epi16(tf_first_bits(count), address);
}
TF_INLINE void tf_write_halves(void *address, vu16 x, int count) {
  _mm256_mask_storeu_epi16(address, tf_first_bits(count), (__m256i)x);
}

TF_INLINE vu8 tf_read_bytes(const void *address, int count) {
  return (vu8)_mm_maskz_loadu_epi8(tf_first_bits(count), address);
}
TF_INLINE void tf_write_bytes(void *address, vu8 x, int count) {
  _mm_mask_storeu_epi8(address, tf_first_bits(count), (__m128i)x);
}

#define tf_transpose_square tf_transpose_by_zips

TF_INLINE tf_four tf_sum_each(vf32 a, vf32 b, vf32 c, vf32 d) {
  const vf32 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b),
             cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
  const union {
    vf32 whole;
    tf_four part[4];
  } sums = {_mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee)};
  return (sums.part[0] + sums.part[1]) + (sums.part[2] + sums.part[3]);
}

#ifdef TF_ISA_AVX512_BF16
TF_INLINE vf32 tf_dot_pairs(vu32 a, vu32 b, vf32 c) { return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b); }
#define tf_pair_up tf_pair_up
TF_INLINE vu32 tf_pair_up(vf32 first, vf32 second) {
  const vu32 lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return (vu32)_mm512_permutexvar_epi16((__m512i)(lanes | (lanes + 16) << 16), (__m512i)_mm512_cvtne2ps_pbh(second, first));
}
#endif
