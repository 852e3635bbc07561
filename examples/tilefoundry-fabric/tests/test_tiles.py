"""One tile: its instructions, its cycles and its limits."""

import numpy as np
import pytest

import tilefoundry
from tilefoundry import TileFoundryError, func, prim_func
from tilefoundry.dsl import T, Tensor, tf
from tilefoundry.testing import check


@prim_func
def by_hand(a: Tensor[(9, 20), "f32"], b: Tensor[(20, 40), "f32"], c: Tensor[(9, 16), "f32"]):
    left = T.alloc_tensor(Tensor[(20, 16), "f32", "smem"])
    T.fabric.tile.move(left, b[:, :16])
    T.fabric.tile.matmul(c, a, left, accumulate=False)
    T.fabric.tile.matmul(c, a, b[:, 24:], accumulate=True)


@func
def doubled(x: Tensor[(200, 200), "f32"]):
    return x * 2


def operands():
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in ((9, 20), (20, 40), (9, 16))]


@pytest.mark.parametrize("dtype, is_used", [("f32", True), ("bf16", True), ("f16", True), ("i32", False)])
def test_the_compiler_picks_the_matrix_unit_for_what_it_can_multiply(dtype, is_used):
    kernel = check("fabric", tf.matmul, ((37, 300), dtype), ((300, 43), dtype), emulate=True)
    assert ("matrix_pass(" in kernel.source) == is_used


def test_the_compiler_picks_the_mover_for_contiguous_rows():
    assert "block_move(" in check("fabric", lambda x: x[1:, 2:], (5, 33), emulate=True).source
    assert "block_move(" not in check("fabric", lambda x: x[:, ::2], (5, 33), emulate=True).source


def test_the_instructions_work_by_hand():
    a, b, c = operands()
    tilefoundry.compile(by_hand, target="fabric", emulate=True)(a, b, c)
    np.testing.assert_allclose(c, a @ (b[:, :16] + b[:, 24:]), atol=1e-5)


def test_a_tiles_time_is_the_sum_of_its_steps():
    profile = tilefoundry.compile(by_hand, target="fabric", emulate=True).profile(*operands())
    task, rows, passes = 20, 20 * (2 + 1), 2 * 4 * (8 + 20)
    assert (profile.total_ns, profile.clock) == (task + rows + passes, "modelled")


def test_an_instruction_refuses_what_breaks_its_contract():
    with pytest.raises(TileFoundryError, match=r"fabric\.tile\.move: the rows of dst and src must be contiguous"):

        @prim_func
        def strided(a: Tensor[(4, 8), "f32"], b: Tensor[(4, 4), "f32"]):
            T.fabric.tile.move(b, a[:, ::2])

    with pytest.raises(TileFoundryError, match=r"fabric\.tile\.matmul: it takes acc\[m, n\]"):

        @prim_func
        def mismatched(a: Tensor[(4, 8), "f32"], b: Tensor[(4, 4), "f32"]):
            T.fabric.tile.matmul(b, a, a, accumulate=False)


def test_a_function_with_no_plan_must_fit_in_one_tile():
    with pytest.raises(TileFoundryError, match=r"(?s)needs 320,000 bytes of SRAM, and has 262,144.*160,000.*plan="):
        tilefoundry.compile(doubled, target="fabric", emulate=True)(np.ones((200, 200), np.float32))


def test_there_is_no_machine_to_run_on():
    with pytest.raises(TileFoundryError, match=r"(?s)invented.*emulate=True"):
        tilefoundry.compile(by_hand, target="fabric")(*operands())
