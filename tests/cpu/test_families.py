"""The tuned families that only some programs, or some ISAs, get."""

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import check, inputs_for, program
from tilefoundry import DimVar
from tilefoundry.dsl import tf
from tilefoundry.ir.core.module import as_module
from tilefoundry.runtime import DictResource, package_of

N, M = DimVar("n", 1, 200), DimVar("m", 0, 400)
ROWS = [{N: each} for each in (1, 2, 7, 131)]


def regions(target, body, *specs, weights=()):
    function, arrays = program(body, *specs, weights=weights), inputs_for(specs, {N: 1, M: 1})
    bound = DictResource({f"p{at}": arrays[at] for at in weights})
    return tilefoundry.lower(as_module(function).load(bound), target=target).regions


def quantized_at_load(x, w):
    values, scales = tf.quant(w, group=32, target_dtype="i8")
    scales = tf.repeat_interleave(tf.cast(tf.cast(scales, "f16"), "f32"), 32, axis=1)
    return x @ tf.transpose(tf.cast(values, "f32") * scales, (1, 0))


def gated_with_zero_points(x, gate, up, zeros, scales):
    gate, up = ((tf.cast(each, "f32") - tf.repeat_interleave(zeros, 7, axis=0)) * scales for each in (gate, up))
    return tf.silu(x @ gate / 100) * (x @ up)


QUANTIZED = {
    "at load": (quantized_at_load, (N, 96), (150, 96)),
    "zero points": (gated_with_zero_points, (N, 21), ((21, 70), "u8"), ((21, 70), "u8"), (3, 70), (70,)),
    "fp8": (lambda x, w: tf.cast(x, "f32") @ tf.cast(w, "f32"), ((N, 700), "bf16"), ((700, 205), "fp8e4m3")),
}


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantised_weights_are_widened_inside_the_product(target, name):
    body, *specs = QUANTIZED[name]
    weights = range(1, len(specs))
    kernel = check(target, body, *specs, sizes=ROWS, weights=weights, tolerance=1e-4)
    plans = [line for line in regions(target, body, *specs, weights=weights).splitlines() if "plan for" in line]
    assert [each.kind for each in kernel.kernels] == ["contraction"]
    assert plans and all("dequantizing_gemm" in each for each in plans)


def test_only_the_narrow_form_of_a_quantised_weight_is_kept():
    function = program(quantized_at_load, (N, 96), (128, 96), weights=[1])
    kernel = tilefoundry.compile(function).load(DictResource({"p1": np.ones((128, 96), "f4")}))
    (entry,) = package_of(kernel).entry.builds[0].versions[0].entries
    kept = [(each.dtype.name, each.size) for each in entry.constants[: entry.host.constants]]
    assert sorted(kept) == [("f16", 128 * 3), ("i8", 128 * 96)]


def test_a_row_fetches_ahead_only_while_memory_would_idle():
    def fetches(body, shape):
        return tilefoundry.lower(program(body, shape), target="cpu").source.count("__builtin_prefetch")

    assert fetches(lambda x: tf.softmax(x, -1), (64, 1024)) == 1
    assert fetches(lambda x: tf.softmax(x, -1), (1, 1024)) == 0
    assert fetches(lambda x: x - tf.reduce(x, 1, True, "max"), (64, 1024)) == 1
    assert fetches(lambda x: x - 1, (64, 1024)) == 0


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_transposed_left_operand_of_many_columns_is_turned_once(target, dtype):
    def product(a, b, bias):
        return tf.transpose(a, (0, 2, 1)) @ b + bias

    specs = ((2, 75, N), dtype), ((2, 75, 333), dtype), ((333,), dtype)
    kernel = check(target, product, *specs, sizes=ROWS)
    assert "turned" in kernel.source


def test_the_columns_of_a_wide_matrix_are_summed_in_fewer_parts():
    assert "parts=16" in regions("cpu", lambda x: tf.reduce(x, 0, False, "sum"), (1000, 1100))
    check("cpu", lambda x: tf.reduce(x, 0, False, "sum"), (1000, 1100))


def test_bf16_results_keep_their_subnormals_in_either_vector_of_two(target):
    x = np.ones((3, 100), np.float32)
    x[0, 1], x[1, 17], x[2, 99] = 1e-39, -3e-40, 5e-39
    doubled = tilefoundry.compile(program(lambda x: tf.cast(x * 2, "bf16"), (3, 100)), target=target)(x)
    np.testing.assert_array_equal(doubled.view(np.uint16), (x * 2).astype(doubled.dtype).view(np.uint16))


def test_bf16_attention_uses_the_dot_product_where_there_is_one(target):
    def attend(q, k, v):
        return tf.attention(q, k, v, causal=True)

    specs = ((1, 4, N, 64), "bf16"), ((1, 2, M, 64), "bf16"), ((1, 2, M, 40), "bf16")
    # An odd count of keys ends in a part of a vector, which must not be read whole.
    sizes = [{N: n, M: m} for n, m in ((5, 7), (1, 3), (199, 301), (97, 96), (9, 0), (33, 1))]
    check(target, attend, *specs, sizes=sizes)
    assert ("paired_attention" in regions(target, attend, *specs)) == target.architecture["isa.bf16_dot"]


@pytest.mark.parametrize("largest", [True, False])
def test_a_short_row_is_ranked_as_a_long_one_is(target, largest):
    values = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 1e-40, 2], np.float32)
    for length, places in ((3, 3), (61, 4), (130, 8), (1024, 1), (1025, 4)):
        random = np.random.default_rng(length)
        x = random.choice(values, (40, length), p=[0.004] * 4 + [0.164] * 6)
        x[20:] += random.integers(-length, length, (20, length))  # with few ties
        x[0], x[1] = np.nan, -np.inf
        function = program(lambda x, places=places: tf.topk(x, places, largest=largest)[1], x.shape)
        np.testing.assert_array_equal(tilefoundry.compile(function, target=target)(x), function(x))


def test_a_product_of_two_sums_into_bf16_parses_back_from_its_script():
    check("cpu", lambda x, a, b: (x @ a) * (x @ b), ((7, 8), "bf16"), ((8, 40), "bf16"), ((8, 40), "bf16"))


def test_a_gather_is_a_plain_loop_and_a_crop_of_interleaved_rows_is_none():
    def source(body, *specs):
        return tilefoundry.lower(program(body, *specs), target="cpu").source

    gather = source(lambda x, i: tf.gather(x, i, 1), (9, 64), ((80,), "i64"))
    assert "element" in gather and "vi64" not in gather
    assert "element" not in source(lambda x: tf.reshape(tf.transpose(x, (0, 2, 1)), (3, 128))[:, 1:], (3, 2, 64))


def test_attention_over_heads_of_nothing_weighs_all_keys_alike():
    q, v = np.zeros((1, 1, 3, 0), "f4"), np.arange(6, dtype="f4").reshape(1, 1, 3, 2)
    np.testing.assert_allclose(check("cpu", tf.attention, q, q, v)(q, q, v)[0, 0], [[2, 3]] * 3, rtol=1e-6)
