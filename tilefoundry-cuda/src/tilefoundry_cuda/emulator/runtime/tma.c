/* Bulk copies, of a tensor's box or of plain bytes. They too land only when a wait demands it. */

#define TENSOR_MAP_MARK "TENSRMAP"

/* As tensor_map.py packs it. Axis 0 is the innermost, and strides are in bytes. */
typedef struct {
  char mark[8];
  u64 base, extents[5], strides[5];
  u32 box[5];
  u8 rank, element, swizzle, writable;
} tensor_map;

typedef struct {
  tensor_map map;
  s32 corner[5];
  u32 shared, bytes;
  warp *w;
  int lane;
  u32 step, group;
  mbarrier *b;
} bulk_copy;

INLINE u32 swizzled(u32 address, u32 width) {
  return width ? address ^ (address >> 7 & (width / 16 - 1)) << 4 : address;
}

/* The part of a row of the box that is inside the tensor: bytes `first` to `end` of it, with byte 0 at `address`. */
typedef struct {
  u64 address;
  s64 first, end;
} box_row;

OUTLINE box_row locate_row(const bulk_copy *c, u32 row) {
  const tensor_map *map = &c->map;
  s64 start = c->corner[0], element = map->element;
  box_row found = {map->base + start * element, MAX(-start, 0) * element,
                   MIN((s64)map->extents[0] - start, (s64)map->box[0]) * element};
  for (int axis = 1; axis < map->rank; row /= map->box[axis++]) {
    s64 index = (s64)c->corner[axis] + row % map->box[axis];
    if (index < 0 || index >= (s64)map->extents[axis]) found.end = 0;
    found.address += index * map->strides[axis];
  }
  return found.first < found.end ? found : (box_row){0, 0, 0};
}

static void move_box(machine *m, const bulk_copy *c, bool storing) {
  u32 row_bytes = c->map.box[0] * c->map.element;
  u64 bytes = 0, sectors = 0, last_sector = 0;
  for (u32 row = 0; row * row_bytes < c->bytes; row++) {
    box_row r = locate_row(c, row);
    for (s64 at = 0; at < row_bytes; at += 16) {
      u8 *shared = m->shared + swizzled(c->shared + row * row_bytes + at, c->map.swizzle);
      s64 inside = at < r.first ? 0 : MIN(r.end - at, 16);
      if (!storing) memset(shared, 0, 16);
      if (inside <= 0) continue;
      u8 *global = (u8 *)(uintptr_t)(r.address + at);
      memcpy(storing ? global : shared, storing ? shared : global, inside);
      bytes += inside, sectors += (r.address + at) / 32 != last_sector, last_sector = (r.address + at) / 32;
    }
  }
  tf_report *report = m->report;
  *(storing ? &report->global_bytes_written : &report->global_bytes_read) += bytes;
  *(storing ? &report->global_sectors_written : &report->global_sectors_read) += sectors;
  *(storing ? &report->shared_bytes_read : &report->shared_bytes_written) += c->bytes;
}

static tensor_map fetch_map(warp *w, int lane, u64 address) {
  tensor_map map = {0};
  u64 offset = address - WINDOW(PARAM), size = w->m->launch->parameter_bytes;
  if (offset < size && size - offset >= 128) memcpy(&map, w->m->launch->parameters + offset, sizeof map);
  if (memcmp(map.mark, TENSOR_MAP_MARK, sizeof map.mark))
    fail(w, lane, "tensor-map", "0x%llx is not the generic address of a TensorMap among the kernel's parameters",
         address);
  check_aligned(w, lane, PARAM, offset, 64);
  return map;
}

/* Plain bytes are described as a box of one row.
 * o: SHARED, shared address (2), global address or tensor map (2), rank or 0, then the coordinates or the size. */
static bulk_copy describe_copy(warp *w, const int64_t *o, int lane, bool storing) {
  bulk_copy c = {.w = w, .lane = lane, .step = w->step};
  u64 address = address_of(w, o + 3, lane);
  if (!o[5]) {
    c.bytes = get(w, o[6], lane);
    if (c.bytes % 16) fail(w, lane, "misaligned", "a bulk copy's size must be a multiple of 16, not %u", c.bytes);
    if (c.bytes) check_global(w, lane, address, c.bytes, storing);
    check_aligned(w, lane, GLOBAL, address, 16);
    c.map = (tensor_map){.base = address, .extents = {c.bytes}, .box = {c.bytes}, .rank = 1, .element = 1};
    c.shared = shared_address(w, o, lane, c.bytes, 16);
    return c;
  }
  c.map = fetch_map(w, lane, address);
  if (c.map.rank != o[5]) fail(w, lane, "tensor-map", "a %dd copy uses a tensor map of rank %d", (int)o[5], c.map.rank);
  if (storing && !c.map.writable) fail(w, lane, "read-only", "this store is to a tensor map of a read-only array");
  c.bytes = c.map.element;
  for (int axis = 0; axis < c.map.rank; axis++) {
    c.bytes *= c.map.box[axis];
    c.corner[axis] = get(w, o[6 + axis], lane);
    if (storing && c.corner[axis] < 0)
      fail(w, lane, "out-of-bounds", "a tensor store has the coordinate %d", c.corner[axis]);
  }
  if ((s64)c.corner[0] * c.map.element % 16)
    fail(w, lane, "misaligned", "the box starts at element %d of its rows, which is not a multiple of 16 bytes",
         c.corner[0]);
  c.shared = shared_address(w, o, lane, c.bytes, 128);
  for (u32 at = c.bytes & -128; at < c.bytes;
       at += 16) /* the swizzle can move a last, partial line's chunks outwards */
    check_bounded(w, lane, SHARED, swizzled(c.shared + at, c.map.swizzle), 16);
  return c;
}

/* o: the mbarrier's space and address (2), then as for describe_copy. */
HANDLER(bulk_load) {
  EACH_LANE(lane, mask) {
    u32 same;
    bulk_copy c = describe_copy(w, o + 3, lane, false);
    c.b = use_mbarrier(w, o, 1u << lane, &same);
    accessor a = thread_accessor(w, lane);
    for (u32 at = 0; at < c.bytes; at += 16)
      shadow_write(&a, swizzled(c.shared + at, c.map.swizzle), 16, IN_FLIGHT, NULL);
    *(bulk_copy *)append(w->m, &w->m->bulk_loads, sizeof c) = c;
    note_progress(w->m);
  }
}

static bool land_bulk_load(machine *m, mbarrier *b) {
  bulk_copy *all = m->bulk_loads.items;
  for (bulk_copy *c = all; c < all + m->bulk_loads.count; c++) {
    if (c->b != b) continue;
    move_box(m, c, false);
    for (u32 at = 0; at < c->bytes; at += 16)
      shadow_land(m, swizzled(c->shared + at, c->map.swizzle), 16, mbarrier_agent(m, b), b->phase + 1);
    b->bytes -= c->bytes;
    advance_phase(m, b);
    remove_item(&m->bulk_loads, c, sizeof *c);
    return true;
  }
  return false;
}

/* o: as for describe_copy. */
HANDLER(bulk_store) {
  EACH_LANE(lane, mask) {
    bulk_copy c = describe_copy(w, o, lane, true);
    c.group = w->bulk_groups[lane] + 1;
    accessor a = thread_accessor(w, lane);
    a.agent = w->m->bulk_agents + a.self, a.lanes = 1, a.time = c.group, a.async_proxy = true;
    u32 row_bytes = c.map.box[0] * c.map.element;
    for (u32 row = 0; row * row_bytes < c.bytes; row++) {
      s64 end = locate_row(&c, row).end; /* what falls outside the tensor need not have been written */
      for (s64 at = 0, size; at < end; at += size) {
        size = end - at >= 16 ? 16 : c.map.element;
        shadow_read(&a, swizzled(c.shared + row * row_bytes + at, c.map.swizzle), size);
      }
    }
    *(bulk_copy *)append(w->m, &w->m->bulk_stores, sizeof c) = c;
  }
}

HANDLER(bulk_commit) {
  EACH_LANE(lane, mask) w->bulk_groups[lane]++;
}

/* o: how many groups may stay in flight. */
HANDLER(bulk_wait) {
  machine *m = w->m;
  for (u32 index = 0; index < m->bulk_stores.count;) {
    bulk_copy *c = &ITEMS(bulk_copy, m->bulk_stores)[index];
    if (c->w != w || !(mask >> c->lane & 1) || c->group + o[0] > w->bulk_groups[c->lane]) {
      index++;
      continue;
    }
    own_knowledge(w, 1u << c->lane)->times[m->bulk_agents + w->first_thread + c->lane] = c->group;
    move_box(m, c, true);
    remove_item(&m->bulk_stores, c, sizeof *c);
  }
}

/* Another block may be given this one's shared memory as soon as it ends. */
static void check_nothing_in_flight(machine *m) {
  const list *left = m->bulk_loads.count ? &m->bulk_loads : &m->bulk_stores;
  if (!left->count) return;
  const bulk_copy *c = left->items;
  c->w->step = c->step;
  fail(c->w, c->lane, "use-before-wait", "the block ends, and gives up its shared memory, with no wait for this copy");
}
