/* Elementary functions of f32, within 4 ulp everywhere.
 *
 * The polynomials are weighted minimax fits on the ranges given, with coefficients from the constant term up.
 */
#pragma once

#define TF_LOG2_E 1.44269504f
#define TF_LN2 0.693147181f
#define TF_LN2_HIGH 0.693359375f /* few enough bits that its product with an exponent is exact */
#define TF_LN2_LOW -2.12194440e-4f

TF_INLINE vf32 tf_horner(vf32 x, const float *coefficients, int count) {
  vf32 sum = tf_splat_f32(coefficients[count - 1]);
  _Pragma("GCC unroll 8") for (int term = count - 2; term >= 0; term--) {
    sum = tf_fma(sum, x, tf_splat_f32(coefficients[term]));
  }
  return sum;
}
#define TF_POLYNOMIAL(x, ...) tf_horner(x, (const float[]){__VA_ARGS__}, sizeof (float[]){__VA_ARGS__} / sizeof(float))

TF_INLINE vf32 tf_with_sign_of(vf32 size, vf32 x) { return (vf32)((vi32)size | ((vi32)x & INT32_MIN)); }
TF_INLINE vf32 tf_unless(vi32 mask, vf32 x) { return (vf32)(~mask & (vi32)x); }
TF_INLINE vf32 tf_scale(vf32 x, vf32 biased) { return tf_scale_or_zero(x, biased, (vi32){0}); }
TF_INLINE vf32 tf_rsqrt_f32(vf32 x) { return 1.0f / tf_sqrt_f32(x); }

/* (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2. Terms go in pairs, since a long chain of FMAs is what limits exp. */
TF_INLINE vf32 tf_exp_tail(vf32 r) {
  const vf32 high = tf_fma(r * r, tf_splat_f32(0.00139467476f), TF_POLYNOMIAL(r, 0.0416662768f, 0.00836675521f));
  return tf_fma(r * r, high, TF_POLYNOMIAL(r, 0.5f, 0.16666542f));
}

TF_INLINE vf32 tf_exp_small(vf32 r) { return tf_fma(r * r, tf_exp_tail(r), r + 1.0f); }

/* Splits x into n * ln(2) + r, and returns r. */
TF_INLINE vf32 tf_exp_reduce(vf32 x, vf32 *biased) {
  *biased = tf_fma(x, tf_splat_f32(TF_LOG2_E), tf_splat_f32(TF_EXPONENT_BIAS));
  const vf32 n = *biased - TF_EXPONENT_BIAS;
  return tf_fma(n, tf_splat_f32(-TF_LN2_LOW), tf_fma(n, tf_splat_f32(-TF_LN2_HIGH), x));
}

/* Lanes that come to 0 are masked, not computed: an underflow is slow on some cores, and masked scores are common. */
TF_INLINE vf32 tf_exp_f32(vf32 x) {
  vf32 biased;
  const vf32 r = tf_exp_reduce(tf_upper(tf_splat_f32(-104), tf_lower(tf_splat_f32(89), x)), &biased);
  return tf_scale_or_zero(tf_exp_small(r), biased, x < -104.0f);
}

/* With x <= 0 and no subnormal results to keep, the power of two is one shift, whose field is 0 at the clamp. */
TF_INLINE vf32 tf_decay_f32(vf32 x) {
  const float bias = TF_EXPONENT_BIAS - 127;
  x = tf_upper(tf_splat_f32(-88), x);
  const vf32 biased = tf_fma(x, tf_splat_f32(TF_LOG2_E), tf_splat_f32(bias));
  return tf_exp_small(tf_fma(biased - bias, tf_splat_f32(-TF_LN2), x)) * (vf32)((vu32)biased << 23);
}

TF_INLINE vf32 tf_exp2_f32(vf32 x) {
  x = tf_upper(tf_splat_f32(-151), tf_lower(tf_splat_f32(129), x));
  const vf32 biased = x + TF_EXPONENT_BIAS, r = (x - (biased - TF_EXPONENT_BIAS)) * TF_LN2;
  return tf_scale(tf_exp_small(r), biased);
}

TF_INLINE vf32 tf_expm1_f32(vf32 x) {
  vf32 biased;
  const vf32 r = tf_exp_reduce(tf_upper(tf_splat_f32(-20), tf_lower(tf_splat_f32(89), x)), &biased);
  /* 2 * (h * expm1(r) + (h - 1/2)) with h half the power, which stays finite for as long as the result does. */
  const vf32 half = tf_scale(tf_splat_f32(0.5f), biased);
  return tf_select_f32(tf_abs_f32(x) < 0x1p-25f, x, tf_fma(half, tf_fma(r * r, tf_exp_tail(r), r), half - 0.5f) * 2.0f);
}

/* Splits a positive x into m * 2^n with m within a factor of sqrt(2) of 1, and returns log(m). */
TF_INLINE vf32 tf_log_reduce(vf32 x, vf32 *n) {
  const vi32 subnormal = x < 0x1p-126f;
  const vi32 bits = (vi32)tf_select_f32(subnormal, x * 0x1p23f, x), exponent = (bits - 0x3f3504f3) >> 23;
  *n = __builtin_convertvector(exponent - (subnormal & 23), vf32);
  /* log(1 + f) is 2 atanh(s), and 2s is f - s * f. */
  const vf32 f = (vf32)((vu32)bits - ((vu32)exponent << 23)) - 1.0f, s = f / (f + 2.0f), z = s * s;
  return tf_fma(s, tf_fma(z, TF_POLYNOMIAL(z, 0.666667759f, 0.399774432f, 0.29874596f), -f), f);
}

TF_INLINE vf32 tf_log_edges(vf32 x, vf32 result) {
  result = tf_select_f32(x < INFINITY, result, x);
  return tf_select_f32(x == 0.0f, tf_splat_f32(-INFINITY), tf_select_f32(x < 0.0f, tf_splat_f32(NAN), result));
}

TF_INLINE vf32 tf_log_plus(vf32 x, vf32 correction) {
  vf32 n;
  const vf32 small = tf_log_reduce(x, &n);
  return tf_log_edges(x, tf_fma(n, tf_splat_f32(TF_LN2_HIGH), small + tf_fma(n, tf_splat_f32(TF_LN2_LOW), correction)));
}

TF_INLINE vf32 tf_log_f32(vf32 x) { return tf_log_plus(x, tf_splat_f32(0)); }

TF_INLINE vf32 tf_log2_f32(vf32 x) {
  vf32 n;
  const vf32 small = tf_log_reduce(x, &n);
  return tf_log_edges(x, tf_fma(small, tf_splat_f32(TF_LOG2_E), n));
}

TF_INLINE vf32 tf_log1p_f32(vf32 x) {
  const vf32 sum = x + 1.0f;
  return tf_select_f32(x == 0.0f, x, tf_log_plus(sum, (x - (sum - 1.0f)) / sum));
}

TF_INLINE vf32 tf_tanh_f32(vf32 x) {
  const vf32 size = tf_abs_f32(x), z = x * x;
  const vf32 series = TF_POLYNOMIAL(z, -0.333332837f, 0.133315012f, -0.0537444316f, 0.0206538066f, -0.00572082028f);
  const vf32 far = 1.0f - 2.0f / (tf_exp_f32(tf_lower(tf_splat_f32(20), size + size)) + 1.0f);
  return tf_with_sign_of(tf_select_f32(size < 0.624f, tf_fma(size * z, series, size), far), x);
}

/* Below 1 it is an odd series. From 1 to 4, log(erfc) is nearly a parabola. */
TF_INLINE vf32 tf_erf_f32(vf32 x) {
  const vf32 size = tf_abs_f32(x), z = x * x, t = tf_lower(tf_splat_f32(4), size) - 1.0f;
  const vf32 near = TF_POLYNOMIAL(z, 0.128379166f, -0.37612626f, 0.112836003f, -0.0268544443f, 0.00518953567f,
                                  -0.000802084222f, 7.88912294e-05f);
  const vf32 far = TF_POLYNOMIAL(t, -1.84960556f, -2.63896608f, -0.843127549f, -0.0414586402f, 0.00981067773f,
                                 -0.00176051201f, 0.000166680155f);
  return tf_with_sign_of(tf_select_f32(size < 1.0f, tf_fma(size, near, size), 1.0f - tf_exp_f32(far)), x);
}

/* sin(x + turns * pi / 2), for |x| up to TF_LARGEST_ANGLE. The reduction is in f64, with pi / 2 in two parts. */
#define TF_LARGEST_ANGLE 1e6f
TF_INLINE vf32 tf_sine(vf32 x, int turns) {
  const vf64 wide = __builtin_convertvector(x, vf64), n = (wide * 0.6366197723675814 + 0x1.8p52) - 0x1.8p52;
  const vf32 r = __builtin_convertvector((wide - n * 1.5707963267341256) - n * 6.077100506506192e-11, vf32), z = r * r;
  const vi32 quadrant = __builtin_convertvector(n, vi32) + turns;
  const vf32 sine = tf_fma(r * z, TF_POLYNOMIAL(z, -0.166666552f, 0.00833216682f, -0.000195156579f), r);
  const vf32 cosine = TF_POLYNOMIAL(z, 1.0f, -0.5f, 0.0416666232f, -0.00138867425f, 2.43883678e-05f);
  return (vf32)((vu32)tf_select_f32((quadrant & 1) != 0, cosine, sine) ^ ((vu32)quadrant & 2) << 30);
}

#define TF_SINE(name, turns)                                                                     \
  TF_LANEWISE(tf_any_##name, vf32, name##f)                                                      \
  TF_INLINE vf32 tf_##name##_f32(vf32 x) {                                                       \
    const vi32 unusual = ~(tf_abs_f32(x) <= TF_LARGEST_ANGLE);                                   \
    const vf32 usual = tf_select_f32((x == 0.0f) & -!turns, x, tf_sine(tf_unless(unusual, x), turns)); \
    return tf_any(unusual) ? tf_select_f32(unusual, tf_any_##name(x), usual) : usual;            \
  }
TF_SINE(sin, 0)
TF_SINE(cos, 1)
