"""Which regions a program becomes. That they compute the right thing is the backend suite's business."""

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import check, kinds, program
from tilefoundry import CompilerOptions, DimVar
from tilefoundry.dsl import tf
from tilefoundry.fusion import fuse, prepare
from tilefoundry.fusion.regions import Role
from tilefoundry.ir.hir.nn.filters import Filter
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.types.dim import highest
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.passes import PassContext, run_passes
from tilefoundry.printer import print_part
from tilefoundry.target import resolve_target
from tilefoundry.testing import _loop_programs as loop_programs

N = DimVar("n", 1, 65)
HEADS = (1, 4, N, 16)


def fused(body, *specs, weights=(), may_reorder=False):
    return fuse(prepare(program(body, *specs, weights=weights), weights_bound=True), may_reorder=may_reorder)


def spelled_out_attention(q, k, v):
    scores = q @ tf.transpose(k, (0, 1, 3, 2)) / 4
    weights = tf.exp(scores - tf.reduce(scores, -1, kind="max"))
    return weights / tf.reduce(weights, -1, kind="sum") @ v


def merge_heads_and_project(q, k, w):
    return tf.reshape(tf.transpose(tf.attention(q, k, k, causal=True), (0, 2, 1, 3)), (N, 64)) @ w


@pytest.mark.parametrize(
    "body, specs, expected",
    [
        (lambda x: tf.gelu(tf.transpose(x, (1, 0))[1:] * 2), [(8, 9)], ["map"]),
        (lambda x, w: tf.layer_norm(x + 1, w, w), [(N, 9), (9,)], ["row"]),
        (lambda x: tf.softmax(x, 0), [(N, 9)], ["row"]),
        (lambda x, g, u: tf.silu(x @ g) * (x @ u), [(N, 8), (8, 9), (8, 9)], ["contraction"]),
        (lambda x, a, b: (x @ a, x @ b), [(N, 8), (8, 9), (8, 4)], ["contraction"]),
        (lambda x, w: tf.reshape((x * 2) @ w, (N, 3, 3)) + 1, [(N, 8), (8, 9)], ["contraction"]),
        (lambda x, w: tf.reduce(x[:, :, None] * w, 1, kind="sum"), [(5, 8), (8, 9)], ["contraction"]),
        (lambda x, y: tf.reduce(x * y, 1, kind="sum"), [(5, 8), (5, 8)], ["row"]),
        (lambda x, g, w: tf.rms_norm(x, g) @ w, [(N, 8), (8,), (8, 9)], ["row", "contraction"]),
        (spelled_out_attention, [HEADS] * 3, ["attention"]),
        (merge_heads_and_project, [HEADS, (1, 2, N, 16), (64, 8)], ["attention", "contraction"]),
        (lambda q: -tf.reshape(tf.transpose(tf.attention(q, q, q), (0, 2, 1, 3)), (N, 64)), [HEADS], ["attention"]),
        (lambda x: (tf.exp(x), x * 2)[1], [(8,)], ["map"]),
    ],
)
def test_a_program_becomes_these_regions(body, specs, expected):
    assert [step.region.kind for step in fused(body, *specs).steps] == expected


def test_a_cast_of_the_probabilities_is_not_fused_away():
    def body(q, k, v):
        return tf.cast(tf.cast(tf.softmax(q @ k, -1), "bf16"), "f32") @ v

    assert "attention" not in kinds(check("toy", body, (5, 8), (8, 9), (9, 4), tolerance=1e-5))


def test_a_loop_is_one_region():
    assert kinds(tilefoundry.compile(loop_programs.nested, target="toy")).count("sequential") == 1


def test_equal_layers_share_their_kernels_and_their_temporaries():
    def lowered(depth):
        def body(x, w):
            for layer in range(depth):
                x = tf.rms_norm(x @ w[layer], w[layer, 0])
            return x

        return run_passes(program(body, (32, 16), (30, 16, 16)), PassContext(resolve_target("toy")))

    deep = lowered(30)
    assert (len(deep.kernels), len(deep.tir.kernels)) == (60, 2)
    assert highest(deep.tir.hosts[0].arenas[StorageKind.GMEM]) == 2 * 32 * 16 * 4


def test_work_on_weights_alone_runs_at_load_unless_it_makes_them_larger():
    smaller = fused(lambda x, w: x @ tf.cast(tf.exp(w), "bf16"), ((2, 8), "bf16"), (8, 8), weights=(1,))
    assert (len(smaller.preparation), len(smaller.steps)) == (1, 1)
    larger = fused(lambda x, w: x @ (tf.cast(w, "f32") * 0.1), (2, 8), ((8, 8), "i8"), weights=(1,))
    assert (len(larger.preparation), len(larger.steps)) == (0, 1)


def test_a_chain_of_updates_uses_one_storage_and_reads_the_old_value_first():
    def body(cache, x):
        updated = tf.insert_slice(tf.insert_slice(cache, x, 0), -x, 5)
        return updated, tf.reduce(cache, 0)

    result = fused(body, (9,), (2,))
    assert not any(slot.storage.role is Role.TEMPORARY for step in result.steps for slot in step.slots)
    assert result.donations[0].argument == 0


def test_long_chains_and_deep_diamonds_need_no_recursion():
    def body(x):
        for _ in range(1500):
            x = x * 0.999
        for _ in range(100):
            x = tf.sin(x) + tf.cos(x) * 0.5
        return x

    assert 0 < len(check("toy", body, (5,), tolerance=1e-3).kernels) < 200


def test_every_pass_is_dumped_and_the_text_is_the_same_each_time(tmp_path):
    def dumps(folder):
        function = program(lambda x, w: tf.softmax(x @ w + np.arange(9, dtype="f4"), -1), (N, 8), (8, 9))
        tilefoundry.lower(function, target="toy", options=CompilerOptions(dump_dir=folder))
        return {path.name: path.read_text() for path in sorted(folder.iterdir())}

    first = dumps(tmp_path / "a")
    assert [name.split(".")[2][2:] for name in first][:4] == ["hir", "form_regions", "plan_regions", "lower_regions"]
    assert len(first) == 8 and first == dumps(tmp_path / "b")


def test_an_activation_that_uses_its_operand_twice_stays_in_the_products_epilogue():
    own = fused(lambda x, a, b, c: tf.gelu(x @ a + b, "none") @ c, (9, 8), (8, 16), (16,), (16, 8), weights=(1, 2, 3))
    first, second = (step.region for step in own.steps)
    assert "erf" in print_part(first.products[0].epilogue) and isinstance(second.lhs, Load)


def test_a_convolution_reads_an_enlarged_image_from_memory():
    def body(x, w):
        return tf.conv2d(tf.repeat_interleave(x, 2, 3), w, None, 1, 1)

    assert [step.region.kind for step in fused(body, (1, 4, 8, 8), (4, 4, 3, 3)).steps] == ["map", "contraction"]


def test_single_elements_are_gathered_before_their_rows_are_repeated():
    def resized(x, rows, columns):
        return tf.gather(tf.gather(x, columns, 1), rows, 0) + 1

    for height, regions in ((8, 1), (16, 2)):
        assert len(fused(resized, (8, 8), ((height,), "i32"), ((16,), "i32")).steps) == regions


def test_images_between_convolutions_by_weights_have_their_channels_last():
    def body(x, first, second):
        return tf.conv2d(tf.relu(tf.conv2d(x, first, None, 1, 1)), second)

    function = program(body, (2, 3, 5, 7), (8, 3, 3, 3), (6, 8, 1, 1), weights=(1, 2))
    steps = fuse(prepare(function, weights_bound=True), may_reorder=True).steps
    assert [step.region.kind for step in steps] == ["map", "contraction", "contraction", "map"]
    products = [step.region for step in steps[1:3]]
    assert [(each.rows.extent, each.products[0].columns.extent) for each in products] == [(70, 8), (70, 6)]
    assert len(fuse(prepare(function), may_reorder=True).steps) == 2


@pytest.mark.parametrize(("size", "kernels"), [(4, ["map", "contraction", "map"]), (40, ["contraction"])])
def test_a_lone_convolution_has_its_channels_last_only_if_it_is_deep_beside_its_pixels(size, kernels):
    steps = fused(tf.conv2d, (1, 8, size, size), (6, 8, 3, 3), weights=(1,), may_reorder=True).steps
    assert [step.region.kind for step in steps] == kernels


@pytest.mark.parametrize("transposed", [False, True])
def test_an_image_that_is_enlarged_between_convolutions_keeps_its_channels_last(transposed):
    def body(x, first, second, spreading, bias, doubled):
        x = tf.conv2d(x, first)
        if transposed:
            x = Filter([2, 2], [1, 1], [1, 1], 1).apply_transposed(x, spreading, (10, 10))
        else:
            x = tf.gather(tf.gather(x, doubled, 3), doubled, 2)
        return tf.conv2d(x + bias, second, None, 1, 1)

    specs = (1, 3, 5, 5), (8, 3, 1, 1), (6, 8, 3, 3), (8, 8, 4, 4), (8, 1, 1), np.arange(10, dtype="i4") // 2
    steps = fused(body, *specs, weights=(1, 2, 3, 4), may_reorder=True).steps
    assert {step.region.axes[-1].extent for step in steps[1:-1] if step.region.kind == "map"} == {8}
    check("toy", body, *specs, weights=(1, 2, 3, 4), tolerance=1e-4)


@pytest.mark.parametrize(("length", "expected"), [(64, ["row"]), (4096, ["row", "map"])])
def test_long_rows_are_transposed_in_a_map_of_their_own(length, expected):
    steps = fused(lambda x: tf.transpose(tf.softmax(x), (1, 0)) + 1, (32, length)).steps
    assert [step.region.kind for step in steps] == expected
