/* Stands in for the compiler's header on a CPU with only AVX2: SIMDe's models of AVX-512, and the few that it lacks. */
#pragma once
#include_next <immintrin.h>
#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512DQ_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BF16_ENABLE_NATIVE_ALIASES
#undef _mm512_shuffle_ps
#undef _mm512_roundscale_ps
#include <simde/x86/avx512.h>

#define __m512i simde__m512i
#define __m512bh simde__m512bh
#define EACH_OF_16(type, statement) ({ type result = {0}; for (int lane = 0; lane < 16; lane++) statement; result; })

#define _mm512_cvtepu16_epi32(x) __builtin_convertvector((vu16)(x), vu32)
#define _mm512_cvtepi32_epi16(x) __builtin_convertvector((vu32)(x), vu16)
#define _mm512_cvtepu8_epi32(x) __builtin_convertvector((vu8)(x), vi32)
#define _mm512_cvtepi8_epi32(x) __builtin_convertvector((vi8)(x), vi32)
#define _mm512_cvtepi32_epi8(x) __builtin_convertvector((vu32)(x), vu8)
#define _mm512_cvtph_ps(x) EACH_OF_16(vf32, result[lane] = _cvtsh_ss(((vu16)(x))[lane]))
#define _mm512_cvtps_ph(x, mode) EACH_OF_16(vu16, result[lane] = _cvtss_sh((x)[lane], mode))
#define MASKED_LOAD(type, element, mask, address) \
  EACH_OF_16(type, if (mask >> lane & 1) result[lane] = ((const element *)address)[lane])
#define MASKED_STORE(type, element, address, mask, x) \
  EACH_OF_16(type, if (mask >> lane & 1)((element *)address)[lane] = ((type)x)[lane])
#define _mm512_maskz_loadu_epi32(...) MASKED_LOAD(vu32, uint32_t, __VA_ARGS__)
#define _mm256_maskz_loadu_epi16(...) MASKED_LOAD(vu16, uint16_t, __VA_ARGS__)
#define _mm_maskz_loadu_epi8(...) MASKED_LOAD(vu8, uint8_t, __VA_ARGS__)
#define _mm_mask_storeu_epi8(...) MASKED_STORE(vu8, uint8_t, __VA_ARGS__)
#define _mm512_mask_storeu_epi32(...) MASKED_STORE(vu32, uint32_t, __VA_ARGS__)
#define _mm256_mask_storeu_epi16(...) MASKED_STORE(vu16, uint16_t, __VA_ARGS__)

/* SIMDe multiplies by exp2, which overflows where the instruction does not. */
#undef _mm512_scalef_ps
#define _mm512_scalef_ps(x, n) \
  EACH_OF_16(vf32, result[lane] = (n)[lane] != (n)[lane] ? NAN : ldexpf((x)[lane], (n)[lane]))
