"""Hand-built host functions over hand-written kernels, in the emulator and on the mock driver."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda.runtime.host_functions import GIVEN, OUT, SPARE, N, fetched, launch, run
from tests.cuda.runtime.isolation import mocked
from tilefoundry import DType
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import (
    Allocate,
    AllocationRequirements,
    Break,
    CheckIndex,
    Continue,
    For,
    If,
    Let,
    Sequential,
    While,
)
from tilefoundry.ir.types.dim import Axis, Symbol, minimum
from tilefoundry.utils.errors import ArgumentError, IndexRangeError, TargetError
from tilefoundry_cuda.emulator import EmulationError


def appended(run, body, size, given=(0,)):
    """The values that the launches of `append` were given, in order."""
    count, *values = run(body, np.zeros(17, np.int64), given, size)
    return values[:count]


def control_flow(run):
    step, third, last = Axis("step", N), Symbol("third", 0, 99), Symbol("last", 0, 99)
    inner = [
        If(-(step % 2), Continue()),
        If(step - 6, Break(), Sequential()),
        Let(third, minimum(step * 10 // 3, 12) + 7 // (step - 3)),
        launch("append", [OUT], third),
    ]
    body = [
        For(step, Sequential(tuple(inner))),
        launch("append", [OUT], -1, grid=N - 20),
        If(N - 1, CheckIndex(last, -1, N, True, "the row"), Let(last, 0)),
        If(N - 1, launch("append", [OUT], -N), launch("append", [OUT], 2**40)),
    ]
    assert appended(run, body, 9) == [3 - 4, 10 + 0, 12 + 3, -9]
    assert appended(run, body, 0) == [2**40]


def values_from_the_device(run):
    count, row = Symbol("count", 0, 99), Symbol("row", 0, 99)
    trip = [Let(count, Tile(OUT, 0)), If(count - N, Break()), CheckIndex(row, count - 1, 3, True, "the row")]
    item = Symbol("item", 0, 99)
    body = [While(Sequential((*trip, Let(item, Tile(GIVEN, row)), launch("append", [OUT], item))))]
    assert appended(run, body, 4, given=(5, 6, 7)) == [7, 5, 6, 7]
    with pytest.raises(IndexRangeError, match="the row 3 is out of range: there are 3 positions"):
        appended(run, body, 5, given=(5, 6, 7))


def more_launches_than_a_batch(run):
    step = Axis("step", N)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tilefoundry_cuda.runtime.program._MOST_LAUNCHES", 4)
        for size in (3, 4, 8, 9):
            assert appended(run, [For(step, launch("append", [OUT], step))], size) == list(range(size))


def bad_launches(run):
    with pytest.raises(ArgumentError, match="append would need 2,147,483,648 CTAs"):
        appended(run, [launch("append", [OUT], 0, grid=N)], 2**31)
    with pytest.raises(IndexRangeError, match="the row -4 is out of range: there are 3 positions"):
        appended(run, [CheckIndex(Symbol("row", 0, 9), -4, N, True, "the row")], 3)


def temporaries_scratch_and_shared_memory(run):
    body = [
        Allocate(SPARE, AllocationRequirements(N * 8, 16), 48),
        launch("spread", [SPARE], 5, grid=N),
        launch("move", [Tile(OUT, 1), Tile(SPARE, N - 3)], 2),
    ]
    assert list(run(body, [0, 0], [0], 7, arena=48 + N * 8)) == [0, 63]
    assert list(run([launch("spread", [OUT], 1, grid=N)], [0, 0], [0], 2)) == [2, 12]


def tensor_maps(run):
    for dtype in (DType.u8, DType.f16, DType.f32, DType.i64):
        width = 64 // dtype.bytes
        assert_array_equal(fetched(run, dtype, (N,), (1,), (width,), 3), [16, 17, 18] + [0] * (width - 3))
    cube = functools.partial(fetched, run, DType.f32, (N, 2, 3), (20, 8, 1), (2, 2, 4))
    assert_array_equal(cube(2), [[[16, 17, 18, 0], [24, 25, 26, 0]], [[36, 37, 38, 0], [44, 45, 46, 0]]])
    assert not cube(0).any()
    lone_row = fetched(run, DType.f32, (1, N, 3), (3, 3, 1), (1, 4, 4), 1)  # whose strides no copy uses
    assert_array_equal(lone_row[0, :2], [[16, 17, 18, 0], [0] * 4])


CASES = [
    control_flow,
    values_from_the_device,
    more_launches_than_a_batch,
    bad_launches,
    temporaries_scratch_and_shared_memory,
    tensor_maps,
]


@pytest.mark.parametrize("case", CASES)
def test_in_the_emulator(case):
    case(functools.partial(run, emulate=True))


@pytest.mark.parametrize("case", CASES)
@mocked
def test_on_the_driver(world, case):
    case(functools.partial(run, emulate=False))
    assert not world.driver.memory.live("pool")


@pytest.mark.gpu
@pytest.mark.parametrize("case", [each for each in CASES if each is not tensor_maps])  # which need sm_90
def test_on_a_gpu(case):
    case(functools.partial(run, emulate=False, architecture="sm_80"))


@mocked(gpus=(86,))
def test_a_gpu_with_too_little_shared_memory_is_refused(world):
    with pytest.raises(TargetError, match=r"spread needs 120,008 bytes of shared memory, and GPU 0 .* has 101,376"):
        run([], [0], [0], 0, emulate=False, architecture="sm_80")


def test_an_emulated_temporary_holds_garbage_and_ends_where_it_was_declared_to():
    body = [Allocate(SPARE, AllocationRequirements(32, 16), 0), launch("move", [OUT, SPARE], N)]
    assert list(run(body, [0], [0], 3, emulate=True, arena=256)) == [-1]
    with pytest.raises(EmulationError, match="out-of-bounds"):
        run(body, [0], [0], 4, emulate=True, arena=256)


def test_a_failure_record_wins_over_the_stray_access_that_follows_it():
    with pytest.raises(IndexRangeError, match="the row -5 is out of range: there are 4 positions"):
        run([launch("move", [OUT, GIVEN], -5)], [0], [0], 0, emulate=True)
