/* Vectors of TF_LANES elements, and what can be said about them without naming an instruction.
 *
 * Each ISA's header then defines: tf_fma, tf_select_f32, tf_upper and tf_lower (which give their second argument if
 * either is NaN), sqrt, floor, ceil and round, tf_any, tf_scale_or_zero, the 16-bit conversions, partial loads and
 * stores of words, halves and bytes, tf_transpose_square, tf_sum_each, tf_fma_vd, tf_sqrt_vd and TF_IS_FUSED.
 */
#pragma once

#define TF_VECTOR(name, element) typedef element name __attribute__((vector_size(sizeof(element) * TF_LANES)))
TF_VECTOR(vf32, float);
TF_VECTOR(vf64, double);
TF_VECTOR(vi32, int32_t);
TF_VECTOR(vu32, uint32_t);
TF_VECTOR(vi64, int64_t);
TF_VECTOR(vu16, uint16_t);
TF_VECTOR(vi8, int8_t);
TF_VECTOR(vu8, uint8_t);
typedef float tf_four __attribute__((vector_size(16)));

/* A vf64 or a vi64 takes two registers, and gcc compares such vectors one lane at a time. These are their halves. */
typedef double vd __attribute__((vector_size(4 * TF_LANES)));
typedef int64_t vl __attribute__((vector_size(4 * TF_LANES)));
typedef uint64_t vul __attribute__((vector_size(4 * TF_LANES)));
typedef union { vf64 whole; vd half[2]; } tf_halves_f64;
typedef union { vi64 whole; vl half[2]; } tf_halves_i64;

#define TF_PAIR(name, half_type)                                                                                  \
  typedef struct { half_type low, high; } tf_pair_##name;                                                         \
  TF_INLINE tf_pair_##name tf_halved_##name(v##name whole) {                                                      \
    const tf_halves_##name x = {whole};                                                                           \
    return (tf_pair_##name){x.half[0], x.half[1]};                                                                \
  }                                                                                                               \
  TF_INLINE v##name tf_whole_##name(tf_pair_##name x) { return (tf_halves_##name){.half = {x.low, x.high}}.whole; }
TF_PAIR(f64, vd)
TF_PAIR(i64, vl)

#define TF_EACH_LANE for (int lane = 0; lane < TF_LANES; lane++)

#if TF_LANES == 4
#define TF_LANE_LIST(f) f(0), f(1), f(2), f(3)
#elif TF_LANES == 8
#define TF_LANE_LIST(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define TF_LANE_LIST(f) \
  f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#endif

#ifdef __clang__
#define TF_SHUFFLE(a, b, f) __builtin_shufflevector(a, b, TF_LANE_LIST(f))
#else
#define TF_SHUFFLE(a, b, f) __builtin_shuffle(a, b, (vi32){TF_LANE_LIST(f)})
#endif

#define TF_LANE(lane) lane
#define TF_X(lane) x
#define TF_SPLAT(name, element) \
  TF_INLINE v##name tf_splat_##name(element x) { return (v##name){TF_LANE_LIST(TF_X)}; }
TF_SPLAT(f32, float)
TF_SPLAT(f64, double)
TF_SPLAT(i32, int32_t)
TF_SPLAT(i64, int64_t)

TF_INLINE vi32 tf_ramp_i32(int32_t start, int32_t step) { return start + step * (vi32){TF_LANE_LIST(TF_LANE)}; }
TF_INLINE vi64 tf_ramp_i64(int64_t start, int64_t step) { return start + step * (vi64){TF_LANE_LIST(TF_LANE)}; }
TF_INLINE vi32 tf_first_lanes(int count) { return tf_ramp_i32(0, 1) < count; }

/* A comparison of two vectors, as a mask of 32-bit lanes. */
#define TF_EVEN(lane) 2 * lane
#define TF_COMPARE_HALVES(halves, a, is, b)                                                                    \
  ({                                                                                                           \
    const halves left_ = {a}, right_ = {b};                                                                    \
    TF_SHUFFLE((vi32)(left_.half[0] is right_.half[0]), (vi32)(left_.half[1] is right_.half[1]), TF_EVEN);     \
  })
#define tf_compare_f32(a, is, b) ((vi32)((a)is(b)))
#define tf_compare_i32(a, is, b) ((vi32)((a)is(b)))
#define tf_compare_f64(a, is, b) TF_COMPARE_HALVES(tf_halves_f64, a, is, b)
#define tf_compare_i64(a, is, b) TF_COMPARE_HALVES(tf_halves_i64, a, is, b)

#define TF_EACH_LANE_OF(x) for (int lane = 0; lane < (int)(sizeof x / sizeof x[0]); lane++)
#define TF_LANEWISE(name, type, function)           \
  static inline type name(type x) {                 \
    TF_EACH_LANE_OF(x) x[lane] = function(x[lane]); \
    return x;                                       \
  }
#define TF_PAIRWISE(name, type, function)                    \
  static inline type name(type a, type b) {                  \
    TF_EACH_LANE_OF(a) a[lane] = function(a[lane], b[lane]); \
    return a;                                                \
  }

/* tf_<name>_f64, from tf_<name>_vd. */
#define TF_BY_HALVES(name)                                                            \
  TF_INLINE vf64 tf_##name##_f64(vf64 whole) {                                        \
    const tf_halves_f64 x = {whole};                                                  \
    return (tf_halves_f64){.half = {tf_##name##_vd(x.half[0]), tf_##name##_vd(x.half[1])}}.whole; \
  }
#define TF_PAIR_BY_HALVES(name)                                                       \
  TF_INLINE vf64 tf_##name##_f64(vf64 first, vf64 second) {                           \
    const tf_halves_f64 a = {first}, b = {second};                                    \
    const vd low = tf_##name##_vd(a.half[0], b.half[0]), high = tf_##name##_vd(a.half[1], b.half[1]); \
    return (tf_halves_f64){.half = {low, high}}.whole;                                \
  }

/* The nearest bf16, in the high half of each word. */
TF_INLINE vu32 tf_bf16_bits(vf32 x) {
  const vu32 bits = (vu32)x, is_nan = (vu32)(x != x);
  return ((bits + 0x7fff + (bits >> 16 & 1)) & ~is_nan) | ((bits | 0x400000) & is_nan);
}

/* An exponent n from -254 to 254 travels as the float TF_EXPONENT_BIAS + n, whose low bits are then n + 254. */
#define TF_EXPONENT_BIAS (12582912.0f + 254)

/* x times two to the n, or 0 where `zero` is set. Two steps keep the results near either end of the range right. */
TF_INLINE vf32 tf_scale_in_steps(vf32 x, vf32 biased, vi32 zero) {
  const vu32 half = (vu32)biased >> 1 << 23;
  return x * (vf32)(half & ~(vu32)zero) * (vf32)(((vu32)biased << 23) - half);
}

/* log2(lanes) rounds of perfect shuffles transpose a square. */
#define TF_ZIP_LOW(lane) lane / 2 + lane % 2 * TF_LANES
#define TF_ZIP_HIGH(lane) TF_LANES / 2 + TF_ZIP_LOW(lane)
TF_INLINE void tf_transpose_by_zips(vf32 rows[TF_LANES]) {
  _Pragma("GCC unroll 4") for (int round = 0; round < __builtin_ctz(TF_LANES); round++) {
    vf32 zipped[TF_LANES];
    _Pragma("GCC unroll 8") for (int row = 0; row < TF_LANES / 2; row++) {
      zipped[2 * row] = TF_SHUFFLE(rows[row], rows[row + TF_LANES / 2], TF_ZIP_LOW);
      zipped[2 * row + 1] = TF_SHUFFLE(rows[row], rows[row + TF_LANES / 2], TF_ZIP_HIGH);
    }
    _Pragma("GCC unroll 16") TF_EACH_LANE rows[lane] = zipped[lane];
  }
}

/* Partial accesses for an ISA with no masked ones. They touch `count` elements; the other lanes read as 0. */
#define TF_PARTIAL_BY_LANES(name, vector, element)                               \
  static inline vector tf_read_##name(const void *address, int count) {          \
    element lanes[TF_LANES] = {0};                                               \
    TF_EACH_LANE if (lane < count) lanes[lane] = ((const element *)address)[lane]; \
    vector x;                                                                    \
    memcpy(&x, lanes, sizeof x);                                                 \
    return x;                                                                    \
  }                                                                              \
  static inline void tf_write_##name(void *address, vector x, int count) {       \
    TF_EACH_LANE if (lane < count) ((element *)address)[lane] = x[lane];         \
  }
TF_PARTIAL_BY_LANES(longs, vi64, int64_t)
