/* Calls one host function on the buffers that come on standard input, and writes them back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tf_call.h"

static int64_t number(void) {
  int64_t value;
  if (fread(&value, sizeof value, 1, stdin) != 1) exit(2);
  return value;
}

/* Garbage that ends at a page which nothing may touch. */
static char *fenced(int64_t size) {
  const int64_t page = 65536, room = (size + page - 1) / page * page;
  char *memory = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(memory, 0xff, room);
  mprotect(memory + room, page, PROT_NONE);
  return memory + room - size;
}

int main(int argc, char **argv) {
  const int64_t threads = number(), arena = number(), scratch = number(), count = number(), passed = number(),
                constants = number();
  int64_t scalars[count + 1], sizes[passed + constants];
  void *buffers[passed + constants];
  for (int at = 0; at < count; at++) scalars[at] = number();
  for (int at = 0; at < passed + constants; at++) {
    sizes[at] = number();
    buffers[at] = fenced(sizes[at]);
    if (fread(buffers[at], 1, sizes[at], stdin) != sizes[at]) return 2;
  }
  tf_call call = {tf_launch, buffers + passed, fenced(arena), fenced(threads * scratch), scratch, threads};
  if (tf_find(argv[1])(buffers, scalars, &call)) {
    fprintf(stderr, "%s %lld", call.failure, (long long)call.index);
    return 1;
  }
  for (int at = 0; at < passed; at++) fwrite(buffers[at], 1, sizes[at], stdout);
  return 0;
}
