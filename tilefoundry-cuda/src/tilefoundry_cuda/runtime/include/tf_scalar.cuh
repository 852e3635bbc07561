/* The scalar functions that C++ lacks, or defines otherwise than NumPy does. */
#pragma once

#define TF_INTEGER(T, U)                                                                              \
  TF_INLINE T tf_add(T a, T b) { return (U)a + (U)b; }                                                \
  TF_INLINE T tf_sub(T a, T b) { return (U)a - (U)b; }                                                \
  TF_INLINE T tf_mul(T a, T b) { return (U)a * (U)b; }                                                \
  TF_INLINE T tf_fma(T a, T b, T c) { return (U)a * (U)b + (U)c; }                                    \
  TF_INLINE T tf_neg(T a) { return -(U)a; }                                                           \
  TF_INLINE T tf_abs(T a) { return a < 0 ? tf_neg(a) : a; }                                           \
  TF_INLINE T tf_sign(T a) { return (a > 0) - (a < 0); }                                              \
  TF_INLINE T tf_min(T a, T b) { return a < b ? a : b; }                                              \
  TF_INLINE T tf_max(T a, T b) { return a > b ? a : b; }                                              \
  TF_INLINE T tf_floor_div(T a, T b) {                                                                \
    if (b == 0 || b == -1) return tf_mul(a, b);                                                       \
    const T quotient = a / b;                                                                         \
    return quotient - (quotient * b != a && (a ^ b) < 0);                                             \
  }                                                                                                   \
  TF_INLINE T tf_mod(T a, T b) { return b ? tf_sub(a, tf_mul(tf_floor_div(a, b), b)) : 0; }           \
  /* A negative exponent truncates, as in torch. */                                                   \
  TF_INLINE T tf_pow(T base, T exponent) {                                                            \
    T result = exponent >= 0 || base == 1 || base == -1;                                              \
    for (exponent = exponent < 0 ? exponent & 1 : exponent; exponent; exponent >>= 1) {               \
      if (exponent & 1) result = tf_mul(result, base);                                                \
      base = tf_mul(base, base);                                                                      \
    }                                                                                                 \
    return result;                                                                                    \
  }
TF_INTEGER(int32_t, uint32_t)
TF_INTEGER(int64_t, uint64_t)

#define TF_FLOAT(T)                                                                                   \
  TF_INLINE T tf_fma(T a, T b, T c) { return fma(a, b, c); }                                          \
  TF_INLINE T tf_sign(T a) { return a != a ? a : (T)((a > 0) - (a < 0)); }                            \
  TF_INLINE T tf_mod(T a, T b) {                                                                      \
    const T rest = fmod(a, b);                                                                        \
    return rest == 0 ? copysign((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;                   \
  }                                                                                                   \
  /* By way of the exact remainder, so that it agrees with tf_mod. */                                 \
  TF_INLINE T tf_floor_div(T a, T b) {                                                                \
    if (b == 0) return a / b;                                                                         \
    const T rest = fmod(a, b), near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));          \
    return near == 0 ? copysign((T)0, a / b) : floor(near) + (near - floor(near) > (T)0.5);           \
  }                                                                                                   \
  /* To an integer: truncated and saturated, and 0 for NaN, which the hardware does not always give. */ \
  TF_INLINE int32_t tf_truncate_i32(T a) { return a != a ? 0 : __##T##2int_rz(a); }                   \
  TF_INLINE int64_t tf_truncate_i64(T a) { return a != a ? 0 : __##T##2ll_rz(a); }
TF_FLOAT(float)
TF_FLOAT(double)

TF_INLINE bool tf_min(bool a, bool b) { return a & b; }
TF_INLINE bool tf_max(bool a, bool b) { return a | b; }
TF_INLINE double tf_min(double a, double b) { return a != a || a < b ? a : b; }
TF_INLINE double tf_max(double a, double b) { return a != a || a > b ? a : b; }
TF_INLINE float tf_min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TF_INLINE float tf_max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/* exp(x * factor), for weights beside a 1. A constant factor costs nothing. */
TF_INLINE double tf_decay(double x, double factor) { return exp(x * factor); }
TF_INLINE float tf_decay(float x, float factor) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * (factor * 1.442695041f)));
  return x;
}
