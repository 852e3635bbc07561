/* What every generated kernel includes. It needs no header of the CUDA toolkit. */
#pragma once

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;

#define TF_INLINE static __device__ __forceinline__
#define TF_WHOLE_WARP 0xffffffffu
#define TF_THREAD ((int)threadIdx.x)

extern __shared__ __align__(1024) char tf_shared[];

/* In offsets and sizes, a division by zero gives 0. Only an empty tensor ever sees one. */
TF_INLINE int32_t tf_div32(uint32_t a, uint32_t b) { return b ? a / b : 0; }
TF_INLINE int64_t tf_div64(uint64_t a, uint64_t b) { return b ? a / b : 0; }
TF_INLINE int32_t tf_min32(int32_t a, int32_t b) { return a < b ? a : b; }
TF_INLINE int64_t tf_min64(int64_t a, int64_t b) { return a < b ? a : b; }

/* One store, so that a record is whole whichever thread writes it last. */
TF_INLINE void tf_fail(int64_t *failures, int number, int64_t index, int64_t extent) {
  asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(failures + 2 * number)),
               "l"(index), "l"((extent > 0 ? extent : 0) + 1) : "memory");
}

#include "tf_formats.cuh"
#include "tf_scalar.cuh"
#include "tf_threads.cuh"
#include "tf_copies.cuh"
#include "tf_async.cuh"
#include "tf_top_k.cuh"
