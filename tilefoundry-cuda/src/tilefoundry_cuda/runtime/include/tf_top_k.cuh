/* Ranking one row, by a team of 1 or 32 lanes. */
#pragma once

template <class T> struct tf_entry {
  T value;
  int64_t at; /* negative for none, which comes last */
};

/* NaN is the largest, and of equals the earlier comes first. */
template <bool largest, class T> TF_INLINE bool tf_precedes(tf_entry<T> a, tf_entry<T> b) {
  const T x = a.value, y = b.value;
  const bool above = x > y || (x != x && y == y), below = y > x || (y != y && x == x);
  return a.at < 0 || b.at < 0 ? a.at >= 0 : above || below ? above == largest : a.at < b.at;
}

/* The first of some elements, leaving out `taken` and what comes before it. */
template <bool largest, class T>
TF_INLINE tf_entry<T> tf_first_of(const T *src, int64_t start, int64_t count, int step, tf_entry<T> taken) {
  tf_entry<T> best = {0, -1};
#pragma unroll 4
  for (int64_t i = start; i < count; i += step) {
    const tf_entry<T> x = {src[i], i};
    if ((taken.at < 0 || tf_precedes<largest>(taken, x)) && tf_precedes<largest>(x, best)) best = x;
  }
  return best;
}

template <bool largest, int team, class T> TF_INLINE tf_entry<T> tf_first_in_team(tf_entry<T> best) {
#pragma unroll 1
  for (int step = 1; step < team; step *= 2) {
    const tf_entry<T> x = {__shfl_xor_sync(TF_WHOLE_WARP, best.value, step), __shfl_xor_sync(TF_WHOLE_WARP, best.at, step)};
    if (tf_precedes<largest>(x, best)) best = x;
  }
  return best;
}

/* Each lane holds the first of its own elements. When that takes a place, the whole team finds the lane's next. */
template <bool largest, int team, class T>
static __device__ void tf_top_k(int64_t *dst, int64_t stride, int64_t places, const T *src, int64_t count) {
  const int lane = threadIdx.x % team;
  tf_entry<T> own = tf_first_of<largest>(src, lane, count, team, tf_entry<T>{0, -1});
  for (int64_t place = 0; place < places; place++) {
    const tf_entry<T> taken = tf_first_in_team<largest, team>(own);
    const int owner = taken.at % team;
    const tf_entry<T> found = tf_first_of<largest>(src, owner + lane * team, count, team * team, taken);
    const tf_entry<T> next = tf_first_in_team<largest, team>(found);
    if (lane == owner) own = next, dst[place * stride] = taken.at;
  }
}
