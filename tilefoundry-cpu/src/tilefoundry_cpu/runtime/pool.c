/* The thread pool.
 *
 * A launch deals its tasks out evenly, and a thread that runs out takes from the far end of another's share. The caller
 * waits for the tasks, never for the threads, so one that is asleep or descheduled holds nobody up. Between launches
 * workers spin, and so a whole entry wakes them once; soon after the last they sleep.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "tf_call.h"

enum {
  MOST_THREADS = 1024,
  CHUNKS_PER_THREAD = 32,   /* enough to even out the threads; each costs an atomic operation */
  LEAST_SHARED_CYCLES = 8000, /* less work is done sooner than it is handed over */
  SPIN_NS = 300000,         /* spans the Python between two calls in a loop */
  SPINS_PER_YIELD = 256,
};

typedef struct {
  /* 16 bits each: the next chunk, the end of the share, and the threads that the launch may use. */
  _Alignas(128) _Atomic uint64_t share;
  atomic_bool asleep;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  pthread_t thread;
} worker;

/* `job` is read only by a thread that has claimed a chunk, and the caller cannot move on while that is unfinished. */
static struct {
  _Alignas(128) tf_kernel kernel;
  const tf_word *args;
  tf_call *call;
  int64_t tasks, chunks;
} job;

static worker workers[MOST_THREADS]; /* the first is the caller */
static _Alignas(128) _Atomic int64_t finished;
static _Alignas(128) atomic_bool busy;
static int started = 1;

static inline void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

static int64_t now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static inline int next_of(uint64_t share) { return share & 0xffff; }
static inline int end_of(uint64_t share) { return share >> 16 & 0xffff; }
static inline int threads_of(uint64_t share) { return share >> 32; }
static inline bool has_work(worker *owner) {
  uint64_t share = atomic_load(&owner->share);
  return next_of(share) < end_of(share);
}

/* Runs chunks of one share for as long as it has any, and returns how many. */
static int run_share(int self, int owner) {
  for (int count = 0;;) {
    uint64_t share = atomic_load_explicit(&workers[owner].share, memory_order_relaxed);
    if (next_of(share) >= end_of(share) || self >= threads_of(share)) return count;
    if (!atomic_compare_exchange_weak(&workers[owner].share, &share, self == owner ? share + 1 : share - 0x10000))
      continue;
    const int64_t chunk = self == owner ? next_of(share) : end_of(share) - 1;
    char *scratch = job.call->scratch + self * job.call->scratch_bytes;
    job.kernel(job.args, chunk * job.tasks / job.chunks, (chunk + 1) * job.tasks / job.chunks, scratch, job.call);
    count++;
  }
}

static int run_all(int self) {
  const int threads = threads_of(atomic_load_explicit(&workers[self].share, memory_order_relaxed));
  int count = 0;
  for (int step = 0; step < threads; step++) count += run_share(self, (self + step) % threads);
  return count;
}

static void sleep_until_woken(worker *self) {
  pthread_mutex_lock(&self->mutex);
  atomic_store(&self->asleep, true);
  while (atomic_load(&self->asleep) && !has_work(self)) pthread_cond_wait(&self->wake, &self->mutex);
  atomic_store(&self->asleep, false);
  pthread_mutex_unlock(&self->mutex);
}

static void *work(void *argument) {
  worker *self = argument;
  for (;;) {
    int64_t idle_since = 0;
    for (int spins = 1; !has_work(self); spins++) {
      relax();
      if (spins % SPINS_PER_YIELD) continue;
      sched_yield();
      if (!idle_since) idle_since = now_ns();
      if (now_ns() - idle_since > SPIN_NS) {
        sleep_until_woken(self);
        idle_since = 0;
      }
    }
    const int count = run_all(self - workers);
    if (count) atomic_fetch_add(&finished, count);
  }
  return NULL;
}

/* Only the forking thread lives on in a child, so the child starts threads of its own. */
static void forget_threads(void) {
  memset(workers, 0, started * sizeof *workers);
  started = 1;
  atomic_store(&busy, false);
}

__attribute__((constructor)) static void survive_forks(void) { pthread_atfork(NULL, NULL, forget_threads); }

/* If the system refuses a thread, those that there are share the work. */
static void start_threads(int wanted) {
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  for (; started < wanted; started++) {
    worker *new = &workers[started];
    pthread_mutex_init(&new->mutex, NULL);
    pthread_cond_init(&new->wake, NULL);
    if (pthread_create(&new->thread, NULL, work, new)) break;
  }
  pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* Workers run only where their caller may, even if that has changed since they started. */
static void follow_affinity(void) {
#ifdef __linux__
  static cpu_set_t applied;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) || CPU_EQUAL(&allowed, &applied)) return;
  applied = allowed;
  for (int id = 1; id < started; id++) pthread_setaffinity_np(workers[id].thread, sizeof allowed, &allowed);
#endif
}

static void wake(int threads) {
  bool followed = false;
  for (int id = 1; id < threads; id++) {
    if (!atomic_load(&workers[id].asleep)) continue;
    if (!followed) follow_affinity();
    followed = true;
    pthread_mutex_lock(&workers[id].mutex);
    atomic_store(&workers[id].asleep, false);
    pthread_mutex_unlock(&workers[id].mutex);
    pthread_cond_signal(&workers[id].wake);
  }
}

void tf_launch(tf_call *call, tf_kernel kernel, const tf_word *args, int64_t tasks, int64_t cycles) {
  int threads = call->threads < tasks ? call->threads : tasks;
  /* A caller that finds the pool taken has a thread of its own to run on, and the results are the same. */
  if (threads <= 1 || cycles < LEAST_SHARED_CYCLES || atomic_exchange(&busy, true)) {
    kernel(args, 0, tasks, call->scratch, call);
    return;
  }
  if (started < threads) start_threads(threads);
  if (started < threads) threads = started;
  const int64_t chunks = tasks < threads * CHUNKS_PER_THREAD ? tasks : threads * CHUNKS_PER_THREAD;
  job.kernel = kernel, job.args = args, job.call = call, job.tasks = tasks, job.chunks = chunks;
  atomic_store_explicit(&finished, 0, memory_order_relaxed);
  for (int id = threads - 1; id >= 0; id--) {
    const uint64_t next = (id * chunks + threads - 1) / threads, end = ((id + 1) * chunks + threads - 1) / threads;
    atomic_store_explicit(&workers[id].share, next | end << 16 | (uint64_t)threads << 32, memory_order_release);
  }
  atomic_thread_fence(memory_order_seq_cst);
  wake(threads);
  const int64_t others = chunks - run_all(0);
  for (int spins = 1; atomic_load(&finished) != others; spins++) {
    relax();
    if (spins % SPINS_PER_YIELD == 0) sched_yield();
  }
  atomic_store_explicit(&busy, false, memory_order_release);
}
