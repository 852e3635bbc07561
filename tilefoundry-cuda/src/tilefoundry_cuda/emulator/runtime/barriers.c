/* Warp barriers, the block's named barriers, and the exits that release them. */

/* Lanes may meet from different steps, as the two arms of a branch do. */
static void release_warp_barriers(warp *w) {
  for (u32 rest = w->syncing, same; rest; rest &= ~same) {
    u32 members = w->sync_masks[FIRST(rest)];
    same = lanes_equal(w->sync_masks, members) & rest;
    if (members & w->alive & ~same) continue;
    knowledge *met = new_knowledge(w->m, NULL);
    release(w, same, met);
    adopt(w, same, met);
    forget(w->m, met, 1);
    w->syncing &= ~same;
    w->blocked &= ~same;
  }
}

/* o: members. */
HANDLER(warp_barrier) {
  EACH_LANE(lane, mask) check_member(w, lane, w->sync_masks[lane] = narrow(w, o[0])[lane]);
  w->syncing |= mask;
  block_lanes(w, mask);
  release_warp_barriers(w);
}

enum { BARRIER_SYNC, BARRIER_ARRIVE, BARRIER_POPC, BARRIER_AND, BARRIER_OR };

static void deliver_votes(warp *w, const named_barrier *b, u32 lanes) {
  EACH_LANE(lane, lanes) {
    const int64_t *o = w->m->launch->steps[w->resume[lane] - 1].operands;
    if (o[0] >= BARRIER_POPC)
      put(w, o[3], lane, o[0] == BARRIER_POPC ? b->votes : o[0] == BARRIER_AND ? b->votes == b->voters : b->votes != 0);
  }
}

/* A warp counts each time that all its living lanes have arrived. */
static bool count_warps(machine *m, named_barrier *b) {
  u32 living = 0;
  for (int index = 0; index < m->warp_count; index++) {
    u32 alive = m->warps[index].alive;
    living |= (u32)(alive != 0) << index;
    if (!b->arriving[index] || alive & ~b->arriving[index]) continue;
    b->arriving[index] = 0;
    b->counted |= 1u << index;
    b->arrivals++;
  }
  return b->arrivals >= (b->expected ? b->expected : (u32)COUNT(living | b->counted));
}

static void release_barrier(machine *m, named_barrier *b) {
  if (!count_warps(m, b)) return;
  if (!b->expected) join(m, b->gathered, m->exited);
  u32 stragglers = 0;
  for (int index = 0; index < m->warp_count; index++) {
    warp *w = &m->warps[index];
    u32 released = b->waiting[index] & ~b->arriving[index];
    if (b->voters) deliver_votes(w, b, released);
    adopt(w, released, b->gathered);
    w->blocked &= ~released;
    b->waiting[index] &= ~released;
    stragglers |= b->arriving[index];
  }
  knowledge *carried = stragglers ? new_knowledge(m, b->gathered) : NULL;
  forget(m, b->gathered, 1);
  b->gathered = carried;
  b->counted = b->arrivals = b->votes = b->voters = 0;
}

/* o: mode, barrier, threads or -1, and for a reduction its result and predicate. */
HANDLER(barrier) {
  machine *m = w->m;
  int lane = FIRST(mask);
  u32 id = get(w, o[1], lane), threads = o[2] < 0 ? m->warp_count * 32 : get(w, o[2], lane);
  if (id >= NAMED_BARRIERS) fail(w, lane, "barrier", "there is no barrier %u: they are numbered 0 to 15", id);
  if (!threads || threads % 32)
    fail(w, lane, "barrier", "a barrier's thread count must be a positive multiple of 32, not %u", threads);
  if (mask & ~lanes_equal(narrow(w, o[1]), id))
    fail(w, lane, "divergence", "the lanes of a warp name different barriers");
  named_barrier *b = &m->barriers[id];
  u32 expected = threads / 32 == (u32)m->warp_count ? 0 : threads / 32;
  if (b->gathered && b->expected != expected)
    fail(w, lane, "barrier", "barrier %u is given %u threads here, but %u by a warp that has already arrived", id,
         threads, 32 * (b->expected ? b->expected : m->warp_count));
  if (!b->gathered) b->gathered = new_knowledge(m, NULL);
  b->expected = expected;
  b->arriving[w->index] |= mask;
  release(w, mask, b->gathered);
  if (o[0] >= BARRIER_POPC) b->votes += COUNT(lanes_true(w, o[4]) & mask), b->voters += COUNT(mask);
  if (o[0] != BARRIER_ARRIVE) {
    b->waiting[w->index] |= mask;
    block_lanes(w, mask);
  }
  release_barrier(m, b);
}

HANDLER(exit_threads) {
  machine *m = w->m;
  leave(w, mask, w->step);
  w->alive &= ~mask;
  w->converging = 0; /* they may have been waiting for these lanes */
  m->live_warps -= !w->alive;
  note_progress(m);
  if (m->launch->shared_end > SHARED_START) release(w, mask, m->exited);
  if (w->syncing) release_warp_barriers(w);
  for (named_barrier *b = m->barriers; b < m->barriers + NAMED_BARRIERS; b++)
    if (b->gathered) release_barrier(m, b);
}
