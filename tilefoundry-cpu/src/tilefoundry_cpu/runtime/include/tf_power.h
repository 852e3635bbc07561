/* `**`. A vector with an infinity or a NaN in it goes to the C library. */
#pragma once

/* A negative exponent truncates, as in torch. */
#define TF_INTEGER_POWER(name)                                                                             \
  TF_INLINE v##name tf_pow_##name(v##name base, v##name exponent) {                                        \
    const v##name zero = {0}, one = zero + 1;                                                              \
    const vi32 inverts = tf_compare_##name(exponent, <, zero);                                             \
    v##name result = tf_select_##name(inverts & tf_compare_##name(tf_abs_##name(base), !=, one), zero, one); \
    exponent = tf_select_##name(inverts, exponent & 1, exponent);                                          \
    for (; tf_any(tf_compare_##name(exponent, !=, zero)); exponent >>= 1, base *= base)                    \
      result *= (-(exponent & 1) & (base - 1)) + 1;                                                        \
    return result;                                                                                         \
  }
TF_INTEGER_POWER(i32)
TF_INTEGER_POWER(i64)

/* Finishes x^y from `size`, which is |x|^y unless x is 0. */
#define TF_POWER_EDGES(name, type, mask, sign)                                                             \
  TF_INLINE type tf_pow_edges_##name(type x, type y, type size) {                                          \
    const type zero = {0};                                                                                 \
    const type of_zero = tf_select_##name((mask)(y < 0), zero + INFINITY, (type)((mask)(y == 0) & (mask)(zero + 1))); \
    const mask is_whole = (mask)(tf_round_##name(y) == y);                                                 \
    const mask is_odd = is_whole & (mask)(tf_round_##name(y * 0.5f) * 2 != y);                             \
    size = (type)((mask)tf_select_##name((mask)(x == 0), of_zero, size) | (is_odd & (mask)x & sign));      \
    return tf_select_##name((mask)(x < 0) & ~is_whole, zero + NAN, size);                                  \
  }
TF_POWER_EDGES(f32, vf32, vi32, INT32_MIN)
TF_POWER_EDGES(vd, vd, vl, INT64_MIN)

/* For f32, short series in f64 are enough. */
TF_INLINE vd tf_rough_pow_vd(vd x, vd y) {
  vd n;
  const vd f = tf_log_split_vd(x, &n), s = f / (f + 2);
  const vd log = s * TF_SERIES(s * s, 2., 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11);
  const vd t = tf_clamp_vd(y * tf_fma_vd(log, tf_splat_vd(TF_LOG2_E_VD), n), -200, 200);
  const vd biased = t + (TF_ROUNDER + 1023), r = (t - (biased - (TF_ROUNDER + 1023))) * TF_LN2_VD;
  return TF_SERIES(r, 1., 1., 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040) * (vd)((vul)biased << 52);
}
TF_PAIR_BY_HALVES(rough_pow)

TF_PAIRWISE(tf_any_pow_f32, vf32, powf)
TF_INLINE vf32 tf_pow_f32(vf32 x, vf32 y) {
  if (tf_any(~((tf_abs_f32(x) < INFINITY) & (tf_abs_f32(y) < INFINITY)))) return tf_any_pow_f32(x, y);
  const vf64 size = tf_rough_pow_f64(__builtin_convertvector(tf_abs_f32(x), vf64), __builtin_convertvector(y, vf64));
  return tf_pow_edges_f32(x, y, __builtin_convertvector(size, vf32));
}

/* log(x) as the sum of the result and `low`, to some 65 bits. Each `_low` is what rounding left out of its value. */
TF_INLINE vd tf_long_log_vd(vd x, vd *low) {
  vd n;
  const vd f = tf_log_split_vd(x, &n), sum = f + 2, s = f / sum;
  const vd s_low = (tf_fma_vd(-s, sum, f) - s * (f - (sum - 2))) / sum;
  const vd z = s * s, cube = z * s, cube_low = tf_fma_vd(tf_fma_vd(s, s, -z), s, tf_fma_vd(z, s, -cube));
  const vd third = cube * (2. / 3);
  const vd third_low = tf_fma_vd(cube, tf_splat_vd(2. / 3), -third) + cube * 0x1.5555555555555p-55 + cube_low * (2. / 3);
  const vd small = 2 * s + third, small_low = 2 * s - small + third;
  const vd whole = n * TF_LN2_HIGH_VD, high = whole + small;
  const vd rest = whole - high + small + small_low + third_low + 2 * s_low * (1 + z + z * z) + n * TF_LN2_LOW_VD +
                  cube * z * tf_atanh_tail_vd(z);
  *low = high - (high + rest) + rest;
  return high + rest;
}

TF_PAIRWISE(tf_any_pow_vd, vd, pow)
TF_INLINE vd tf_pow_vd(vd x, vd y) {
  if (!TF_IS_FUSED || tf_any(~(vi32)((tf_abs_vd(x) < INFINITY) & (tf_abs_vd(y) < 0x1p900)))) return tf_any_pow_vd(x, y);
  vd low, n;
  const vd log = tf_long_log_vd(tf_abs_vd(x), &low), t = y * log, t_low = tf_fma_vd(y, low, tf_fma_vd(y, log, -t));
  const vd r = tf_exp_reduce_vd(tf_clamp_vd(t, -746, 710), &n) + (vd)((vl)(tf_abs_vd(t) < 746) & (vl)t_low);
  return tf_pow_edges_vd(x, y, tf_scale_vd(tf_expm1_small_vd(r) + 1, n));
}
TF_PAIR_BY_HALVES(pow)
