"""What each rank of a test's job does. The first argument names a function here."""

from __future__ import annotations

import sys

import numpy as np
import pytest
from mpi4py import MPI

import tilefoundry
from tests.support.partition_programs import NEW, PROGRAMS, ROOM, block, cached, convolutions
from tests.support.partitions import arbitrary, kinds_of, over, partitioned, specs_of
from tests.support.programs import assert_matches, inputs_for, program
from tilefoundry import Topology, func
from tilefoundry.dsl import ConstTensor, Mesh, Tensor, tf, where
from tilefoundry.evaluator import evaluate
from tilefoundry.ir.core.module import as_module
from tilefoundry.ir.types.tensor import flatten
from tilefoundry.runtime import DictResource, bytes_sent
from tilefoundry.utils.errors import ArgumentError, IndexRangeError
from tilefoundry_cpu.runtime.mpi import RankError

WORLD = MPI.COMM_WORLD
RANKS = Topology("rank", WORLD.size)


def loaded(function, sizes=None):
    """The module with its weights bound, the arguments of a call, and what that must give."""
    arrays = dict(zip(function.params, inputs_for(specs_of(function), sizes), strict=True))
    weights = DictResource({param.name: array for param, array in arrays.items() if param.is_weight})
    given = [array for param, array in arrays.items() if not param.is_weight]
    return as_module(function).load(weights), given, evaluate(function, *arrays.values())


def check(function, plan):
    module, given, expected = loaded(function)
    kernel = tilefoundry.compile(module, plan=plan)
    for _ in range(2):
        found = kernel(*given)
        assert_matches(found, expected, 1e-3)
        assert WORLD.allreduce(bytes_sent(kernel)) == sum(each.bytes for each in plan.collectives) > 0
    assert len(set(WORLD.allgather(b"".join(each.tobytes() for each in flatten(found))))) == 1


def results(nodes):
    """Arbitrary plans and good ones, over so many nodes, give the evaluator's results and send the plan's bytes."""
    levels, kinds = over(node=int(nodes), rank=WORLD.size // int(nodes)), set()
    plans = [
        (each, arbitrary(each, "cpu", levels, WORLD.size)) for each in (PROGRAMS["attention"], PROGRAMS["statistics"])
    ]

    @func
    def stencil(x: Tensor[(1, 3, 53, 37), "f32"], w: ConstTensor[(3, 3, 3, 3), "f32"]):
        y: where(layout=(_, _, _ @ (node, rank), _)) = tf.conv2d(x, w, None, 1, 1)
        z: where(layout=(_, _, _ @ (node, rank), _)) = tf.conv2d(y, w, None, 1, 1)
        return z

    plans += [(each, partitioned(each, "cpu", levels)) for each in (block(1, 2039, 4093), stencil)]
    for function, plan in plans:
        check(function, plan)
        kinds.update(kinds_of(plan))
    assert {"halo", "all_reduce", "all_gather"} <= kinds


def calls():
    """Open sizes, updates in place, shards in the signature, and ranks whose own plans differ."""
    plan = arbitrary(cached, "cpu", RANKS, seed=WORLD.rank, typical={"new": 3, "room": 9})
    kernel = tilefoundry.compile(loaded(cached, {NEW: 1, ROOM: 1})[0], plan=plan)
    for new, room in [(3, 9), (1, 1), (40, 2), (5, 5), (6, 7), (3, 9)]:
        _, (x, cache), expected = loaded(cached, {NEW: new, ROOM: room})
        assert_matches(kernel(x, cache), expected, 1e-4)
        assert_matches((kernel(x, cache, out=(None, cache))[0], cache), expected, 1e-4)

    mesh = Mesh(RANKS, (WORLD.size,))

    @func
    def transposed(x: Tensor[(6, 12), "f32", (6 @ mesh, 12)]):
        return tf.reshard(x * 2.0, (6, 12 @ mesh))

    plan, (whole,) = partitioned(transposed, "cpu", "rank"), inputs_for([(6, 12)])
    kernel, rows = tilefoundry.compile(transposed, plan=plan), np.split(whole, WORLD.size)[WORLD.rank]
    assert kinds_of(plan) == ["all_to_all"]
    np.testing.assert_array_equal(kernel(rows), np.split(whole * 2, WORLD.size, 1)[WORLD.rank])
    with pytest.raises(ArgumentError, match="expected"):
        kernel(whole)


def packaged(path):
    """Every rank saves all the ranks' code, and then loads and profiles its own."""
    function = block(1, 2039, 4093)
    module, given, expected = loaded(function)
    plan = partitioned(function, "cpu", RANKS)
    kernel = tilefoundry.compile(module, plan=plan, options=tilefoundry.CompilerOptions(profiling="full"))
    kernel.save(path)
    WORLD.barrier()
    own = tilefoundry.load(path)
    assert_matches(own(*given), expected, 1e-3)
    np.testing.assert_array_equal(own(*given), kernel(*given))
    np.testing.assert_array_equal(tilefoundry.load(path, emulate=True)(*given), kernel(*given))
    steps = own.profile(*given, repeats=2).steps
    (exchange,) = (each for each in steps if each.kind == "exchange")
    assert (exchange.what, exchange.clock, exchange.bytes_sent) == ("all_reduce (rank)", "measured", bytes_sent(own))
    assert {each.unit for each in steps} == {WORLD.rank, None}


def gathering():
    @func
    def rows(table: Tensor[(4, 8), "f32"], picked: Tensor[(6,), "i32"]):
        own: where(layout=(_ @ rank, _)) = tf.gather(table, picked, 0)
        return own

    kernel = tilefoundry.compile(rows, plan=partitioned(rows, "cpu", RANKS))
    return kernel, np.ones((4, 8), np.float32), np.zeros(6, np.int32)


def caught_errors():
    """Each reaches every rank, and the next call works."""
    kernel, table, picked = gathering()
    is_last = WORLD.rank == WORLD.size - 1
    with pytest.raises(IndexRangeError if is_last else RankError, match="out of range"):
        kernel(table, np.array([0, 0, 0, 0, 0, 9], np.int32))
    assert kernel(table * 2, picked).tolist() == [[2] * 8] * 6
    with pytest.raises(ArgumentError if is_last else RankError, match="has dtype f64"):
        kernel(table.astype(np.float64) if is_last else table, picked)
    assert kernel(table * 3, picked).tolist() == [[3] * 8] * 6


def fails(when):
    """The second rank fails at that moment, and nothing catches it."""

    def on_second(moment, error):
        if when == moment and WORLD.rank == 1:
            raise error

    tilefoundry.target.resolve_target("cpu")
    on_second("before compiling", RuntimeError("the disk is full"))
    kernel, table, picked = gathering()
    on_second("between calls", RuntimeError("the disk is full"))
    on_second("by exiting", SystemExit(3))
    if when == "in a call" and WORLD.rank == 1:
        table = table[:3]
    kernel(table, picked)


def wrong_count():
    function = convolutions(8, 8)
    tilefoundry.compile(function, plan=partitioned(function, "cpu", Topology("rank", WORLD.size + 1)))


def other_program():
    function = program(tf.exp, (4 + WORLD.rank,))
    tilefoundry.compile(function, plan=partitioned(function, "cpu", RANKS))(np.ones(4 + WORLD.rank, np.float32))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    if WORLD.allreduce(1) == WORLD.size and WORLD.rank == 0:
        print("every rank is done")
