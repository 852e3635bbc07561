"""The neutral statements of a `@prim_func`. They work on tensors in HBM, and are lowered as regions are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilefoundry.fusion.regions import ContractionRegion, MapRegion, Product, RowRegion, Stage
from tilefoundry.ir.structured import Scalar, apply, convert, guard, position
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.form import indices_of, linearize
from tilefoundry.ir.structured.scalar import Input, Load, with_inputs
from tilefoundry.ir.tir.memory import Buffer, Ramp, Tile
from tilefoundry.ir.tir.stmts import Allocate, Barrier, Sequential, Stmt
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map, Mma, Reduce, Wait
from tilefoundry.ir.types.dim import Axis, Dim, Symbol
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import tiles_of
from tilefoundry.planning import TileFacts
from tilefoundry.planning.tiling import TileBuilder
from tilefoundry.target import Target
from tilefoundry.utils.errors import CompileError
from tilefoundry_trn.engines.core import Core
from tilefoundry_trn.engines.terms import I32, is_within
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.kernels.family import CoreFamily, arenas_of, fits
from tilefoundry_trn.kernels.gemm import GemmFamily
from tilefoundry_trn.kernels.map import MapFamily
from tilefoundry_trn.kernels.row import RowFamily
from tilefoundry_trn.tile.control import steered_by_data
from tilefoundry_trn.tile.memories import ON_CHIP, allocation, is_on_chip, width_of

Namer = Callable[[str], str]


def _axes(shape: Sequence[Dim], fresh_name: Namer) -> tuple[Axis, ...]:
    return tuple(Axis(fresh_name("at"), size) for size in shape)


def _load(tile: Tile, axes: Sequence[Axis]) -> Load:
    return tile.buffer[tile.offset + linearize(indices_of(axes), tile.strides)]


def _body(stmt: Map | Reduce, axes: Sequence[Axis]) -> Scalar:
    def element(part: Tile | Ramp) -> Scalar:
        if isinstance(part, Tile):
            return _load(part, axes)
        return position(part.offset + linearize(indices_of(axes), part.strides), part.dtype)

    return with_inputs(stmt.body, [element(each) for each in stmt.operands])


def _map(stmt: Map | Copy | Fill | Iota, fresh_name: Namer) -> tuple[CoreFamily, Any]:
    own, axes = stmt if isinstance(stmt, Map) else stmt.as_map(), _axes(stmt.dst.shape, fresh_name)
    return MapFamily(), MapRegion(axes, _load(own.dst, axes), _body(own, axes))


def _reduce(stmt: Reduce, fresh_name: Namer) -> tuple[CoreFamily, Any]:
    axes = _axes(stmt.dst.shape, fresh_name)
    rows = tuple(axis for axis, stride in zip(axes, stmt.dst.strides, strict=True) if stride != 0)
    target, total = _load(stmt.dst, axes), Buffer("total", stmt.dst.dtype.compute, StorageKind.RMEM)
    stages = (
        Stage(tuple(axis for axis in axes if axis not in rows), total[0], _body(stmt, axes), stmt.combiner),
        Stage((), target, apply(stmt.combiner.value, target, total[0])),
    )
    return RowFamily(), RowRegion(rows, stages, ((total, 1),))


def _multiply(stmt: Mma, fresh_name: Namer) -> tuple[CoreFamily, Any]:
    rows, columns, depth = _axes((*stmt.acc.shape, stmt.lhs.shape[1]), fresh_name)
    target, dtype = _load(stmt.acc, (rows, columns)), stmt.acc.dtype.compute
    lhs, rhs = (
        convert(each, dtype, rounds=False)
        for each in (_load(stmt.lhs, (rows, depth)), _load(stmt.rhs, (depth, columns)))
    )
    product = Product(columns, (rhs,), guard(stmt.accumulate, Input(0, dtype) + target, Input(0, dtype)), target)
    return GemmFamily(), ContractionRegion((), rows, depth, lhs, (product,), dtype)


def _as_region(describe: Callable[[Any, Namer], tuple[CoreFamily, Any]]) -> Callable[[Any, Target, Namer], Stmt]:
    def select(stmt: Stmt, target: Target, fresh_name: Namer) -> Stmt:
        if on_chip := [tile.buffer.storage for tile in tiles_of(stmt) if is_on_chip(tile)]:
            fix = "use the instructions under T.trn.tile on it, such as load, store, memset and tensor_tensor"
            raise CompileError(
                f"a tensor in {on_chip[0]} has partitions, which plain statements do not know of", fix=fix
            )
        if any(isinstance(atom, Symbol) and is_within(I32, atom.bounds) for atom in atoms_in(stmt)):
            raise steered_by_data()
        (family, region), facts = describe(stmt, fresh_name), target.as_facts(CoreFacts)
        for plan in family.plans(region, facts):
            builder = TileBuilder(target.as_facts(TileFacts), fresh_name)
            family.write(Core(builder, facts), region, plan)
            if fits(arenas_of(builder.finish()), facts):
                break
        return builder.finish()

    return select


def _align(stmt: Allocate, target: Target, fresh_name: Namer) -> Stmt | None:
    is_partitioned = stmt.buffer.storage in ON_CHIP
    return allocation(stmt.buffer, width_of(stmt), target.as_facts(CoreFacts)) if is_partitioned else None


def _drop(stmt: Barrier | Wait, target: Target, fresh_name: Namer) -> Stmt:
    """A core's program is one sequence, in which each statement sees all that came before it."""
    return Sequential()


SELECTORS: Mapping[type, Callable[[Any, Target, Namer], Stmt | None]] = {
    **dict.fromkeys((Map, Copy, Fill, Iota), _as_region(_map)),
    Reduce: _as_region(_reduce),
    Mma: _as_region(_multiply),
    Allocate: _align,
    Barrier: _drop,
    Wait: _drop,
}
