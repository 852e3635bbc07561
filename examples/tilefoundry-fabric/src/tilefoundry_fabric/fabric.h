/* A tile, as the emulator runs it on the host. The including file defines MATRIX_SIZE. */
#pragma once
#include <string.h>

#include "tf_scalar.h"

/* One call's arenas and cycles, and the index that stopped it, if any did. emulator.py has the same fields. */
typedef struct {
  char *gmem, *smem;
  int64_t cycles;
  const char *failure;
  int64_t index, extent;
} tile_state;

typedef struct {
  enum { AS_f32, AS_bf16, AS_f16 } format;
  void *data;
  int64_t row_step, column_step;
} matrix;

static inline float element(matrix of, int64_t row, int64_t column) {
  const int64_t at = row * of.row_step + column * of.column_step;
  if (of.format == AS_f32) return ((float *)of.data)[at];
  return (of.format == AS_bf16 ? tf_from_bf16 : tf_from_f16)(((uint16_t *)of.data)[at]);
}

/* Each step of depth adds the outer product of a column of lhs and a row of rhs to the unit's sums. */
__attribute__((noinline, unused)) static void matrix_pass(matrix acc, matrix lhs, matrix rhs, int64_t rows,
                                                          int64_t columns, int64_t depth, int accumulate) {
  float sums[MATRIX_SIZE][MATRIX_SIZE] = {{0}}, right[MATRIX_SIZE] = {0};
  for (int64_t k = 0; k < depth; k++) {
    for (int64_t n = 0; n < columns; n++) right[n] = element(rhs, k, n);
    for (int64_t m = 0; m < rows; m++) {
      const float left = element(lhs, m, k);
      for (int64_t n = 0; n < MATRIX_SIZE; n++) sums[m][n] += left * right[n];
    }
  }
  for (int64_t m = 0; m < rows; m++) {
    for (int64_t n = 0; n < columns; n++) {
      float *const sum = (float *)acc.data + m * acc.row_step + n * acc.column_step;
      *sum = accumulate ? *sum + sums[m][n] : sums[m][n];
    }
  }
}

static inline void block_move(void *dst, const void *src, int64_t bytes) { memmove(dst, src, bytes); }
