"""The CPU's own instructions, used by hand."""

import runpy

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import ROOT, assert_round_trip, fenced, program, random_array
from tilefoundry import TileFoundryError, intrinsic, prim_func
from tilefoundry.dsl import T, Tensor, tf
from tilefoundry.inspection import as_script

Square = Tensor[(20, 20), "f32"]


def test_the_example_gemm_is_right_and_uses_the_compilers_micro_kernel(target):
    gemm = runpy.run_path(str(ROOT / "examples" / "handwritten_gemm.py"))["gemm"]
    kernel = tilefoundry.compile(assert_round_trip(gemm), target=target)
    for m, n, k in ((1, 1, 1), (7, 65, 13), (13, 300, 1025)):
        a, b, c = map(fenced, (random_array((m, k)), random_array((k, n)), np.full((m, n), np.nan, "f4")))
        kernel(a, b, c)
        np.testing.assert_allclose(c, a @ b, atol=1e-3)
    own = tilefoundry.lower(program(tf.attention, *[(1, 1, 64, 64)] * 3), target=target)
    assert "T.cpu.tile.fma(" in as_script(own) and "TF_MICRO_KERNEL fma_6x" in kernel.source


def test_calling_a_prim_func_compiles_it_and_mma_takes_an_atom():
    @prim_func(target="cpu")
    def square(x: Square, out: Square):
        T.mma(out, x, x, atom=T.cpu.tile.fma)

    x, out = random_array((20, 20)), np.ones((20, 20), "f4")
    square(x, out)
    np.testing.assert_allclose(out, 1 + x @ x, atol=1e-4)


def test_an_instruction_checks_its_contract_at_the_line():
    with pytest.raises(TileFoundryError, match=r"(?s)rows of rhs must be contiguous.*T\.cpu\.tile\.fma\(out"):

        @prim_func
        def f(x: Square, out: Square):
            T.cpu.tile.fma(out[:, :10], x, x[:, ::2], False)

    with pytest.raises(TileFoundryError, match="did you mean 'fma'"):
        T.cpu.tile.fmaa  # noqa: B018


def test_an_intrinsic_may_be_c_text():
    @intrinsic(writes=["dst"])
    def popcount(dst, src):
        assert dst.shape == src.shape and dst.strides == src.strides == (1,)

    @popcount.emit("cpu")
    def _(dst, src):
        return f"for (int64_t i = 0; i < {dst.shape[0]}; i++) {dst.address}[i] = __builtin_popcount({src.address}[i]);"

    @prim_func
    def count(x: Tensor[(2, 3), "i32"], out: Tensor[(2, 3), "i32"]):
        for row in T.parallel(2):
            popcount(out[row], x[row])

    out = np.zeros((2, 3), "i4")
    count(np.array([[0, 1, 3], [7, 8, -1]], "i4"), out)
    assert out.tolist() == [[0, 1, 2], [3, 1, 32]]
