/* Loads and stores of each dtype, to and from the vector that holds it, and the copies that rearrange. */
#pragma once

#ifndef tf_lane_bits
/* A bit for each lane of a mask. */
TF_INLINE int tf_lane_bits(vi32 mask) {
  int bits = 0;
  if (tf_any(mask)) TF_EACH_LANE bits |= mask[lane] & 1 << lane;
  return bits;
}
#endif

/* Every second word, as a strided convolution reads them. */
TF_INLINE vu32 tf_read_even_words(const uint32_t *address, int count) {
  const vu32 low = tf_read_words(address, tf_min(2 * count - 1, TF_LANES));
  const vu32 high = tf_read_words(address + TF_LANES, 2 * count - 1 - tf_min(2 * count - 1, TF_LANES));
  return TF_SHUFFLE(low, high, TF_EVEN);
}

/* `stored` is the vector as it lies in memory, and `bits` the one that the partial accesses of that `width` use. */
#define TF_ACCESS(name, element, stored, held, from, to, width, bits)                                \
  TF_INLINE held tf_load_##name(const element *address) {                                            \
    typedef stored unaligned __attribute__((aligned(1)));                                            \
    return from(*(const unaligned *)address);                                                        \
  }                                                                                                  \
  TF_INLINE void tf_store_##name(element *address, held x) {                                         \
    typedef stored unaligned __attribute__((aligned(1)));                                            \
    *(unaligned *)address = to(x);                                                                   \
  }                                                                                                  \
  TF_INLINE held tf_load_part_##name(const element *address, int count) {                            \
    return from((stored)tf_read_##width(address, count));                                            \
  }                                                                                                  \
  TF_INLINE void tf_store_part_##name(element *address, held x, int count) {                         \
    tf_write_##width(address, (bits)to(x), count);                                                   \
  }                                                                                                  \
  TF_INLINE held tf_broadcast_##name(const element *address) {                                       \
    const element x = *address;                                                                      \
    return from(((stored){TF_LANE_LIST(TF_X)}));                                                     \
  }                                                                                                  \
  TF_INLINE held tf_load_strided_##name(const element *address, int64_t stride, int count) {         \
    if (__builtin_constant_p(stride) && stride == 2 && sizeof(element) == 4 && TF_LANES > 4) {       \
      const union { vu32 words; stored lanes; } even = {tf_read_even_words((const void *)address, count)}; \
      return from(even.lanes);                                                                       \
    }                                                                                                \
    return from(((stored){TF_LANE_LIST(TF_STRIDED)}));                                               \
  }                                                                                                  \
  TF_INLINE void tf_store_strided_##name(element *address, held x, int64_t stride, int count) {      \
    const stored lanes = to(x);                                                                      \
    for (int lane = 0; lane < count; lane++) address[lane * stride] = lanes[lane];                   \
  }
#define TF_STRIDED(lane) address[(lane < count ? lane : 0) * stride]

TF_ACCESS(f64, double, vf64, vf64, , , longs, vi64)
TF_ACCESS(f32, float, vf32, vf32, , , words, vu32)
TF_ACCESS(f16, uint16_t, vu16, vf32, tf_from_f16, tf_to_f16, halves, vu16)
TF_ACCESS(bf16, uint16_t, vu16, vf32, tf_from_bf16, tf_to_bf16, halves, vu16)
TF_ACCESS(fp8e4m3, uint8_t, vu8, vf32, tf_from_fp8e4m3, tf_to_fp8e4m3, bytes, vu8)
TF_ACCESS(f8e8m0, uint8_t, vu8, vf32, tf_from_f8e8m0, tf_to_f8e8m0, bytes, vu8)
TF_ACCESS(f4e2m1, uint8_t, vu8, vf32, tf_from_f4e2m1, tf_to_f4e2m1, bytes, vu8)
TF_ACCESS(bits16, uint16_t, vu16, vu16, , , halves, vu16)
TF_ACCESS(bits8, uint8_t, vu8, vu8, , , bytes, vu8)
TF_ACCESS(i64, int64_t, vi64, vi64, , , longs, vi64)
TF_ACCESS(i32, int32_t, vi32, vi32, , , words, vu32)
TF_ACCESS(i8, int8_t, vi8, vi32, tf_from_i8, tf_to_i8, bytes, vu8)
TF_ACCESS(u8, uint8_t, vu8, vi32, tf_from_u8, tf_to_u8, bytes, vu8)
TF_ACCESS(bool, uint8_t, vu8, vi32, tf_from_mask, tf_to_mask, bytes, vu8)

/* Two vectors, one after the other. */
TF_INLINE void tf_store_two_bf16(uint16_t *address, vf32 first, vf32 second) {
#if defined(TF_ISA_AVX512_BF16) && defined(__AVX512BF16__)
  if (__builtin_expect(_kortestz_mask16_u8(_mm512_fpclass_ps_mask(first, 0x20), _mm512_fpclass_ps_mask(second, 0x20)), 1)) {
    tf_store_i32((int32_t *)address, (vi32)_mm512_cvtne2ps_pbh(second, first)); /* with no subnormal, as in tf_to_bf16 */
    return;
  }
#endif
  tf_store_bf16(address, first), tf_store_bf16(address + TF_LANES, second);
}

/* Every cache line that so many bytes touch, however they are aligned. */
TF_INLINE void tf_prefetch(const void *address, int bytes) {
  _Pragma("GCC unroll 8") for (int at = 0; at <= bytes; at += 64) __builtin_prefetch((const char *)address + at);
}

/* A pair is two bf16 values in one word, the first in the low half. */
TF_INLINE vu32 tf_load_pairs(const uint16_t *address) { return (vu32)tf_load_i32((const int32_t *)address); }
TF_INLINE vf32 tf_first_of_pairs(vu32 pairs) { return (vf32)(pairs << 16); }
TF_INLINE vf32 tf_second_of_pairs(vu32 pairs) { return (vf32)(pairs & 0xffff0000); }
TF_INLINE vu32 tf_broadcast_pair(const uint16_t *address) {
  int32_t pair;
  memcpy(&pair, address, sizeof pair);
  return (vu32)tf_splat_i32(pair);
}

TF_INLINE void tf_store_sums(float *address, tf_four sums, int64_t count, int accumulate) {
  typedef tf_four unaligned __attribute__((aligned(1)));
  if (count >= 4) *(unaligned *)address = accumulate ? sums + *(unaligned *)address : sums;
  else for (int lane = 0; lane < count; lane++) address[lane] = accumulate ? sums[lane] + address[lane] : sums[lane];
}

/* Pairs each of `count` elements with the one `stride` further on. */
TF_INLINE void tf_interleave(uint16_t *dst, const uint16_t *src, int64_t stride, int64_t count) {
  int64_t at = 0;
  for (; at + TF_LANES <= count; at += TF_LANES) {
    const vu32 first = tf_widen_halves(tf_load_bits16(src + at)), second = tf_widen_halves(tf_load_bits16(src + stride + at));
    tf_store_i32((int32_t *)(dst + 2 * at), (vi32)(first | second << 16));
  }
  for (; at < count; at++) dst[2 * at] = src[at], dst[2 * at + 1] = src[stride + at];
}

#ifndef tf_pair_up
TF_INLINE vu32 tf_pair_up(vf32 first, vf32 second) { return tf_bf16_bits(first) >> 16 | (tf_bf16_bits(second) & 0xffff0000); }
#endif

/* The same from f32, rounded to bf16. */
TF_INLINE void tf_round_pairs(uint16_t *dst, const float *src, int64_t stride, int64_t count) {
  int64_t at = 0;
  for (; at + TF_LANES <= count; at += TF_LANES)
    tf_store_i32((int32_t *)(dst + 2 * at), (vi32)tf_pair_up(tf_load_f32(src + at), tf_load_f32(src + stride + at)));
  if (at < count) {
    const vf32 first = tf_load_part_f32(src + at, count - at), second = tf_load_part_f32(src + stride + at, count - at);
    tf_store_part_i32((int32_t *)(dst + 2 * at), (vi32)tf_pair_up(first, second), count - at);
  }
}

/* As tf_transpose_words, for 16-bit elements. Two rows of src make a row of words, which a square then turns. */
static __attribute__((noinline, unused)) void tf_transpose_halves(
    void *dst, int64_t dst_stride, const void *src, int64_t src_stride, int64_t rows, int64_t columns) {
  dst_stride /= 2, src_stride /= 2;
  for (int64_t column = 0; column < columns; column += 2 * TF_LANES)
    for (int64_t row = 0; row < rows; row += TF_LANES) {
      const uint16_t *from = (const uint16_t *)src + column * src_stride + row;
      uint16_t *to = (uint16_t *)dst + row * dst_stride + column;
      if (row + TF_LANES <= rows && column + 2 * TF_LANES <= columns) {
        vf32 square[TF_LANES];
        _Pragma("GCC unroll 16") TF_EACH_LANE {
          const vu32 first = tf_widen_halves(tf_load_bits16(from + 2 * lane * src_stride));
          square[lane] = (vf32)(first | tf_widen_halves(tf_load_bits16(from + (2 * lane + 1) * src_stride)) << 16);
        }
        tf_transpose_square(square);
        _Pragma("GCC unroll 16") TF_EACH_LANE tf_store_f32((float *)(to + lane * dst_stride), square[lane]);
      } else {
        for (int64_t r = 0; r < tf_min(TF_LANES, rows - row); r++)
          for (int64_t c = 0; c < tf_min(2 * TF_LANES, columns - column); c++)
            to[r * dst_stride + c] = from[c * src_stride + r];
      }
    }
}

/* Less than a square of words. */
static __attribute__((noinline, unused)) void tf_transpose_corner(
    char *dst, int64_t dst_stride, const char *src, int64_t src_stride, int rows, int columns) {
  if (TF_LANES < 16 || rows * columns <= 2 * TF_LANES) { /* only AVX-512's partial accesses are cheap */
    for (int row = 0; row < rows; row++)
      for (int column = 0; column < columns; column++)
        memcpy(dst + row * dst_stride + column * 4, src + column * src_stride + row * 4, 4);
    return;
  }
  vf32 square[TF_LANES];
  _Pragma("GCC unroll 16") TF_EACH_LANE
    square[lane] = tf_load_part_f32((const float *)(src + tf_min(lane, columns - 1) * src_stride), rows);
  tf_transpose_square(square);
  _Pragma("GCC unroll 16") TF_EACH_LANE
    if (lane < rows) tf_store_part_f32((float *)(dst + lane * dst_stride), square[lane], columns);
}

/* Word `column` of row `row` in dst is word `row` of row `column` in src. The strides are in bytes.
 * Squares follow the rows of src, unless those of dst fall in the same few sets of the cache. */
static __attribute__((noinline, unused)) void tf_transpose_words(
    void *dst, int64_t dst_stride, const void *src, int64_t src_stride, int64_t rows, int64_t columns) {
  const int follows_dst = dst_stride % 1024 == 0;
  for (int64_t outer = 0; outer < (follows_dst ? rows : columns); outer += TF_LANES)
    for (int64_t inner = 0; inner < (follows_dst ? columns : rows); inner += TF_LANES) {
      const int64_t row = follows_dst ? outer : inner, column = follows_dst ? inner : outer;
      const char *from = (const char *)src + column * src_stride + row * 4;
      char *to = (char *)dst + row * dst_stride + column * 4;
      if (row + TF_LANES <= rows && column + TF_LANES <= columns) {
        vf32 square[TF_LANES];
        _Pragma("GCC unroll 16") TF_EACH_LANE square[lane] = tf_load_f32((const float *)(from + lane * src_stride));
        tf_transpose_square(square);
        _Pragma("GCC unroll 16") TF_EACH_LANE tf_store_f32((float *)(to + lane * dst_stride), square[lane]);
      } else {
        const int height = tf_min(TF_LANES, rows - row), width = tf_min(TF_LANES, columns - column);
        tf_transpose_corner(to, dst_stride, from, src_stride, height, width);
      }
    }
}
