/* Elementary functions of f64, within 4 ulp everywhere. They are tf_math.h's methods with longer series. */
#pragma once

#define TF_LOG2_E_VD 1.4426950408889634
#define TF_LN2_VD 0.6931471805599453
#define TF_LN2_HIGH_VD 0x1.62e42feep-1 /* few enough bits that its product with an exponent is exact */
#define TF_LN2_LOW_VD 0x1.a39ef35793c76p-33
#define TF_ROUNDER 0x1.8p52 /* adding it rounds to an integer, and leaves that integer in the low bits */

/* Even and odd terms are summed apart, which halves the chain of FMAs. */
TF_INLINE vd tf_horner_vd(vd x, const double *coefficients, int count) {
  vd sums[2];
  _Pragma("GCC unroll 20") for (int term = count - 1; term >= 0; term--) {
    const vd own = tf_splat_vd(coefficients[term]);
    sums[term % 2] = term >= count - 2 ? own : tf_fma_vd(sums[term % 2], x * x, own);
  }
  return tf_fma_vd(sums[1], x, sums[0]);
}
#define TF_SERIES(x, ...) tf_horner_vd(x, (const double[]){__VA_ARGS__}, sizeof (double[]){__VA_ARGS__} / sizeof(double))

/* NaN stays NaN. */
TF_INLINE vd tf_clamp_vd(vd x, double low, double high) {
  return tf_select_vd((vl)(x < low), tf_splat_vd(low), tf_select_vd((vl)(x > high), tf_splat_vd(high), x));
}

/* x times two to the n, for an integer n of at most 2044 in size. Two steps keep subnormal results right. */
TF_INLINE vd tf_scale_vd(vd x, vd n) {
  const vul biased = (vul)(n + (TF_ROUNDER + 2046)), half = biased >> 1 << 52;
  return x * (vd)half * (vd)((biased << 52) - half);
}

/* exp(r) - 1, for |r| <= ln(2) / 2. */
TF_INLINE vd tf_expm1_small_vd(vd r) {
  const vd tail = TF_SERIES(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
                            1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  return tf_fma_vd(r * r, tail, r);
}

/* Splits x into n * ln(2) + r, and returns r. */
TF_INLINE vd tf_exp_reduce_vd(vd x, vd *n) {
  *n = x * TF_LOG2_E_VD + TF_ROUNDER - TF_ROUNDER;
  return tf_fma_vd(*n, tf_splat_vd(-TF_LN2_LOW_VD), tf_fma_vd(*n, tf_splat_vd(-TF_LN2_HIGH_VD), x));
}

TF_INLINE vd tf_exp_vd(vd x) {
  vd n;
  const vd r = tf_exp_reduce_vd(tf_clamp_vd(x, -746, 710), &n);
  return tf_scale_vd(tf_expm1_small_vd(r) + 1, n);
}
#define tf_decay_f64 tf_exp_f64

TF_INLINE vd tf_exp2_vd(vd x) {
  x = tf_clamp_vd(x, -1076, 1025);
  const vd n = x + TF_ROUNDER - TF_ROUNDER;
  return tf_scale_vd(tf_expm1_small_vd((x - n) * TF_LN2_VD) + 1, n);
}

TF_INLINE vd tf_expm1_vd(vd x) {
  vd n;
  const vd r = tf_exp_reduce_vd(tf_clamp_vd(x, -40, 710), &n), half = tf_scale_vd(tf_splat_vd(0.5), n);
  return tf_select_vd((vl)(tf_abs_vd(x) < 0x1p-54), x, tf_fma_vd(half, tf_expm1_small_vd(r), half - 0.5) * 2);
}

/* Splits a positive x into (1 + f) * 2^n with 1 + f within a factor of sqrt(2) of 1, and returns f. */
TF_INLINE vd tf_log_split_vd(vd x, vd *n) {
  const vl subnormal = (vl)(x < 0x1p-1022);
  const vul bits = (vul)tf_select_vd(subnormal, x * 0x1p52, x);
  const vul exponent = (bits + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd)) >> 52;
  *n = (vd)(exponent | (vul)tf_splat_vd(0x1p52)) - (0x1p52 + 1023) - (vd)(subnormal & (vl)tf_splat_vd(52));
  return (vd)(bits - ((exponent - 1023) << 52)) - 1;
}

/* (2 atanh(s) - 2s - 2s^3 / 3) / s^5, from z = s^2 <= 0.03. */
TF_INLINE vd tf_atanh_tail_vd(vd z) {
  return TF_SERIES(z, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21, 2. / 23, 2. / 25);
}

TF_INLINE vd tf_log_reduce_vd(vd x, vd *n) {
  const vd f = tf_log_split_vd(x, n), s = f / (f + 2), z = s * s;
  return tf_fma_vd(s, tf_fma_vd(z, tf_fma_vd(z, tf_atanh_tail_vd(z), tf_splat_vd(2. / 3)), -f), f);
}

TF_INLINE vd tf_log_edges_vd(vd x, vd result) {
  result = tf_select_vd((vl)(x < 0), tf_splat_vd(NAN), tf_select_vd((vl)(x < INFINITY), result, x));
  return tf_select_vd((vl)(x == 0), tf_splat_vd(-INFINITY), result);
}

TF_INLINE vd tf_log_plus_vd(vd x, vd correction) {
  vd n;
  const vd reduced = tf_log_reduce_vd(x, &n), small = reduced + tf_fma_vd(n, tf_splat_vd(TF_LN2_LOW_VD), correction);
  return tf_log_edges_vd(x, tf_fma_vd(n, tf_splat_vd(TF_LN2_HIGH_VD), small));
}

TF_INLINE vd tf_log_vd(vd x) { return tf_log_plus_vd(x, tf_splat_vd(0)); }

TF_INLINE vd tf_log2_vd(vd x) {
  vd n;
  const vd small = tf_log_reduce_vd(x, &n);
  return tf_log_edges_vd(x, tf_fma_vd(small, tf_splat_vd(TF_LOG2_E_VD), n));
}

TF_INLINE vd tf_log1p_vd(vd x) {
  const vd sum = x + 1;
  return tf_select_vd((vl)(x == 0), x, tf_log_plus_vd(sum, (x - (sum - 1)) / sum));
}

TF_INLINE vd tf_tanh_vd(vd x) {
  const vd t = tf_expm1_vd(tf_clamp_vd(tf_abs_vd(x) * 2, 0, 40));
  return tf_with_sign_of_vd(t / (t + 2), x);
}

/* Below 1 it is Taylor's series. From 1 to 6, erfc(x) exp(x^2) is a Chebyshev fit in (x - 2) / (x + 2). */
TF_INLINE vd tf_erf_vd(vd x) {
  const vd size = tf_clamp_vd(tf_abs_vd(x), 0, 6), z = size * size, t = (size - 2) / (size + 2);
  const vd near = TF_SERIES(z, -1. / 3, 1. / 10, -1. / 42, 1. / 216, -1. / 1320, 1. / 9360, -1. / 75600, 1. / 685440,
                            -1. / 6894720, 1. / 76204800, -1. / 918086400, 1. / 11975040000, -1. / 168129561600,
                            1. / 2528170444800, -1. / 40537905408000, 1. / 690452066304000, -1. / 12449059983360000);
  const vd far = TF_SERIES(t, 0.2553956763105057, -0.4271858474139585, 0.24165819424248763, -0.07897858101571269,
                           0.0037328924016564484, 0.006997461739200575, -0.0008471431229415333, -0.0009819771114740715,
                           4.355265359817883e-05, 0.00017436477257256738, 2.7560352756678313e-05,
                           -2.7640727821912852e-05, -1.4166339069117108e-05, 1.859427387429402e-06,
                           4.146302183268488e-06, -2.22812957637235e-07);
  const vd small = tf_fma_vd(size * z, near, size) * 1.1283791670955126;
  return tf_with_sign_of_vd(tf_select_vd((vl)(size < 1), small, 1 - far * tf_exp_vd(-z)), x);
}

/* sin(x + turns * pi / 2), for |x| up to TF_LARGEST_ANGLE, with pi / 2 in four parts. */
TF_INLINE vd tf_sine_vd(vd x, int turns) {
  const vd biased = x * 0.6366197723675814 + TF_ROUNDER, n = biased - TF_ROUNDER;
  const vd r = x - n * 0x1.921fb544p0 - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2ep-69 - n * 0x1.b839a252049c1p-104;
  const vd z = r * r;
  const vd sine = TF_SERIES(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800,
                            -1. / 1307674368000, 1. / 355687428096000);
  const vd cosine = TF_SERIES(z, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800, 1. / 479001600,
                              -1. / 87178291200, 1. / 20922789888000);
  const vul quadrant = (vul)biased + turns;
  const vd size = tf_select_vd(-(vl)(quadrant & 1), tf_fma_vd(z, cosine, tf_splat_vd(1)), tf_fma_vd(r * z, sine, r));
  return (vd)((vul)size ^ (quadrant & 2) << 62);
}

#define TF_SINE_VD(name, turns)                                                                          \
  TF_LANEWISE(tf_any_##name##_vd, vd, name)                                                              \
  TF_INLINE vd tf_##name##_vd(vd x) {                                                                    \
    const vl unusual = ~(vl)(tf_abs_vd(x) <= TF_LARGEST_ANGLE);                                          \
    const vd usual = tf_select_vd((vl)(x == 0) & -!turns, x, tf_sine_vd(x, turns));                      \
    return tf_any((vi32)unusual) ? tf_select_vd(unusual, tf_any_##name##_vd(x), usual) : usual;          \
  }
TF_SINE_VD(sin, 0)
TF_SINE_VD(cos, 1)

TF_BY_HALVES(exp) TF_BY_HALVES(exp2) TF_BY_HALVES(expm1) TF_BY_HALVES(log) TF_BY_HALVES(log2) TF_BY_HALVES(log1p)
TF_BY_HALVES(tanh) TF_BY_HALVES(erf) TF_BY_HALVES(sin) TF_BY_HALVES(cos)
TF_INLINE vf64 tf_rsqrt_f64(vf64 x) { return 1.0 / tf_sqrt_f64(x); }
