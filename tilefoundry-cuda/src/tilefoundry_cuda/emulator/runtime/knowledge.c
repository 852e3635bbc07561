/* Happens-before, as vector clocks. An access is stamped with its warp's time, which moves on at each release. */

static knowledge *new_knowledge(machine *m, const knowledge *from) {
  size_t bytes = m->time_count * sizeof(u32);
  knowledge *made = m->free_knowledge;
  if (made) m->free_knowledge = made->next_free;
  else made = allocate(m, sizeof(knowledge) + bytes);
  made->users = 1;
  if (from) memcpy(made->times, from->times, bytes);
  else memset(made->times, 0, bytes);
  return made;
}

static void forget(machine *m, knowledge *known, int users) {
  if (!known || (known->users -= users)) return;
  known->next_free = m->free_knowledge;
  m->free_knowledge = known;
}

OUTLINE void join(const machine *m, knowledge *into, const knowledge *from) {
  u32 *restrict to = into->times;
  const u32 *restrict other = from->times;
  for (int agent = 0, count = m->time_count; agent < count; agent++) to[agent] = MAX(to[agent], other[agent]);
}

/* Those of `lanes` that share the first one's knowledge. */
OUTLINE u32 like_minded(const warp *w, u32 lanes) {
  const knowledge *known = w->known[FIRST(lanes)];
  u32 same = 0;
  for (u32 lane = 0; lane < 32; lane++) same |= (u32)(w->known[lane] == known) << lane;
  return same & lanes;
}

#define EACH_MIND(same, w, lanes) \
  for (u32 rest_ = (lanes), same; rest_ && (same = like_minded(w, rest_), 1); rest_ &= ~same)

OUTLINE void adopt(warp *w, u32 lanes, knowledge *known) {
  known->users += COUNT(lanes);
  EACH_MIND(same, w, lanes) forget(w->m, w->known[FIRST(same)], COUNT(same));
  for (u32 lane = 0; lane < 32; lane++) w->known[lane] = lanes >> lane & 1 ? known : w->known[lane];
}

/* Knowledge that only `same`, which share theirs, hold, and so may be changed. */
static knowledge *own_knowledge(warp *w, u32 same) {
  knowledge *known = w->known[FIRST(same)];
  if (known->users == COUNT(same)) return known;
  known = new_knowledge(w->m, known);
  adopt(w, same, known);
  known->users--;
  return known;
}

OUTLINE void release(warp *w, u32 lanes, knowledge *into) {
  EACH_MIND(same, w, lanes) join(w->m, into, w->known[FIRST(same)]);
  u32 *times = into->times + w->first_thread, now = w->time++;
  for (u32 lane = 0; lane < 32; lane++) times[lane] = lanes >> lane & 1 ? now : times[lane];
  into->times[w->m->warp_agents + w->index] = now;
}

static void acquire(warp *w, u32 lanes, const knowledge *from) {
  EACH_MIND(same, w, lanes) join(w->m, own_knowledge(w, same), from);
}

/* Narrows `common` to what every lane of the warp knows. */
static void intersect(const warp *w, knowledge *common) {
  EACH_MIND(same, w, ALL_LANES) {
    const u32 *times = w->known[FIRST(same)]->times;
    for (int agent = 0, count = w->m->time_count; agent < count; agent++)
      common->times[agent] = MIN(common->times[agent], times[agent]);
  }
}

/* The fence covers the thread's own writes and all that it knows of, so it may come before or after a barrier. */
HANDLER(proxy_fence) {
  machine *m = w->m;
  EACH_MIND(same, w, mask) {
    u32 *times = own_knowledge(w, same)->times, *fenced = times + m->fenced_times;
    for (int thread = 0; thread < m->threads; thread++) fenced[thread] = MAX(fenced[thread], times[thread]);
    EACH_LANE(lane, same) fenced[w->first_thread + lane] = w->time;
  }
  w->time++;
}
