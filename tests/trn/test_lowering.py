"""The shapes that take each path through the families, and what the emitted text has in it."""

import math
import re

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import assert_matches, check, compiled, inputs_for, program, random_array
from tilefoundry import CompilerOptions, DimVar, func
from tilefoundry.dsl import Tensor, tf
from tilefoundry.utils.errors import CompileError
from tilefoundry_trn.runtime import timeline_of


def half(*shape):
    return shape, "bf16"


def flip(x):
    return tf.transpose(x, (1, 0))


def heads(x, size):
    return tf.transpose(tf.reshape(x, (x.shape[0], -1, size)), (1, 0, 2))


def causal(q, k, v):
    return tf.attention(q, k, v, causal=True)


def many_live_values(x):
    parts = [tf.tanh(x + number) for number in range(40)]
    return sum(parts) * math.prod(part + 1 for part in parts) / 2.0**40


PATHS = {
    "map: one long axis with a remainder": (lambda x: x * 2, (300_007,)),
    "map: a few long rows": (lambda x, y: x + y, (3, 5003), (3, 1)),
    "map: a long concat": (lambda x, y: tf.concat(x, y, x, axis=0), (5000,), (1301,)),
    "map: five axes": (lambda x: tf.transpose(x, (4, 2, 0, 3, 1)), (3, 4, 5, 6, 7)),
    "map: transposed in tiles": (lambda x, y: flip(x) + y, (2100, 130), (130, 2100)),
    "map: reversed both ways": (lambda x: x[::-1, ::-1] + x, (200, 2500)),
    "map: more values than SBUF holds at full width": (many_live_values, (130, 2100)),
    "row: wider than a tile": (lambda x: tf.softmax(x, -1), (131, 5000)),
    "row: wider than SBUF": (lambda x, w: tf.layer_norm(x, w, w), (40, 40_001), (40_001,)),
    "row: down the columns": (lambda x: tf.softmax(x, 0), (300, 200)),
    "row: across the partitions": (
        lambda x: [tf.reduce(x, 1, kind=kind) for kind in ("sum", "max", "min")] + [tf.argmax(x), tf.softmax(x, 1)],
        (2, 20_011),
    ),
    "row: integers across the partitions": (lambda x: tf.reduce(x * 100_003, 0, kind="sum"), ((30_001,), "i32")),
    "scan: several tiles": (lambda x: tf.cumsum(x, 1), (131, 4500)),
    "top-k: a vocabulary": (lambda x: tf.topk(x, 3), (1, 50_000)),
    "top-k: wider than SBUF": (lambda x: tf.topk(x, 2), (33, 17_000)),
    "gemm: ragged every way": (lambda a, b, c: tf.gelu(a @ b + c), half(301, 333), half(333, 2100), half(2100)),
    "gemm: deeper than SBUF": (lambda a, b, c: a @ b + c, (1100, 13_001), (13_001, 520), (1100, 1)),
    "gemm: gated and deep": (lambda x, g, u: tf.silu(x @ g) * (x @ u), (130, 6000), (6000, 530), (6000, 530)),
    "gemm: both transposed": (lambda a, b: flip(flip(a) @ flip(b)), half(260, 140), half(600, 260)),
    "gemm: into heads": (lambda a, b: heads(a @ b, 96), half(130, 64), half(64, 96 * 25)),
    "gemm: dequantised": (lambda a, b, s: a @ (tf.cast(b, "bf16") * s), half(9, 700), ((700, 600), "i8"), half(600)),
    "attention: several blocks": (tf.attention, half(1, 2, 130, 32), half(1, 1, 4300, 32), half(1, 1, 4300, 32)),
    "attention: causal blocks": (causal, half(1, 1, 4400, 16), half(1, 1, 4300, 16), half(1, 1, 4300, 16)),
    "attention: wide heads": (causal, (1, 1, 140, 200), (1, 1, 700, 200), (1, 1, 700, 530)),
    "attention: keys that do not stay": (causal, (1, 4, 2, 128), (1, 2, 25_000, 128), (1, 2, 25_000, 128)),
    "attention: a mask": (tf.attention, *[half(1, 2, 1100, 16)] * 3, ((1100, 1100), "bool")),
}


@pytest.mark.parametrize("name", PATHS)
def test_each_path_matches_the_evaluator(target, name):
    body, *specs = PATHS[name]
    check(target, body, *specs, tolerance=None if "bf16" in str(specs) else 2e-4)


def source_of(body, *specs, target="trn", **settings):
    return tilefoundry.lower(program(body, *specs), target=target, **settings).source


def instructions(body, *specs, **settings):
    return re.findall(r"nisa\.(\w+)\(dst", source_of(body, *specs, **settings))


def computing(body, *specs):
    return [name for name in instructions(body, *specs) if not name.startswith("dma")]


@pytest.mark.parametrize(
    "body, expected",
    [
        (lambda x, y, c: x * 2 + 1, ["tensor_scalar"]),
        (lambda x, y, c: (c - x) * 3, ["tensor_scalar"]),
        (lambda x, y, c: y - x * c, ["scalar_tensor_tensor"]),
        (lambda x, y, c: tf.cast(tf.exp(x * 0.5 + c), "bf16"), ["activation"]),
        (lambda x, y, c: tf.silu(x) * y, ["activation", "tensor_tensor"]),
        (lambda x, y, c: tf.reduce(x * x, 1, kind="sum"), ["activation_reduce"]),
        (
            lambda x, y, c: tf.softmax(x, 1),
            ["tensor_reduce", "tensor_scalar", "activation_reduce", "reciprocal", "activation"],
        ),
    ],
)
def test_bodies_use_the_fused_forms(body, expected):
    assert computing(body, (128, 512), (128, 512), (128, 1)) == expected


def test_only_operands_whose_layouts_disagree_are_transposed(target):
    def count(body, *specs, **settings):
        return sum("transpose" in name for name in instructions(body, *specs, target=target, **settings))

    square = half(256, 256)
    assert count(lambda a, b: flip(a) @ b, square, square) == 0
    assert count(lambda a, b: a @ b, square, square) == 1
    assert count(lambda a, b: a @ flip(b), square, square) == 2
    assert count(lambda a, b: flip(flip(a) + flip(b)), square, square) == 0


def test_a_transposed_weight_is_turned_once_at_load():
    kernel = check("trn", lambda a, b: flip(a) @ flip(b), half(256, 200), half(300, 256), weights=(1,))
    assert "transpose" in kernel.source
    assert not any("transpose" in event.instruction for event in timeline_of(kernel).events)


def test_rows_are_gathered_by_one_indirect_dma_for_each_128():
    kernel = check("trn", lambda table, ids: tf.gather(table, ids, 0), (1000, 64), ((256,), "i32"))
    assert kernel.source.count("vector_offset") == 1
    assert timeline_of(kernel).dma_bytes < 2.1 * 256 * 64 * 4


def test_a_causal_mask_is_an_affine_select_and_hidden_blocks_are_skipped():
    specs = [half(1, 1, 2048, 64)] * 3
    assert "affine_select" in instructions(causal, *specs)
    both_products = 2 * (2 * 2048 * 2048 * 64)
    assert timeline_of(check("trn", causal, *specs)).matmul_flops < 0.55 * both_products


@pytest.mark.parametrize(
    "body, shapes",
    [
        (tf.matmul, lambda n: [(n, n)] * 2),
        (causal, lambda n: [(2, 8, n, 128)] * 3),
        (lambda x: tf.softmax(x, -1), lambda n: [(n, n)]),
        (lambda x: flip(x) + 1, lambda n: [(n, n)]),
    ],
)
@pytest.mark.parametrize("size", [1000, 4096, 30_001])
def test_the_text_is_short_at_any_size(target, body, shapes, size):
    assert source_of(body, *(half(*shape) for shape in shapes(size)), target=target).count("\n") < 250


def test_tf32_is_used_only_when_asked_for():
    function = program(tf.matmul, (200, 300), (300, 100))
    arrays = inputs_for([(200, 300), (300, 100)])
    assert "tfloat32" not in tilefoundry.lower(function, target="trn").source
    kernel = compiled(function, "trn", options=CompilerOptions(tf32=True))
    assert "tfloat32" in kernel.source
    assert_matches(kernel(*arrays), function(*arrays), 5e-3)


def test_a_loop_counted_by_a_tensor_stays_a_loop_on_the_device():
    @func
    def repeat(x: Tensor[(9, 40), "f32"], count: Tensor[(), "i32"]):
        total = x[0]
        for i in range(count):
            total = total * 0.5 + x[i]
        return total

    kernel, x = compiled(repeat, "trn"), random_array((9, 40))
    assert "nl.fori_loop" in kernel.source
    for count in (-2, 0, 1, 9):
        assert_matches(kernel(x, count), repeat(x, count))
    with pytest.raises(IndexError, match="out of range"):
        kernel(x, 10)


@pytest.mark.parametrize(
    "body, dtype, message",
    [
        (lambda x: x, "f64", "no f64"),
        (lambda x: tf.cast(tf.cast(x, "f64") * 3, "f32"), "f32", "no f64"),
        (lambda x: x + x, "i64", "no i64 arithmetic, and this add"),
        (lambda x: tf.reduce(x, 0, kind="sum"), "i64", "no i64 arithmetic, and this sum"),
        (lambda x: tf.cast(x, "i64"), "f32", "no i64 arithmetic, and this cast"),
        (lambda x: tf.arange(x.shape[0]) * 2**40, "f32", "no i64 arithmetic"),
    ],
)
@pytest.mark.parametrize("size", [1, 5, DimVar("n", 1, 9)])
def test_what_the_hardware_lacks_is_refused_before_any_call(body, dtype, message, size):
    with pytest.raises(CompileError, match=message):
        compiled(program(body, ((size + 1,), dtype)), "trn")


def test_i32_arithmetic_is_exact_beyond_what_f32_holds():
    x = np.array([2**24 + 1, 2**31 - 1, -(2**31), 123_456_789, -7], np.int32)
    check("trn", lambda x: (x + 1, x * x, x // 3, x % 1000, x == x[0] - 1, tf.topk(x, 5), tf.cumsum(x, 0)), x)
