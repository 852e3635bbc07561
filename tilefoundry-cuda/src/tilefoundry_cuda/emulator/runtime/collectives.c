/* Exchanges between the lanes of a warp. None of them orders memory. */

static void check_member(warp *w, int lane, u32 members) {
  if (!(members >> lane & 1))
    fail(w, lane, "divergence", "lane %d is not in its own member mask 0x%08x", lane, members);
}

/* The lanes whose members are all here. The others will run this step again when more come. */
OUTLINE u32 assembled(warp *w, int64_t member_masks, u32 mask) {
  const u32 *members = narrow(w, member_masks);
  u32 ready = 0;
  for (u32 rest = mask, same; rest; rest &= ~same) {
    u32 wanted = members[FIRST(rest)];
    same = lanes_equal(members, wanted) & rest;
    if (same & ~wanted) check_member(w, FIRST(same & ~wanted), wanted);
    if (!(wanted & w->alive & ~same)) ready |= same;
  }
  if (mask & ~ready) await_lanes(w, mask & ~ready);
  return ready;
}

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };

/* o: members, mode, result, whether in range, value, lane or distance, clamp and segment mask. */
HANDLER(shuffle) {
  mask = assembled(w, o[0], mask);
  const u32 *members = narrow(w, o[0]), *values = narrow(w, o[4]), *b = narrow(w, o[5]), *c = narrow(w, o[6]);
  u32 results[32], in_range[32];
  int mode = o[1];
  for (int lane = 0; lane < 32; lane++) {
    int given = b[lane] & 31, segment = c[lane] >> 8 & 31, bound = (lane & segment) | (c[lane] & 31 & ~segment);
    int source = mode == SHUFFLE_UP          ? lane - given
                 : mode == SHUFFLE_DOWN      ? lane + given
                 : mode == SHUFFLE_BUTTERFLY ? lane ^ given
                                             : (lane & segment) | (given & ~segment);
    in_range[lane] = mode == SHUFFLE_UP ? source >= bound : source <= bound;
    source = in_range[lane] ? source : lane;
    /* A lane that takes no part gives an undefined value. That is harmless if unused, and as all ones it is a NaN. */
    results[lane] = values[source] | (((members[lane] & mask) >> source & 1) - 1);
  }
  u32 *result = narrow(w, o[2]), *flag = narrow(w, o[3]);
  EACH_LANE(lane, mask) result[lane] = results[lane], flag[lane] = in_range[lane];
}

enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT };

/* o: members, mode, result, predicate. */
HANDLER(vote) {
  mask = assembled(w, o[0], mask);
  u32 ayes = lanes_true(w, o[3]);
  EACH_LANE(lane, mask) {
    u32 voters = get(w, o[0], lane) & mask, ballot = ayes & voters;
    bool all = ballot == voters;
    put(w, o[2], lane,
        o[1] == VOTE_ALL       ? all
        : o[1] == VOTE_ANY     ? ballot != 0
        : o[1] == VOTE_UNIFORM ? all || !ballot
                               : ballot);
  }
}

enum { REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_AND, REDUCE_OR, REDUCE_XOR };

/* A float as an integer that orders the same way. Applied twice, it changes nothing. */
INLINE s32 ordered(u32 bits) { return bits >> 31 ? bits ^ 0x7fffffff : bits; }

static s64 combine(int operation, s64 a, s64 b) {
  switch (operation) {
    case REDUCE_ADD: return a + b;
    case REDUCE_MIN: return MIN(a, b);
    case REDUCE_MAX: return MAX(a, b);
    case REDUCE_AND: return a & b;
    case REDUCE_OR: return a | b;
    default: return a ^ b;
  }
}

enum { OF_UNSIGNED, OF_SIGNED, OF_FLOATS, OF_FLOATS_AND_NANS };

/* o: members, operation, what it is of, result, value. */
HANDLER(reduce) {
  bool floats = o[2] >= OF_FLOATS;
  for (u32 rest = mask = assembled(w, o[0], mask), members; rest; rest &= ~members) {
    members = get(w, o[0], FIRST(rest)) & mask;
    s64 total = 0;
    int numbers = 0;
    EACH_LANE(lane, members) {
      u32 bits = get(w, o[4], lane);
      if (floats && from_f32(bits) != from_f32(bits)) continue;
      s64 value = floats ? (s64)ordered(bits) : o[2] == OF_SIGNED ? (s64)(s32)bits : (s64)bits;
      total = numbers++ ? combine(o[1], total, value) : value;
    }
    if (floats) total = numbers < (o[2] == OF_FLOATS ? 1 : COUNT(members)) ? 0x7fffffff : ordered(total);
    EACH_LANE(lane, members) put(w, o[3], lane, total);
  }
}

/* o: members, whether all must match, result, whether all did, value. */
HANDLER(match) {
  mask = assembled(w, o[0], mask);
  u32 matches[32] = {0};
  EACH_LANE(lane, mask)
    EACH_LANE(other, get(w, o[0], lane) & mask) {
      matches[lane] |= (u32)(get(w, o[4], lane) == get(w, o[4], other)) << other;
    }
  EACH_LANE(lane, mask) {
    bool all = matches[lane] == (get(w, o[0], lane) & mask);
    put(w, o[2], lane, o[1] && !all ? 0 : matches[lane]);
    put(w, o[3], lane, all);
  }
}

/* o: members, the elected lane, whether this is it. */
HANDLER(elect) {
  mask = assembled(w, o[0], mask);
  EACH_LANE(lane, mask) {
    u32 leader = FIRST(get(w, o[0], lane) & mask);
    put(w, o[1], lane, leader);
    put(w, o[2], lane, lane == leader);
  }
}

/* o: result. */
HANDLER(active_mask) {
  EACH_LANE(lane, mask) put(w, o[0], lane, mask);
}
