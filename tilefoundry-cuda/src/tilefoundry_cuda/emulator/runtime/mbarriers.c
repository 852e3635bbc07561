/* mbarriers. Their state is kept beside shared memory, where their eight bytes are only marked. */

enum { MOST_ARRIVALS = (1 << 20) - 1 };

/* Lands one piece of asynchronous work that signals the barrier, if there is any. */
static bool land_bulk_load(machine *m, mbarrier *b);
static bool land_deferred_arrival(machine *m, mbarrier *b);

static mbarrier *mbarrier_at(machine *m, u32 address) {
  for (mbarrier *b = m->mbarriers; b < m->mbarriers + m->mbarrier_count; b++)
    if (b->address == address) return b;
  return NULL;
}

static bool is_live(machine *m, const mbarrier *b) {
  if (!b || !b->valid) return false;
  for (u32 address = b->address, stride = cell_size(m, address, 8); address < b->address + 8; address += stride)
    if (cell_at(m, address)->state != MBARRIER) return false;
  return true;
}

/* The barrier that the first lane names, and in `same` the lanes that name it too. o: space, address (2). */
OUTLINE mbarrier *use_mbarrier(warp *w, const int64_t *o, u32 lanes, u32 *same) {
  u32 address = shared_address(w, o, FIRST(lanes), 8, 8);
  mbarrier *b = mbarrier_at(w->m, address);
  if (!is_live(w->m, b))
    fail(w, FIRST(lanes), "unwritten", "shared byte %u holds no initialised mbarrier", address - SHARED_START);
  *same = 0;
  EACH_LANE(lane, lanes) {
    if (get(w, o[1], lane) != get(w, o[1], FIRST(lanes))) continue;
    accessor a = thread_accessor(w, lane);
    shadow_read(&a, address, 8);
    *same |= 1u << lane;
  }
  return b;
}

INLINE int mbarrier_agent(const machine *m, const mbarrier *b) { return m->mbarrier_agents + (b - m->mbarriers); }

static void advance_phase(machine *m, mbarrier *b) {
  note_progress(m);
  if (b->pending || b->bytes) return;
  b->pending = b->expected;
  b->gathered->times[mbarrier_agent(m, b)] = ++b->phase;
  memcpy(b->completed->times, b->gathered->times, m->time_count * sizeof(u32));
}

static void add_bytes(warp *w, int lane, mbarrier *b, s64 bytes) {
  if (b->bytes + bytes > MOST_ARRIVALS || b->bytes + bytes < -MOST_ARRIVALS)
    fail(w, lane, "barrier", "an mbarrier cannot count %lld bytes", b->bytes + bytes);
  b->bytes += bytes;
}

static void count_arrivals(warp *w, int lane, mbarrier *b, u32 count) {
  if (!count || count > (u32)b->pending)
    fail(w, lane, "barrier",
         "%u arrivals at the mbarrier at shared byte %u, whose phase awaits %d arrivals and %d bytes", count,
         b->address - SHARED_START, b->pending, b->bytes);
  b->pending -= count;
  advance_phase(w->m, b);
}

/* o: space, address (2), count. */
HANDLER(mbarrier_init) {
  machine *m = w->m;
  EACH_LANE(lane, mask) {
    u32 address = shared_address(w, o, lane, 8, 8), count = get(w, o[3], lane);
    if (!count || count > MOST_ARRIVALS) fail(w, lane, "barrier", "an mbarrier cannot expect %u arrivals", count);
    mbarrier *b = mbarrier_at(m, address);
    if (is_live(m, b))
      fail(w, lane, "barrier", "the mbarrier at shared byte %u was initialised at @%u and has not been invalidated",
           address - SHARED_START, cell_at(m, address)->step);
    accessor a = thread_accessor(w, lane);
    shadow_write(&a, address, 8, MBARRIER, NULL);
    if (!b) {
      if (m->mbarrier_count == MOST_MBARRIERS)
        fail(w, lane, "unknown-instruction", "the emulator models at most %d mbarriers in a block", MOST_MBARRIERS);
      *(b = &m->mbarriers[m->mbarrier_count++]) = (mbarrier){.address = address};
    }
    forget(m, b->gathered, 1);
    forget(m, b->completed, 1);
    *b = (mbarrier){address, b->phase, b->phase, count, count, 0, true, new_knowledge(m, NULL), new_knowledge(m, NULL)};
  }
}

/* o: space, address (2). */
HANDLER(mbarrier_invalidate) {
  for (u32 same; mask; mask &= ~same) use_mbarrier(w, o, mask, &same)->valid = false;
}

/* o: space, address (2), state, count, bytes to expect, whether to drop out, whether to release. */
HANDLER(mbarrier_arrive) {
  for (u32 same; mask; mask &= ~same) {
    mbarrier *b = use_mbarrier(w, o, mask, &same);
    /* A phase that only awaits copies may have ended long ago. */
    while (!b->pending && land_bulk_load(w->m, b)) continue;
    if (o[7]) release(w, same, b->gathered);
    EACH_LANE(lane, same) {
      u32 count = get(w, o[4], lane), phase = b->phase - b->first_phase;
      add_bytes(w, lane, b, (u32)get(w, o[5], lane));
      if (o[6]) b->expected -= count;
      count_arrivals(w, lane, b, count);
      put(w, o[3], lane, phase);
    }
  }
}

/* o: space, address (2), bytes, 1 to expect them or -1 to complete them. */
HANDLER(mbarrier_transact) {
  for (u32 same; mask; mask &= ~same) {
    mbarrier *b = use_mbarrier(w, o, mask, &same);
    EACH_LANE(lane, same) {
      add_bytes(w, lane, b, o[4] * (s64)(u32)get(w, o[3], lane));
      advance_phase(w->m, b);
    }
  }
}

/* Copies land only here, and only until the phase ends. o: space, address (2), result, state or parity, which it is. */
HANDLER(mbarrier_test) {
  machine *m = w->m;
  u32 failed = 0;
  for (u32 same; mask; mask &= ~same) {
    mbarrier *b = use_mbarrier(w, o, mask, &same);
    u32 passed = 0;
    EACH_LANE(lane, same) {
      u32 named = get(w, o[4], lane), bits = o[5] ? 1 : ~0u;
      bool done;
      while (!(done = ((b->phase - b->first_phase) ^ named) & bits))
        if (!(b->pending ? land_deferred_arrival(m, b) : land_bulk_load(m, b))) break;
      put(w, o[3], lane, done);
      passed |= (u32)done << lane;
    }
    acquire(w, passed, b->completed);
    failed |= same & ~passed;
  }
  if (!failed) return;
  leave(w, failed, w->step + 1);
  w->yielded |= failed, w->polling |= failed;
  m->poll_failed = true;
}
