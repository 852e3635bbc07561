/* What a package's own header is written in. A program calls only the functions of that header. */
#ifndef TF_PACKAGE_1
#define TF_PACKAGE_1

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tf_call.h"

enum { TF_ALIGNMENT = 128, TF_MOST_THREADS = 1024, TF_ERROR_BYTES = 512 };

/* One with no `file` is made by a load. Unless it is negative, `last_load` is the load after which it is freed. */
typedef struct { const char *file; int64_t bytes; int last_load; } tf_constant;
typedef struct { int constant; int64_t offset; } tf_operand;

/* A host function, with `count` operands from `first` on. Only a load has `arena` and `scratch`, in bytes. */
typedef struct { int library; const char *name; int first, count; int64_t arena, scratch; } tf_function;

/* The code for one ISA. The first library is the thread pool, and the first `loads` functions run once, in order. */
typedef struct {
  const char *isa, *features;
  const char *const *libraries;
  const tf_constant *constants;
  const tf_operand *operands;
  const tf_function *functions;
  int library_count, constant_count, operand_count, function_count, loads;
} tf_target;

typedef struct { void *address; int64_t bytes; int is_written, may_be; } tf_buffer;

typedef struct {
  const tf_target *target;
  void **libraries, **constants, **operands, *workspace;
  tf_host *functions;
  int64_t workspace_bytes;
  tf_call call;
  char error[TF_ERROR_BYTES];
} tf_package;

static inline int tf_fail(tf_package *package, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(package->error, sizeof package->error, format, arguments);
  va_end(arguments);
  return 1;
}

static inline int64_t tf_size_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tf_size_div(int64_t a, int64_t b) { return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }
static inline int64_t tf_padded(int64_t bytes) { return (bytes + TF_ALIGNMENT - 1) / TF_ALIGNMENT * TF_ALIGNMENT; }
static inline char *tf_aligned(void *block) { return (char *)block + (-(uintptr_t)block & (TF_ALIGNMENT - 1)); }

/* Whether the system lists each of the words in `features`, which all end in a space. */
static inline int tf_has_features(const char *features) {
  char line[8192] = "", word[64];
  FILE *file = fopen("/proc/cpuinfo", "r");
  int found = 0;
  while (file && !found && fgets(line, sizeof line, file))
    found = !strncmp(line, "flags", 5) || !strncmp(line, "Features", 8);
  if (file) fclose(file);
  if (!found) strcpy(line, " asimd\n"); /* which every AArch64 has, and no x86-64 code asks for */
  line[strcspn(line, "\n") % (sizeof line - 1)] = ' ';
  for (const char *end; (end = strchr(features, ' ')); features = end + 1) {
    snprintf(word, sizeof word, " %.*s ", (int)(end - features), features);
    if (!strstr(line, word)) return 0;
  }
  return 1;
}

static inline int tf_invoke(tf_package *package, int function, void **buffers, const int64_t *scalars, int64_t arena,
                            int64_t scratch) {
  tf_call *call = &package->call;
  const int64_t bytes = tf_padded(arena) + tf_padded(scratch) * call->threads + TF_ALIGNMENT;
  if (bytes > package->workspace_bytes) {
    free(package->workspace);
    package->workspace_bytes = (package->workspace = malloc((size_t)bytes)) ? bytes : 0;
    if (!package->workspace) return tf_fail(package, "there is no memory for %lld bytes of temporaries", (long long)bytes);
  }
  call->arena = tf_aligned(package->workspace);
  call->scratch = call->arena + tf_padded(arena);
  call->scratch_bytes = tf_padded(scratch);
  call->constants = package->operands + package->target->functions[function].first;
  call->failure = NULL;
  if (!package->functions[function](buffers, scalars, call)) return 0;
  return tf_fail(package, "%s %lld is out of range: there are %lld positions", call->failure, (long long)call->index,
                 (long long)(call->extent < 0 ? 0 : call->extent));
}

/* A buffer that is written may be just the one at `may_be`, and must otherwise overlap none. */
static inline int tf_check(tf_package *package, const tf_buffer *buffers, void **addresses, int count) {
  for (int a = 0; a < count; a++) {
    const uintptr_t start = (uintptr_t)(addresses[a] = buffers[a].address);
    if (!start && buffers[a].bytes) return tf_fail(package, "tensor %d is a null pointer", a);
    for (int b = 0; b < count && buffers[a].is_written && buffers[a].bytes; b++) {
      const uintptr_t other = (uintptr_t)buffers[b].address;
      if (a == b || !buffers[b].bytes || (b == buffers[a].may_be && start == other)) continue;
      if (start < other + (uintptr_t)buffers[b].bytes && other < start + (uintptr_t)buffers[a].bytes)
        return tf_fail(package, "tensor %d is written, and overlaps tensor %d", a, b);
    }
  }
  return 0;
}

/* Gives a function's operands their addresses, after reading or allocating the constants that have none yet. */
static inline int tf_gather(tf_package *package, const char *folder, const tf_function *function) {
  for (int at = function->first; at < function->first + function->count; at++) {
    const tf_operand *operand = &package->target->operands[at];
    const tf_constant *constant = &package->target->constants[operand->constant];
    void **block = &package->constants[operand->constant];
    if (!*block) {
      if (!(*block = malloc((size_t)constant->bytes + TF_ALIGNMENT)))
        return tf_fail(package, "there is no memory for %lld bytes of weights", (long long)constant->bytes);
      if (constant->file) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s", folder, constant->file);
        FILE *file = fopen(path, "rb");
        const size_t bytes = (size_t)constant->bytes;
        const int is_whole = file && fread(tf_aligned(*block), 1, bytes, file) == bytes && fgetc(file) == EOF;
        if (file) fclose(file);
        if (!is_whole) return tf_fail(package, "%s is missing, or has the wrong size", path);
      }
    }
    package->operands[at] = tf_aligned(*block) + operand->offset;
  }
  return 0;
}

static inline int tf_link(tf_package *package, const char *folder) {
  const tf_target *target = package->target;
  for (int at = 0; at < target->library_count; at++) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, target->libraries[at]);
    if (!(package->libraries[at] = dlopen(path, RTLD_NOW))) return tf_fail(package, "%s", dlerror());
  }
  void *symbol = dlsym(package->libraries[0], "tf_launch");
  if (!symbol) return tf_fail(package, "%s", dlerror());
  memcpy(&package->call.launch, &symbol, sizeof symbol);
  for (int at = 0; at < target->function_count; at++) {
    tf_host (*find)(const char *);
    if (!(symbol = dlsym(package->libraries[target->functions[at].library], "tf_find")))
      return tf_fail(package, "%s", dlerror());
    memcpy(&find, &symbol, sizeof symbol);
    if (!(package->functions[at] = find(target->functions[at].name)))
      return tf_fail(package, "%s has the code of another package", folder);
  }
  return 0;
}

static inline int tf_start(tf_package *package, const char *folder) {
  const tf_target *target = package->target;
  package->libraries = (void **)calloc((size_t)target->library_count, sizeof(void *));
  package->constants = (void **)calloc((size_t)target->constant_count + 1, sizeof(void *));
  package->operands = (void **)calloc((size_t)target->operand_count + 1, sizeof(void *));
  package->functions = (tf_host *)calloc((size_t)target->function_count, sizeof(tf_host));
  if (!package->libraries || !package->constants || !package->operands || !package->functions)
    return tf_fail(package, "there is no memory");
  if (tf_link(package, folder)) return 1;
  for (int at = 0; at < target->function_count; at++) {
    const tf_function *function = &target->functions[at];
    if (tf_gather(package, folder, function)) return 1;
    if (at >= target->loads) continue;
    if (tf_invoke(package, at, package->operands + function->first, NULL, function->arena, function->scratch)) return 1;
    for (int own = function->first; own < function->first + function->count; own++) {
      const int constant = target->operands[own].constant;
      if (target->constants[constant].last_load != at) continue;
      free(package->constants[constant]);
      package->constants[constant] = NULL;
    }
  }
  return 0;
}

/* The pool's library stays, since its threads do. */
static inline void tf_close(tf_package *package) {
  if (!package) return;
  for (int at = 1; package->libraries && at < package->target->library_count; at++)
    if (package->libraries[at]) dlclose(package->libraries[at]);
  for (int at = 0; package->constants && at < package->target->constant_count; at++) free(package->constants[at]);
  free(package->libraries), free(package->constants), free(package->operands), free(package->functions);
  free(package->workspace), free(package);
}

static inline tf_package *tf_open(const tf_target *targets, int count, const char *folder, int threads, char *error,
                                  size_t error_bytes) {
  tf_package *package = (tf_package *)calloc(1, sizeof(tf_package));
  if (package) {
    const char *variable = getenv("TILEFOUNDRY_NUM_THREADS");
    if (threads <= 0 && variable) threads = atoi(variable);
    if (threads <= 0) threads = (int)sysconf(_SC_NPROCESSORS_ONLN);
    package->call.threads = threads < 1 ? 1 : tf_size_min(threads, TF_MOST_THREADS);
    for (int at = 0; at < count && !package->target; at++)
      if (tf_has_features(targets[at].features)) package->target = &targets[at];
    if (!package->target)
      tf_fail(package, "this CPU lacks some of %sand so cannot run the package's code", targets[count - 1].features);
    else if (!tf_start(package, folder))
      return package;
  }
  const char *why = package ? package->error : "there is no memory";
  if (error && error_bytes) {
    const size_t length = strlen(why) < error_bytes ? strlen(why) : error_bytes - 1;
    memcpy(error, why, length);
    error[length] = 0;
  }
  tf_close(package);
  return NULL;
}

#endif
