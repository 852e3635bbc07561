/* The counters. A request is what the lanes of a warp do in one step. */

OUTLINE void count_global(machine *m, const u64 *addresses, u32 mask, u64 bytes, bool writing) {
  u64 sectors[32], highest = 0;
  int count = 0;
  EACH_LANE(lane, mask) {
    u64 sector = addresses[lane] / 32;
    int seen = sector > highest ? -1 : count - 1;
    while (seen >= 0 && sectors[seen] != sector) seen--;
    if (seen < 0) sectors[count++] = sector;
    highest = MAX(highest, sector);
  }
  *(writing ? &m->report->global_bytes_written : &m->report->global_bytes_read) += bytes;
  *(writing ? &m->report->global_sectors_written : &m->report->global_sectors_read) += count;
}

/* The wavefronts beyond the first that `lanes` need, when each takes one unit of 128 / `banks` bytes. */
static int extra_wavefronts(const u64 *addresses, u32 lanes, u32 banks) {
  u32 units[32], shift = 7 - FIRST(banks);
  u8 depths[32] = {0};
  int count = 0, deepest = 1;
  EACH_LANE(lane, lanes) {
    u32 unit = addresses[lane] >> shift, bank = unit & (banks - 1);
    int seen = depths[bank] ? count - 1 : -1;
    while (seen >= 0 && units[seen] != unit) seen--;
    if (seen >= 0) continue;
    units[count++] = unit;
    if (++depths[bank] > deepest) deepest++;
  }
  return deepest - 1;
}

/* A wavefront moves 128 bytes, so 8-byte accesses go by half warps and 16-byte ones by quarters. */
OUTLINE void count_shared(warp *w, const u64 *addresses, u32 mask, u32 size, bool writing) {
  tf_report *report = w->m->report;
  u32 together = 128 / MAX(size, 4), phase = ALL_LANES >> (32 - together);
  for (u32 first = 0; first < 32; first += together)
    report->conflicts[w->step] += extra_wavefronts(addresses, mask & phase << first, together);
  *(writing ? &report->shared_bytes_written : &report->shared_bytes_read) += COUNT(mask) * size;
}
