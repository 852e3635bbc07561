/* Control flow, and the turns that warps take.
 *
 * Within a warp the lanes at the lowest step run first. The translation orders steps so that this reunites them.
 */

enum {
  SLICE_STEPS = 1 << 19, /* after this many a loop lets others run, in case it is waiting for them */
  IDLE_ROUNDS = 4096,    /* this many rounds of nothing but failed mbarrier tests are a deadlock */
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
  w->yielded = 0;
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
  for (warp *w = m->warps; w < m->warps + m->warp_count; w++) EACH_LANE(lane, w->alive) {
    u32 step = w->resume[lane] - !(w->converging >> lane & 1), length = strlen(places);
    if (step == previous) continue;
    if (length < sizeof places - 64)
      snprintf(places + length, sizeof places - length, "%sfrom thread %u at @%u", first ? "; " : "", w->first_thread + lane, step);
    if (!first) (first = w)->step = step;
    previous = step;
  }
  fail(first, FIRST(first->alive), "deadlock", "every thread that has not exited is waiting: %s", places);
}

static void end_round(machine *m) {
  m->idle_rounds = m->round_progressed ? 0 : m->idle_rounds + 1;
  if (!m->round_ran || m->idle_rounds > IDLE_ROUNDS) fail_deadlock(m);
  m->round_ran = m->round_progressed = false;
  m->turn = 0;
}
