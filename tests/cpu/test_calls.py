"""Calling a compiled function: its inputs, `out`, results and weights."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilefoundry
from tests.support.programs import program, random_array
from tilefoundry import DimVar, TileFoundryError, func, module
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.runtime import DictResource

N = DimVar("n", 0, 100_000)
X = random_array((5, 4))


@pytest.fixture(scope="module")
def pair():
    @func
    def pair(a: Tensor[(N, 4), "f32"], b: Tensor[(N, 4), "f32"]):
        return a[::-1] + b, a * b

    return tilefoundry.compile(pair)


@pytest.fixture(scope="module")
def update():
    @func
    def update(cache: Tensor[(N, 4), "f32"], row: Tensor[(1, 4), "f32"], at: Tensor[(), "i32"]):
        return tf.insert_slice(cache, row + cache[:1], (at, 0))

    return tilefoundry.compile(update)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        misaligned,
        OnlyDLPack,
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_an_input_may_be_strided_misaligned_read_only_or_only_dlpack(pair, disguise):
    pair(X, X)
    assert_array_equal(pair(disguise(X), b=X), (X[::-1] + X, X * X))


@pytest.mark.parametrize(
    "args, keywords, message",
    [
        ((X,), {}, r"takes 2 arguments \(a, b\), and got 1"),
        ((X, X), {"b": X}, "unexpected argument 'b'"),
        ((X, X[:3]), {}, r"b has shape \(3, 4\), expected \(n, 4\) with n = 5"),
        ((X, X.astype(">f4")), {}, "b has dtype"),
        ((X, X.tolist()), {}, "b is a list"),
        ((np.zeros((100_000, 4), "f4"),) * 2, {}, "outside its range"),
        ((X, X), {"out": X}, "2 results, and out has 1"),
        ((X, X), {"out": (None, X[:3])}, r"out\[1\] has shape"),
        ((X, X), {"out": (misaligned(X), None)}, "read-only"),
        ((X, X), {"out": (X, X)}, "overlaps"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_runs(pair, args, keywords, message):
    before = X.copy()
    pair(X, X)
    with pytest.raises(TileFoundryError, match=message):
        pair(*args, **keywords)
    assert_array_equal(X, before)


def test_outputs_may_be_strided_or_overlap_inputs(pair):
    memory, strided = np.vstack([X, X[:1]]), np.zeros((4, 5), "f4").T
    first, second = pair(memory[:5], X, out=(memory[1:], strided))
    assert second is strided
    assert_array_equal((first, second), (X[::-1] + X, X * X))


def test_an_update_is_in_place_only_when_asked(update):
    cache, row = np.ones((90_000, 4), "f4"), X[:1]
    assert_array_equal(update(cache, row, 7)[7], row[0] + 1)
    assert (cache == 1).all()
    update(cache, row, 3, out=cache)
    tracemalloc.start()
    try:
        update(cache, row, 7, out=cache)
        assert tracemalloc.get_traced_memory()[1] < cache.nbytes / 20
    finally:
        tracemalloc.stop()
    assert_array_equal(cache[[3, 7]], [row[0] + 1] * 2)
    assert "if (0 >= in_place0)" in update.source


def test_an_update_whose_patch_is_part_of_its_destination(update):
    cache = X.copy()
    update(cache, cache[2:3], 2, out=cache)
    assert_array_equal(cache, [X[0], X[1], X[2] + X[0], X[3], X[4]])


def test_a_result_is_freed_with_its_last_view_and_not_before(pair):
    x = random_array((90_000, 4))
    gc.disable()
    try:
        result = pair(x, x)[1]
        view, lease = result[5:], weakref.ref(result.base.base)
        del result
        for _ in range(6):
            pair(x, x + 1)
        assert_array_equal(view, (x * x)[5:])
        del view
        assert lease() is None
    finally:
        gc.enable()


def test_weights_are_read_and_packed_once_for_all_sizes_and_functions():
    reads = []

    class Counting(DictResource):
        def describe(self, name):
            return (64, 64), np.dtype("f4")

        def read(self, name):
            reads.append(name)
            return super().read(name)

    @module(entry="apply")
    class Linear:
        @func
        def apply(x: Tensor[(N, 64), "f32"], w: ConstTensor[(64, 64), "f32"]):
            return x @ w

        @func
        def activate(x: Tensor[(1, 64), "f32"], w: ConstTensor[(64, 64), "f32"]):
            return tf.relu(x @ w)

    w, x = random_array((64, 64)), random_array((200, 64))
    expected, loaded = x @ w, tilefoundry.compile(Linear.load(Counting({"w": w})))
    w[:] = 0
    for rows in (1, 5, 200):
        assert_allclose(loaded(x[:rows]), expected[:rows], atol=1e-4)
    assert_allclose(loaded.activate(x[:1]), np.maximum(expected[:1], 0), atol=1e-4)
    assert reads == ["w"]


def test_names_never_collide_with_c():
    size = DimVar("int64_t */ é", 1, 9)

    @func
    def main(
        int: Tensor[(size,), "f32"],
        max: Tensor[(size,), "f32"],
        threadIdx: Tensor[(), "f32"],
        nl: Tensor[(), "f32"],
        ü: Tensor[(), "f32"],
    ):
        scratch = int + max
        return scratch * threadIdx + nl + ü

    assert_array_equal(tilefoundry.compile(main)(X[0], X[0], 2.0, np.float32(0), 0), 4 * X[0])


def test_offsets_beyond_32_bits():
    x = np.zeros((3, 2**31), np.uint8)  # untouched pages cost nothing
    x[2, -1] = 7
    assert_array_equal(tilefoundry.compile(program(lambda x: x[:, -1] + 1, x))(x), [1, 1, 8])
