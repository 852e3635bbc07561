"""Calls with `emulate=True`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefoundry
from tests.cuda.runtime import call_programs as programs
from tests.cuda.runtime.call_programs import W, X
from tests.support.programs import program
from tilefoundry.dsl import tf
from tilefoundry.ir.core.module import as_module
from tilefoundry.runtime import DictResource
from tilefoundry.utils.errors import ArgumentError, IndexRangeError
from tilefoundry_cuda.runtime import binaries, counting


def emulated(function):
    return tilefoundry.compile(function, target="cuda", emulate=True)


def test_arrays_that_a_gpu_could_not_take_are_copied():
    kernel, memory = emulated(programs.pair), np.zeros(44, "f4")
    x, out = memory[1:21].reshape(X.shape), memory[22:42].reshape(X.shape)  # no more than one is on 16 bytes
    x[...] = X
    kernel(x, np.asfortranarray(X), out=(out, x))
    assert_array_equal((out, x), (X[::-1] + X, X * X))


@pytest.mark.parametrize("offset", [0, 16])
def test_launches_are_counted_only_when_asked_and_wherever_the_arrays_start(offset):
    kernel, block = emulated(programs.update), np.ones(512, "f4")
    cache = block[(offset - block.ctypes.data) % 256 // 4 :][:256].reshape(64, 4)
    with counting() as copying:
        kernel(cache, W[None], 3)
    with counting() as in_place:
        kernel(cache, W[None], 3, out=cache)
    kernel(cache, W[None], 4)
    assert_array_equal(cache[3], W + 1)
    assert len(in_place) == len(copying) - 1
    assert all(f".entry {name}(" in binaries(kernel)[0].ptx for name, _ in copying)
    written = [sum(counters.global_bytes_written for _, counters in each) for each in (copying, in_place)]
    assert written[0] - written[1] == cache.nbytes
    assert copying[1][1].global_sectors_read == cache.nbytes // 32


def test_an_index_error_is_raised_by_its_own_call():
    layer = emulated(programs.loaded_layer())
    with pytest.raises(IndexRangeError, match="9 is out of range: there are 4 positions"):
        layer.pick(np.array([9], np.int32))
    assert_array_equal(layer.pick(np.array([2], np.int32)), W[[2]])
    assert_array_equal(layer(X), X * W + W * W + 1)


def test_a_call_does_not_copy_the_constants():
    table, rows = np.arange(1 << 21, dtype="f4").reshape(-1, 4), np.array([7, 1 << 18], np.int32)
    function = program(lambda rows, table: tf.gather(table, rows, 0), rows, table, weights=(1,))
    kernel = emulated(as_module(function).load(DictResource({"p1": table})))
    kernel(rows)
    tracemalloc.start()
    try:
        assert_array_equal(kernel(rows), table[rows])
        assert tracemalloc.get_traced_memory()[1] < table.nbytes / 4
    finally:
        tracemalloc.stop()


def test_only_what_is_compiled_has_binaries():
    with pytest.raises(ArgumentError, match="is not compiled"):
        binaries(programs.pair)
