"""Triton's kernels must give the right answers from the emulator, with every check on."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.triton import launches, workloads
from tilefoundry_cuda.emulator import EmulationError


class Path(NamedTuple):
    capability: int
    tma: bool
    families: tuple[str, ...]  # of the instructions that a product on it must use


BF16 = ml_dtypes.bfloat16
PATHS = {
    "sm_80": Path(80, False, ("cp.async.cg", "cp.async.wait_group", "ldmatrix", "mma.sync")),
    "sm_90": Path(90, False, ("cp.async.cg", "wgmma.mma_async", "fence.proxy.async")),
    "tma": Path(90, True, ("mbarrier::complete_tx", "mbarrier.try_wait", "wgmma.mma_async", "bulk_group", "stmatrix")),
}
SMALL = {"tile": (64, 64, 32), "warps": 4}


def filled(values, dtype):
    array = launches.zeros(values.shape, dtype)
    array[...] = values
    return array


def normal(seed, shape, dtype):
    return filled(np.random.default_rng(seed).standard_normal(shape), dtype)


def product(path, dtype=BF16, result=np.float32, transposed=(False, False), sizes=(144, 80, 208), **configuration):
    """A launch on small integers, whose product is exact in any order of summation; its output; and that product."""
    capability, tma, _ = PATHS[path]
    m, n, k = sizes
    a, b = (np.random.default_rng(seed).integers(-4, 5, shape) for seed, shape in enumerate([(m, k), (k, n)]))
    x, y = (filled(v.T, dtype).T if flip else filled(v, dtype) for v, flip in zip((a, b), transposed, strict=True))
    c = filled(np.full((m, n), 99), result)
    return launches.matmul(x, y, c, capability, tma=tma, **configuration), c, (a @ b).astype(result)


def assert_uses(launch, *families):
    ptx = launch.compile().asm["ptx"]
    assert [family for family in families if family not in ptx] == []


@pytest.mark.parametrize("transposed", [(False, False), (True, True)], ids=["rows", "columns"])
@pytest.mark.parametrize("path", PATHS)
def test_a_full_sized_tile_of_bf16_matmul(path, transposed):
    launch, c, expected = product(path, result=BF16, transposed=transposed, sizes=(208, 272, 336))
    assert_uses(launch, *PATHS[path].families)
    counters = launch.emulate()
    assert_array_equal(c, expected)
    assert counters.main_loop_conflicts == 0
    assert counters.global_bytes_read == 2 * (2 * 208 + 2 * 272) * 336  # each operand is read by two tiles
    assert counters.global_bytes_written == c.nbytes
    assert counters.global_sectors * 32 == counters.global_bytes


@pytest.mark.parametrize(
    ("path", "dtype", "transposed", "tile", "family"),
    [
        ("sm_80", np.float16, (False, True), (64, 64, 32), "m16n8k16.row.col.f32.f16"),
        ("sm_80", np.float32, (False, False), (64, 64, 32), "m16n8k8.row.col.f32.tf32"),
        ("sm_80", np.int8, (False, True), (64, 64, 64), "m16n8k32.row.col.satfinite.s32.s8"),
        ("sm_90", np.float16, (True, False), (64, 32, 16), "m64n32k16.f32.f16"),
        ("sm_90", np.float32, (False, True), (64, 64, 32), "m64n64k8.f32.tf32"),
        ("sm_90", np.int8, (False, True), (64, 64, 64), "m64n64k32.s32.s8"),
        ("sm_90", ml_dtypes.float8_e4m3fn, (False, True), (64, 64, 64), "m64n64k32.f32.e4m3"),
        ("tma", np.float16, (False, True), (64, 16, 16), "m64n16k16.f32.f16"),  # these two have the narrower swizzles
        ("tma", np.float16, (True, False), (64, 32, 32), "m64n32k16.f32.f16"),
    ],
)
def test_other_types_and_tiles(path, dtype, transposed, tile, family):
    result = np.int32 if dtype is np.int8 else np.float32
    launch, c, expected = product(path, dtype, result, transposed, tile=tile, warps=4)
    assert_uses(launch, family)
    launch.emulate()
    assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("path", "statement", "kind"),
    [
        ("sm_80", r"cp\.async\.wait_group", "use-before-wait"),
        ("sm_80", r"bar\.sync", "race"),
        ("sm_90", r"wgmma\.wait_group\S* 1", "race"),
        ("sm_90", r"wgmma\.wait_group\S* 0", "use-before-wait"),
        ("sm_90", r"wgmma\.fence", "missing-fence"),
        ("sm_90", r"fence\.proxy\.async", "missing-fence"),
        ("tma", r"mbarrier\.try_wait[^;]*;\s*@!complete bra", "use-before-wait"),
        ("tma", r"@%p\d+ mbarrier\.arrive", "deadlock"),
        ("tma", r"wgmma\.wait_group\S* 1", "race"),
        ("tma", r"fence\.proxy\.async", "missing-fence"),
        ("tma", r"cp\.async\.bulk\.wait_group", "use-before-wait"),
    ],
)
def test_a_matmul_fails_without(path, statement, kind):
    launch, _, _ = product(path, **SMALL)
    with pytest.raises(EmulationError) as caught:
        launch.emulate(lambda ptx: re.sub(statement + "[^;]*;", "", ptx))
    assert caught.value.kind == kind


@pytest.mark.parametrize(("size", "causal"), [(64, True), (128, False)])
@pytest.mark.parametrize("path", PATHS)
def test_attention(path, size, causal):
    capability, tma, families = PATHS[path]
    length = 300
    q, k, v, o = (normal(seed, (heads, length, size), BF16) for seed, heads in enumerate((4, 2, 2, 4)))
    launch = launches.attention(q, k, v, o, capability, causal=causal, tma=tma)
    assert_uses(launch, *families, "ex2.approx", "shfl.sync")
    launch.emulate()
    keys, values = (x.astype(float).repeat(2, axis=0) for x in (k, v))
    weights = np.exp(q.astype(float) @ keys.mT / size**0.5) * (np.tri(length) if causal else 1)
    assert_allclose(o.astype(float), weights / weights.sum(-1, keepdims=True) @ values, rtol=2**-7, atol=2**-7)


ROWS = pytest.mark.parametrize(
    ("capability", "dtype", "width", "tolerance"),
    [(80, np.float32, 1001, 1e-5), (90, np.float16, 2000, 2**-10), (90, BF16, 48, 2**-7), (100, np.float32, 512, 1e-5)],
)


@ROWS
def test_softmax(capability, dtype, width, tolerance):
    x, y = (normal(seed, (5, width), dtype) for seed in range(2))
    launch = launches.softmax(x, y, capability)
    assert_uses(launch, "shfl.sync", "ex2.approx", "st.shared")
    launch.emulate()
    weights = np.exp(x.astype(float))
    assert_allclose(y.astype(float), weights / weights.sum(1, keepdims=True), rtol=tolerance, atol=1e-7)


@ROWS
def test_layer_norm(capability, dtype, width, tolerance):
    x, gain, bias, y = (
        normal(seed, shape, dtype) for seed, shape in enumerate([(5, width), (width,), (width,), (5, width)])
    )
    launch = launches.layer_norm(x, gain, bias, y, capability)
    assert_uses(launch, "shfl.sync", "rsqrt.approx", "st.shared")
    launch.emulate()
    x, gain, bias = (each.astype(float) for each in (x, gain, bias))
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain + bias
    assert_allclose(y.astype(float), expected, rtol=tolerance, atol=tolerance)


def test_the_workloads_read_each_operand_once_for_each_tile():
    gemm = workloads.gemm(256, 512, 128, 90, tma=True)
    attention = workloads.attention(4, 256, 128, 90, kv_heads=2, tma=True)
    assert gemm.emulate().global_bytes_read == 2 * 2 * (256 + 512) * 128
    assert attention.emulate().global_bytes_read == 5 * 4 * 256 * 128 * 2
