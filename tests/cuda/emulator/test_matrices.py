"""Tensor-core instructions. The layouts here are the PTX manual's formulas, which the runtime does not use as such."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda.emulator.sources import aligned, ptx, replaced, reports, run, without

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f32": np.float32, "s32": np.int32}
DTYPES |= {"s8": np.int8, "u8": np.uint8, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
THREAD = np.arange(128)[:, None]
WARP, G, T = THREAD // 32, THREAD % 32 // 4, THREAD % 4


def matrix(seed, shape, name):
    return np.random.default_rng(seed).integers(0 if name == "u8" else -4, 5, shape).astype(DTYPES[name])


def a_fragments(a):
    per = 4 // a.itemsize
    i = np.arange(a.shape[1] // 2)
    rows, columns = 16 * WARP + G + 8 * (i // per % 2), per * T + i % per + 4 * per * (i // per // 2)
    return a[rows[: 2 * len(a)], columns[: 2 * len(a)]]


def b_fragments(b):
    per, i = 4 // b.itemsize, np.arange(len(b) // 4)
    return b[per * T + i % per + 4 * per * (i // per), G][:32]


def accumulators(c):
    i = np.arange(c.shape[1] // 2)
    return c[(16 * WARP + G + 8 * (i // 2 % 2))[: 2 * len(c)], (8 * (i // 4) + 2 * T + i % 2)[: 2 * len(c)]]


def registers(first, count):
    return "{" + ", ".join(f"%r{first + index}" for index in range(count)) + "}"


def exchange(middle, *fragments, pointers=1):
    """Loads each thread's fragments into %r0 onwards, runs `middle`, and stores those registers back."""
    words = aligned(np.hstack([np.ascontiguousarray(each).view(np.uint32) for each in fragments]))
    count = words.shape[1]
    loads = "".join(f"ld.b32 %r{i}, [%a0+{4 * i}];" for i in range(count))
    stores = "".join(f"st.b32 [%a0+{4 * i}], %r{i};" for i in range(count))
    return ptx(f"mad.wide.u32 %a0, %t, {4 * count}, %a0; {loads}\n{middle}\n{stores}", pointers), words


@pytest.mark.parametrize(
    ("depth", "d", "a", "b"),
    [
        *((depth, "f32", each, each) for depth in (8, 16) for each in ("f16", "bf16")),
        (16, "f16", "f16", "f16"),
        (4, "f32", "tf32", "tf32"),
        (8, "f32", "tf32", "tf32"),
        (16, "s32", "u8", "s8"),
        (32, "s32", "s8", "s8"),
        (32, "f32", "e4m3", "e5m2"),
    ],
)
def test_mma(depth, d, a, b):
    x, y, c = matrix(0, (16, depth), a), matrix(1, (depth, 8), b), matrix(2, (16, 8), d)
    sums, wide = c.itemsize, y.nbytes // 128
    operands = registers(0, sums), registers(sums, 2 * wide), registers(sums + 2 * wide, wide), registers(0, sums)
    instruction = f"mma.sync.aligned.m16n8k{depth}.row.col.{d}.{a}.{b}.{d} {', '.join(operands)};"
    noise = np.float32(1 + 2**-12) if a == "tf32" else x.dtype.type(1)  # in the bits that tf32 drops
    text, words = exchange(instruction, accumulators(c), a_fragments(x * noise), b_fragments(y))
    run(text, words)
    assert_array_equal(words[:, :sums].copy().view(c.dtype), accumulators(x.astype(float) @ y.astype(float) + c))


@pytest.mark.parametrize(("count", "transposed"), list(itertools.product((1, 2, 4), (False, True))))
def test_ldmatrix_and_stmatrix(count, transposed):
    """Row r of matrix j lies at slot 5 * (8j + r) % 32. One kernel fills the slots, and the other dumps them."""
    rows = aligned(np.arange(256).reshape(32, 8), np.uint16)
    matrices = rows[np.arange(8 * count) * 5 % 32].reshape(count, 8, 8)
    fragments = np.hstack(list((matrices.mT if transposed else matrices).reshape(count, 32, 2)))
    slots = "mov.u32 %r20, pool; mul.lo.u32 %r21, %t, 80; and.b32 %r21, %r21, 511; add.u32 %r21, %r21, %r20;"
    slots += "mad.lo.u32 %r20, %t, 16, %r20; mad.wide.u32 %a1, %t, 16, %a1; ld.v2.b64 {%d0, %d1}, [%a1];"
    slots += "st.shared.v2.b64 [%r20], {%d0, %d1}; bar.warp.sync -1;"
    shape = f"sync.aligned.m8n8.x{count}{'.trans' * transposed}.shared.b16"
    text, words = exchange(f"{slots} ldmatrix.{shape} {registers(0, count)}, [%r21];", 0 * fragments, pointers=2)
    run(text, words, rows, shared_bytes=512)
    assert_array_equal(words.view(np.uint16), fragments)
    with reports("race"):
        run(without(text, "bar.warp.sync -1;"), words, rows, shared_bytes=512)

    dump = "bar.warp.sync -1; ld.shared.v2.b64 {%d0, %d1}, [%r20]; st.v2.b64 [%a1], {%d0, %d1};"
    text, words = exchange(f"{slots} stmatrix.{shape} [%r21], {registers(0, count)}; {dump}", fragments, pointers=2)
    run(text, words, found := aligned(0 * rows), shared_bytes=512)
    assert_array_equal(found[np.arange(8 * count) * 5 % 32], matrices.reshape(-1, 8))


def test_movmatrix():
    square = np.arange(64, dtype=np.uint16).reshape(8, 8)
    text, words = exchange("movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;", square.reshape(32, 2))
    run(text, words)
    assert_array_equal(words.view(np.uint16).reshape(8, 8), square.T)


POOL = 32768


def lay_out(pool, start, operand, swizzle, transposed):
    """Writes an operand [m or n][k] into an image of shared memory, and gives its descriptor within the image."""
    (r, k), e = np.indices(operand.shape), operand.itemsize
    if not swizzle:
        leading, stride = 128, 256
        inner = r * e % 16 + r * e // 16 * stride + k % 8 * 16 + k // 8 * leading
        offsets = inner if transposed else r % 8 * 16 + r // 8 * stride + k * e % 16 + k * e // 16 * leading
    else:
        leading, stride = (16 * swizzle if transposed else 16), 8 * swizzle
        inner = r * e % swizzle + r * e // swizzle * leading + k % 8 * swizzle + k // 8 * stride
        start += 0 if transposed else swizzle - 32  # the last step along k of a wider tile
        offsets = inner if transposed else r % 8 * swizzle + r // 8 * stride + k * e
    places = start + offsets
    pool.view(operand.dtype)[(places ^ (places >> 7 & max(swizzle // 16 - 1, 0)) << 4) // e] = operand
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | {0: 0, 128: 1, 64: 2, 32: 3}[swizzle] << 62


def wgmma(n=16, d="f32", a="bf16", swizzle=128, transposes=(0, 0), in_registers=False, keep=1, scale=1):
    """The PTX, its arguments, and the accumulators that it should leave."""
    depth = 32 // np.dtype(DTYPES[a]).itemsize
    x, y, c = matrix(3, (64, depth), a), matrix(4, (depth, n), a), matrix(5, (64, n), d)
    pool, sums = aligned(np.zeros(POOL + 8192, np.uint8)), c.nbytes // 512
    descriptors = lay_out(pool, POOL, x, swizzle, transposes[0]), lay_out(pool, 0, y.T, swizzle, transposes[1])
    flags = [keep, *([scale, 1] if d != "s32" else []), *(transposes[in_registers:] if depth == 16 else [])]
    left = registers(sums, 4) if in_registers else "%d4"
    middle = f"""mov.u32 %r150, pool; mad.lo.u32 %r151, %t, 16, %r150; mad.wide.u32 %a1, %t, 16, %a1;
    fill: ld.v2.b64 {{%d0, %d1}}, [%a1]; st.shared.v2.b64 [%r151], {{%d0, %d1}}; add.u64 %a1, %a1, 2048;
    add.u32 %r151, %r151, 2048; sub.u32 %r152, %r151, %r150; setp.lt.u32 %p0, %r152, {len(pool)}; @%p0 bra fill;
    fence.proxy.async; bar.sync 0;
    cvt.u64.u32 %d3, %r150; shr.u64 %d3, %d3, 4; add.u64 %d4, %d3, {descriptors[0]}; add.u64 %d5, %d3, {descriptors[1]};
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n{n}k{depth}.{d}.{a}.{a} {registers(0, sums)}, {left}, %d5, {str(flags)[1:-1]};
    wgmma.commit_group.sync.aligned; /* in flight */ wgmma.wait_group.sync.aligned 0; /* done */"""
    text, words = exchange(middle, accumulators(c), a_fragments(x), pointers=2)
    return text, (words, pool), accumulators(scale * x.astype(float) @ y.astype(float) + keep * c).astype(c.dtype)


def check_wgmma(text, args, expected):
    run(text, *args, block=128, shared_bytes=args[1].nbytes)
    assert_array_equal(args[0][:, :-4].copy().view(expected.dtype), expected)


@pytest.mark.parametrize("transposes", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_wgmma_layouts(swizzle, transposes):
    check_wgmma(*wgmma(128, swizzle=swizzle, transposes=transposes))


def test_wgmma_at_every_width():
    for n in range(8, 257, 8):
        check_wgmma(*wgmma(n, in_registers=n % 16 == 0, transposes=(0, n // 16 % 2)))


@pytest.mark.parametrize("in_registers", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"a": "f16", "d": "f16"}, {"a": "tf32"}, {"a": "e4m3"}, {"a": "s8", "d": "s32"}, {"keep": 0}, {"scale": -1}],
    ids=str,
)
def test_wgmma_types_and_scales(options, in_registers):
    check_wgmma(*wgmma(in_registers=in_registers, **options))


def test_a_move_in_flight_is_allowed_but_its_copy_is_not_ready():
    text, args, expected = wgmma()
    moved = text.replace("/* in flight */", "mov.b32 %r100, %r0; /* moved */")
    check_wgmma(moved.replace("/* done */", "mov.b32 %r0, %r100;"), args, expected)
    with reports("use-before-wait"):
        check_wgmma(moved.replace("/* moved */", "add.f32 %r101, %r100, %r100;"), args, expected)


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [
        ("wgmma.wait_group.sync.aligned 0;", "", "use-before-wait"),
        ("wait_group.sync.aligned 0", "wait_group.sync.aligned 1", "use-before-wait"),
        ("wgmma.commit_group.sync.aligned;", "", "use-before-wait"),
        ("/* in flight */", "add.u32 %r8, %t, 1;", "use-before-wait"),  # a register of A
        ("/* in flight */", "st.shared.u32 [pool+96], 1;", "race"),
        ("wgmma.fence.sync.aligned;", "", "missing-fence"),
        ("fence.proxy.async;", "", "missing-fence"),
        ("bar.sync 0;", "", "race"),
        ("shr.u64 %d3, %d3, 4;", "mov.u64 %d3, 8192;", "out-of-bounds"),
        ("cvt.u64.u32 %d3, %r150;", "cvt.u64.u32 %d3, %r151;", "divergence"),
        ("bar.sync 0;", "bar.sync 0; setp.ge.u32 %p0, %t, 96; @%p0 exit;", "deadlock"),
    ],
)
def test_faulty_wgmmas(right, wrong, kind):
    text, args, expected = wgmma(in_registers=True)
    with reports(kind):
        check_wgmma(replaced(text, right, wrong), args, expected)
