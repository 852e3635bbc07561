/* Ranking one row. */
#pragma once

/* Whether `a` at `i` comes before `b` at `j`. NaN is the largest, and of equals the earlier comes first. */
template <bool largest, class T> TF_INLINE bool tf_precedes(T a, int64_t i, T b, int64_t j) {
  const bool above = a > b || (a != a && b == b), below = b > a || (b != b && a == a);
  return above || below ? above == largest : i < j;
}

/* A `team` of 1 or 32 lanes fills each place with the first of the elements that come after the last place's. */
template <bool largest, int team, class T>
static __device__ void tf_top_k(int64_t *dst, int64_t stride, int64_t places, const T *src, int64_t count) {
  const int lane = threadIdx.x % team;
  for (int64_t place = 0, last = -1; place < places; place++) {
    const T bar = src[last < 0 ? 0 : last];
    T best = bar;
    int64_t at = -1;
    for (int64_t i = lane; i < count; i += team) {
      const T x = src[i];
      if ((last < 0 || tf_precedes<largest>(bar, last, x, i)) && (at < 0 || tf_precedes<largest>(x, i, best, at)))
        best = x, at = i;
    }
#pragma unroll 1
    for (int step = 1; step < team; step *= 2) {
      const T x = __shfl_xor_sync(TF_WHOLE_WARP, best, step);
      const int64_t i = __shfl_xor_sync(TF_WHOLE_WARP, at, step);
      if (i >= 0 && (at < 0 || tf_precedes<largest>(x, i, best, at))) best = x, at = i;
    }
    last = at;
    if (lane == 0) dst[place * stride] = at;
  }
}
