/* What a generated file includes, after defining TF_LANES and one TF_ISA_ name. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "tf_call.h"

#define TF_INLINE static inline __attribute__((always_inline))
#define TF_MICRO_KERNEL static __attribute__((noinline)) void
#define TF_KERNEL(name) static void name(const tf_word *args, int64_t first, int64_t last, char *scratch, tf_call *call)
#define TF_HOST(name) static int name(void **buffers, const int64_t *scalars, tf_call *call)
#define TF_LAUNCH(kernel, tasks, cycles, ...)                                   \
  do {                                                                          \
    call->launch(call, kernel, (const tf_word[]){__VA_ARGS__}, tasks, cycles);  \
    if (call->failure) return 1;                                                \
  } while (0)

TF_INLINE int64_t tf_min(int64_t a, int64_t b) { return a < b ? a : b; }

/* As in NumPy: it floors, gives 0 for a divisor of 0, and wraps where the quotient overflows. */
TF_INLINE int64_t tf_floor_div(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return b * a;
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* The first failure of a call is the one that is reported. */
static inline __attribute__((cold)) void tf_fail(tf_call *call, const char *what, int64_t index, int64_t extent) {
  if (__sync_bool_compare_and_swap(&call->failure, (const char *)0, what)) call->index = index, call->extent = extent;
}

#include "tf_types.h"

#if defined(TF_ISA_AVX512) || defined(TF_ISA_AVX512_BF16)
#include "tf_avx512.h"
#elif defined(TF_ISA_AVX2)
#include "tf_avx2.h"
#elif defined(TF_ISA_NEON) || defined(TF_ISA_NEON_BF16)
#include "tf_neon.h"
#else
#include "tf_portable.h"
#endif

#include "tf_formats.h"
#include "tf_memory.h"
#include "tf_arithmetic.h"
#include "tf_math.h"
#include "tf_math_f64.h"
#include "tf_division.h"
#include "tf_power.h"
#include "tf_top_k.h"
