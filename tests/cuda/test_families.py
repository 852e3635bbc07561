"""Each tuned family, on shapes that reach each of its paths. Small chips make large tiles pay at small sizes."""

import math

import numpy as np
import pytest

import tilefoundry
from tests.cuda.machines import DEVICES, architectures, families, with_sms
from tests.cuda.random_products import check_random_product, flipped
from tests.support.programs import check, compiled, program, random_array
from tilefoundry import CompilerOptions, DimVar, TileFoundryError
from tilefoundry.dsl import tf
from tilefoundry.planning import Refusal
from tilefoundry.target import CudaTarget
from tilefoundry_cuda.kernels.gemm.mma import MmaGemm

M, N = DimVar("m", 0, 2000), DimVar("n", 0, 2000)


def pytest_generate_tests(metafunc):
    """`any_gpu` is the target of a family that uses no tensor cores, and so is the same on every architecture."""
    if "any_gpu" in metafunc.fixturenames:
        names = architectures(metafunc.config, differ=False)
        metafunc.parametrize("any_gpu", [CudaTarget(DEVICES[name]) for name in names], ids=names)


def tensor_family(target):
    return "warpgroup_gemm" if target.capability == 90 else "mma_gemm"


def check_on(family, target, body, *specs, **options):
    found = families(program(body, *specs), target)
    assert family in found, found
    return check(target, body, *specs, **options)


@pytest.mark.parametrize("order", ["nn", "nt", "tn", "tt"])
def test_the_largest_tiles_take_either_order_and_ragged_edges(target, order):
    left, right = (letter == "t" for letter in order)
    m, n, k = 248, 504, 328
    specs = ((k, m) if left else (m, k), "bf16"), ((n, k) if right else (k, n), "bf16")
    target = with_sms(target, 1)
    kernel = check_on(tensor_family(target), target, lambda a, b: flipped(a, left) @ flipped(b, right), *specs)
    assert ("m64n256k16" if target.capability == 90 else "mma.sync") in kernel.source


def test_tiles_are_visited_in_bands_and_the_ring_runs_on_into_the_next_tile(target):
    target = with_sms(target, 3)
    specs = ((M, 136), "f16"), ((136, 72), "f16"), ((72,), "f16"), ((M, 72), "f16")
    sizes = tuple({M: m} for m in (1, 5, 100, 1300))
    check_on(tensor_family(target), target, lambda a, b, c, d: tf.gelu(a @ b + c) + d, *specs, sizes=sizes)


def test_siblings_and_gated_products_share_a_kernel(target):
    def body(x, q, k, gate, up):
        return x @ q, tf.matmul(x, flipped(k), "f32"), tf.silu(x @ gate) * (x @ up)

    specs = [(shape, "bf16") for shape in ((2, 120, 448), (448, 248), (120, 448), (448, 120), (448, 120))]
    target = with_sms(target, 1)
    assert len(check_on(tensor_family(target), target, body, *specs).kernels) <= 2


def test_a_ring_may_be_deeper_than_its_loop(target):
    specs, sizes = [((120, 64 * N), "bf16"), ((64 * N, 256), "bf16")], [{N: 1}]
    check_on(tensor_family(target), with_sms(target, 1), tf.matmul, *specs, sizes=sizes)


def test_heads_too_large_for_registers_go_to_the_general_family(any_gpu):
    check_on("general", any_gpu, tf.attention, *[((1, 1, 9, 300), "bf16")] * 3)


def test_batches_may_broadcast_and_the_depth_may_be_empty(target):
    specs = ((3, 2, 120, 8 * N), "bf16"), ((2, 8 * N, 120), "bf16")
    target = with_sms(target, 2)
    check_on(tensor_family(target), target, tf.matmul, *specs, sizes=({N: 0}, {N: 1}, {N: 43}))


@pytest.mark.parametrize("depth, columns", [(36, 132), (34, 130), (35, 131)])
def test_what_tma_cannot_take_goes_to_mma_sync(target, depth, columns):
    check_on("mma_gemm", target, tf.matmul, ((140, depth), "bf16"), ((depth, columns), "bf16"))


def test_a_computed_left_operand_is_stored_once_and_a_dequantised_right_one_never(target):
    target = with_sms(target, 1)
    specs = (256, 200), ((200, 1024), "bf16")
    stored = check_on(tensor_family(target), target, lambda x, w: tf.cast(x, "bf16") @ w, *specs)
    assert [record.launches for record in stored.kernels] == [2]
    specs = ((70, 96), "bf16"), ((96, 64), "i8"), ((64,), "bf16")
    assert len(check_on("mma_gemm", target, lambda x, w, s: x @ (tf.cast(w, "bf16") * s), *specs).kernels) == 1


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_a_deep_product_of_few_tiles_is_split(target, dtype):
    kernel = check(target, lambda a, b: tf.relu(a @ flipped(b)), ((40, 6144), dtype), ((24, 6144), dtype))
    assert kernel.kernels[0].launches == 2


def test_an_experts_weights_are_copied_asynchronously_and_its_index_is_checked(target):
    def body(x, w, chosen):
        return x @ tf.gather(w, chosen, 0)

    x, w = random_array((2, 40, 512), "bf16"), random_array((3, 512, 48), "bf16")
    kernel = check_on("mma_gemm", target, body, x, w, np.array([2, -3], "i4"))
    assert kernel.source.count("tf_copy_async<16>") == 4
    with pytest.raises(TileFoundryError, match="3 is out of range"):
        kernel(x, w, np.array([0, 3], "i4"))


@pytest.mark.parametrize("dtype, order", [("f32", "nn"), ("f32", "tt"), ("f64", "nt"), ("i32", "tn"), ("i8", "nn")])
def test_products_without_tensor_cores(any_gpu, dtype, order):
    left, right = (letter == "t" for letter in order)
    specs = ((68, 252) if left else (252, 68), dtype), ((124, 68) if right else (68, 124), dtype)
    check_on("fma_gemm", with_sms(any_gpu, 1), lambda a, b: flipped(a, left) @ flipped(b, right), *specs)


@pytest.mark.parametrize("flip", [False, True])
def test_f32_is_multiplied_as_tf32_only_when_asked(target, flip):
    a, b = random_array((132, 100)), random_array((100, 100), seed=1)
    args = (a.T, b.T) if flip else (a, b)
    function = program(lambda a, b: flipped(a, flip) @ flipped(b, flip), *args)
    exact, rough = (compiled(function, target, options=CompilerOptions(tf32=tf32))(*args) for tf32 in (False, True))
    assert np.abs(exact - a @ b).max() < 1e-4 and 1e-3 < np.abs(rough - a @ b).max() < 0.1


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_few_rows_read_the_right_operand_in_vectors(monkeypatch, any_gpu, dtype, flip):
    def body(x, gate, up):
        return tf.silu(x @ flipped(gate, flip)) * (x @ flipped(up, flip))

    large = ((11008, 4096) if flip else (4096, 11008), dtype)
    assert families(program(body, ((1, 4096), dtype), large, large), any_gpu) == {"few_rows_gemm"}
    monkeypatch.setattr(MmaGemm, "propose", lambda *_: Refusal("at this size, latency makes it as good"))
    weight = ((200, 1048) if flip else (1048, 200), dtype)
    tolerance = 0.05 if dtype == "bf16" else 1e-3
    kernel = check_on("few_rows_gemm", any_gpu, body, ((1, 1048), dtype), weight, weight, tolerance=tolerance)
    assert "tf_move<16>" in kernel.source


def attention_family(target):
    return "warpgroup_attention" if target.capability == 90 else "flash_attention"


@pytest.mark.parametrize("size, dtype", [(64, "f16"), (128, "bf16"), (96, "bf16"), (256, "bf16")])
def test_causal_attention_with_grouped_heads(target, size, dtype):
    specs = ((1, 4, M, size), dtype), *[((1, 2, N, size), dtype)] * 2
    sizes = tuple({M: m, N: n} for m, n in ((150, 300), (70, 70), (130, 20), (9, 0)))
    target = with_sms(target, 2)
    check_on(attention_family(target), target, lambda *each: tf.attention(*each, causal=True), *specs, sizes=sizes)


def test_attention_with_a_mask_and_transposed_keys_and_values(target):
    def body(q, k, v, mask):
        return tf.attention(q, flipped(k), flipped(v), mask) + 1

    mask = random_array((250, 376), "bool") & (np.arange(250) != 7)[:, None]
    specs = ((1, 2, 250, 96), "bf16"), ((1, 2, 96, 376), "bf16"), ((1, 2, 80, 376), "bf16")
    target = with_sms(target, 1)
    check_on(attention_family(target), target, body, *specs, mask)


def test_huge_scores_do_not_overflow(target):
    q = (random_array((1, 1, 40, 32)) * 1e6).astype(random_array(1, "bf16").dtype)
    check(target, tf.attention, q, q, random_array((1, 1, 40, 32), "bf16"))


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_decode_splits_its_keys(target, dtype):
    specs = ((2, 6, 1, 64), dtype), *[((2, 2, N, 64), dtype)] * 2
    kernel = check(target, tf.attention, *specs, sizes=({N: 0}, {N: 3}, {N: 1100}))
    assert kernel.kernels[0].launches == 2


def test_spelled_out_attention_keeps_its_nans_when_split(target):
    def body(q, k, v, mask):
        return tf.softmax(tf.where(mask, q @ flipped(k), -math.inf), -1) @ v

    mask = np.broadcast_to(np.array([[True], [False]]), (2, 1024)).copy()
    assert check(target, body, ((2, 16), "f16"), *[((1024, 16), "f16")] * 2, mask).kernels[0].launches == 2


@pytest.mark.parametrize("columns", [8, 520, 4096, 40_000])
def test_rows_of_every_length(any_gpu, columns):
    def body(x, y, w):
        return x + y, tf.layer_norm(x + y, w, w), tf.softmax(x, -1)

    kernel = check_on("team_row", with_sms(any_gpu, 1), body, *[((5, columns), "bf16")] * 2, ((columns,), "bf16"))
    assert "tf_move<16>" in kernel.source


def test_a_row_may_be_read_back_in_another_order(any_gpu):
    def body(x):
        scaled = x / tf.reduce(x, -1, kind="abs_max")
        return scaled, scaled[:, ::-1] - tf.reduce(scaled * scaled[:, ::-1], -1)

    check_on("team_row", any_gpu, body, (9, 200))


def test_long_reductions_are_split_along_either_axis(any_gpu):
    kernel = check(
        any_gpu, lambda x: [tf.reduce(x, axes, kind="sum") for axes in (0, (0, 1))], (5000, 40), tolerance=1e-3
    )
    assert [record.launches for record in kernel.kernels] == [2, 2]


@pytest.mark.parametrize("dtype", ["f32", "bf16", "u8", "i64"])
def test_transposes_go_through_shared_memory(any_gpu, dtype):
    specs = ((2, 8 * M, 80), dtype), ((2, 80, 8 * M), dtype)
    check_on("transposing_map", any_gpu, lambda x, y: tf.max(flipped(x), y), *specs, sizes=({M: 1}, {M: 17}))


def test_misaligned_operands_of_a_large_product_are_copied_first(target):
    kernel = check_on(tensor_family(target), with_sms(target, 1), tf.matmul, ((250, 333), "f16"), ((333, 501), "f16"))
    assert kernel.kernels[0].launches == 3


@pytest.mark.parametrize("shape, axis", [((3, 20_004), 1), ((5000, 6), 0), ((40_001,), 0)])
def test_long_running_sums_are_cut_into_parts(any_gpu, shape, axis):
    assert check_on("team_scan", any_gpu, lambda x: tf.cumsum(x, axis), (shape, "i32")).kernels[0].launches == 2


def test_indexed_sums_are_made_in_order(any_gpu):
    x, updates = random_array((50, 264)), random_array((3, 70, 264)) * 10.0 ** random_array((3, 70, 1), "i8")
    indices, updates = random_array((3, 70), "i32"), updates.astype("f4")
    function = program(lambda *each: tf.index_add(*each, 0), x, indices, updates)
    assert "owned_scatter" in families(function, any_gpu)
    kernel = compiled(function, any_gpu)
    expected = x.copy()
    np.add.at(expected, indices, updates)
    np.testing.assert_array_equal(kernel(x, indices, updates), expected)
    with pytest.raises(TileFoundryError, match="is out of range"):
        kernel(x, indices + 45, updates)


def test_the_top_of_a_long_row_with_many_equals(any_gpu):
    check(any_gpu, lambda x: (tf.topk(x, 70), tf.topk(x, 3, -1, False)), ((2, 5000), "i32"))


def test_slices_that_start_off_a_vector_are_read_rightly(any_gpu):
    check(any_gpu, lambda x: [x[start : start + 1000] + 1 for start in (0, 1, 2, 4, 8, 9)], ((1024,), "bf16"))


def test_offsets_are_64_bit_only_where_they_must_be(target):
    def source(rows):
        return tilefoundry.lower(program(lambda x: x[:, :8] + 1, (rows, 1 << 16)), target=target).source

    assert "(int64_t)" in source(1 << 16) and "(int64_t)" not in source(1 << 14)


def test_random_products_and_attention(target, request):
    for seed in range(request.config.getoption("--programs") // 2 or 6):
        check_random_product(target, seed)
