/* The state of one block in flight.
 *
 * Each thread is a stackless coroutine: a column of its warp's registers, and the step to resume at. Threads of a warp
 * that are at one step run it together, through a handler that takes the mask of their lanes.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"
#include "numbers.h"

enum { SHARED_START = 1024, MOST_MBARRIERS = 216, NAMED_BARRIERS = 16 };
enum { GENERIC, GLOBAL, SHARED, LOCAL, PARAM }; /* as in steps.py */

/* Generic addresses of the other spaces. No host pointer has these upper bits. */
#define WINDOW(space) ((u64)(0x7e00 + (space)) << 48)

typedef struct machine machine;

/* What a thread knows to have happened: for each agent, the latest time. Threads that know the same share one. */
typedef struct knowledge {
  struct knowledge *next_free;
  s64 users;
  u32 times[];
} knowledge;

typedef struct {
  void *items;
  u32 count, capacity;
} list;

/* A register that wgmma uses, or that such a register is moved to. */
typedef struct {
  u32 unreadable_until, unwritable_until; /* numbers of wgmmas */
  u32 step;
  bool modified;
} watched;

typedef struct {
  char *registers; /* first, for the translated forms */
  machine *m;
  int index, first_thread;
  u32 step, next, limit; /* the running group leaves its loop when `next` reaches `limit` */
  u32 group, alive;
  u32 blocked;    /* until another thread releases them */
  u32 converging; /* until more lanes reach their step */
  u32 yielded;    /* until the warp's next turn */
  u32 polling;    /* those that yielded because an mbarrier's phase was not over */
  u32 resume[32];
  u32 syncing, sync_masks[32];
  u32 time;
  knowledge *known[32];
  list copies;
  u32 copies_issued, copy_groups[32], bulk_groups[32];
  watched *watches;
  list wgmma_groups;
  u32 wgmmas_issued, wgmmas_done;
  bool fenced, at_wgmma;
} warp;

typedef struct {
  u32 arriving[32], waiting[32]; /* by warp: lanes whose warp is not counted yet, and lanes that are blocked */
  u32 counted, arrivals;         /* a mask of warps, and how many times they were counted */
  u32 expected;                  /* in warps, or 0 for the whole block */
  u32 votes, voters;
  knowledge *gathered;
} named_barrier;

typedef struct {
  u32 address, phase, first_phase; /* phases count on through a second init, since they are the agent's times */
  s32 expected, pending, bytes;
  bool valid;
  knowledge *gathered, *completed;
} mbarrier;

typedef struct {
  u32 time, step, visits;
  u16 agent;
  u8 state, shift;
} cell;

struct machine {
  tf_launch *launch;
  tf_report *report;
  jmp_buf escape;
  list allocations;
  bool prepared, running;
  s64 block, steps, slice_end;
  int threads, warp_count, live_warps, turn;
  bool round_ran, round_progressed, poll_failed;
  u32 idle_rounds, probed_rounds;
  s64 next_probe;
  u64 effects, probed_state; /* `effects` counts changes to anything but registers */
  warp *warps;
  u8 *shared, *local;
  size_t local_stride;
  const tf_region *recent_region;
  /* Agents are numbered: threads, warps, warpgroups, mbarriers, then each thread's bulk stores. After them comes a
   * second time for each thread, up to which its writes have passed a proxy fence. */
  int warp_agents, wgmma_agents, mbarrier_agents, bulk_agents, fenced_times, time_count;
  knowledge *free_knowledge, *exited;
  cell *cells;
  u32 lines, free_visit;
  list visits;
  named_barrier barriers[NAMED_BARRIERS];
  mbarrier mbarriers[MOST_MBARRIERS];
  int mbarrier_count;
  list bulk_loads, bulk_stores, deferred_arrivals;
};

typedef void (*handler)(warp *w, const int64_t *o, u32 mask);

/* Python finds the handlers by this macro's name. `o` holds the operands that each one's comment lists. */
#define HANDLER(name) static void name(warp *w, const int64_t *o, u32 mask)

#define FIRST(mask) __builtin_ctz(mask)
#define COUNT(mask) __builtin_popcount(mask)
#define EACH_LANE(lane, mask) \
  for (u32 lane##s_ = (mask), lane; lane##s_ && (lane = FIRST(lane##s_), 1); lane##s_ &= lane##s_ - 1)
#define ITEMS(type, of) ((type *)(of).items)

/* A register operand is its offset in the warp's registers, plus 1 if its lanes have 64 bits and not 32. */
INLINE u32 *narrow(const warp *w, int64_t operand) { return (u32 *)(w->registers + operand); }
INLINE u64 *wide(const warp *w, int64_t operand) { return (u64 *)(w->registers + operand - 1); }

INLINE u64 get(const warp *w, int64_t operand, int lane) {
  return operand & 1 ? wide(w, operand)[lane] : narrow(w, operand)[lane];
}

INLINE void put(warp *w, int64_t operand, int lane, u64 value) {
  if (operand & 1) wide(w, operand)[lane] = value;
  else narrow(w, operand)[lane] = value;
}

/* An address takes two operands: a register and an offset. */
INLINE u64 address_of(const warp *w, const int64_t *o, int lane) {
  return o[0] & 1 ? wide(w, o[0])[lane] + o[1] : (u32)(narrow(w, o[0])[lane] + o[1]);
}

OUTLINE u32 lanes_equal(const u32 *values, u32 value) {
  u32 mask = 0;
  for (u32 lane = 0; lane < 32; lane++) mask |= (u32)(values[lane] == value) << lane;
  return mask;
}

INLINE u32 lanes_true(const warp *w, int64_t predicate) { return ~lanes_equal(narrow(w, predicate), 0); }

OUTLINE __attribute__((noreturn, cold, format(printf, 4, 5))) void fail(warp *w, int lane, const char *kind,
                                                                        const char *format, ...) {
  tf_report *report = w->m->report;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(report->message, sizeof report->message, format, arguments);
  va_end(arguments);
  snprintf(report->kind, sizeof report->kind, "%s", kind);
  report->thread = w->first_thread + lane;
  report->step = w->step;
  longjmp(w->m->escape, 1);
}

OUTLINE void *checked(machine *m, void *memory) {
  if (memory) return memory;
  strcpy(m->report->kind, "out-of-memory");
  strcpy(m->report->message, "the host has no memory left for this block");
  longjmp(m->escape, 1);
}

OUTLINE void *append(machine *m, list *to, size_t size) {
  if (to->count == to->capacity) {
    u32 capacity = to->capacity * 2 + 16;
    to->items = checked(m, realloc(to->items, capacity * size));
    to->capacity = capacity;
  }
  return (char *)to->items + to->count++ * size;
}

/* Uninitialised memory, aligned for any vector, that lasts as long as the machine. */
OUTLINE void *allocate(machine *m, size_t bytes) {
  void **entry = append(m, &m->allocations, sizeof(void *));
  *entry = NULL;
  *entry = checked(m, malloc(bytes + 64));
  return (void *)(((uintptr_t)*entry + 63) & ~(uintptr_t)63);
}

INLINE void note_progress(machine *m) { m->round_progressed = true, m->effects++; }

/* Takes lanes out of the running group. */
OUTLINE void leave(warp *w, u32 lanes, u32 resume) {
  for (u32 lane = 0; lane < 32; lane++) w->resume[lane] = lanes >> lane & 1 ? resume : w->resume[lane];
  w->group &= ~lanes;
  w->limit = 0;
}

INLINE void block_lanes(warp *w, u32 lanes) {
  leave(w, lanes, w->step + 1);
  w->blocked |= lanes;
}

INLINE void await_lanes(warp *w, u32 lanes) {
  leave(w, lanes, w->step);
  w->converging |= lanes;
}

/* Whether all 32 lanes are here. If not, those that are will run this step again when the others come. */
OUTLINE bool whole_warp(warp *w, u32 mask) {
  if (mask == ALL_LANES) return true;
  if (w->alive != ALL_LANES)
    fail(w, FIRST(mask), "divergence", "this instruction needs all 32 lanes, but lane %d has exited or never existed",
         FIRST(~w->alive));
  await_lanes(w, mask);
  return false;
}
