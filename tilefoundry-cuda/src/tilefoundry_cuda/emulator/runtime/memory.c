/* Loads, stores and atomics, and the bounds of each state space. */

static const char *const SPACE_NAMES[] = {"generic", "global", "shared", "local", "param"};

OUTLINE void addresses_of(const warp *w, const int64_t *o, u64 *restrict addresses) {
  if (o[0] & 1)
    for (int lane = 0; lane < 32; lane++) addresses[lane] = wide(w, o[0])[lane] + o[1];
  else
    for (int lane = 0; lane < 32; lane++) addresses[lane] = (u32)(narrow(w, o[0])[lane] + o[1]);
}

static bool region_holds(const tf_region *region, u64 address, u64 size) {
  if (address < region->start || address >= region->end) return false;
  u64 offset = address - region->start;
  for (u64 axis = 0; axis < region->rank; axis++) {
    if (offset / region->strides[axis] >= region->extents[axis]) return false;
    offset %= region->strides[axis];
  }
  return offset + size <= region->run;
}

OUTLINE __attribute__((noreturn, cold)) void fail_global(warp *w, int lane, u64 address, u64 size, bool writing) {
  const tf_launch *launch = w->m->launch;
  const char *verb = writing ? "write" : "read";
  u64 least = 1 << 20; /* an array further away than this says nothing about the mistake */
  int nearest = -1;
  for (int index = 0; index < launch->region_count; index++) {
    const tf_region *region = &launch->regions[index];
    if (region_holds(region, address, size))
      fail(w, lane, "read-only", "this write is to #%d, which is read-only", index);
    u64 distance = address < region->start ? region->start - address
                   : address < region->end ? 0
                                           : address - region->end;
    if (distance < least) least = distance, nearest = index;
  }
  if (nearest < 0)
    fail(w, lane, "out-of-bounds", "a global %s of %llu bytes at address 0x%llx is in no array", verb, size, address);
  const tf_region *region = &launch->regions[nearest];
  fail(w, lane, "out-of-bounds", "a global %s of %llu bytes is at offset %lld of #%d, which spans %llu bytes%s", verb,
       size, (s64)(address - region->start), nearest, (u64)(region->end - region->start),
       region->rank ? " with gaps" : "");
}

OUTLINE void check_global(warp *w, int lane, u64 address, u64 size, bool writing) {
  const tf_launch *launch = w->m->launch;
  for (const tf_region *region = launch->regions; region < launch->regions + launch->region_count; region++) {
    if (region_holds(region, address, size) && (region->writable || !writing)) {
      if (!region->rank) w->m->recent_region = region;
      return;
    }
  }
  fail_global(w, lane, address, size, writing);
}

OUTLINE void check_aligned(warp *w, int lane, int space, u64 address, u64 alignment) {
  if (address & (alignment - 1))
    fail(w, lane, "misaligned", "%s address 0x%llx is not a multiple of %llu", SPACE_NAMES[space], address, alignment);
}

OUTLINE void check_bounded(warp *w, int lane, int space, u64 address, u64 size) {
  const tf_launch *launch = w->m->launch;
  u64 start = space == SHARED ? SHARED_START : 0;
  u64 end = space == SHARED ? launch->shared_end : space == LOCAL ? launch->local_bytes : launch->parameter_bytes;
  if (address < start || address > end || size > end - address)
    fail(w, lane, "out-of-bounds", "an access of %llu bytes is at offset %lld of %s memory, which has %llu bytes", size,
         (s64)(address - start), SPACE_NAMES[space], end - start);
}

/* Checks the lanes' alignment and bounds, at once if they all lie in one stretch of memory. */
OUTLINE void check_request(warp *w, int space, const u64 *addresses, u32 mask, u64 size, bool writing) {
  machine *m = w->m;
  u64 start = SHARED_START, end = m->launch->shared_end;
  if (space == GLOBAL) {
    check_global(w, FIRST(mask), addresses[FIRST(mask)], size, writing);
    const tf_region *region = m->recent_region;
    if (region && (region->writable || !writing)) start = region->start, end = region->end;
    else start = end = 0;
  } else if (space != SHARED) {
    start = 0, end = space == LOCAL ? m->launch->local_bytes : m->launch->parameter_bytes;
    if (writing && space == PARAM) fail(w, FIRST(mask), "read-only", "a kernel's parameters cannot be written");
  }
  u64 suspects = 0, last = end - start - size;
  for (u64 lane = 0; lane < 32; lane++)
    suspects |= (u64)((addresses[lane] - start > last) | ((addresses[lane] & (size - 1)) != 0)) << lane;
  EACH_LANE(lane, end - start < size ? mask : mask & suspects) {
    if (space == GLOBAL) check_global(w, lane, addresses[lane], size, writing);
    else check_bounded(w, lane, space, addresses[lane], size);
    check_aligned(w, lane, space, addresses[lane], size);
  }
}

/* The lanes that use the same space as the first. Their addresses become addresses in that space. */
OUTLINE u32 same_space(int *space, u64 *addresses, u32 mask) {
  if (*space != GENERIC) return mask;
  u32 same = 0;
  EACH_LANE(lane, mask) {
    u64 window = (addresses[lane] >> 48) - (WINDOW(0) >> 48);
    int found = window >= SHARED && window <= PARAM ? window : GLOBAL;
    if (!same) *space = found;
    if (found != *space) continue;
    same |= 1u << lane;
    if (found != GLOBAL) addresses[lane] -= WINDOW(found);
  }
  return same;
}

INLINE u8 *host_pointer(const warp *w, int space, int lane, u64 address) {
  const machine *m = w->m;
  if (space == GLOBAL) return (u8 *)(uintptr_t)address;
  if (space == SHARED) return m->shared + address;
  if (space == LOCAL) return m->local + (w->first_thread + lane) * m->local_stride + address;
  return (u8 *)m->launch->parameters + address;
}

static void count_request(warp *w, int space, const u64 *addresses, u32 mask, u32 size, bool writing) {
  if (!w->m->launch->counting) return;
  if (space == GLOBAL) count_global(w->m, addresses, mask, COUNT(mask) * size, writing);
  if (space == SHARED) count_shared(w, addresses, mask, size, writing);
}

INLINE u64 read_element(const u8 *from, int bytes, bool is_signed) {
  switch (bytes) {
    case 1: return is_signed ? (u64)*(const s8 *)from : *from;
    case 2: return is_signed ? (u64)*(const s16 *)from : *(const u16 *)from;
    case 4: return is_signed ? (u64)*(const s32 *)from : *(const u32 *)from;
    default: return *(const u64 *)from;
  }
}

/* o: space, address (2), bytes of an element, elements, whether signed, a register for each element. */
HANDLER(load) {
  u64 addresses[32];
  const u8 *from[32];
  int bytes = o[3], elements = o[4];
  addresses_of(w, o + 1, addresses);
  for (u32 rest = mask, lanes; rest; rest &= ~lanes) {
    int space = o[0];
    lanes = same_space(&space, addresses, rest);
    check_request(w, space, addresses, lanes, bytes * elements, false);
    count_request(w, space, addresses, lanes, bytes * elements, false);
    if (space == SHARED)
      EACH_LANE(lane, lanes) {
        accessor a = thread_accessor(w, lane);
        shadow_read(&a, addresses[lane], bytes * elements);
      }
    EACH_LANE(lane, lanes) from[lane] = host_pointer(w, space, lane, addresses[lane]);
  }
  for (int element = 0; element < elements; element++) {
    int64_t to = o[6 + element];
    if (bytes == 4 && !(to & 1) && mask == ALL_LANES) {
      u32 *restrict words = narrow(w, to);
      for (int lane = 0; lane < 32; lane++) words[lane] = ((const u32 *)from[lane])[element];
    } else {
      EACH_LANE(lane, mask) put(w, to, lane, read_element(from[lane] + element * bytes, bytes, o[5]));
    }
  }
}

/* A load of one element of the kernel's parameters, whose bounds the translation checked.
 * o: offset, bytes, whether signed, register. */
HANDLER(load_parameter) {
  u64 value = read_element((const u8 *)w->m->launch->parameters + o[0], o[1], o[2]);
  EACH_LANE(lane, mask) put(w, o[3], lane, value);
}

/* o: as for load. */
HANDLER(store) {
  u64 addresses[32];
  int bytes = o[3], elements = o[4], size = bytes * elements;
  w->m->effects++;
  addresses_of(w, o + 1, addresses);
  for (u32 rest = mask, lanes; rest; rest &= ~lanes) {
    int space = o[0];
    lanes = same_space(&space, addresses, rest);
    check_request(w, space, addresses, lanes, size, true);
    count_request(w, space, addresses, lanes, size, true);
    EACH_LANE(lane, lanes) {
      u8 data[32 + 8];
      for (int element = 0; element < elements; element++) {
        u64 value = get(w, o[6 + element], lane);
        memcpy(data + element * bytes, &value, 8); /* the next element overwrites the excess */
      }
      if (space == SHARED) {
        accessor a = thread_accessor(w, lane);
        shadow_write(&a, addresses[lane], size, STORED, data);
      }
      memcpy(host_pointer(w, space, lane, addresses[lane]), data, size);
    }
  }
}

/* A translated form computes the new value, one lane at a time. Global atomics run on one host thread.
 * o: space, address (2), bytes, the form, then its operands: the new value, the old value, and its other inputs. */
HANDLER(atomic) {
  u64 addresses[32];
  int size = o[3];
  addresses_of(w, o + 1, addresses);
  for (u32 rest = mask, lanes; rest; rest &= ~lanes) {
    int space = o[0];
    lanes = same_space(&space, addresses, rest);
    check_request(w, space, addresses, lanes, size, true);
    count_request(w, space, addresses, lanes, size, false);
    if (space == GLOBAL) count_request(w, space, addresses, lanes, size, true); /* a shared one meets the banks once */
    EACH_LANE(lane, lanes) {
      if (space == SHARED) {
        accessor a = thread_accessor(w, lane);
        shadow_update(&a, addresses[lane], size);
      }
      u8 *place = host_pointer(w, space, lane, addresses[lane]);
      put(w, o[6], lane, read_element(place, size, false));
      ((handler)o[4])(w, o + 5, 1u << lane);
      u64 updated = get(w, o[5], lane);
      if (memcmp(place, &updated, size)) w->m->effects++;
      else w->m->slice_end = 0; /* it may be trying a lock, whose holder should run */
      memcpy(place, &updated, size);
    }
  }
}

/* The shared address of an instruction that takes either that or a generic one. o: space, address (2). */
static u32 shared_address(warp *w, const int64_t *o, int lane, u32 size, u32 alignment) {
  u64 address = address_of(w, o + 1, lane) - (o[0] == GENERIC ? WINDOW(SHARED) : 0);
  check_bounded(w, lane, SHARED, address, size);
  check_aligned(w, lane, SHARED, address, alignment);
  return address;
}
