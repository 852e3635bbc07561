"""Races, barriers and deadlocks. Most tests also run the correct kernel that the faulty one came from."""

import pytest

from tests.cuda.emulator.sources import cuda, ints, ptx, reports, run, without


def exchange(write, sync, read, element="int", block=64):
    source = f"KERNEL(int *out) {{ __shared__ volatile {element} s[128]; {write}; {sync}; out[tid] = {read}; }}"
    run(cuda(source), out := ints(block), block=block)
    return out.tolist()


@pytest.mark.parametrize("element", ["char", "short", "int", "long long"])
def test_neighbouring_elements_do_not_race(element):
    assert exchange("s[tid] = tid", "", "s[tid]", element) == list(range(64))
    assert exchange("s[tid] = tid", "__syncthreads()", "s[63 - tid]", element) == list(range(64))[::-1]


@pytest.mark.parametrize(
    ("write", "sync", "read", "match"),
    [
        ("s[tid] = tid", "", "s[tid ^ 1]", "read .* write by thread 1 "),  # in step here, but a GPU does not promise it
        ("s[tid] = tid", "__syncwarp()", "s[tid % 32]", r"thread \(32, 0, 0\).* write by thread 0 "),
        ("s[tid] = tid", "__syncwarp(tid & 16 ? 0xffff0000 : 0xffff)", "s[tid ^ 16]", "write by thread 16 "),
        ("s[tid] = tid", "out[tid] = __shfl_xor_sync(ALL, tid, 1)", "s[tid ^ 1]", "write by thread 1 "),
        ("s[tid % 32] = tid", "", "0", "write .* write by thread 0 "),
        ("s[tid] = 0; __syncthreads(); int v = s[0]", "if (tid == 40) s[0] = 1", "v", "write .* read by thread"),
        (
            "s[tid] = 0; __syncthreads(); int v = s[tid / 32]",
            "__syncwarp(); if (tid == 0) s[1] = 1",
            "v",
            "read .* write",
        ),
        ("s[0] = 0; __syncthreads(); atomicAdd((int *)s, 1)", "__syncwarp()", "s[0]", "races"),
    ],
)
def test_races(write, sync, read, match):
    with reports("race", match):
        exchange(write, sync, read)
    if "% 32] = tid" not in write:
        exchange(f"{write}; __syncthreads()", sync, read)


def test_a_wide_access_races_with_one_byte_of_it():
    body = """setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %t, 33; @%p0 st.shared.v4.u32 [pool], {0, 0, 0, 0}; bar.sync 0;
    @%p0 ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [pool]; bar.sync 1; @%p1 st.shared.u8 [pool+13], 1;"""
    run(ptx(body), None, block=64, shared_bytes=16)
    with reports("race", "byte 13"):
        run(ptx(without(body, "bar.sync 1;")), None, block=64, shared_bytes=16)


def test_threads_may_write_the_same_value():
    assert exchange("s[tid % 2] = tid % 2 + 5", "", "s[tid % 2]") == [5, 6] * 32
    assert exchange("s[0] = 5", "s[0] = 5", "s[0]") == [5] * 64
    with reports("race"):
        exchange("s[0] = 5", "if (tid == 63) s[0] = 6", "0")


def test_a_warp_barrier_joins_lanes_in_different_branches():
    write = 'if (tid & 1) { s[tid] = 1; __syncwarp(); } else { s[tid] = 2; PTX("bar.warp.sync -1;"); }'
    assert exchange(write, "", "s[tid ^ 1]") == [1, 2] * 32


def test_each_block_starts_with_unwritten_shared_memory():
    source = "KERNEL(int *out) { __shared__ volatile int s; if (blockIdx.x == 0) s = 1; *out = s; }"
    with reports("unwritten", r"block \(1, 0, 0\)"):
        run(cuda(source), ints(1), grid=2, block=1)


RELAY = """KERNEL(int *out) {
  __shared__ volatile int s[32];
  if (tid < 32) { s[tid] = tid; PTX("bar.arrive 1, 64;"); }
  else if (tid < 64) { PTX("bar.sync 1, 64;"); PTX("bar.arrive 2, 64;"); }
  else { PTX("bar.sync 2, 64;"); out[tid - 64] = s[95 - tid]; }
}"""


def test_named_barriers_order_memory_transitively():
    run(cuda(RELAY), out := ints(32), block=96)
    assert out.tolist() == list(range(32))[::-1]
    with reports("race"):
        run(cuda(without(RELAY, 'PTX("bar.sync 1, 64;");')), out, block=96)
    with reports("deadlock", "from thread 64"):
        run(cuda(without(RELAY, 'PTX("bar.arrive 2, 64;");')), out, block=96)
    with reports("barrier", "96 threads here, but 64"):
        run(cuda(RELAY.replace("sync 1, 64", "sync 1, 96")), out, block=96)


def test_a_warp_may_count_twice_at_a_barrier():
    run(ptx("bar.arrive 3, 64; bar.sync 3, 64; st.u32 [%a0], 7;"), out := ints(1))
    assert out[0] == 7


def test_threads_that_exit_no_longer_count_at_barriers():
    source = """KERNEL(int *out) {
      if (tid % 2 || tid >= 64) return;
      out[tid / 2] = __syncthreads_count(tid < 10) + 100 * __syncthreads_and(tid < 64)
                     + 1000 * __syncthreads_or(tid == 1);
    }"""
    run(cuda(source), out := ints(32), block=100)
    assert out.tolist() == [105] * 32


@pytest.mark.parametrize(
    "body",
    [
        'if (tid < 32) PTX("bar.sync 1;"); else PTX("bar.sync 2;");',
        "if (tid == 0) __syncthreads(); else { *out = __shfl_sync(ALL, tid, 0); __syncthreads(); }",
        "while (*out < 0) {}",
        "while (__syncthreads_or(*out < 0)) {}",
    ],
)
def test_deadlocks(body):
    with reports("deadlock"):
        run(cuda(f"KERNEL(volatile int *out) {{ {body} }}"), ints(1), block=64)


def test_a_spinning_warp_lets_the_one_that_it_waits_for_run():
    source = """KERNEL(volatile int *out) {
      if (tid == 32) out[0] = 5;
      if (tid == 0) { while (out[0] < 0) {} out[1] = out[0]; }
    }"""
    run(cuda(source), out := ints(2), block=64)
    assert out.tolist() == [5, 5]
