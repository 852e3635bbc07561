/* cp.async. A copy reads its source and lands only when a wait demands it. */

typedef struct {
  u32 lanes, size, number;
  u32 to[32], groups[32];
  u64 from[32];
  u8 bytes[32];
} copy;

typedef struct {
  warp *w;
  mbarrier *b;
  u32 lanes, copies, step;
} deferred_arrival;

/* o: destination (2), source (2), size, bytes to read. */
HANDLER(copy_async) {
  machine *m = w->m;
  u64 to[32], total = 0;
  u32 size = o[4], reading = 0;
  copy *c = append(m, &w->copies, sizeof(copy));
  c->lanes = mask, c->size = size, c->number = w->copies_issued++;
  addresses_of(w, o, to);
  addresses_of(w, o + 2, c->from);
  check_request(w, SHARED, to, mask, size, true);
  EACH_LANE(lane, mask) {
    u32 bytes = get(w, o[5], lane);
    if (bytes > size) fail(w, lane, "out-of-bounds", "a copy of %u bytes is told to read %u", size, bytes);
    if (bytes) {
      check_global(w, lane, c->from[lane], bytes, false);
      check_aligned(w, lane, GLOBAL, c->from[lane], size);
      reading |= 1u << lane, total += bytes;
    }
    accessor a = thread_accessor(w, lane);
    shadow_write(&a, to[lane], size, IN_FLIGHT, NULL);
    c->to[lane] = to[lane], c->bytes[lane] = bytes, c->groups[lane] = w->copy_groups[lane];
  }
  if (!m->launch->counting) return;
  count_global(m, c->from, reading, total, false);
  count_shared(w, to, mask, size, true);
}

HANDLER(copy_commit) {
  EACH_LANE(lane, mask) w->copy_groups[lane]++;
}

/* Lands the copies of `lanes` that are numbered below `before` and are not in the `spared` newest groups. */
static void land_copies(warp *w, u32 lanes, u32 before, s64 spared) {
  copy *copies = w->copies.items;
  u32 kept = 0;
  for (copy *c = copies; c < copies + w->copies.count; c++) {
    EACH_LANE(lane, c->number < before ? c->lanes & lanes : 0) {
      if (c->groups[lane] + spared >= w->copy_groups[lane]) continue;
      u8 *to = w->m->shared + c->to[lane];
      memset(to, 0, c->size);
      if (c->bytes[lane]) memcpy(to, (const void *)(uintptr_t)c->from[lane], c->bytes[lane]);
      shadow_land(w->m, c->to[lane], c->size, w->first_thread + lane, w->time);
      c->lanes &= ~(1u << lane);
    }
    if (c->lanes && &copies[kept++] != c) copies[kept - 1] = *c;
  }
  w->copies.count = kept;
}

/* o: how many groups may stay in flight. */
HANDLER(copy_wait) { land_copies(w, mask, w->copies_issued, o[0]); }

/* o: space, address (2), whether the arrival is an extra one. */
HANDLER(copy_arrive) {
  for (u32 same; mask; mask &= ~same) {
    mbarrier *b = use_mbarrier(w, o, mask, &same);
    if (o[3]) b->pending += COUNT(same);
    deferred_arrival *added = append(w->m, &w->m->deferred_arrivals, sizeof(deferred_arrival));
    *added = (deferred_arrival){w, b, same, w->copies_issued, w->step};
    note_progress(w->m);
  }
}

static void remove_item(list *from, void *item, size_t size) {
  memmove(item, (char *)item + size, (char *)from->items + --from->count * size - (char *)item);
}

static bool land_deferred_arrival(machine *m, mbarrier *b) {
  deferred_arrival *all = m->deferred_arrivals.items;
  for (deferred_arrival *d = all; d < all + m->deferred_arrivals.count; d++) {
    if (d->b != b) continue;
    land_copies(d->w, d->lanes, d->copies, -1);
    release(d->w, d->lanes, b->gathered);
    u32 step = d->w->step;
    d->w->step = d->step; /* for a report */
    EACH_LANE(lane, d->lanes) count_arrivals(d->w, lane, b, 1);
    d->w->step = step;
    remove_item(&m->deferred_arrivals, d, sizeof *d);
    return true;
  }
  return false;
}
