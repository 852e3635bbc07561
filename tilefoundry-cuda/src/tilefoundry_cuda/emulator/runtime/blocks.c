/* The life of a machine: it takes blocks from the launch in order, and runs each to its end. */

enum {
  LITERAL,
  VARIABLE,
  TID,
  NTID,
  NCTAID,
  LANE,
  WARP,
  LANE_MASK,
  DYNAMIC_BYTES,
  TOTAL_BYTES,
  CTAID
}; /* as in steps.py */

static u64 coordinate(s64 index, const int64_t *extents, int axis) {
  for (int inner = 0; inner < axis; inner++) index /= extents[inner];
  return index % extents[axis];
}

static u64 preset_value(const warp *w, const tf_preset *preset, int lane) {
  const tf_launch *launch = w->m->launch;
  int64_t value = preset->value;
  switch (preset->source) {
    case LITERAL: return value;
    case VARIABLE: return launch->variables + value;
    case TID: return coordinate(w->first_thread + lane, launch->block, value);
    case NTID: return launch->block[value];
    case NCTAID: return launch->grid[value];
    case LANE: return lane;
    case WARP: return w->index;
    case LANE_MASK: /* bits 0 to 2 ask for the lanes below, at and above this one */
      return (value & 1 ? (1u << lane) - 1 : 0) | (value & 2 ? 1u << lane : 0) | (value & 4 ? ~1u << lane : 0);
    case DYNAMIC_BYTES: return launch->dynamic_bytes;
    case TOTAL_BYTES: return launch->shared_end - SHARED_START;
    default: return coordinate(w->m->block, launch->grid, value);
  }
}

OUTLINE void fill_preset(warp *w, const tf_preset *preset) {
  if (preset->source == TID || preset->source == LANE || preset->source == LANE_MASK) {
    EACH_LANE(lane, ALL_LANES) put(w, preset->slot, lane, preset_value(w, preset, lane));
    return;
  }
  u64 value = preset_value(w, preset, 0);
  int64_t slot = preset->slot;
  for (int lane = 0; lane < 32; lane++) put(w, slot, lane, value);
}

static size_t watch_bytes(const tf_launch *launch) {
  return launch->asynchronous ? launch->register_bytes / 128 * sizeof(watched) : 0;
}

static void prepare(machine *m) {
  const tf_launch *launch = m->launch;
  m->threads = launch->block[0] * launch->block[1] * launch->block[2];
  int warp_count = (m->threads + 31) / 32;
  m->warp_agents = warp_count * 32;
  m->wgmma_agents = m->warp_agents + 32;
  m->mbarrier_agents = m->wgmma_agents + 8;
  m->bulk_agents = m->mbarrier_agents + MOST_MBARRIERS;
  m->fenced_times = m->bulk_agents + warp_count * 32;
  m->time_count = launch->asynchronous ? m->fenced_times + warp_count * 32 : m->wgmma_agents;
  m->lines = (launch->shared_end + 15) / 16;
  m->shared = allocate(m, m->lines * 16);
  m->cells = allocate(m, m->lines * 16 * sizeof(cell));
  m->local_stride = (launch->local_bytes + 15) & -16;
  m->local = allocate(m, m->threads * m->local_stride);
  m->warps = memset(allocate(m, warp_count * sizeof(warp)), 0, warp_count * sizeof(warp));
  m->warp_count = warp_count;
  for (int index = 0; index < warp_count; index++) {
    warp *w = &m->warps[index];
    w->m = m, w->index = index, w->first_thread = index * 32;
    w->registers = allocate(m, launch->register_bytes);
    w->watches = allocate(m, watch_bytes(launch));
    for (int preset = 0; preset < launch->preset_count; preset++) fill_preset(w, &launch->presets[preset]);
  }
  m->prepared = true;
}

static void start_warp(warp *w, knowledge *nothing) {
  const tf_launch *launch = w->m->launch;
  adopt(w, ALL_LANES, nothing);
  w->alive = ALL_LANES >> MAX(w->first_thread + 32 - w->m->threads, 0);
  w->time = 1;
  w->copies.count = w->wgmma_groups.count = w->copies_issued = w->wgmmas_issued = w->wgmmas_done = 0;
  w->fenced = false;
  for (int lane = 0; lane < 32; lane++) w->resume[lane] = w->copy_groups[lane] = w->bulk_groups[lane] = 0;
  memset(w->registers, 0, launch->lasting_bytes);
  memset(w->watches, 0, watch_bytes(launch));
  /* Presets are sorted by source, and those of the block's index come last. */
  for (int preset = launch->preset_count - 1; preset >= 0 && launch->presets[preset].source == CTAID; preset--)
    fill_preset(w, &launch->presets[preset]);
}

static void start_block(machine *m) {
  for (named_barrier *b = m->barriers; b < m->barriers + NAMED_BARRIERS; b++) {
    if (!b->gathered) continue;
    forget(m, b->gathered, 1);
    memset(b, 0, sizeof *b);
  }
  for (mbarrier *b = m->mbarriers; b < m->mbarriers + m->mbarrier_count; b++) {
    forget(m, b->gathered, 1);
    forget(m, b->completed, 1);
  }
  forget(m, m->exited, 1);
  m->exited = new_knowledge(m, NULL);
  knowledge *nothing = new_knowledge(m, NULL);
  for (int index = 0; index < m->warp_count; index++) start_warp(&m->warps[index], nothing);
  forget(m, nothing, 1);
  reset_shadow(m);
  memset(m->local, 0, m->threads * m->local_stride);
  m->mbarrier_count = m->deferred_arrivals.count = m->turn = m->idle_rounds = m->probed_rounds = 0;
  m->next_probe = m->steps + PROBE_STEPS;
  m->live_warps = m->warp_count;
  m->running = true;
}

static void stop_from(tf_launch *launch, int64_t block) {
  int64_t seen = __atomic_load_n(&launch->stop_block, __ATOMIC_RELAXED);
  while (block < seen &&
         !__atomic_compare_exchange_n(&launch->stop_block, &seen, block, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    continue;
}

OUTLINE int run_until(machine *m, s64 pause) {
  if (!m->prepared) prepare(m);
  while (m->steps < pause) {
    if (!m->running) m->report->block = m->block = __atomic_fetch_add(&m->launch->next_block, 1, __ATOMIC_RELAXED);
    if (m->block >= __atomic_load_n(&m->launch->stop_block, __ATOMIC_RELAXED)) return TF_FINISHED;
    if (!m->running) start_block(m);
    take_turn(&m->warps[m->turn++]);
    if (!m->live_warps) {
      check_nothing_in_flight(m);
      m->running = false;
    } else if (m->turn == m->warp_count) {
      end_round(m);
    }
  }
  return TF_PAUSED;
}

void *tf_create(tf_launch *launch, tf_report *report) {
  machine *m = malloc(sizeof(machine));
  if (!m) return NULL;
  memset(m, 0, sizeof(machine));
  m->launch = launch, m->report = report;
  return m;
}

/* Blocks before a failed one still run, so that the lowest failure is found however the host threads were timed. */
int tf_run(void *opaque, int64_t steps) {
  machine *m = opaque;
  if (!setjmp(m->escape)) return run_until(m, m->steps + steps);
  stop_from(m->launch, m->block);
  return TF_FAILED;
}

void tf_cancel(tf_launch *launch) { stop_from(launch, 0); }

void tf_destroy(void *opaque) {
  machine *m = opaque;
  for (int index = 0; index < m->warp_count; index++) {
    free(m->warps[index].copies.items);
    free(m->warps[index].wgmma_groups.items);
  }
  for (u32 index = 0; index < m->allocations.count; index++) free(ITEMS(void *, m->allocations)[index]);
  list *lists[] = {&m->allocations, &m->visits, &m->bulk_loads, &m->bulk_stores, &m->deferred_arrivals};
  for (size_t index = 0; index < sizeof lists / sizeof *lists; index++) free(lists[index]->items);
  free(m);
}
