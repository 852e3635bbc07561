/* The positions of a row's k best elements, in order.
 *
 * An entry is an element's rank as an unsigned integer, followed by its inverted position. So no two are equal, and a
 * greater one is better. A heap has the worst of the best k at its root, and a vector with nothing better is skipped.
 * When k is a large share of the row, the whole row is sorted instead, and a short one of f32 is sieved.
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

enum { TF_SHORT_ROW = 1024, TF_MOST_KEPT = 64 }; /* most vectors of such a row would touch the heap */

/* For k up to the lanes. The k-th greatest of the lanes' maxima sieves out all but a few elements, and the place of each
 * of those is the count of the better ones. If too many are left, it returns 0 and has written nothing. */
static __attribute__((noinline, unused)) int tf_top_k_by_sieve(int64_t *dst, int k, const float *src, int count, int largest) {
  int32_t ranks[TF_SHORT_ROW], kept[TF_MOST_KEPT], positions[TF_MOST_KEPT];
  vi32 best = tf_splat_i32(INT32_MIN), above = {0};
  for (int first = 0; first < count; first += TF_LANES) {
    const int size = tf_min(count - first, TF_LANES);
    const vf32 x = size == TF_LANES ? tf_load_f32(src + first) : tf_load_part_f32(src + first, size);
    const vi32 bits = (vi32)(x + 0.0f);
    vi32 rank = tf_select_i32(x != x, tf_splat_i32(INT32_MAX - 1), bits ^ (bits >> 31 & INT32_MAX));
    rank = tf_select_i32(tf_first_lanes(size), largest ? rank : ~rank, tf_splat_i32(INT32_MIN));
    tf_store_i32(ranks + first, rank), best = tf_max_i32(best, rank);
  }
  _Pragma("GCC unroll 16") TF_EACH_LANE above -= best[lane] > best;
  vi32 least = tf_select_i32(above < k, best, tf_splat_i32(INT32_MAX));
  _Pragma("GCC unroll 4") for (int step = 1; step < TF_LANES; step *= 2) least = tf_min_i32(least, tf_swap_i32(least, step));
  int left = 0;
  for (int first = 0; first < count; first += 64) {
    uint64_t passes = 0;
    for (int at = first; at < tf_min(first + 64, count); at += TF_LANES)
      passes |= (uint64_t)tf_lane_bits(tf_load_i32(ranks + at) >= least) << (at - first);
    if (left + __builtin_popcountll(passes) > TF_MOST_KEPT) return 0;
    for (; passes; passes &= passes - 1, left++) kept[left] = ranks[positions[left] = first + __builtin_ctzll(passes)];
  }
  for (int first = 0; first < left; first += TF_LANES) {
    const int size = tf_min(left - first, TF_LANES);
    const vi32 own = tf_load_part_i32(kept + first, size), order = tf_ramp_i32(first, 1);
    vi32 places = {0};
    for (int other = 0; other < left; other++) places -= (kept[other] > own) | ((kept[other] == own) & (other < order));
    for (int lane = 0; lane < size; lane++) *(places[lane] < k ? dst + places[lane] : &(int64_t){0}) = positions[first + lane];
  }
  return 1;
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
    const int is_short = __builtin_types_compatible_p(element, float) && count <= TF_SHORT_ROW && k <= TF_LANES; \
    if (is_short && tf_top_k_by_sieve(dst, k, (const float *)src, count, largest)) return;                      \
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
