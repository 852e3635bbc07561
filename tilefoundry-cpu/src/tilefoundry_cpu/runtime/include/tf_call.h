/* How Python, generated code and the thread pool call each other. The loader reads these declarations too.
 * Saved packages hold code that was built against them, so `tf_call` may only grow, and only at its end. */
#pragma once
#include <stdint.h>

typedef struct tf_call tf_call;
typedef union { void *address; int64_t number; } tf_word;

/* Runs the tasks from `first` up to `last`, with one thread's scratch memory. */
typedef void (*tf_kernel)(const tf_word *args, int64_t first, int64_t last, char *scratch, tf_call *call);

/* Returns 0, or 1 after setting `failure`. */
typedef int (*tf_host)(void **buffers, const int64_t *scalars, tf_call *call);

struct tf_call {
  void (*launch)(tf_call *call, tf_kernel kernel, const tf_word *args, int64_t tasks, int64_t cycles);
  void **constants;
  char *arena;
  char *scratch;
  int64_t scratch_bytes; /* for each thread */
  int64_t threads;
  const char *failure;
  int64_t index, extent;
};

/* In the pool's library. */
void tf_launch(tf_call *call, tf_kernel kernel, const tf_word *args, int64_t tasks, int64_t cycles);

/* In a generated library. */
tf_host tf_find(const char *name);
