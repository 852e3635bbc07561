"""`specialize`, converters and `jit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilefoundry
from tests.support.programs import assert_round_trip, random_array
from tests.support.variant_programs import N, Vector, base
from tilefoundry import DimVar, DimVarRangePat, TileFoundryError, func, jit, module
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.runtime import DictResource

M = DimVar("m", 1, 9)


def both(program, target):
    """The program as it parses back from its script, which the evaluator runs, and as it compiles."""
    return assert_round_trip(program), tilefoundry.compile(program, target=target)


def test_each_size_runs_its_own_variant(target):
    for run in both(base((1, 2), (8, 20), (2, 8)), target):
        assert [run(np.ones(size, "f4"))[0] for size in (1, 2, 7, 8, 19)] == [1, 3, 3, 2, 2]
        with pytest.raises(TileFoundryError, match="outside its range"):
            run(np.ones(20, "f4"))
    assert tilefoundry.compile(base((1, 8), (8, 20)), target=target, dims={"n": 9})(np.ones(9, "f4"))[0] == 2


def test_a_caller_dispatches_on_sizes_of_its_own(target):
    scale = base((1, 8), (8, 20))

    @func
    def f(x: Vector, y: Tensor[(M,), "f32"]):
        for _ in range(2):
            x = scale(x)
        return x, scale(tf.concat(x, y, axis=0)), scale(y[:1])

    for run in both(f, target):
        for sizes, expected in (((3, 4), [1, 1, 1]), ((3, 5), [1, 2, 1]), ((8, 1), [4, 8, 1])):
            assert [each[0] for each in run(*(np.ones(size, "f4") for size in sizes))] == expected
        with pytest.raises(TileFoundryError, match="outside its range"):
            run(np.ones(15, "f4"), np.ones(5, "f4"))


def test_variants_in_a_module_share_its_weights(target):
    @module(entry="step")
    class Model:
        @func
        def step(x: Tensor[(N, 4), "f32"], w: ConstTensor[(4, 4), "f32"]) -> Tensor[(N, 4), "f32"]:
            pass

        @step.specialize(DimVarRangePat("n", 1, 2))
        def decode(x: Tensor[(1, 4), "f32"], w: ConstTensor[(4, 4), "f32"]):
            return -(x @ w)

        @step.specialize(DimVarRangePat("n", 2, 20))
        def prefill(x: Tensor[(N, 4), "f32"], w: ConstTensor[(4, 4), "f32"]):
            return x @ w

    x, w = random_array((3, 4)), random_array((4, 4))
    for run in both(Model, target):
        loaded = run.load(DictResource({"w": w}))
        assert_allclose(loaded(x), x @ w, atol=1e-5)
        assert_allclose(loaded(x[:1]), -x[:1] @ w, atol=1e-5)


@pytest.mark.parametrize(
    "ranges, message",
    [
        (((1, 8), (9, 20)), r"no variant for n in \[8, 9\)"),
        (((1, 9), (8, 20)), "overlaps"),
        (((0, 20),), "reaches outside"),
        (((5, 5),), "not a range"),
        ((), "has no variants"),
    ],
)
def test_the_ranges_must_partition(target, ranges, message):
    with pytest.raises(TileFoundryError, match=message):
        base(*ranges)(np.ones(3, "f4"))
    with pytest.raises(TileFoundryError, match=message):
        tilefoundry.compile(base(*ranges), target=target)


def test_a_variant_must_fit_its_base():
    scale = base()
    with pytest.raises(TileFoundryError, match="no DimVar 'm'"):
        scale.specialize(DimVarRangePat("m", 1, 2))
    with pytest.raises(TileFoundryError, match="the variant gives"):

        @scale.specialize(DimVarRangePat("n", 1, 20))
        def wrong(x: Vector):
            return tf.cast(x, "bf16")

    with pytest.raises(TileFoundryError, match="has a body"):
        base((1, 20)).variants[0].specialize(DimVarRangePat("n", 1, 20))


@module
class Fused:
    @func
    def step(x: Tensor[(N, 3), "f32"], both: ConstTensor[(3, 4), "f32"]):
        return x @ both

    @step.converter("both")
    def join(q: Tensor[(2, 3), "bf16"], k: Tensor[(2, 3), "bf16"]):
        return tf.cast(tf.transpose(tf.concat(q, k, axis=0), (1, 0)), "f32")


def test_a_converter_makes_a_weight_from_what_is_stored(target):
    @module(entry="run")
    class Outer:
        inner = Fused

        @func
        def run(x: Tensor[(N, 3), "f32"]):
            return inner(x)

    x, q, k = random_array((5, 3)), random_array((2, 3), "bf16", 1), random_array((2, 3), "bf16", 2)
    expected = x @ np.concatenate([q, k]).astype("f4").T
    for model, prefix in ((Fused, ""), (Outer, "inner.")):
        stored = DictResource({f"model.{prefix}q": q, "model.key": k}, "model.", {f"{prefix}k": "key"})
        for run in both(model, target):
            assert_allclose(run.load(stored)(x), expected, atol=1e-5)


def test_a_converter_is_checked():
    q = random_array((2, 3), "bf16")
    with pytest.raises(TileFoundryError, match=r"converter of 'both' cannot run.*'k'"):
        Fused.load(DictResource({"q": q}))
    with pytest.raises(TileFoundryError, match="k has shape"):
        Fused.load(DictResource({"q": q, "k": q[:1]}))
    with pytest.raises(TileFoundryError, match="did you mean 'both'"):
        Fused.step.converter("bot")

    @func
    def f(w: ConstTensor[(3,), "f32"]):
        return w

    with pytest.raises(TileFoundryError, match="gives"):

        @f.converter("w")
        def wrong(stored: Tensor[(4,), "f32"]):
            return stored


def test_jit_compiles_once_at_the_first_call(target, tmp_path):
    @jit(target=target, options=tilefoundry.CompilerOptions(dump_dir=tmp_path / "dumps"))
    @func
    def double(x: Vector):
        return x * 2

    @func
    def quadruple(x: Vector):
        return double(double(x))

    x = random_array((3,))
    assert_array_equal(quadruple(x), 4 * x)
    assert not (tmp_path / "dumps").exists()
    assert_array_equal(double(x), 2 * x)
    (tmp_path / "dumps").rename(tmp_path / "first")
    assert_array_equal(double(x[:2], out=np.empty(2, "f4")), 2 * x[:2])
    assert not (tmp_path / "dumps").exists() and len(double.kernels) == 1


def test_jit_takes_a_plain_function_or_a_module_and_reports_a_bad_target_at_the_call(target):
    @jit(target=target)
    def negate(x: Vector):
        return -x

    assert negate(np.ones(1, "f4")) == -1
    stored = DictResource(dict.fromkeys("qk", random_array((2, 3), "bf16")))
    assert jit(Fused, target=target).load(stored).step(np.ones((2, 3), "f4")).shape == (2, 4)
    absent = jit(Fused, target="abacus")
    with pytest.raises(TileFoundryError, match="abacus"):
        absent()
