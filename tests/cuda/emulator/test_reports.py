"""What is undefined on a GPU is an error here. Most tests also run the correct kernel that the faulty one came from."""

import _thread
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda.emulator.sources import aligned, cuda, ints, ptx, reports, run, without

GUARDED = """KERNEL(const int *x, int *y, int n) {
  int i = blockIdx.x * 64 + tid;
  if (i < n) y[i] = x[i];
}"""


def test_a_report_names_the_kernel_block_thread_and_lines():
    x, y = aligned(np.arange(100), np.int32), ints(100)
    run(cuda(GUARDED), x, y, 100, grid=2, block=64)
    assert_array_equal(y, x)
    text = cuda(without(GUARDED, "if (i < n)"))
    where = r"kernel k, block \(1, 0, 0\), thread \(36, 0, 0\)"
    with reports("out-of-bounds", f"{where}.*offset 400 of argument 0") as caught:
        run(text, x, y, 100, grid=2, block=64)
    line = " ".join(text.splitlines()[caught.value.line - 1].split()).rstrip(";")
    assert line.startswith("ld.global")
    assert f"PTX line {caught.value.line}: {line}\n" in str(caught.value)
    assert "test.cu:3" in str(caught.value)


@pytest.mark.parametrize(
    ("body", "kind", "match"),
    [
        ("ld.global.u32 %r0, [%a0+-4];", "out-of-bounds", "offset -4"),
        ("st.global.v4.u32 [%a0+16], {0, 0, 0, 0};", "out-of-bounds", "write of 16 bytes"),
        ("mov.u64 %d0, 0; ld.u8 %r0, [%d0];", "out-of-bounds", "in no array"),
        ("cvta.shared.u64 %d0, pool; ld.global.u32 %r0, [%d0];", "out-of-bounds", "in no array"),
        ("st.shared.u32 [pool+64], 0;", "out-of-bounds", "shared memory, which has 64"),
        ("st.shared.u32 [pool+-4], 0;", "out-of-bounds", "offset -4 of shared"),
        (".local .align 4 .b8 own[8]; st.local.u32 [own+8], 0;", "out-of-bounds", "local"),
        ("ld.param.u32 %r0, [p0+8];", "out-of-bounds", "param"),
        ("ld.global.v2.u32 {%r0, %r1}, [%a0+4];", "misaligned", "global .* multiple of 8"),
        ("st.shared.u16 [pool+1], 0;", "misaligned", "shared"),
        (".local .align 4 .b8 own[8]; ld.local.u32 %r0, [own+2];", "misaligned", "local"),
        ("ld.param.u32 %r0, [p0+2];", "misaligned", "param"),
        ("atom.global.add.u32 %r0, [%a0+24], 1;", "out-of-bounds", "write"),
        ("st.shared.u16 [pool], 0; ld.shared.u32 %r0, [pool];", "unwritten", "byte 2"),
        ("trap;", "trap", "trapped"),
        ("bar.sync 1, 64;", "deadlock", "waiting"),
        ("mov.u32 %r0, 16; bar.sync %r0;", "barrier", "no barrier 16"),
        ("mov.u32 %r0, 48; bar.sync 1, %r0;", "barrier", "multiple of 32"),
        ("shfl.sync.idx.b32 %r0, %t, 0, 31, 2;", "divergence", "member mask"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [pool];", "divergence", "all 32 lanes"),
        ("frobnicate.b32 %r0, %r1;", "unknown-instruction", "frobnicate"),
        ("ret; add.wobbly.s32 %r0, %r1, %r2;", "unknown-instruction", r"\.wobbly"),
        ("ld.global.mmio.u32 %r0, [%a0];", "unknown-instruction", r"\.mmio"),
        ("barrier.cluster.arrive;", "unknown-instruction", r"\.cluster"),
        ("tcgen05.fence::before_thread_sync;", "unknown-instruction", "tcgen05"),
        ("mov.u32 %r0, %pm0;", "unknown-instruction", "%pm0"),
        ("call elsewhere;", "unknown-instruction", "elsewhere"),
        ("add.s32 %r0, %r1;", "invalid-ptx", "number of operands"),
        ("st.global.u32 [%a0];", "invalid-ptx", "operands"),
        ("add.s64 %r0, %r1, %r2;", "invalid-ptx", "size"),
        ("mov.u32 %r160, 0;", "invalid-ptx", "%r160"),
        ("bra nowhere;", "invalid-ptx", "nowhere"),
        ("ret", "invalid-ptx", "cannot parse"),
    ],
)
def test_one_faulty_line(body, kind, match):
    with reports(kind, match) as caught:
        run(ptx(body), ints(6), block=1, shared_bytes=64)
    assert caught.value.line == 8


def test_a_failed_assertion_traps():
    text = cuda("KERNEL(int n) { assert(tid < n); }")
    run(text, 32)
    with reports("trap", r"thread \(20, 0, 0\)"):
        run(text, 20)


def test_only_an_arrays_own_bytes_are_legal():
    text = ptx("ld.global.u64 %d0, [%a1]; add.u64 %d0, %d0, %a0; st.global.u32 [%d0], 1;", 2)
    buffer = ints(240).reshape(4, 6, 10)
    for view in (
        buffer[1:3, ::2, 2:5],
        buffer[::-1, 1, ::3],
        buffer[:, :, :4].transpose(2, 0, 1),
        buffer[2:2],
        buffer[1],
    ):
        buffer[...] = 0
        view[...] = 1
        for index in range(0, 240, 7):
            offset = np.array([buffer.ctypes.data + 4 * index - view.ctypes.data])
            if buffer.flat[index]:
                run(text, view, offset)
            else:
                with reports("out-of-bounds"):
                    run(text, view, offset)


def test_read_only_memory_is_not_written():
    x, y = ints(8), ints(8)
    frozen = y.view()
    frozen.flags.writeable = False
    with reports("read-only", "argument 1"):
        run(cuda(GUARDED), x, frozen, 8)
    run(cuda(GUARDED), frozen, y, 8)  # another argument lets the same bytes be written


@pytest.fixture
def interruptible():
    """A background job inherits an ignored SIGINT, and Python then raises no KeyboardInterrupt."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_stops_an_endless_loop(monkeypatch, interruptible):
    monkeypatch.setenv("TILEFOUNDRY_NUM_THREADS", "3")
    text, out = ptx("again: add.u32 %r0, %r0, 1; st.u32 [%a0], 0; bra again;"), ints(1)
    before = threading.active_count()

    def interrupt():
        while out[0] or threading.active_count() < before + 3:
            pass
        _thread.interrupt_main()

    (watcher := threading.Thread(target=interrupt, daemon=True)).start()
    with pytest.raises(KeyboardInterrupt):
        run(text, out, grid=5)
    watcher.join()
    assert threading.active_count() == before


@pytest.mark.parametrize("threads", ["1", "4"])
def test_host_threads_change_neither_results_nor_reports(monkeypatch, threads):
    monkeypatch.setenv("TILEFOUNDRY_NUM_THREADS", threads)
    x, y = aligned(np.arange(2**20), np.int32), ints(2**20)
    assert run(cuda(GUARDED), x, y, 2**20, grid=2**14, block=64).global_sectors_read == 2**17
    assert_array_equal(y, x)
    with reports("out-of-bounds", r"block \(14062, 0, 0\), thread \(32, 0, 0\)"):
        run(cuda(GUARDED), x, y[:900_000], 2**20, grid=2**14, block=64)
