/* The positions of a row's k best elements, in order.
 *
 * An entry is an element's rank as an unsigned integer, followed by its inverted position. So no two are equal, and a
 * greater one is better. A heap has the worst of the best k at its root, and a vector with nothing better is skipped.
 * When k is a large share of the row, the whole row is sorted instead.
 */
#pragma once

typedef unsigned __int128 tf_entry;

/* Puts `entry` where the root was. The smaller child is followed to the bottom first, which needs no branch. */
TF_INLINE void tf_sift(tf_entry *heap, int64_t root, int64_t size, tf_entry entry) {
  int64_t hole = root;
  for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
    child += (child + 1 < size) & (heap[child + 1] < heap[child]);
    heap[hole] = heap[child];
  }
  for (; hole > root && entry < heap[(hole - 1) / 2]; hole = (hole - 1) / 2) heap[hole] = heap[(hole - 1) / 2];
  heap[hole] = entry;
}

/* A stable sort, from the greatest down, by the top `bytes` of each entry. That number is even, so it ends in place. */
static inline void tf_radix_sort(tf_entry *entries, tf_entry *spare, int64_t count, int bytes) {
  for (int shift = 64 - 8 * bytes; shift < 64; shift += 8) {
    int64_t ends[256] = {0};
    for (int64_t at = 0; at < count; at++) ends[(uint64_t)(entries[at] >> 64) >> shift & 255]++;
    for (int digit = 254; digit >= 0; digit--) ends[digit] += ends[digit + 1];
    for (int64_t at = count - 1; at >= 0; at--) spare[--ends[(uint64_t)(entries[at] >> 64) >> shift & 255]] = entries[at];
    tf_entry *const sorted = spare;
    spare = entries, entries = sorted;
  }
}

/* Ranks fill the top bits. The two zeros tie, and NaN is the greatest. */
TF_INLINE uint64_t tf_rank_of_i64(int64_t x) { return (uint64_t)x ^ 1ull << 63; }
TF_INLINE uint64_t tf_rank_of_i32(int32_t x) { return tf_rank_of_i64((uint64_t)x << 32); }
TF_INLINE uint64_t tf_rank_of_bits(int64_t bits) { return bits ^ (bits >> 63 | INT64_MIN); }
TF_INLINE uint64_t tf_rank_of_f64(double x) {
  return x != x ? UINT64_MAX : tf_rank_of_bits((union { double x; int64_t bits; }){x + 0.0}.bits);
}
TF_INLINE uint64_t tf_rank_of_f32(float x) {
  return x != x ? UINT64_MAX : tf_rank_of_bits((uint64_t)(union { float x; uint32_t bits; }){x + 0.0f}.bits << 32);
}

/* `memory` has room for `room` entries. It sorts if that is enough for two copies of the row. */
#define TF_ENTRY(name, at) ((tf_entry)(tf_rank_of_##name(src[at]) ^ flip) << 64 | ~(uint64_t)(at))
#define TF_TOP_K(name, element)                                                                                 \
  static __attribute__((noinline, unused)) void tf_top_k_##name(int64_t *dst, int64_t k, const element *src,    \
                                                                 int64_t count, int largest, void *memory,      \
                                                                 int64_t room) {                                \
    tf_entry *const heap = memory;                                                                              \
    const uint64_t flip = largest ? 0 : UINT64_MAX;                                                             \
    k = tf_min(k, count);                                                                                       \
    if (k <= 0) return;                                                                                         \
    if (room >= 2 * count) {                                                                                    \
      for (int64_t at = 0; at < count; at++) heap[at] = TF_ENTRY(name, at);                                     \
      tf_radix_sort(heap, heap + count, count, sizeof(element));                                                \
      while (k--) dst[k] = ~(uint64_t)heap[k];                                                                  \
      return;                                                                                                   \
    }                                                                                                           \
    for (int64_t at = k - 1; at >= 0; at--) tf_sift(heap, at, k, TF_ENTRY(name, at));                           \
    v##name worst = tf_splat_##name(src[~(uint64_t)heap[0]]);                                                   \
    for (int64_t first = k; first < count; first += TF_LANES) {                                                 \
      const int size = tf_min(count - first, TF_LANES);                                                         \
      const v##name x = size == TF_LANES ? tf_load_##name(src + first) : tf_load_part_##name(src + first, size); \
      const vi32 loses = largest ? tf_compare_##name(x, <=, worst) : tf_compare_##name(x, >=, worst);           \
      uint32_t lanes = tf_lane_bits(~loses) & ((1u << size) - 1);                                               \
      if (!lanes) continue;                                                                                     \
      for (; lanes; lanes &= lanes - 1) {                                                                       \
        const tf_entry entry = TF_ENTRY(name, first + __builtin_ctz(lanes));                                    \
        if (entry > heap[0]) tf_sift(heap, 0, k, entry);                                                        \
      }                                                                                                         \
      worst = tf_splat_##name(src[~(uint64_t)heap[0]]);                                                         \
    }                                                                                                           \
    while (k--) {                                                                                               \
      dst[k] = ~(uint64_t)heap[0];                                                                              \
      tf_sift(heap, 0, k, heap[k]);                                                                             \
    }                                                                                                           \
  }
TF_TOP_K(f32, float) TF_TOP_K(f64, double) TF_TOP_K(i32, int32_t) TF_TOP_K(i64, int64_t)
