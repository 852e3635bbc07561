/* Control flow, and the turns that warps take.
 *
 * Within a warp the lanes at the lowest step run first. The translation orders steps so that this reunites them.
 */

enum {
  SLICE_STEPS = 1 << 19, /* after this many a loop lets others run, in case it is waiting for them */
  IDLE_ROUNDS = 4096,    /* this many rounds of nothing but failed mbarrier tests are a deadlock */
  PROBE_STEPS = 1 << 22, /* how often to look for a loop that changes nothing */
  PROBE_ROUNDS = 8,      /* the longest such loop that is found */
};

/* o: target. */
HANDLER(branch) {
  if (o[0] <= w->step && w->m->steps > w->m->slice_end) {
    leave(w, mask, o[0]);
    w->yielded |= mask;
    w->m->round_progressed = true;
  } else if (mask == w->alive) {
    w->next = o[0];
  } else {
    leave(w, mask, o[0]);
  }
}

/* o: index, how many targets, the targets. */
HANDLER(branch_indexed) {
  EACH_LANE(lane, mask) {
    u32 index = get(w, o[0], lane);
    if (index >= o[1]) fail(w, lane, "out-of-bounds", "index %u is beyond the %d branch targets", index, (int)o[1]);
    leave(w, 1u << lane, o[2 + index]);
  }
}

HANDLER(trap) { fail(w, FIRST(mask), "trap", "the kernel trapped"); }

/* o: result. */
HANDLER(read_clock) {
  EACH_LANE(lane, mask) put(w, o[0], lane, w->m->steps);
}

INLINE u32 ready_lanes(const warp *w) { return w->alive & ~(w->blocked | w->converging | w->yielded); }

static void choose_group(warp *w, u32 ready) {
  u32 lowest = ~0u, limit = ~0u, candidates = ready | w->converging;
  for (u32 lane = 0; lane < 32; lane++) {
    u32 step = w->resume[lane] | ((ready >> lane & 1) - 1);
    lowest = MIN(lowest, step);
  }
  for (u32 lane = 0; lane < 32; lane++) {
    u32 step = w->resume[lane] | ((candidates >> lane & (w->resume[lane] > lowest)) - 1);
    limit = MIN(limit, step);
  }
  w->group = lanes_equal(w->resume, lowest) & candidates;
  w->converging &= ~w->group;
  w->next = lowest, w->limit = limit;
}

static void take_turn(warp *w) {
  machine *m = w->m;
  const tf_step *steps = m->launch->steps;
  w->yielded = w->polling = 0;
  if (!ready_lanes(w)) return;
  m->slice_end = m->steps + SLICE_STEPS;
  m->poll_failed = false;
  for (u32 ready; (ready = ready_lanes(w));) {
    choose_group(w, ready);
    do {
      const tf_step *step = &steps[w->step = w->next++];
      u32 mask = w->group;
      m->steps++;
      if (step->guard >= 0 && !(mask &= lanes_true(w, step->guard) ^ -(u32)step->negated)) continue;
      ((handler)step->handler)(w, step->operands, mask);
    } while (w->next < w->limit);
    if (w->group) leave(w, w->group, w->next);
  }
  m->round_ran = true;
  m->round_progressed |= !m->poll_failed;
}

static __attribute__((cold)) void fail_deadlock(machine *m) {
  char places[800] = "";
  warp *first = NULL;
  u32 previous = ~0u;
  for (warp *w = m->warps; w < m->warps + m->warp_count; w++)
    EACH_LANE(lane, w->alive) {
      u32 step = w->resume[lane] - ((w->blocked | w->polling) >> lane & 1), length = strlen(places);
      if (step == previous) continue;
      if (length < sizeof places - 64)
        snprintf(places + length, sizeof places - length, "%sfrom thread %u at @%u", first ? "; " : "",
                 w->first_thread + lane, step);
      if (!first) (first = w)->step = step;
      previous = step;
    }
  fail(first, FIRST(first->alive), "deadlock", "every thread that has not exited is waiting: %s", places);
}

static u64 hash_state(const machine *m) {
  u64 hash = m->effects;
  for (const warp *w = m->warps; w < m->warps + m->warp_count; w++) {
    const u64 *words = (const u64 *)w->registers;
    for (s64 index = 0; index < m->launch->lasting_bytes / 8; index++)
      hash = (hash ^ hash >> 29 ^ words[index]) * 0x9e3779b97f4a7c15;
    for (int lane = 0; lane < 32; lane++) hash = (hash ^ hash >> 29 ^ w->resume[lane]) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

/* A block that comes back to a state that it was in will do so for ever, as when it spins on a flag that nobody sets.
 */
static bool repeats_itself(machine *m) {
  if (m->steps < m->next_probe) return false;
  u64 state = hash_state(m);
  if (!m->probed_rounds++) m->probed_state = state;
  else if (state == m->probed_state) return true;
  if (m->probed_rounds > PROBE_ROUNDS) m->probed_rounds = 0, m->next_probe = m->steps + PROBE_STEPS;
  return false;
}

static void end_round(machine *m) {
  m->idle_rounds = m->round_progressed ? 0 : m->idle_rounds + 1;
  if (!m->round_ran || m->idle_rounds > IDLE_ROUNDS || repeats_itself(m)) fail_deadlock(m);
  m->round_ran = m->round_progressed = false;
  m->turn = 0;
}
