/* A thread's own copies. A place in shared memory is an int: its offset in bytes. */
#pragma once

TF_INLINE uint32_t tf_address(int at) { return (uint32_t)__cvta_generic_to_shared(tf_shared) + at; }

/* Permutes the 16-byte chunks of each row of `width` bytes, so that a column of them spreads over all the banks. */
template <int width> TF_INLINE int tf_swizzle(int at) { return at ^ (at >> 3 & (width - 16)); }

template <int bytes> struct tf_vector;
template <> struct tf_vector<1> { typedef uint8_t type; };
template <> struct tf_vector<2> { typedef uint16_t type; };
template <> struct tf_vector<4> { typedef uint32_t type; };
template <> struct tf_vector<8> { typedef uint2 type; };
template <> struct tf_vector<16> { typedef uint4 type; };

template <int bytes> TF_INLINE void tf_move(void *dst, const void *src) {
  *(typename tf_vector<bytes>::type *)dst = *(const typename tf_vector<bytes>::type *)src;
}
template <int bytes> TF_INLINE void tf_move(int dst, const void *src) { tf_move<bytes>(tf_shared + dst, src); }
template <int bytes> TF_INLINE void tf_move(void *dst, int src) { tf_move<bytes>(dst, tf_shared + src); }

/* Only the widest copy can bypass L1. */
template <int bytes> TF_INLINE void tf_copy_async(int dst, const void *src, int present = bytes) {
  const uint64_t from = __cvta_generic_to_global(src);
  if (bytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(tf_address(dst)), "l"(from), "r"(present) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(tf_address(dst)), "l"(from), "n"(bytes), "r"(present)
                 : "memory");
}
TF_INLINE void tf_copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int pending> TF_INLINE void tf_copy_wait() { asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory"); }

#define TF_WORD(n) "=r"(((uint32_t *)dst)[n])
#define TF_LOAD_MATRIX(name, shape, operands, ...)                                                  \
  TF_INLINE void tf_load_matrix_##name(void *dst, int src) {                                        \
    asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 " operands ";"                    \
                 : __VA_ARGS__ : "r"(tf_address(src)) : "memory");                                  \
  }
#define TF_LOAD_MATRICES(count, operands, ...)               \
  TF_LOAD_MATRIX(count, #count, operands, __VA_ARGS__)       \
  TF_LOAD_MATRIX(count##_trans, #count ".trans", operands, __VA_ARGS__)
TF_LOAD_MATRICES(x1, "{%0}, [%1]", TF_WORD(0))
TF_LOAD_MATRICES(x2, "{%0, %1}, [%2]", TF_WORD(0), TF_WORD(1))
TF_LOAD_MATRICES(x4, "{%0, %1, %2, %3}, [%4]", TF_WORD(0), TF_WORD(1), TF_WORD(2), TF_WORD(3))
