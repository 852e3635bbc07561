"""The tests that any backend must pass."""

from __future__ import annotations

import random
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tilefoundry import driver
from tilefoundry.dsl import tf
from tilefoundry.evaluator import evaluate
from tilefoundry.inspection import EachChecked, check_each
from tilefoundry.ir.core.module import as_module
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.passes import PROCEDURE_PIPELINE, run_passes
from tilefoundry.runtime import DictResource, ProfilingConfig, RuntimeModule
from tilefoundry.target import Target
from tilefoundry.testing import _loop_programs, _prim_programs, _user_ops
from tilefoundry.testing._cases import CASES, Case, awkward, casts_to
from tilefoundry.testing._checks import (
    assert_matches,
    assert_round_trip,
    assert_tir_round_trips,
    check_function,
    context_for,
    fenced,
    kinds,
    temporary_bytes,
    verify_tir,
)
from tilefoundry.testing._programs import Body, inputs_for, program, random_array, specs_of
from tilefoundry.testing._random_networks import random_network
from tilefoundry.testing._random_programs import check_example, random_example
from tilefoundry.testing._suite import BRANCHES_ON_DATA, HAND_WRITTEN, I64_ARITHMETIC, Suite
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import TileFoundryError

_I64_ARITHMETIC = {f"{name}-i64" for name in ("unary", "binary", "reduce", "matmul", "cumsum", "index-add")}
_BRANCHING_ON_DATA = ("scalars", "insertion_sort", "exchange")
_RECIPROCAL_ERROR = 3e-7  # of a quotient that is a product with a reciprocal


def f32(*values: float) -> Array:
    return np.array(values, np.float32)


def i32(*values: int) -> Array:
    return np.array(values, np.int32)


_OUT_OF_RANGE: list[tuple[Body, Array]] = [
    (lambda x, i: tf.gather(x, i, 0), i32(0, 9)),
    (lambda x, i: tf.gather(x, i, 0), np.array([-5, 0])),
    (lambda x, i: tf.gather(x, i, 1), np.array([0, 2**62])),
    (lambda x, i: tf.gather(x, i, 0) @ tf.transpose(x, (1, 0)), i32(0, 4)),
    (lambda x, i: tf.gather(x[:1] * 2, i, 0), i32(0, 1)),
    (lambda x, i: tf.gather(tf.full_like(x, 1), i, 0), i32(0, 4)),
    (lambda x, i: tf.gather(tf.repeat_interleave(x[:1], 2, 0), i, 0), i32(0, 2)),
    (lambda x, i: tf.insert_slice(x, x[:2], i), i32(3, 0)),
    (lambda x, i: tf.insert_slice(x, x[:2], i), i32(-1, 0)),
    (lambda x, i: tf.cache_update(x[None, :, None], i[0], i[1], x[None, :2, None]), i32(3, 2)),
    (lambda x, i: tf.cache_update(x[None, :, None], i[0], i[1], x[None, :2, None]), i32(0, 3)),
]


class Conformance(Suite):
    """Subclass it as `TestSomething`, and set `target`. Each test compiles programs and compares them with a reference.

    `target` is a Target, its name, or a list of those; without it, the fixture `target` is used. `emulate` is passed to
    `compile`. `refuses` names the dtypes and features that the backend lacks, and so must refuse with a clear error.
    Without `exact_division`, a quotient may be a product with a reciprocal. `random_programs` is how many to try.
    """

    exact_division: bool = True
    random_programs: int = 25

    def _check(self, target: Target, case: Case, *needs: str) -> RuntimeModule | None:
        function = program(case.body, *case.specs, weights=case.weights)
        with self._unless_refused({*needs, *self._needs(function)}):
            return check_function(target, function, case.specs, case.sizes, case.weights, case.tolerance, self.emulate)
        return None

    def _adapted(self, name: str) -> Case:
        """The case, less the parts of it that the backend has said that it cannot do."""
        case, (op, _, dtype), is_narrow = CASES[name], name.partition("-"), I64_ARITHMETIC in self.refuses
        if op == "cast":
            lacking = {*self.refuses, *["i64"] * (is_narrow and DType[dtype].is_float)}
            case = attrs.evolve(case, body=casts_to([each for each in DType if each.name not in lacking]))
        if is_narrow and name in ("cast-i64", "topk-i64"):
            case = attrs.evolve(case, specs=(*case.specs[:-1], awkward("i32").astype(np.int64)))
        return attrs.evolve(case, tolerance=_RECIPROCAL_ERROR) if op == "quant" and not self.exact_division else case

    @pytest.mark.parametrize("name", CASES)
    def test_compiled_code_matches_the_evaluator(self, target: Target, name: str) -> None:
        self._check(target, self._adapted(name), *[I64_ARITHMETIC] * (name in _I64_ARITHMETIC))

    @pytest.mark.parametrize("function", _loop_programs.LOOPS, ids=lambda function: function.name)
    def test_loops_match_the_evaluator(self, target: Target, function: Any) -> None:
        with self._unless_refused(self._needs(function)):
            kernel = self._compile(target, assert_round_trip(function))
            assert_tir_round_trips(driver.lower(function, target=target))
            for size in (0, 1, 4, 6, 19):
                arrays = inputs_for(specs_of(function), {_loop_programs.N: size})
                assert_matches(kernel(*arrays), evaluate(function, *arrays), where=f", with n = {size}")

    @pytest.mark.parametrize("name", _prim_programs.PROCEDURES)
    def test_hand_written_tir(self, target: Target, name: str) -> None:
        procedure, expected = _prim_programs.PROCEDURES[name]
        with self._unless_refused([HAND_WRITTEN, *[BRANCHES_ON_DATA] * (name in _BRANCHING_ON_DATA)]):
            run_passes(procedure, context_for(target, {_prim_programs.N: 13}), PROCEDURE_PIPELINE, verify_tir)
            kernel = self._compile(target, assert_round_trip(procedure))
            for size in (0, 1, 13):
                *inputs, out = map(fenced, inputs_for(specs_of(procedure), {_prim_programs.N: size}))
                assert kernel(*inputs, out) is None
                assert_allclose(out, expected(*inputs), rtol=1e-5, atol=1e-5, err_msg=f"with n = {size}")

    def test_random_programs_match_the_evaluator(self, target: Target) -> None:
        for seed in range(self.random_programs):
            steps = list(range(random.Random(seed).randint(3, 9)))
            if (error := self._failure(target, seed, steps)) is None:
                continue
            for step in steps[::-1]:
                fewer = [each for each in steps if each != step]
                if type(still := self._failure(target, seed, fewer)) is type(error):
                    steps, error = fewer, still or error
            raise AssertionError(f"this program fails:{random_example(seed, steps)}") from error

    def _failure(self, target: Target, seed: int, steps: list[int]) -> Exception | None:
        example = random_example(seed, steps)
        try:
            with self._unless_refused(self._needs(example.parsed()) if self.refuses else ()):
                check_example(target, example, self.emulate)
        except Exception as error:
            return error
        return None

    def test_random_convolutional_networks(self, target: Target) -> None:
        for seed in range(max(self.random_programs // 10, 1)):
            self._check(target, random_network(seed))

    def test_decode_attention_in_plain_ops_stores_no_repeated_cache_and_no_product(self, target: Target) -> None:
        def attend(q: Any, keys: Any, values: Any) -> Any:
            keys, values = (tf.repeat_interleave(each, 4, 2) for each in (keys, values))
            weights = tf.softmax(tf.reduce(q * keys, -1, kind="sum") / 8, 1)
            return tf.reduce(weights * values, 1, kind="sum")

        length = DimVar("length", 1, 8193)
        specs = (1, 1, 8, 64), (1, length, 2, 64), (1, length, 2, 64)
        kernel = self._check(target, Case(attend, specs, ({length: 1}, {length: 300})))
        assert kernel and kinds(kernel) == ["attention"]
        one_cache = 8192 * 2 * 64 * 4
        assert temporary_bytes(program(attend, *specs), target, length=8192) < one_cache / 8

    @pytest.mark.parametrize("name", _user_ops.USES)
    def test_a_users_own_op_compiles(self, target: Target, name: str) -> None:
        _user_ops.register()
        body, *specs = _user_ops.USES[name]
        self._check(target, Case(body, tuple(specs)))

    def test_a_package_gives_the_same_results_and_can_be_profiled_and_checked(
        self, target: Target, tmp_path: Path
    ) -> None:
        function = program(lambda x, w: tf.softmax(tf.relu(x @ w) @ w, -1), (5, 24), (24, 24), weights=[1])
        x, w = inputs_for(specs_of(function))
        module = as_module(function).load(DictResource({"p1": w}))
        options = driver.CompilerOptions(profiling=ProfilingConfig.Full, checkpoints=True)
        kernel = driver.compile(module, target=target, emulate=self.emulate, options=options)
        kernel.save(tmp_path / "test.tfpkg")
        loaded = driver.load(tmp_path / "test.tfpkg")
        assert_matches(kernel(x), evaluate(function, x, w))
        assert_array_equal(loaded(x), kernel(x))
        steps = loaded.profile(x, repeats=1).steps
        assert [each.name for each in steps] == [each.name for each in kernel.kernels]
        assert all(each.measured_ns > 0 for each in steps)
        assert check_each(loaded, module, x) == EachChecked(4, None)

    def test_the_last_tiles_are_written(self, target: Target) -> None:
        out = np.full((32, 144), np.nan, np.float32)
        assert (self._run(target, lambda x: x + 1, np.zeros_like(out), out=out) == 1).all()
        assert_array_equal(self._run(target, lambda: 2 * tf.arange(130)), np.arange(0, 260, 2))

    def test_the_last_depth_tile_reads_nothing_beyond_it(self, target: Target) -> None:
        memory = np.full(60, np.nan, np.float32)
        memory[10:20] = memory[40:50] = 1
        assert (self._run(target, tf.matmul, memory[10:20].reshape(2, 5), memory[40:50].reshape(5, 2)) == 5).all()

    def test_padding_stays_out_of_reductions(self, target: Target) -> None:
        assert self._run(target, lambda x: tf.reduce(x, 0, kind="max"), f32(-4, -2, -9)) == -2
        assert self._run(target, lambda x: tf.reduce(tf.exp(x), 0, kind="sum"), np.zeros(5, "f4")) == 5

    def test_empty_dimensions(self, target: Target) -> None:
        assert_array_equal(self._run(target, tf.matmul, np.ones((3, 0), "f4"), np.ones((0, 2), "f4")), np.zeros((3, 2)))
        assert self._run(target, tf.relu, np.ones((0, 4), "f4")).shape == (0, 4)

    def test_every_stride_of_an_argument_counts(self, target: Target) -> None:
        view = np.arange(12, dtype="f4").reshape(2, 3, 2).swapaxes(0, 1)
        assert_array_equal(
            self._run(target, lambda x: tf.reduce(x, -1, False, "sum"), view), [[1, 13], [5, 17], [9, 21]]
        )

    @pytest.mark.parametrize("size", [4, 2048])
    def test_an_output_may_overlap_an_input(self, target: Target, size: int) -> None:
        x = random_array((size, size))
        expected = x.T.copy()
        assert self._run(target, lambda x: tf.transpose(x, (1, 0)), x, out=x) is x
        assert_array_equal(x, expected)

    def test_nan_is_never_skipped(self, target: Target) -> None:
        assert self._run(target, tf.argmax, f32(2, np.nan, 7)) == 1
        each_position = np.where(np.eye(70), np.nan, 1).astype("f4")
        for result in self._run(target, lambda x: [tf.reduce(x, axis, kind="max") for axis in (0, 1)], each_position):
            assert np.isnan(result).all()
        assert np.isnan(self._run(target, lambda x: tf.clamp(x, 0, 6), f32(np.nan)))

    def test_a_fully_masked_row_of_attention_is_zero(self, target: Target) -> None:
        x, mask = random_array((1, 1, 6, 8)), np.arange(6)[:, None] + np.zeros(6) != 2
        result = self._run(target, tf.attention, x, x, x, mask)[0, 0]
        assert (result[2] == 0).all() and (result[[0, 1, 3, 4, 5]] != 0).all()

    def test_integer_division_floors_and_never_traps(self, target: Target) -> None:
        a, b, lowest = i32(-9, 9, -9), i32(4, -4, -4), -(2**31)
        for results in (
            self._run(target, lambda a, b: (a // b, a % b), a, b),
            self._run(target, lambda: (tf.floor_div(a, b), tf.mod(a, b))),
        ):
            assert_array_equal(results, [[-3, -3, 2], [3, -3, -1]])
        assert_array_equal(self._run(target, tf.floor_div, i32(6, 6, lowest), i32(3, 0, -1)), [2, 0, lowest])

    @pytest.mark.parametrize("number", range(len(_OUT_OF_RANGE)))
    def test_an_index_out_of_range_raises(self, target: Target, number: int) -> None:
        (body, indices), x = _OUT_OF_RANGE[number], random_array((4, 3))
        function = program(body, x, indices)
        kernel = self._compile(target, function)
        for run in (function, kernel):
            with pytest.raises(TileFoundryError, match="out of range"):
                run(x, indices)
        assert_matches(kernel(x, indices * 0), function(x, indices * 0))

    @pytest.mark.parametrize("dtype, count", [("bf16", 1024), ("f16", 4096)])
    def test_narrow_floats_are_summed_in_f32(self, target: Target, dtype: str, count: int) -> None:
        with self._unless_refused([dtype]):
            assert self._run(target, lambda x: tf.reduce(x, 0, kind="sum"), np.ones(count, DType[dtype].numpy)) == count

    def test_a_narrowing_cast_is_kept(self, target: Target) -> None:
        rounded = {"f16": [2048, 257], "bf16": [2048, 256], "f32": [2049, 257]}
        dtypes = [dtype for dtype in rounded if dtype not in self.refuses]
        found = self._run(target, lambda x: [tf.cast(tf.cast(x, dtype), "f32") for dtype in dtypes], f32(2049, 257))
        assert_array_equal(found, [rounded[dtype] for dtype in dtypes])

    def test_variance_does_not_cancel(self, target: Target) -> None:
        arrays = f32(49999, 50000, 50001), f32(1, 1, 1), f32(0, 0, 0)
        result = self._run(target, lambda x, w, b: tf.layer_norm(x, w, b, -1, 1e-5), *arrays)
        assert_allclose(result, [-1.2247, 0, 1.2247], atol=1e-4)

    def test_tanh_and_gelu_do_not_overflow(self, target: Target) -> None:
        assert_array_equal(self._run(target, tf.tanh, f32(-100, 100)), [-1, 1])
        assert_array_equal(self._run(target, tf.gelu, f32(-20, 20)), [0, 20])

    def test_a_product_of_one_depth_tile(self, target: Target) -> None:
        assert (self._run(target, tf.matmul, np.ones((1, 64), "f4"), np.ones((64, 256), "f4")) == 64).all()
