/* The history of shared memory, against which each access is checked.
 *
 * A cell holds the last write to some bytes, and the visits since. A 16-byte line is one cell until a narrower access
 * splits it, so that wide accesses stay cheap and narrow ones exact.
 */

/* STORED is by a thread or its cp.async, and COPIED by the async proxy. UPDATED has atomics among its visits. */
enum { UNWRITTEN, STORED, COPIED, IN_FLIGHT, MBARRIER, UPDATED };
enum { READER, CO_WRITER, UPDATER }; /* a co-writer stored the value that was there */

/* Accesses by agents `agent + lane`, for each lane in `lanes`. */
typedef struct {
  u32 next, lanes, time, step;
  u16 agent;
  u8 role;
} visit;

typedef struct {
  warp *w;
  int lane;
  const u32 *known;
  int self; /* the thread whose program order counts, or -1 */
  int agent;
  u32 lanes, time; /* with `agent`, the stamp to leave */
  bool async_proxy;
} accessor;

INLINE accessor thread_accessor(warp *w, int lane) {
  return (accessor){w,       lane, w->known[lane]->times, w->first_thread + lane, w->first_thread, 1u << lane,
                    w->time, false};
}

INLINE bool knows(const accessor *a, int agent, u32 time) {
  return a->known[agent] >= time || agent == a->self || agent == a->w->m->warp_agents + a->w->index;
}

INLINE cell *cell_at(const machine *m, u32 address) { return &m->cells[(address & 15) * m->lines + (address >> 4)]; }
INLINE visit *visit_at(const machine *m, u32 index) { return &ITEMS(visit, m->visits)[index]; }

static void reset_shadow(machine *m) {
  for (u32 line = SHARED_START / 16; line < m->lines; line++) m->cells[line] = (cell){.shift = 4};
  m->visits.count = m->free_visit = 0;
  append(m, &m->visits, sizeof(visit)); /* index 0 ends a chain */
}

static void add_visit(machine *m, cell *c, visit added) {
  u32 index = m->free_visit;
  if (index) m->free_visit = visit_at(m, index)->next;
  else index = (visit *)append(m, &m->visits, sizeof(visit)) - visit_at(m, 0);
  added.next = c->visits;
  *visit_at(m, index) = added;
  c->visits = index;
}

INLINE void drop_visit(machine *m, u32 *link) {
  u32 index = *link;
  *link = visit_at(m, index)->next;
  visit_at(m, index)->next = m->free_visit;
  m->free_visit = index;
}

/* A later visit by an agent stands for its earlier ones, which keeps a chain about as long as there are warps. */
static void record_visit(const accessor *a, cell *c, int role) {
  machine *m = a->w->m;
  for (u32 *link = &c->visits; *link;) {
    visit *v = visit_at(m, *link);
    if (v->agent == a->agent && v->role == role) {
      if (v->time == a->time) {
        v->lanes |= a->lanes;
        return;
      }
      if (!(v->lanes &= ~a->lanes)) {
        drop_visit(m, link);
        continue;
      }
    }
    link = &v->next;
  }
  add_visit(m, c, (visit){0, a->lanes, a->time, a->w->step, a->agent, role});
}

OUTLINE void split_line(machine *m, u32 line, int shift) {
  u32 old = 1u << m->cells[line / 16].shift;
  for (u32 address = line; address < line + 16; address += 1u << shift) {
    cell *whole = cell_at(m, address & -old), *part = cell_at(m, address);
    if (part == whole) continue;
    *part = *whole;
    part->visits = 0;
    for (u32 index = whole->visits; index; index = visit_at(m, index)->next) add_visit(m, part, *visit_at(m, index));
  }
  m->cells[line / 16].shift = shift;
}

/* The size of the cells under an aligned access of up to 16 bytes. */
INLINE u32 cell_size(machine *m, u32 address, u32 size) {
  if (size < 1u << m->cells[address / 16].shift) split_line(m, address & -16, FIRST(size));
  return 1u << m->cells[address / 16].shift;
}

OUTLINE __attribute__((noreturn, cold)) void fail_race(const accessor *a, u32 address, const char *verb, int agent,
                                                       const char *other_verb, u32 step) {
  const machine *m = a->w->m;
  const char *who = "thread", *missing = "no barrier", *kind = "race";
  if (agent >= m->bulk_agents) {
    who = "a bulk store of thread", missing = "no cp.async.bulk.wait_group", agent -= m->bulk_agents;
  } else if (agent >= m->mbarrier_agents) {
    who = "a bulk load for the mbarrier at byte", missing = "no wait on that mbarrier";
    agent = m->mbarriers[agent - m->mbarrier_agents].address - SHARED_START;
    if (!strcmp(verb, "read")) kind = "use-before-wait";
  } else if (agent >= m->wgmma_agents) {
    who = "a wgmma of warpgroup", missing = "no wgmma.wait_group and barrier", agent -= m->wgmma_agents;
  } else if (agent >= m->warp_agents) {
    who = "warp", agent -= m->warp_agents;
  }
  fail(a->w, a->lane, kind, "this %s of shared byte %u races with the %s by %s %d (@%u): %s orders them", verb,
       address - SHARED_START, other_verb, who, agent, step, missing);
}

OUTLINE void check_visits(const accessor *a, const cell *c, u32 address, const char *verb, int roles) {
  for (u32 index = c->visits; index;) {
    const visit *v = visit_at(a->w->m, index);
    if (roles >> v->role & 1)
      EACH_LANE(lane, v->lanes) {
        if (!knows(a, v->agent + lane, v->time))
          fail_race(a, address, verb, v->agent + lane, v->role == READER ? "read" : "write", v->step);
      }
    index = v->next;
  }
}

/* Whether some co-writer is `known` to the accessor, or some co-writer is not. */
static bool has_co_writer(const accessor *a, const cell *c, bool known) {
  for (u32 index = c->visits; index; index = visit_at(a->w->m, index)->next) {
    const visit *v = visit_at(a->w->m, index);
    EACH_LANE(lane, v->role == CO_WRITER ? v->lanes : 0) {
      if (knows(a, v->agent + lane, v->time) == known) return true;
    }
  }
  return false;
}

OUTLINE void check_readable(const accessor *a, const cell *c, u32 address) {
  if (c->state == UNWRITTEN)
    fail(a->w, a->lane, "unwritten", "nothing has written shared byte %u", address - SHARED_START);
  if (c->state == IN_FLIGHT)
    fail(a->w, a->lane, "use-before-wait",
         "shared byte %u is read while the copy that thread %d began at @%u is in flight", address - SHARED_START,
         c->agent, c->step);
  if (!knows(a, c->agent, c->time) && !has_co_writer(a, c, true))
    fail_race(a, address, "read", c->agent, "write", c->step);
  if (a->async_proxy && c->state != COPIED && a->known[a->w->m->fenced_times + c->agent] < c->time)
    fail(a->w, a->lane, "missing-fence",
         "no fence.proxy.async lies between this read of shared byte %u and the write by "
         "thread %d at @%u",
         address - SHARED_START, c->agent, c->step);
}

OUTLINE void shadow_read(const accessor *a, u32 address, u32 size) {
  machine *m = a->w->m;
  for (u32 end = address + size, stride = cell_size(m, address, size); address < end; address += stride) {
    cell *c = cell_at(m, address);
    bool plain = c->state == COPIED || (c->state == STORED && !a->async_proxy);
    if (!plain || a->known[c->agent] < c->time) {
      check_readable(a, c, address);
      if (c->state == UPDATED) check_visits(a, c, address, "read", 1 << UPDATER);
    }
    record_visit(a, c, READER);
  }
}

/* Atomic operations do not race with each other. */
static void shadow_update(const accessor *a, u32 address, u32 size) {
  machine *m = a->w->m;
  for (u32 end = address + size, stride = cell_size(m, address, size); address < end; address += stride) {
    cell *c = cell_at(m, address);
    check_readable(a, c, address);
    check_visits(a, c, address, "atomic update", 1 << READER | 1 << CO_WRITER);
    record_visit(a, c, UPDATER);
    c->state = UPDATED;
  }
}

/* `data` is what an ordinary store is about to write, and null for other writes. */
OUTLINE void shadow_write(const accessor *a, u32 start, u32 size, int state, const u8 *data) {
  machine *m = a->w->m;
  bool whole_line = size == 16;
  for (u32 address = start, stride = cell_size(m, start, size); address < start + size; address += stride) {
    cell *c = cell_at(m, address);
    if (c->state == IN_FLIGHT)
      fail(a->w, a->lane, "race", "shared byte %u is written while the copy that thread %d began at @%u is in flight",
           address - SHARED_START, c->agent, c->step);
    bool after_writer = c->state == UNWRITTEN || knows(a, c->agent, c->time);
    bool contested = data && c->state == STORED && (!after_writer || has_co_writer(a, c, false));
    if (contested && !memcmp(m->shared + address, data + (address - start), stride)) {
      record_visit(a, c, CO_WRITER);
      whole_line = false;
      continue;
    }
    if (!after_writer) fail_race(a, address, "write", c->agent, "write", c->step);
    if (c->visits) check_visits(a, c, address, "write", ~0);
    while (c->visits) drop_visit(m, &c->visits);
    *c = (cell){a->time, a->w->step, 0, a->w->first_thread + a->lane, state, c->shift};
  }
  if (whole_line) m->cells[start / 16].shift = 4;
}

/* A copy has landed: it now counts as a write by `agent` at `time`. */
OUTLINE void shadow_land(machine *m, u32 address, u32 size, int agent, u32 time) {
  for (u32 end = address + size, stride = cell_size(m, address, size); address < end; address += stride) {
    cell *c = cell_at(m, address);
    c->state = agent < m->warp_agents ? STORED : COPIED, c->agent = agent, c->time = time;
  }
}
