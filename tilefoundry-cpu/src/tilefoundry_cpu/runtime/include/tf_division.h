/* `//` and `%`, with NumPy's answers. A vector with a lane that the quick way cannot do goes a lane at a time. */
#pragma once

/* The quotient of two i32 is exact enough in f64 to truncate. */
TF_INLINE vi32 tf_floor_div_i32(vi32 a, vi32 b) {
  const vi32 unusual = (b == 0) | (b == -1), safe = tf_select_i32(unusual, tf_splat_i32(1), b);
  const vi32 near = __builtin_convertvector(__builtin_convertvector(a, vf64) / __builtin_convertvector(safe, vf64), vi32);
  return tf_select_i32(unusual, a * b, near + ((near * safe != a) & ((a ^ b) < 0)));
}

TF_PAIRWISE(tf_any_floor_div_i64, vi64, tf_floor_div)
TF_INLINE vi64 tf_floor_div_i64(vi64 a, vi64 b) {
  const vi64 beyond = ((a + (1 << 30)) | (b + (1 << 30))) & -(1ll << 31);
  if (tf_any(tf_compare_i64(beyond, !=, (vi64){0}))) return tf_any_floor_div_i64(a, b);
  return __builtin_convertvector(
      tf_floor_div_i32(__builtin_convertvector(a, vi32), __builtin_convertvector(b, vi32)), vi64);
}

#define TF_INTEGER_MOD(name)                                                                                        \
  TF_INLINE v##name tf_mod_##name(v##name a, v##name b) {                                                           \
    return tf_select_##name(tf_compare_##name(b, ==, (v##name){0}), b, a - tf_floor_div_##name(a, b) * b);          \
  }
TF_INTEGER_MOD(i32)
TF_INTEGER_MOD(i64)

/* While the quotient is below `limit`, its floor is at most 1 too high, and an FMA gives the remainder exactly.
 * `f` is the suffix of the C library's functions for the type, and `sign` the mask of its sign bit.
 */
#define TF_FLOAT_DIVISION(name, type, mask, element, f, fma, limit, sign)                                           \
  static inline element tf_scalar_mod_##name(element a, element b) {                                                \
    const element rest = fmod##f(a, b);                                                                             \
    return rest == 0 ? copysign##f(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;                                 \
  }                                                                                                                 \
  static inline element tf_scalar_floor_div_##name(element a, element b) {                                          \
    if (b == 0) return a / b;                                                                                       \
    const element rest = fmod##f(a, b), near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));               \
    return near == 0 ? copysign##f(0, a / b) : floor##f(near) + (near - floor##f(near) > (element)0.5);             \
  }                                                                                                                 \
  TF_PAIRWISE(tf_any_mod_##name, type, tf_scalar_mod_##name)                                                        \
  TF_PAIRWISE(tf_any_floor_div_##name, type, tf_scalar_floor_div_##name)                                            \
  TF_INLINE type tf_divide_##name(type a, type b, int wants_rest) {                                                 \
    const type near = tf_floor_##name(a / b), rest = fma(-near, b, a);                                              \
    const mask usual = (mask)((tf_abs_##name(near) < limit) & (tf_abs_##name(b) < INFINITY));                       \
    if (!TF_IS_FUSED || tf_any((vi32)~usual))                                                                       \
      return wants_rest ? tf_any_mod_##name(a, b) : tf_any_floor_div_##name(a, b);                                  \
    const mask overshot = (mask)((rest != 0) & ((rest < 0) ^ (b < 0)));                                             \
    if (!wants_rest) return tf_select_##name(overshot, near - 1, near);                                             \
    return (type)((mask)tf_abs_##name(tf_select_##name(overshot, rest + b, rest)) | ((mask)b & sign));              \
  }                                                                                                                 \
  TF_INLINE type tf_floor_div_##name(type a, type b) { return tf_divide_##name(a, b, 0); }                          \
  TF_INLINE type tf_mod_##name(type a, type b) { return tf_divide_##name(a, b, 1); }
TF_FLOAT_DIVISION(f32, vf32, vi32, float, f, tf_fma, 0x1p21f, INT32_MIN)
TF_FLOAT_DIVISION(vd, vd, vl, double, , tf_fma_vd, 0x1p50, INT64_MIN)
TF_PAIR_BY_HALVES(floor_div) TF_PAIR_BY_HALVES(mod)
