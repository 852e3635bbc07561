/* wgmma.
 *
 * The product is computed when the four warps have issued it, but its registers and its shared operands stay in use
 * until a wait covers it. Whatever could tell the difference from computing it at that wait is reported.
 */

enum {
  D_TYPE,
  A_TYPE,
  B_TYPE,
  COLUMNS,
  A_DESCRIPTOR,
  B_DESCRIPTOR,
  KEEP_D,
  NEGATE,
  A_TRANSPOSED,
  B_TRANSPOSED,
  REGISTERS
};

INLINE watched *watch_of(const warp *w, int64_t operand) { return &w->watches[operand / (32 * sizeof(u32))]; }

/* A descriptor has three fields of 14 bits, in units of 16 bytes. */
INLINE u32 descriptor_bytes(u64 descriptor, int first_bit) { return (descriptor >> first_bit & 0x3fff) * 16; }

/* The address of 16 bytes of an operand. `outer` counts across its rows, and `inner` counts 16 bytes along them. */
static u32 operand_address(u64 descriptor, bool transposed, u32 outer, u32 inner) {
  u32 start = descriptor_bytes(descriptor, 0);
  u32 leading = descriptor_bytes(descriptor, 16), stride = descriptor_bytes(descriptor, 32);
  u32 base = descriptor >> 49 & 7, swizzle = descriptor >> 62; /* none, or 128, 64 or 32 bytes */
  if (!swizzle)
    return start + outer % 8 * 16 +
           (transposed ? inner * stride + outer / 8 * leading : outer / 8 * stride + inner * leading);
  u32 shift = 4 - swizzle, chunks = 1u << shift; /* of 16 bytes in a swizzled row */
  u32 along = transposed ? (inner & (chunks - 1)) * 16 + (inner >> shift) * leading : inner * 16;
  u32 address = start + outer % 8 * chunks * 16 + outer / 8 * stride + along;
  return address ^ (((address >> 7) - base) & (chunks - 1)) << 4;
}

/* Reads rows `first` onwards of an operand. Element (row, k) goes to to[row * row_stride + k * k_stride]. */
static void read_operand(const accessor *a, u64 descriptor, bool transposed, int type, int first, int rows, float *to,
                         int row_stride, int k_stride) {
  machine *m = a->w->m;
  int per_chunk = 16 / element_bytes(type), outers = transposed ? 16 : rows, inners = transposed ? rows / 8 : 2;
  for (int outer = 0; outer < outers; outer++) {
    for (int inner = 0; inner < inners; inner++) {
      u32 address = transposed ? operand_address(descriptor, true, outer, first / 8 + inner)
                               : operand_address(descriptor, false, first + outer, inner);
      check_bounded(a->w, 0, SHARED, address, 16);
      shadow_read(a, address, 16);
      float elements[16];
      decode(type, m->shared + address, 4, elements);
      float *place = transposed ? to + inner * 8 * row_stride + outer * k_stride
                                : to + outer * row_stride + inner * per_chunk * k_stride;
      for (int i = 0; i < per_chunk; i++) place[i * (transposed ? row_stride : k_stride)] = elements[i];
    }
  }
  m->report->shared_bytes_read += rows * 32;
}

static u64 uniform_operand(warp *group, int64_t operand, const char *what) {
  u64 value = get(group, operand, 0);
  for (warp *w = group; w < group + 4; w++)
    EACH_LANE(lane, ALL_LANES) {
      if (get(w, operand, lane) != value)
        fail(w, lane, "divergence", "the threads of a warpgroup disagree on %s", what);
    }
  return value;
}

/* An access by the wgmma, which may rely only on what all of some warps know. The caller forgets `common`. */
static accessor wgmma_accessor(warp *warps, int count, knowledge **common) {
  machine *m = warps->m;
  *common = new_knowledge(m, warps->known[0]);
  for (int index = 0; index < count; index++) intersect(warps + index, *common);
  return (accessor){.w = warps,
                    .known = (*common)->times,
                    .self = -1,
                    .agent = m->wgmma_agents + warps->index / 4,
                    .lanes = 1,
                    .time = warps->wgmmas_issued,
                    .async_proxy = true};
}

static void multiply_warpgroup(warp *group, const int64_t *o) {
  int columns = o[COLUMNS], depth = 32 / element_bytes(o[A_TYPE]), per_tile = tile_registers(o[D_TYPE]);
  float left[16][32], right[32][256], product[16][8];
  bool keep = uniform_operand(group, o[KEEP_D], "scale-d");
  u64 a_descriptor = o[A_DESCRIPTOR] < 0 ? 0 : uniform_operand(group, o[A_DESCRIPTOR], "the descriptor of A");
  u64 b_descriptor = uniform_operand(group, o[B_DESCRIPTOR], "the descriptor of B");
  knowledge *common;
  accessor a = wgmma_accessor(group, 4, &common);
  read_operand(&a, b_descriptor, o[B_TRANSPOSED], o[B_TYPE], 0, columns, right[0], 1, 256);
  forget(group->m, common, 1);
  for (warp *w = group; w < group + 4; w++) {
    if (o[A_DESCRIPTOR] < 0) {
      decode_fragment(w, o + REGISTERS + columns / 8 * per_tile, 4, 2, o[A_TYPE], left);
    } else {
      a = wgmma_accessor(w, 1, &common);
      read_operand(&a, a_descriptor, o[A_TRANSPOSED], o[A_TYPE], (w - group) * 16, 16, left[0], 32, 1);
      forget(w->m, common, 1);
    }
    if (o[NEGATE])
      for (int index = 0; index < 16 * depth; index++) left[index / depth][index % depth] *= -1;
    for (int tile = 0; tile < columns / 8; tile++) {
      const int64_t *d = o + REGISTERS + tile * per_tile;
      multiply(left, right[0] + tile * 8, 256, depth, product);
      accumulate(w, o[D_TYPE], d, keep ? d : NULL, product);
    }
  }
}

static void check_register_ready(warp *w, int lane, const watched *r, u32 until, const char *verb) {
  if (until > w->wgmmas_done)
    fail(w, lane, "use-before-wait", "this %s a register of the wgmma at @%u, which no wgmma.wait_group has covered",
         verb, r->step);
}

/* ptxas moves register writes across a fence as it needs to, so the fence may be anywhere in the wgmma's group. */
static void claim_registers(warp *w, const int64_t *o) {
  int accumulators = o[COLUMNS] / 8 * tile_registers(o[D_TYPE]);
  int count = accumulators + (o[A_DESCRIPTOR] < 0 ? 4 : 0);
  bool needs_fence = !w->wgmmas_issued++;
  for (int index = 0; index < count; index++) {
    watched *r = watch_of(w, o[REGISTERS + index]);
    needs_fence |= r->modified;
    if (index >= accumulators) check_register_ready(w, 0, r, r->unreadable_until, "reads");
    *r = (watched){.unreadable_until = index < accumulators ? w->wgmmas_issued : 0,
                   .unwritable_until = w->wgmmas_issued,
                   .step = w->step};
  }
  if (needs_fence && !w->fenced)
    fail(w, 0, "missing-fence", "no wgmma.fence lies between this wgmma and the writes to its registers");
}

/* o: as the enumeration above, with -1 for A's descriptor if A's four registers follow those of d. */
HANDLER(wgmma) {
  if (!whole_warp(w, mask)) return;
  warp *group = w - w->index % 4;
  if (group->first_thread + 128 > w->m->threads) fail(w, 0, "divergence", "this warpgroup has fewer than 128 threads");
  claim_registers(w, o);
  block_lanes(w, mask);
  w->at_wgmma = true;
  for (warp *other = group; other < group + 4; other++) {
    if (!other->at_wgmma) return;
    if (other->step != w->step)
      fail(w, 0, "divergence", "warp %d is at another wgmma, at @%u", other->index, other->step);
  }
  multiply_warpgroup(group, o);
  for (warp *other = group; other < group + 4; other++) other->at_wgmma = false, other->blocked = 0;
}

HANDLER(wgmma_fence) {
  if (!whole_warp(w, mask)) return;
  w->fenced = true;
}

HANDLER(wgmma_commit) {
  if (!whole_warp(w, mask)) return;
  *(u32 *)append(w->m, &w->wgmma_groups, sizeof(u32)) = w->wgmmas_issued;
  w->fenced = false;
}

/* o: how many groups may stay in flight. */
HANDLER(wgmma_wait) {
  if (!whole_warp(w, mask)) return;
  while (w->wgmma_groups.count > o[0]) {
    w->wgmmas_done = ITEMS(u32, w->wgmma_groups)[0];
    remove_item(&w->wgmma_groups, w->wgmma_groups.items, sizeof(u32));
  }
  EACH_MIND(same, w, mask) {
    u32 *time = &own_knowledge(w, same)->times[w->m->wgmma_agents + w->index / 4];
    *time = MAX(*time, w->wgmmas_done);
  }
}

/* Comes before a step that touches watched registers. o: how many it reads, how many it writes, then those. */
HANDLER(watch_use) {
  for (int index = 0; index < o[0] + o[1]; index++) {
    watched *r = watch_of(w, o[2 + index]);
    if (index < o[0]) {
      check_register_ready(w, FIRST(mask), r, r->unreadable_until, "reads");
    } else {
      check_register_ready(w, FIRST(mask), r, r->unwritable_until, "writes");
      *r = (watched){.modified = true};
    }
  }
}

/* Compilers leave moves of registers in flight for ptxas to remove, so a move only hands the state on. o: as above. */
HANDLER(watch_move) {
  watched moved = {0};
  for (int index = 0; index < o[0]; index++) {
    const watched *r = watch_of(w, o[2 + index]);
    if (r->unreadable_until > moved.unreadable_until)
      moved.unreadable_until = r->unreadable_until, moved.step = r->step;
    moved.modified |= r->modified;
  }
  for (int index = 0; index < o[1]; index++) *watch_of(w, o[2 + o[0] + index]) = moved;
}
