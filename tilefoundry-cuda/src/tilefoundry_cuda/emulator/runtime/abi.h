/* What Python and the runtime share. cffi parses this file too, so it has no directives. */

typedef struct {
  void *handler;
  const int64_t *operands;
  int64_t guard; /* a predicate register, or -1 */
  int64_t negated;
} tf_step;

/* A register that is filled before a block starts. `source` indexes PRESET_SOURCES in steps.py. */
typedef struct {
  int64_t slot, source, value;
} tf_preset;

/* The bytes of one array: runs of `run` bytes, repeated along `rank` axes of falling stride. */
typedef struct {
  uint64_t start, end, writable, run, rank;
  uint64_t extents[8], strides[8];
} tf_region;

typedef struct {
  const tf_step *steps;
  const tf_preset *presets;
  const tf_region *regions;
  const char *parameters;
  int64_t preset_count, region_count, parameter_bytes;
  int64_t register_bytes, lasting_bytes; /* of a warp; the lasting registers come first, and start as zero */
  int64_t local_bytes, shared_end, dynamic_bytes;
  uint64_t variables; /* where the module's variables are */
  int64_t grid[3], block[3];
  int64_t counting, asynchronous;
  int64_t next_block, stop_block; /* shared by the host threads; blocks from stop_block on are abandoned */
} tf_launch;

typedef struct {
  uint64_t global_bytes_read, global_bytes_written, global_sectors_read, global_sectors_written;
  uint64_t shared_bytes_read, shared_bytes_written;
  uint64_t *conflicts;          /* by step */
  char kind[24], message[1024]; /* "@12" in a message stands for the PTX line of step 12 */
  int64_t block, thread, step;
} tf_report;

enum { TF_PAUSED, TF_FINISHED, TF_FAILED };

/* A machine runs blocks on one host thread. tf_run returns after about `steps`, so that Python can take signals. */
void *tf_create(tf_launch *launch, tf_report *report);
int tf_run(void *machine, int64_t steps);
void tf_destroy(void *machine);
void tf_cancel(tf_launch *launch);

void *tf_handler(int index);
