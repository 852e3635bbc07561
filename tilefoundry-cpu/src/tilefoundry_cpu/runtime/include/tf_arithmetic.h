/* The exact operations, with NumPy's answers for NaN, signed zeros, overflow and division by zero. */
#pragma once

TF_INLINE vi32 tf_select_i32(vi32 mask, vi32 a, vi32 b) { return (mask & a) | (~mask & b); }
TF_INLINE vi64 tf_select_i64(vi32 mask, vi64 a, vi64 b) {
  const vi64 wide = __builtin_convertvector(mask, vi64);
  return (wide & a) | (~wide & b);
}
TF_INLINE vf64 tf_select_f64(vi32 mask, vf64 a, vf64 b) { return (vf64)tf_select_i64(mask, (vi64)a, (vi64)b); }

/* Each lane trades places with the one `distance` away, which folds a vector in log2(lanes) steps. */
#define TF_PARTNER(lane) x[lane ^ distance]
#define TF_SWAP(name) \
  TF_INLINE v##name tf_swap_##name(v##name x, int distance) { return (v##name){TF_LANE_LIST(TF_PARTNER)}; }
TF_SWAP(f32) TF_SWAP(f64) TF_SWAP(i32) TF_SWAP(i64)

TF_INLINE vf32 tf_max_f32(vf32 a, vf32 b) { return (vf32)((vi32)tf_upper(b, a) | (b != b)); }
TF_INLINE vf32 tf_min_f32(vf32 a, vf32 b) { return (vf32)((vi32)tf_lower(b, a) | (b != b)); }
TF_INLINE vf64 tf_max_f64(vf64 a, vf64 b) { return tf_select_f64(tf_mask_f64((b > a) | (b != b)), b, a); }
TF_INLINE vf64 tf_min_f64(vf64 a, vf64 b) { return tf_select_f64(tf_mask_f64((b < a) | (b != b)), b, a); }
TF_INLINE vf32 tf_abs_f32(vf32 x) { return (vf32)((vi32)x & INT32_MAX); }
TF_INLINE vf64 tf_abs_f64(vf64 x) { return (vf64)((vi64)x & INT64_MAX); }

TF_INLINE vf32 tf_round_to_bf16(vf32 x) { return (vf32)(tf_bf16_bits(x) & 0xffff0000); }
TF_INLINE vf32 tf_round_to_f16(vf32 x) { return tf_from_f16(tf_to_f16(x)); }
TF_INLINE vi32 tf_wrap_i8(vi32 x) { return (vi32)((vu32)x << 24) >> 24; }
TF_INLINE vi32 tf_wrap_u8(vi32 x) { return x & 0xff; }

#define TF_PAIRWISE(name, type, expression)        \
  static inline type name(type a, type b) {        \
    TF_EACH_LANE a[lane] = expression(a[lane], b[lane]); \
    return a;                                      \
  }

static inline int64_t tf_integer_mod(int64_t a, int64_t b) { return b ? a - tf_floor_div(a, b) * b : 0; }
static inline int64_t tf_integer_pow(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  int64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

#define TF_INTEGER(name)                                                                                         \
  TF_INLINE v##name tf_max_##name(v##name a, v##name b) { return tf_select_##name(tf_mask_##name(a > b), a, b); } \
  TF_INLINE v##name tf_min_##name(v##name a, v##name b) { return tf_select_##name(tf_mask_##name(a < b), a, b); } \
  TF_INLINE v##name tf_abs_##name(v##name x) { return tf_select_##name(tf_mask_##name(x < 0), -x, x); }           \
  TF_INLINE v##name tf_sign_##name(v##name x) { return (v##name)((x < 0) - (x > 0)); }                            \
  TF_PAIRWISE(tf_floor_div_##name, v##name, tf_floor_div)                                                        \
  TF_PAIRWISE(tf_mod_##name, v##name, tf_integer_mod)                                                            \
  TF_PAIRWISE(tf_pow_##name, v##name, tf_integer_pow)
TF_INTEGER(i32)
TF_INTEGER(i64)

/* `f` is the suffix of the C library's functions for the type. */
#define TF_FLOAT(name, element, f)                                                             \
  TF_INLINE v##name tf_sign_##name(v##name x) {                                                \
    const vi32 sign = tf_mask_##name(x < 0) - tf_mask_##name(x > 0);                           \
    return tf_select_##name(tf_mask_##name(x != x), x, __builtin_convertvector(sign, v##name)); \
  }                                                                                            \
  static inline element tf_scalar_mod_##name(element a, element b) {                           \
    const element rest = fmod##f(a, b);                                                        \
    return rest == 0 ? copysign##f(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;            \
  }                                                                                            \
  static inline element tf_scalar_floor_div_##name(element a, element b) {                     \
    if (b == 0) return a / b;                                                                  \
    const element rest = fmod##f(a, b), near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)); \
    return near == 0 ? copysign##f(0, a / b) : floor##f(near) + (near - floor##f(near) > (element)0.5); \
  }                                                                                            \
  TF_PAIRWISE(tf_mod_##name, v##name, tf_scalar_mod_##name)                                    \
  TF_PAIRWISE(tf_floor_div_##name, v##name, tf_scalar_floor_div_##name)                        \
  TF_PAIRWISE(tf_pow_##name, v##name, pow##f)
TF_FLOAT(f32, float, f)
TF_FLOAT(f64, double, )

/* Towards zero, saturating, and 0 for NaN. `limit` is the first value that is too large. */
#define TF_TRUNCATE(from, to, limit, highest)                                                           \
  TF_INLINE v##to tf_truncate_##from##_##to(v##from x) {                                                \
    const vi32 above = tf_mask_##from(x >= limit), below = tf_mask_##from(x < -limit);                  \
    const v##from safe = tf_select_##from(above | below | tf_mask_##from(x != x), tf_splat_##from(0), x); \
    const v##to inside = tf_select_##to(below, tf_splat_##to(-highest - 1), __builtin_convertvector(safe, v##to)); \
    return tf_select_##to(above, tf_splat_##to(highest), inside);                                       \
  }
TF_TRUNCATE(f32, i32, 0x1p31f, INT32_MAX)
TF_TRUNCATE(f32, i64, 0x1p63f, INT64_MAX)
TF_TRUNCATE(f64, i32, 0x1p31, INT32_MAX)
TF_TRUNCATE(f64, i64, 0x1p63, INT64_MAX)
