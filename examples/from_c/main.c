/* Calls the package of ../gated_mlp.py with no Python. From this folder, with its weights in a file:
 *
 *   tilefoundry compile ../gated_mlp.py --weights mlp.safetensors -o mlp.tfpkg --also cpu:avx2 --also cpu:portable
 *   tilefoundry package mlp.tfpkg --extract mlp
 *   cc main.c -I mlp/c -o main -ldl
 *   ./main mlp 3
 */
#include <stdio.h>
#include <stdlib.h>

#include "tfp_gated_mlp.h"

enum { HIDDEN = 576 };

int main(int count, char **arguments) {
  if (count != 3) {
    fprintf(stderr, "usage: %s FOLDER TOKENS\n", arguments[0]);
    return 2;
  }
  char error[256];
  tfp_gated_mlp *mlp = tfp_gated_mlp_open(arguments[1], 0, error, sizeof error);
  if (!mlp) {
    fprintf(stderr, "%s\n", error);
    return 1;
  }

  const int tokens = atoi(arguments[2]);
  const size_t size = tokens > 0 ? (size_t)tokens * HIDDEN : 1;
  float *x = (float *)malloc(size * sizeof(float)), *y = (float *)malloc(size * sizeof(float));
  for (size_t at = 0; x && at < size; at++) x[at] = (float)(at % 7) - 3;

  const int failed = tfp_gated_mlp_call(mlp, tokens, x, y);
  if (failed) {
    fprintf(stderr, "%s\n", tfp_gated_mlp_error(mlp));
  } else {
    printf("ran on %s\n", tfp_gated_mlp_isa(mlp));
    for (int token = 0; token < tokens; token++) printf("%.9g %.9g\n", y[token * HIDDEN], y[(token + 1) * HIDDEN - 1]);
  }
  free(x), free(y);
  tfp_gated_mlp_close(mlp);
  return failed;
}
