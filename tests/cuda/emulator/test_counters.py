import numpy as np
import pytest

from tests.cuda.emulator.sources import aligned, cuda, ints, ptx, run, through_shared
from tilefoundry_cuda.emulator import Conflict, Counters, TensorMap, launch

STORES = {2: "u16 [%r1], 0", 4: "u32 [%r1], 0", 8: "u64 [%r1], 0", 16: "v2.u64 [%r1], {0, 0}"}


def strided(stride, statement):
    return f"mov.u32 %r0, pool; mad.lo.u32 %r1, %t, {stride}, %r0; {statement};"


@pytest.mark.parametrize(
    ("size", "stride", "offset", "sectors"),
    [(4, 4, 0, 4), (4, 4, 4, 5), (4, 0, 0, 1), (4, 128, 0, 32), (4, -8, 248, 8), (2, 2, 0, 2), (16, 16, 0, 16)],
)
def test_sectors_are_counted_once_in_a_request(size, stride, offset, sectors):
    store = STORES[size].replace("%r1", f"%a0+{offset}")
    counters = run(ptx(f"mad.wide.s32 %a0, %t, {stride}, %a0; st.global.{store};"), ints(1024), grid=3)
    assert counters == Counters(global_bytes_written=3 * 32 * size, global_sectors_written=3 * sectors)


@pytest.mark.parametrize(
    ("size", "stride", "extra"),
    [(4, 4, 0), (4, 0, 0), (4, 8, 1), (4, 128, 31), (4, 132, 0), (2, 2, 0), (2, 64, 15), (8, 8, 0), (8, 16, 2),
     (8, 128, 30), (16, 16, 0), (16, 32, 4), (16, 128, 28), (16, 144, 0)],
)  # fmt: skip
def test_bank_conflicts_follow_the_phases(size, stride, extra):
    counters = run(ptx(strided(stride, f"st.shared.{STORES[size]}")), None, shared_bytes=8192)
    assert (counters.bank_conflicts, counters.shared_bytes_written) == (extra, 32 * size)


@pytest.mark.parametrize(("stride", "per_phase"), [(16, 0), (64, 3), (128, 7), (144, 0)])
def test_matrices_and_copies_go_eight_rows_at_a_time(stride, per_phase):
    body = """cp.async.cg.shared.global [%r1], [%a0], 16; cp.async.wait_all;
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1];
    stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {%r2}"""
    counters = run(ptx(strided(stride, body)), ints(4), shared_bytes=8192)
    expected = {8: 4 * per_phase, 9: 2 * per_phase, 10: per_phase} if per_phase else {}
    assert {conflict.line: conflict.wavefronts for conflict in counters.conflicts} == expected
    assert (counters.shared_bytes_read, counters.shared_bytes_written) == (256, 640)
    assert (counters.global_bytes_read, counters.global_sectors_read) == (512, 1)


def test_tma_counts_only_what_is_inside_the_tensor():
    x = TensorMap(aligned(np.zeros((6, 32), np.int32))[:, :20], (4, 16))
    counters = run(cuda(through_shared(2, 256)), x, x, np.int32([0, 4, 4, 16]), ints(64), block=1)
    # The kernel also reads four coordinates, and dumps the box.
    assert (counters.global_bytes_read, counters.global_sectors_read) == (4 * 64 + 16, 4 * 3 + 4)
    assert counters.global_bytes_written == 256 + 2 * 16


def test_the_main_loop_is_the_innermost_one_around_an_mma():
    body = """mov.u32 %r2, 0;
    tiles: mov.u32 %r3, 0;
    depth: st.shared.u32 [%r1], 1;
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r4, %r5}, {%r6, %r7}, {%r8}, {%r4, %r5};
    add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 5; @%p0 bra depth;
    st.shared.u32 [%r1], 2;
    add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 2; @%p0 bra tiles"""
    text = ptx(strided(8, body))
    counters = run(text, None, shared_bytes=256)
    inner = Conflict("k", line=10, text="st.shared.u32 [%r1], 1", in_main_loop=True, wavefronts=10)
    outer = Conflict("k", line=13, text="st.shared.u32 [%r1], 2", in_main_loop=False, wavefronts=2)
    assert counters.conflicts == (inner, outer)
    doubled = sum([counters, counters], Counters())
    assert (doubled.main_loop_conflicts, doubled.bank_conflicts, len(doubled.conflicts)) == (20, 24, 2)
    assert doubled.shared_bytes == 2 * 12 * 128
    assert launch(text, "k", grid=1, block=32, args=[None], shared_bytes=256, count=False) == Counters()
