"""cp.async, mbarriers and TMA."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda.emulator.sources import aligned, cuda, ints, ptx, replaced, reports, run, through_shared, without
from tilefoundry_cuda.emulator import TensorMap

GROUPS = """
#define COPY(to, from) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(at(to)), "l"(from) : "memory")
KERNEL(const int4 *x, int4 *y) {
  __shared__ int4 s[2][64];
  COPY(&s[0][tid], x + tid); PTX("cp.async.commit_group;");
  COPY(&s[1][tid], x + 64 + tid); PTX("cp.async.commit_group;");
  PTX("cp.async.wait_group 1;"); __syncthreads();
  y[tid] = s[0][tid ^ 1];
  PTX("cp.async.wait_all;");
  y[64 + tid] = s[1][tid];
}"""


def test_groups_complete_in_order():
    x, y = aligned(np.arange(512).reshape(128, 4), np.int32), ints(512).reshape(128, 4)
    run(cuda(GROUPS), x, y, block=64)
    assert_array_equal(y, x[[*np.arange(64) ^ 1, *range(64, 128)]])


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [
        ("wait_group 1", "wait_group 2", "use-before-wait"),
        ('PTX("cp.async.wait_all;");', "", "use-before-wait"),
        ('x + tid); PTX("cp.async.commit_group;");', "x + tid);", "use-before-wait"),
        ("__syncthreads();", "", "race"),
        ("COPY(&s[1]", "COPY(&s[0]", "race"),
        ("x + 64 + tid", "x + 65 + tid", "out-of-bounds"),
        ("x + tid)", "(char *)(x + tid) + 8)", "misaligned"),
    ],
)
def test_faulty_copies(right, wrong, kind):
    with reports(kind):
        run(cuda(replaced(GROUPS, right, wrong)), ints(512), ints(512), block=64)


def test_a_short_source_is_filled_with_zeros_and_read_late():
    body = """setp.eq.u32 %p0, %t, 0;
    cp.async.ca.shared.global [pool], [%a0], 16, 6; cp.async.ca.shared.global [pool+16], [%a0+4096], 8, 0;
    cp.async.ca.shared.global [pool+24], [%a0], 4, %p0; cp.async.ca.shared.global [pool+28], [%a0], 4, !%p0;
    st.global.u8 [%a0], 9; cp.async.wait_all;
    ld.shared.v2.u64 {%d0, %d1}, [pool]; st.v2.u64 [%a1], {%d0, %d1};
    ld.shared.v2.u64 {%d0, %d1}, [pool+16]; st.v2.u64 [%a1+16], {%d0, %d1};"""
    run(ptx(body, 2), aligned(range(6), np.uint8), y := aligned([7] * 32, np.uint8), block=1, shared_bytes=32)
    assert y.tolist() == [9, 1, 2, 3, 4, 5, *[0] * 22, 9, 1, 2, 3]


@pytest.mark.parametrize(
    "arrival", ['.noinc.shared.b64 [%0];"', '.shared.b64 [%0]; mbarrier.arrive.shared.b64 _, [%0];"']
)
def test_copies_arrive_on_an_mbarrier(arrival):
    source = f"""KERNEL(const int *x, int *y) {{
      __shared__ int s[32]; __shared__ u64 full;
      if (tid == 0) init(&full, 32);
      __syncthreads();
      if (tid >= 32) {{
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(at(s + tid - 32)), "l"(x + tid - 32) : "memory");
        asm volatile("cp.async.mbarrier.arrive{arrival} :: "r"(at(&full)) : "memory");
      }} else {{ wait(&full, 0); y[tid] = s[31 - tid]; }}
    }}"""
    run(cuda(source), x := aligned(range(32), np.int32), y := ints(32), block=64)
    assert_array_equal(y, x[::-1])


def test_an_mbarriers_phases():
    def tested(index, text):
        return f"mbarrier.{text}; selp.u32 %r0, 1, 0, %p0; st.u32 [%a0+{4 * index}], %r0;"

    state = "test_wait.shared.b64 %p0, [pool], %d0"
    even, odd = (f"try_wait.parity.shared.b64 %p0, [pool], {parity}" for parity in (0, 1))
    body = f"""mbarrier.init.shared.b64 [pool], 3; {tested(0, odd)} {tested(1, even)}
    mbarrier.expect_tx.relaxed.cta.shared.b64 [pool], 8; mbarrier.arrive.shared.b64 %d0, [pool], 2;
    mbarrier.arrive_drop.shared.b64 _, [pool]; {tested(2, state)}
    mbarrier.complete_tx.relaxed.cta.shared.b64 [pool], 8; {tested(3, state)} {tested(4, odd)}
    cvta.shared.u64 %d1, pool; mbarrier.arrive.b64 _, [%d1], 2; {tested(5, odd)}
    mbarrier.inval.shared.b64 [pool]; mbarrier.init.shared.b64 [pool], 1; {tested(6, even)}"""
    run(ptx(body), out := ints(7), block=1, shared_bytes=8)
    assert out.tolist() == [1, 0, 0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("mbarrier.arrive.shared.b64 _, [pool+8];", "unwritten"),
        ("mbarrier.inval.shared.b64 [pool]; mbarrier.arrive.shared.b64 _, [pool];", "unwritten"),
        ("st.shared.u32 [pool+4], 0; mbarrier.arrive.shared.b64 _, [pool];", "unwritten"),
        ("mbarrier.init.shared.b64 [pool], 2;", "barrier"),
        ("mbarrier.init.shared.b64 [pool+8], %t;", "barrier"),
        ("mbarrier.arrive.shared.b64 _, [pool], 3;", "barrier"),
        ("mbarrier.arrive.shared.b64 _, [pool+4];", "misaligned"),
    ],
)
def test_misused_mbarriers(body, kind):
    with reports(kind):
        run(ptx(f"mbarrier.init.shared.b64 [pool], 2; {body}"), None, block=1, shared_bytes=16)


PIPELINE = """KERNEL(const __grid_constant__ Map map, int *y, int tiles) {
  __shared__ __align__(128) int s[2][2][32];
  __shared__ u64 full[2], empty[2];
  if (tid == 0) for (int i = 0; i < 2; i++) init(full + i, 1), init(empty + i, 2);
  __syncthreads();
  if (tid == 64) for (int i = 0; i < tiles; i++) {
    wait(empty + i % 2, i / 2 % 2 ^ 1);
    expect(full + i % 2, 256);
    for (int half = 0; half < 2; half++)
      asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2}], [%3];"
                   :: "r"(at(s[i % 2][half])), "l"(&map), "r"(i * 64 + half * 32), "r"(at(full + i % 2)) : "memory");
  }
  if (tid < 64) for (int i = 0; i < tiles; i++) {
    wait(full + i % 2, i / 2 % 2);
    y[i * 64 + tid] = s[i % 2][tid / 32][tid % 32];
    __syncwarp();
    if (tid % 32 == 0) arrive(empty + i % 2);
  }
}"""


def test_a_producer_feeds_two_consumers():
    x, y = aligned(range(448), np.int32), ints(448)
    run(cuda(PIPELINE), TensorMap(x, (32,)), y, 7, block=96)
    assert_array_equal(y, x)


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [
        ("wait(full + i % 2, i / 2 % 2);", "if (i != 3) wait(full + i % 2, i / 2 % 2);", "use-before-wait"),
        ("wait(full + i % 2, i / 2 % 2);", "if (tid < 32) wait(full + i % 2, i / 2 % 2);", "use-before-wait"),
        ("wait(empty + i % 2, i / 2 % 2 ^ 1);", "", "race"),
        ("__syncwarp();", "", "race"),
        ("__syncthreads();", "", "race"),
        ("init(empty + i, 2)", "init(empty + i, 3)", "deadlock"),
        ("i / 2 % 2 ^ 1", "i / 2 % 2", "deadlock"),
        ("256", "272", "deadlock"),
        ("256", "128", "use-before-wait"),
        ("if (tid < 64) for (int i = 0; i < tiles;", "if (tid < 64) for (int i = 0; i < tiles - 1;", "use-before-wait"),
        ('"l"(&map)', '"l"(y)', "tensor-map"),
        ("half * 32)", "half * 33)", "misaligned"),
        ("s[i % 2][half]", "s[i % 2][half] + 4", "misaligned"),
    ],
)
def test_faulty_pipelines(right, wrong, kind):
    with reports(kind):
        run(cuda(replaced(PIPELINE, right, wrong)), TensorMap(ints(448), (32,)), ints(448), 7, block=96)


@pytest.mark.parametrize(
    ("dtype", "shape", "box", "swizzle", "source", "target"),
    [
        (np.int8, (45,), (32,), 0, (32,), (16,)),
        (np.int16, (20, 75), (16, 64), 128, (-3, 16), (9, 24)),
        (np.int16, (20, 75), (16, 32), 64, (6, -8), (0, 0)),
        (np.int32, (3, 9, 13), (2, 8, 8), 32, (2, 4, 8), (1, 3, 8)),
        (np.int64, (3, 2, 5, 3), (2, 2, 3, 4), 0, (0, 1, -1, 0), (2, 0, 0, 2)),
        (np.int32, (2, 3, 2, 3, 9), (2, 2, 1, 2, 4), 0, (0, 2, 1, 1, 4), (1, 0, 0, 0, 8)),
    ],
)
def test_boxes_are_clipped_and_swizzled(dtype, shape, box, swizzle, source, target):
    def window(corner):
        return tuple(slice(8 + start, 8 + start + extent) for start, extent in zip(corner, box, strict=True))

    padding = [(8, extent) for extent in box]
    whole = [aligned(np.random.default_rng(seed).integers(1, 100, (*shape[:-1], 80)), dtype) for seed in range(2)]
    x, y = (array[..., : shape[-1]] for array in whole)
    tile, stored, beyond = np.pad(x, padding)[window(source)], np.pad(y, padding), whole[1][..., shape[-1] :].copy()
    stored[window(target)] = tile
    dump, corners = np.zeros(tile.nbytes, np.uint8), np.array(source + target, np.int32)
    text = cuda(through_shared(len(shape), tile.nbytes))
    run(text, TensorMap(x, box, swizzle), TensorMap(y, box, swizzle), corners, dump, block=1)
    places = np.arange(tile.nbytes)
    assert dump[places ^ (places >> 7 & max(swizzle // 16 - 1, 0)) << 4].tobytes() == tile.tobytes()
    assert_array_equal(y, stored[tuple(slice(8, 8 + extent) for extent in shape)])
    assert_array_equal(whole[1][..., shape[-1] :], beyond)


def test_faulty_tensor_copies():
    text, row, dump = cuda(through_shared(1, 32)), TensorMap(ints(16), (8,)), ints(8)
    frozen = ints(16)
    frozen.flags.writeable = False
    with reports("out-of-bounds", "coordinate -4"):
        run(text, row, row, np.int32([0, -4]), dump, block=1)
    with reports("read-only"):
        run(text, row, TensorMap(frozen, (8,)), np.int32([0, 0]), dump, block=1)
    with reports("tensor-map", "rank 2"):
        run(text, TensorMap(frozen.reshape(2, 8), (1, 8)), row, np.int32([0, 0]), dump, block=1)
    with reports("out-of-bounds", "shared"):
        run(text, TensorMap(frozen, (16,)), row, np.int32([0, 0]), dump, block=1)


STORES = """KERNEL(int *y) {
  __shared__ __align__(16) int s[64];
  for (int i = 0; i < 2; i++) {
    s[tid] = i * 64 + tid;
    PTX("fence.proxy.async;"); __syncthreads();
    if (tid == 0) {
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;"
                   :: "l"(y + i * 64), "r"(at(s)) : "memory");
      PTX("cp.async.bulk.commit_group;"); PTX("cp.async.bulk.wait_group.read 0;");
    }
    PTX("bar.sync 1;");
  }
}"""


def test_a_bulk_store_needs_its_fence_its_wait_and_both_barriers():
    run(cuda(STORES), y := ints(128), block=64)
    assert y.tolist() == list(range(128))
    for needed, kind in {
        'PTX("fence.proxy.async;");': "missing-fence",
        "__syncthreads();": "race",
        'PTX("cp.async.bulk.commit_group;");': "race",
        'PTX("cp.async.bulk.wait_group.read 0;");': "race",
        'PTX("bar.sync 1;");': "race",
    }.items():
        with reports(kind):
            run(cuda(without(STORES, needed)), y, block=64)
    with reports("out-of-bounds"):
        run(cuda(STORES), y[:124], block=64)
