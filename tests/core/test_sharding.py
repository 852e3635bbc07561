"""Meshes, the sugar, how layouts pass through ops, and `where`."""

from __future__ import annotations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilefoundry
from tests.support.programs import assert_round_trip, check_function, program, random_array
from tilefoundry import Broadcast, DimVar, Dynamic, Layout, Partial, ShardLayout, Split, TileFoundryError, func, module
from tilefoundry.dsl import B, Mesh, P, S, Tensor, Topology, tf, where
from tilefoundry.ir.types.shard.placement import Cut, placements
from tilefoundry.ir.types.storage import StorageKind

CORE = Topology("core", 4)
LINE, GRID = Mesh(CORE, (4,)), Mesh(CORE, (2, 2), ("a", "b"))
N = DimVar("n", 1, 65)
ROWS, COLUMNS, WHOLE, SUMMANDS = (8 @ LINE, 8), (8, 8 @ LINE), (8, 8, {LINE @ B()}), (8, 8, {LINE @ P("sum")})
Square = Tensor[(8, 8), "f32"]


def layout_of(*sugar):
    return Tensor[(8, 12), "f32", sugar].type.layout


def test_the_sugar_gives_the_layout_that_it_stands_for():
    assert layout_of(8, 12 @ LINE) == ShardLayout(Layout((8, 4, 3)), (S(1),), LINE)
    assert layout_of(8 @ GRID.b, 12) == ShardLayout(Layout((2, 4, 12)), (Broadcast(), Split(0)), GRID)
    assert layout_of(8 @ GRID.x @ GRID.y, 12) == ShardLayout(Layout((2, 2, 2, 12)), (S(0), S(1)), GRID)
    assert layout_of((8 @ GRID.a, 12), (1, 8), {GRID.b @ P("max")}) == ShardLayout(
        Layout((2, 4, 12), (4, 1, 8)), (S(0), Partial("max")), GRID
    )
    assert ShardLayout(Layout((8, 12)), (S(0),), GRID).attrs == (Split(0), Broadcast())

    @func
    def f(x: Tensor[(8, 12), "f32", (8 @ (GRID.a, GRID.b), 12), "smem"]):
        return x

    assert f.params[0].type.layout == layout_of(8 @ GRID.x @ GRID.y, 12)
    assert f.return_type.storage is StorageKind.SMEM


def test_a_mesh_names_its_axes_and_slices_into_sub_meshes():
    mesh = Mesh((Topology("rank", 2), CORE), (2, 4), ("r", "c"))
    assert (mesh.r, mesh.c) == (mesh.x, mesh.y) and mesh.c.size == 4
    assert (mesh[1].shape, mesh[1].offset, mesh[1].names) == ((4,), 4, ("c",))
    assert (mesh[:, 1::2].layout, mesh[:, 1::2].offset) == (Layout((2, 2), (4, 2)), 1)
    assert Mesh("core", (4,)) == LINE


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Mesh(CORE, (3,)), "has 3 units"),
        (lambda: Mesh(CORE, Layout((2, 2), (1, 1))), "twice"),
        (lambda: Mesh(CORE, (2, 2), ("a",)), "2 axes and 1 names"),
        (lambda: Mesh(CORE, (2, 2), ("rows", "columns")).row, "did you mean 'rows'"),
        (lambda: GRID[2], "picks no"),
        (lambda: 8 @ GRID, "cannot stand for one"),
        (lambda: layout_of(8, 6 @ LINE, 2), "does not split evenly"),
        (lambda: layout_of(8 @ LINE, 12 @ LINE), "twice"),
        (lambda: layout_of(8 @ LINE, 12 @ GRID.a), "one mesh"),
        (lambda: layout_of(8 @ LINE, 8), "does not hold the elements"),
        (lambda: P("avg"), "unknown reduction"),
        (lambda: ShardLayout(Layout((8,)), (S(1),), LINE), "names no axis"),
    ],
)
def test_a_bad_mesh_or_layout_is_refused(make, message):
    with pytest.raises(TileFoundryError, match=message):
        make()


def placed(body, *layouts):
    return program(lambda *args: body(*map(tf.reshard, args, layouts)), *[(8, 8)] * len(layouts))


@pytest.mark.parametrize(
    "body, layouts, expected",
    [
        (lambda x, y: tf.gelu(x) + y, (ROWS, None), Cut(0)),
        (lambda x, y: x + y[0], (ROWS, WHOLE), Cut(0)),
        (lambda x: tf.transpose(x, (1, 0)), (ROWS,), Cut(1)),
        (lambda x: tf.reshape(x, (4, 2, 8)), (ROWS,), Cut(0)),
        (lambda x: tf.reshape(x, (64,)), (COLUMNS,), Cut(0, 8)),
        (lambda x: tf.repeat_interleave(x, 2, 0), (ROWS,), Cut(0)),
        (lambda x: x[:, 2:5], (ROWS,), Cut(0)),
        (lambda x: x[2:5], (ROWS,), Dynamic()),
        (lambda x: tf.cumsum(x, 1), (ROWS,), Cut(0)),
        (lambda x: tf.topk(x, 2)[0], (ROWS,), Cut(0)),
        (tf.matmul, (ROWS, WHOLE), Cut(0)),
        (tf.matmul, (WHOLE, COLUMNS), Cut(1)),
        (tf.matmul, (COLUMNS, ROWS), Partial("sum")),
        (lambda x: tf.reduce(x, 1, kind="sum"), (ROWS,), Cut(0)),
        (lambda x: tf.reduce(x, 0, kind="mean"), (ROWS,), Partial("sum")),
        (lambda x: tf.reduce(x, 0, kind="max"), (ROWS,), Partial("max")),
        (lambda x: tf.softmax(x, 0), (ROWS,), Cut(0)),
        (lambda x, y: -x * 2 + y, (SUMMANDS, SUMMANDS), Partial("sum")),
        (lambda x, y: tf.transpose(x, (1, 0)) @ y, (SUMMANDS, WHOLE), Partial("sum")),
        (lambda x: tf.exp(tf.reshard(x, WHOLE)), (SUMMANDS,), Broadcast()),
    ],
)
def test_a_layout_passes_through_an_op_and_changes_no_value(target, body, layouts, expected):
    function = placed(body, *layouts)
    assert placements(function.return_type.layout, function.return_type.shape) == (expected,)
    arrays = [random_array((8, 8), seed=seed) for seed in range(len(layouts))]
    assert_allclose(check_function(target, function)(*arrays), program(body, *arrays)(*arrays), atol=1e-5)


@pytest.mark.parametrize(
    "body, layouts, message",
    [
        (tf.relu, (SUMMANDS,), "partial sum"),
        (lambda x: x + 1, (SUMMANDS,), "partial sum"),
        (tf.add, (SUMMANDS, WHOLE), "partial sum"),
        (tf.mul, (SUMMANDS, SUMMANDS), "partial sum"),
        (lambda x: tf.reduce(x, 0, kind="max"), (SUMMANDS,), "partial sum"),
        (lambda x: tf.cast(x, "i32"), (SUMMANDS,), "partial sum"),
        (lambda x: tf.pad(x, (1, 1), (0, 0), 1), (SUMMANDS,), "partial sum"),
        (lambda x, w: tf.softmax(x @ w, 1), (COLUMNS, ROWS), "partial sum"),
        (tf.local, (SUMMANDS,), "shard is unknown"),
        (tf.add, (ROWS, COLUMNS), "layouts disagree"),
        (tf.add, (ROWS, (8 @ GRID.a, 8)), "different meshes"),
    ],
)
def test_a_partial_is_never_lost_and_a_clash_is_named(body, layouts, message):
    with pytest.raises(TileFoundryError, match=f"(?s){message}.*reshard"):
        placed(body, *layouts)


def test_a_partial_passes_through_calls_and_loops_and_not_through_an_annotation(target):
    @func
    def product(x: Square, w: Square):
        return x @ w

    @func
    def f(x: Tensor[(8, 8), "f32", COLUMNS], w: Tensor[(8, 8), "f32", ROWS]):
        total = tf.zeros((8, 8), "f32")
        for _ in range(3):
            total += product(x, w)
        return total

    assert f.return_type.layout.attrs == (Partial("sum"),)
    check_function(target, f)

    @func
    def squash(x: Square):
        return tf.tanh(x)

    with pytest.raises(TileFoundryError, match=r"(?s)partial sum.*tf\.tanh\(x\)"):

        @func
        def g(x: Square, w: Square):
            return squash(f(x, w))

    with pytest.raises(TileFoundryError, match="would lose a Partial"):

        @func
        def h(x: Square, w: Square) -> Square:
            return f(x, w)


def test_a_mesh_block_only_names_the_mesh(target):
    @func(topologies=(CORE,))
    def f(x: Tensor[(N, 8), "f32"]):
        with Mesh("core", (2, 2), ("rows", "columns")) as m:
            y = tf.reshard(x, (N @ m.rows, 8 @ m.columns), "smem") * 2
        return tf.reshard(y, storage="gmem"), tf.local(y)

    x = random_array((6, 8))
    for run in (assert_round_trip(f), tilefoundry.compile(f, target=target)):
        whole, first = run(x)
        assert_array_equal(whole, 2 * x)
        assert_array_equal(first, 2 * x[:3, :4])
        with pytest.raises(TileFoundryError, match="does not hold the elements"):
            run(x[:5])


def test_where_constrains_and_changes_no_value(target):
    @func(topologies=(CORE, Topology("rank", 2)))
    def f(x: Square):
        y: where(layout=(_, 8 @ core), storage="smem") = x + 1
        z: where(layout=(8, _, {rank @ B()})) = y * 2
        z: where(mesh=GRID)
        return z

    x = random_array((8, 8))
    assert_array_equal(tilefoundry.compile(assert_round_trip(f), target=target)(x), (x + 1) * 2)


def test_a_wrong_constraint_or_level_is_refused():
    with pytest.raises(TileFoundryError, match="needs one for each axis"):

        @func
        def f(x: Square):
            y: where(layout=(8 @ core,)) = x
            return y

    with pytest.raises(TileFoundryError, match=r"(?s)no level 'cor'.*did you mean 'core'"):

        @func(topologies=(CORE,))
        def g(x: Square):
            y: where(layout=(8 @ cor, _)) = x
            return y

    with pytest.raises(TileFoundryError, match=r"declares Topology\('core', 2\)"):

        @module
        class Small:
            topologies = (Topology("core", 2),)

            @func
            def h(x: Square):
                return tf.reshard(x, ROWS)


def test_local_without_a_layout_is_the_whole():
    assert_array_equal(program(tf.local, (3,))(np.ones(3, "f4")), [1, 1, 1])
