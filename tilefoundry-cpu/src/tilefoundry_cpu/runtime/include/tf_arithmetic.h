/* The exact operations, with NumPy's answers for NaN, signed zeros, overflow and division by zero. */
#pragma once

TF_INLINE vi32 tf_select_i32(vi32 mask, vi32 a, vi32 b) { return (mask & a) | (~mask & b); }
TF_INLINE vl tf_select_vl(vl mask, vl a, vl b) { return (mask & a) | (~mask & b); }
TF_INLINE vd tf_select_vd(vl mask, vd a, vd b) { return (vd)tf_select_vl(mask, (vl)a, (vl)b); }
#define TF_TWICE_LOW(lane) lane / 2
#define TF_TWICE_HIGH(lane) (TF_LANES + lane) / 2
TF_INLINE vi64 tf_select_i64(vi32 mask, vi64 first, vi64 second) {
  const tf_halves_i64 a = {first}, b = {second};
  const vl low = tf_select_vl((vl)TF_SHUFFLE(mask, mask, TF_TWICE_LOW), a.half[0], b.half[0]);
  const vl high = tf_select_vl((vl)TF_SHUFFLE(mask, mask, TF_TWICE_HIGH), a.half[1], b.half[1]);
  return (tf_halves_i64){.half = {low, high}}.whole;
}
TF_INLINE vf64 tf_select_f64(vi32 mask, vf64 a, vf64 b) { return (vf64)tf_select_i64(mask, (vi64)a, (vi64)b); }

/* Each lane trades places with the one `distance` away, which folds a vector in log2(lanes) steps. */
#define TF_PARTNER(lane) x[lane ^ distance]
#define TF_SWAP(name) \
  TF_INLINE v##name tf_swap_##name(v##name x, int distance) { return (v##name){TF_LANE_LIST(TF_PARTNER)}; }
TF_SWAP(f32) TF_SWAP(f64) TF_SWAP(i32) TF_SWAP(i64)

/* Each lane takes the one `distance` below it, and the lowest take `fill`. */
#define TF_BELOW(lane) lane < distance ? fill[lane] : x[(lane - distance) & (TF_LANES - 1)]
#define TF_SHIFT(name) \
  TF_INLINE v##name tf_shift_##name(v##name x, v##name fill, int distance) { return (v##name){TF_LANE_LIST(TF_BELOW)}; }
TF_SHIFT(f64) TF_SHIFT(i32) TF_SHIFT(i64)
#define TF_ROTATED(lane) x[(lane - distance) & (TF_LANES - 1)]
TF_INLINE vf32 tf_shift_f32(vf32 x, vf32 fill, int distance) {
  return tf_select_f32(tf_first_lanes(distance), fill, (vf32){TF_LANE_LIST(TF_ROTATED)});
}

#ifndef TF_HAS_MASKED_EXTREMES
TF_INLINE vf32 tf_max_f32(vf32 a, vf32 b) { return (vf32)((vi32)tf_upper(b, a) | (b != b)); }
TF_INLINE vf32 tf_min_f32(vf32 a, vf32 b) { return (vf32)((vi32)tf_lower(b, a) | (b != b)); }
#endif
TF_INLINE vd tf_max_vd(vd a, vd b) { return tf_select_vd((vl)((b > a) | (b != b)), b, a); }
TF_INLINE vd tf_min_vd(vd a, vd b) { return tf_select_vd((vl)((b < a) | (b != b)), b, a); }
TF_PAIR_BY_HALVES(max) TF_PAIR_BY_HALVES(min)
TF_INLINE vf32 tf_abs_f32(vf32 x) { return (vf32)((vi32)x & INT32_MAX); }
TF_INLINE vd tf_abs_vd(vd x) { return (vd)((vl)x & INT64_MAX); }
TF_INLINE vd tf_splat_vd(double x) { return x - (vd){0}; }
TF_INLINE vd tf_with_sign_of_vd(vd size, vd x) { return (vd)((vl)size | ((vl)x & INT64_MIN)); }

/* From 2^52 on, every f64 is an integer, so adding that rounds. */
TF_INLINE vd tf_round_vd(vd x) {
  const vd size = tf_abs_vd(x);
  return tf_select_vd((vl)(size < 0x1p52), tf_with_sign_of_vd(size + 0x1p52 - 0x1p52, x), x);
}
TF_INLINE vd tf_floor_vd(vd x) { return tf_round_vd(x) - (vd)((vl)(tf_round_vd(x) > x) & (vl)tf_splat_vd(1)); }
TF_INLINE vd tf_ceil_vd(vd x) { return -tf_floor_vd(-x); }
TF_BY_HALVES(abs) TF_BY_HALVES(round) TF_BY_HALVES(floor) TF_BY_HALVES(ceil) TF_BY_HALVES(sqrt)

TF_INLINE vi32 tf_wrap_i8(vi32 x) { return (vi32)((vu32)x << 24) >> 24; }
TF_INLINE vi32 tf_wrap_u8(vi32 x) { return x & 0xff; }

#define TF_INTEGER(name)                                                                                               \
  TF_INLINE v##name tf_max_##name(v##name a, v##name b) { return tf_select_##name(tf_compare_##name(a, >, b), a, b); } \
  TF_INLINE v##name tf_min_##name(v##name a, v##name b) { return tf_select_##name(tf_compare_##name(a, <, b), a, b); } \
  TF_INLINE v##name tf_abs_##name(v##name x) { return tf_max_##name(x, -x); }
TF_INTEGER(i32)
TF_INTEGER(i64)

#define TF_SIGN(name)                                                                                      \
  TF_INLINE v##name tf_sign_##name(v##name x) {                                                            \
    const vi32 sign = tf_compare_##name(x, <, (v##name){0}) - tf_compare_##name(x, >, (v##name){0});       \
    return tf_select_##name(tf_compare_##name(x, !=, x), x, __builtin_convertvector(sign, v##name));       \
  }
TF_SIGN(i32) TF_SIGN(i64) TF_SIGN(f32) TF_SIGN(f64)

/* Towards zero, saturating, and 0 for NaN. `limit` is the first value that is too large. */
#define TF_TRUNCATE(from, to, limit, highest)                                                           \
  TF_INLINE v##to tf_truncate_##from##_##to(v##from x) {                                                \
    const vi32 above = tf_compare_##from(x, >=, tf_splat_##from(limit));                                \
    const vi32 below = tf_compare_##from(x, <, tf_splat_##from(-limit));                                \
    const v##from safe = tf_select_##from(above | below | tf_compare_##from(x, !=, x), tf_splat_##from(0), x); \
    const v##to inside = tf_select_##to(below, tf_splat_##to(-highest - 1), __builtin_convertvector(safe, v##to)); \
    return tf_select_##to(above, tf_splat_##to(highest), inside);                                       \
  }
TF_TRUNCATE(f32, i32, 0x1p31f, INT32_MAX)
TF_TRUNCATE(f32, i64, 0x1p63f, INT64_MAX)
TF_TRUNCATE(f64, i32, 0x1p31, INT32_MAX)
TF_TRUNCATE(f64, i64, 0x1p63, INT64_MAX)
