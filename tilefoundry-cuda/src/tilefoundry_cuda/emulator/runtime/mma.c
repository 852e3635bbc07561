/* ldmatrix, stmatrix and mma.sync. Lane l of a fragment is in group l / 4, at position l % 4. */

enum { F16, BF16, TF32, E4M3, E5M2, S8, U8, F32, S32, S32_SATURATED }; /* as in instructions/matrix.py */

INLINE int element_bytes(int type) { return type == TF32 ? 4 : type <= BF16 ? 2 : 1; }

/* The elements that some 32-bit words hold, in order. */
OUTLINE void decode(int type, const void *restrict words, int word_count, float *restrict to) {
  const u8 *bytes = words;
  const u16 *halves = words;
  int count = word_count * 4 / element_bytes(type);
  if (type == BF16)
    for (int i = 0; i < count; i++) to[i] = from_bf16(halves[i]);
  else if (type == F16)
    for (int i = 0; i < count; i++) to[i] = from_f16(halves[i]);
  else if (type == TF32)
    for (int i = 0; i < count; i++) to[i] = from_f32(((const u32 *)words)[i] & 0xffffe000);
  else
    for (int i = 0; i < count; i++)
      to[i] = type == E4M3   ? from_e4m3(bytes[i])
              : type == E5M2 ? from_e5m2(bytes[i])
              : type == S8   ? (s8)bytes[i]
                             : bytes[i];
}

/* Each register holds 8 rows of 16 bytes. They go down `tall` such blocks, and then along k. */
static void decode_fragment(const warp *w, const int64_t *registers, int count, int tall, int type, float to[][32]) {
  int width = 16 / element_bytes(type);
  for (int index = 0; index < count; index++) {
    float elements[128];
    decode(type, narrow(w, registers[index]), 32, elements);
    for (int row = 0; row < 8; row++)
      for (int k = 0; k < width; k += 4)
        memcpy(&to[index % tall * 8 + row][index / tall * width + k], &elements[row * width + k], 4 * sizeof(float));
  }
}

typedef float eight_floats __attribute__((vector_size(32), aligned(4)));

/* A 16 x 8 tile of products. Each product is exact in f32, so the sums are the same on every host. */
OUTLINE void multiply(float a[16][32], const float *b, int b_stride, int depth, float product[16][8]) {
  for (int top = 0; top < 16; top += 8) {
    eight_floats sums[8] = {0};
    for (int k = 0; k < depth; k++) {
      eight_floats row = *(const eight_floats *)(b + k * b_stride);
#pragma GCC unroll 8
      for (int i = 0; i < 8; i++) sums[i] += a[top + i][k] * row;
    }
    memcpy(product[top], sums, sizeof sums);
  }
}

/* The registers of a thread for a 16 x 8 tile of sums. */
INLINE int tile_registers(int type) { return type == F16 ? 2 : 4; }

/* A register's value plus the products at `p`, of which a pair of f16 takes two. */
INLINE u32 added(int type, u32 sum, const float *p) {
  if (type == F16) return to_f16(from_f16(sum) + p[0]) | to_f16(from_f16(sum >> 16) + p[1]) << 16;
  s64 whole = (s32)sum + (s64)p[0];
  return type == S32_SATURATED ? MIN(MAX(whole, INT32_MIN), INT32_MAX) : whole;
}

/* d = product + c for one tile. `c` may be null. */
OUTLINE void accumulate(warp *w, int type, const int64_t *d, const int64_t *c, float product[16][8]) {
  u32 sums[4][32];
  int count = tile_registers(type);
  for (int index = 0; index < count; index++) {
    u32 *sum = sums[index];
    if (c) memcpy(sum, narrow(w, c[index]), sizeof sums[0]);
    else memset(sum, 0, sizeof sums[0]);
    const float *p = type == F16 ? product[index * 8] : product[index / 2 * 8] + index % 2;
    if (type == F32)
      for (int lane = 0; lane < 32; lane++) sum[lane] = to_f32(from_f32(sum[lane]) + p[2 * lane]);
    else
      EACH_LANE(lane, ALL_LANES) sum[lane] = added(type, sum[lane], p + 2 * lane);
  }
  for (int index = 0; index < count; index++) memcpy(narrow(w, d[index]), sums[index], sizeof sums[0]);
}

/* o: the types of d, a and b, how many registers b has, then the registers of d, a, b and c. */
HANDLER(mma) {
  if (!whole_warp(w, mask)) return;
  int b_count = o[3], depth = b_count * 16 / element_bytes(o[1]);
  const int64_t *d = o + 4, *a = d + tile_registers(o[0]), *b = a + 2 * b_count;
  float left[16][32], columns[8][32], right[32][8], product[16][8];
  decode_fragment(w, a, 2 * b_count, 2, o[1], left);
  decode_fragment(w, b, b_count, 1, o[2], columns);
  for (int k = 0; k < depth; k++)
    for (int n = 0; n < 8; n++) right[k][n] = columns[n][k];
  multiply(left, right[0], 8, depth, product);
  accumulate(w, o[0], d, b + b_count, product);
}

/* Checks and counts the rows' addresses, and gives the lanes that name one. o: as for load_matrix. */
static u32 matrix_rows(warp *w, const int64_t *o, u64 *rows, bool writing) {
  u32 lanes = ALL_LANES >> (32 - 8 * o[3]);
  addresses_of(w, o + 1, rows);
  if (o[0] == GENERIC)
    EACH_LANE(lane, lanes) rows[lane] -= WINDOW(SHARED);
  check_request(w, SHARED, rows, lanes, 16, writing);
  count_request(w, SHARED, rows, lanes, 16, writing);
  return lanes;
}

/* The warp reads as one, so any of its lanes can tell others that the read is over.
 * o: space, address (2), matrices, whether to transpose, a register for each matrix. */
HANDLER(load_matrix) {
  if (!whole_warp(w, mask)) return;
  u64 rows[32];
  EACH_LANE(lane, matrix_rows(w, o, rows, false)) {
    accessor a = thread_accessor(w, lane);
    a.agent = w->m->warp_agents + w->index, a.lanes = 1;
    shadow_read(&a, rows[lane], 16);
    const u16 *row = (const u16 *)(w->m->shared + rows[lane]);
    u16 *matrix = (u16 *)narrow(w, o[5 + lane / 8]);
    if (o[4])
      for (int column = 0; column < 8; column++) matrix[column * 8 + lane % 8] = row[column];
    else memcpy(matrix + lane % 8 * 8, row, 16);
  }
}

/* o: as for load_matrix. */
HANDLER(store_matrix) {
  if (!whole_warp(w, mask)) return;
  u64 rows[32];
  EACH_LANE(lane, matrix_rows(w, o, rows, true)) {
    const u16 *matrix = (const u16 *)narrow(w, o[5 + lane / 8]);
    u16 row[8];
    for (int column = 0; column < 8; column++)
      row[column] = matrix[o[4] ? column * 8 + lane % 8 : lane % 8 * 8 + column];
    accessor a = thread_accessor(w, lane);
    shadow_write(&a, rows[lane], 16, STORED, (const u8 *)row);
    memcpy(w->m->shared + rows[lane], row, 16);
  }
}

/* o: result, source. */
HANDLER(transpose_matrix) {
  if (!whole_warp(w, mask)) return;
  u16 from[64], *to = (u16 *)narrow(w, o[0]);
  memcpy(from, narrow(w, o[1]), sizeof from);
  for (int index = 0; index < 64; index++) to[index] = from[index % 8 * 8 + index / 8];
}
