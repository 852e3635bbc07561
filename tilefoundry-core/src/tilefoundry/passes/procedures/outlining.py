"""Divides a procedure's body between the host and kernels, and makes each statement safe on any arguments."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from tilefoundry.ir.structured import Combiner, Scalar, apply, convert, literal, position
from tilefoundry.ir.structured.form import indices_of, linearize, row_major
from tilefoundry.ir.structured.scalar import Load, with_inputs
from tilefoundry.ir.tile import TensorCall
from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.memory import Buffer, Ramp, Tile
from tilefoundry.ir.tir.procedure import IntrinsicCall, Parallel
from tilefoundry.ir.tir.stmts import (
    Allocate,
    Barrier,
    Break,
    CheckIndex,
    Continue,
    For,
    If,
    Let,
    Sequential,
    Stmt,
    While,
)
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map, Mma, Reduce
from tilefoundry.ir.tir.uses import declared_by
from tilefoundry.ir.types.dim import LARGEST_SIZE, Axis, Dim, Symbol, is_nonnegative, maximum, minimum, product, total
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import tiles_of
from tilefoundry.passes.procedures.barriers import jumps_out, room_for
from tilefoundry.passes.procedures.inlining import relocated
from tilefoundry.passes.procedures.threads import is_thread_block
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.tiling import TileBuilder, requirements, unless_empty, whole
from tilefoundry.utils.errors import CompileError

_TASK_CYCLES = 1 << 20  # the author asked for the tasks, so they count as worth sharing out
_MOST_COUNTED_TASKS = 1 << 20  # so that a launch's work cannot overflow


class Outliner:
    """The outermost parallel blocks become kernels, as does each stretch of plain statements between them."""

    def __init__(self, lowering: Lowering, sizes: dict[Buffer, Dim]) -> None:
        self.lowering, self.sizes = lowering, sizes
        self.homes: dict[object, Tile | Dim] = {}

    def run(self, body: Stmt) -> None:
        if self._needs_host(body):
            self._on_host(body)
        else:
            self._kernel(body, None)

    def _needs_host(self, stmt: Stmt) -> bool:
        level = self.lowering.target.thread_level

        def has_tasks(each: Stmt) -> bool:
            return not is_thread_block(each, level) and (
                isinstance(each, Parallel) or any(map(has_tasks, each.children))
            )

        return jumps_out(stmt) or has_tasks(stmt)

    def _on_host(self, body: Stmt) -> None:
        host = self.lowering.host
        for is_own, group in itertools.groupby(
            body.children, lambda stmt: declared_by(stmt) is not None or self._needs_host(stmt)
        ):
            if not is_own:
                self._kernel(Sequential.of(group), None)
                continue
            for stmt in group:
                if isinstance(stmt, Parallel):
                    self._kernel(stmt.body, stmt.axis)
                else:
                    self._control(stmt, host, StorageKind.GMEM, self._on_host)

    def _kernel(self, body: Stmt, axis: Axis | None) -> None:
        tasks = 1 if axis is None else maximum(axis.extent, 0)
        with self.lowering.kernel([tasks], minimum(tasks, _MOST_COUNTED_TASKS) * _TASK_CYCLES) as (builder, (task,)):
            if axis is not None:
                builder.emit(Let(axis, task))
            self._in_kernel(body, builder)

    def _in_kernel(self, stmt: Stmt, builder: TileBuilder) -> None:
        if isinstance(stmt, Sequential):
            for child in stmt.body:
                self._in_kernel(child, builder)
        elif is_thread_block(stmt, self.lowering.target.thread_level):
            with builder.threads(stmt.axis):
                self._in_kernel(stmt.body, builder)
        elif stmt.children or declared_by(stmt) is not None or isinstance(stmt, Break | Continue):
            self._control(stmt, builder, builder.facts.scratch, lambda child: self._in_kernel(child, builder))
        else:
            self._compute(relocated(stmt, self.homes), builder)

    def _control(self, stmt: Stmt, builder: StmtBuilder, storage: StorageKind, visit: Callable[[Stmt], None]) -> None:
        parts = []
        for child in stmt.children:
            with builder.block() as part:
                visit(child)
            parts.append(Sequential.of(part))
        match stmt:
            case For() | Parallel():
                builder.emit(For(stmt.axis, *parts))
            case While():
                builder.emit(While(*parts))
            case If():
                builder.branch(stmt.condition, *parts)
            case Allocate():
                if (storage, stmt.buffer.storage) == (StorageKind.RMEM, StorageKind.SMEM):
                    fix = "allocate it before the mesh of threads, for them to share"
                    raise CompileError("inside a mesh of threads each has its own tensors, in rmem, not smem", fix=fix)
                buffer = (
                    stmt.buffer
                    if stmt.buffer.storage.partitions
                    else Buffer(stmt.buffer.name, stmt.buffer.dtype, storage)
                )
                self.homes[stmt.buffer], self.sizes[buffer] = Tile(buffer, 0), room_for(stmt)
                builder.emit(Allocate(buffer, requirements(self.lowering.facts, buffer.dtype, self.sizes[buffer])))
            case _:
                own = relocated(stmt, self.homes)
                if isinstance(own, Let) and isinstance(own.value, Tile):
                    self._check(own.value, builder)
                builder.emit(own)

    def _check(self, tile: Tile, builder: StmtBuilder) -> None:
        """Both ends of a tile that is not empty must lie in its buffer."""
        size = self.sizes[tile.buffer]
        ends = [
            tile.offset
            + total((extent - 1) * pick(stride, 0) for extent, stride in zip(tile.shape, tile.strides, strict=True))
            for pick in (minimum, maximum)
        ]
        unproven = [
            end for end, slack in zip(ends, (ends[0], size - 1 - ends[1]), strict=True) if not is_nonnegative(slack)
        ]
        with unless_empty(builder, tile.shape):
            for end in dict.fromkeys(unproven):
                builder.emit(
                    CheckIndex(
                        Symbol(builder.fresh_name("reach"), 0, LARGEST_SIZE), end, size, False, "a view's offset"
                    )
                )

    def _compute(self, stmt: Stmt, builder: TileBuilder) -> None:
        tiles = tiles_of(stmt)
        for tile in tiles:
            self._check(tile, builder)
        match stmt:
            case Copy() | Fill() | Iota():
                _elementwise(stmt.as_map(), None, builder)
            case Map() | Reduce():
                _elementwise(stmt, getattr(stmt, "combiner", None), builder)
            case Mma():
                _multiply(stmt, builder)
            case TensorCall():
                with unless_empty(builder, tiles[0].shape if tiles else ()):
                    builder.emit(stmt)
            case IntrinsicCall() | Barrier():
                builder.emit(stmt)
            case _:
                raise CompileError(f"{type(stmt).__name__} is a statement that only the compiler may use here")


def _element(part: Tile | Ramp, axes: Sequence[Axis]) -> Scalar:
    offset = part.offset + linearize(indices_of(axes), part.strides)
    return part.buffer[offset] if isinstance(part, Tile) else position(offset, part.dtype)


def _axes(shape: Sequence[Dim], builder: TileBuilder) -> list[Axis]:
    return [Axis(builder.fresh_name("at"), size) for size in shape]


def _apart(operand: Tile, dst: Tile, builder: TileBuilder) -> Tile:
    """The operand; or a copy of it, if writing `dst` might change it."""

    def ends_before(first: Tile, second: Tile) -> bool:
        rising = all(map(is_nonnegative, first.strides + second.strides))
        return rising and is_nonnegative(
            second.offset - 1 - first.offset - linearize([size - 1 for size in first.shape], first.strides)
        )

    if operand.buffer is not dst.buffer or ends_before(operand, dst) or ends_before(dst, operand):
        return operand
    shape = tuple(1 if stride == 0 else size for size, stride in zip(operand.shape, operand.strides, strict=True))
    size = room_for(Allocate(dst.buffer, requirements(builder.facts, dst.dtype, product(shape))))
    copy = Tile(builder.scratch("apart", dst.dtype, size), 0, shape, row_major(shape))
    axes = _axes(shape, builder)
    builder.assign(_element(copy, axes), _element(operand, axes), whole(axes))  # type: ignore[arg-type]
    strides = tuple(0 if old == 0 else new for old, new in zip(operand.strides, copy.strides, strict=True))
    return Tile(copy.buffer, 0, operand.shape, strides)


def _elementwise(stmt: Map | Reduce, combiner: Combiner | None, builder: TileBuilder) -> None:
    axes, dst = _axes(stmt.dst.shape, builder), stmt.dst
    operands = [
        each if isinstance(each, Ramp) or each == dst or not dst.shape else _apart(each, dst, builder)
        for each in stmt.operands
    ]
    target = _element(dst, axes)
    assert isinstance(target, Load)
    builder.assign(
        target, with_inputs(stmt.body, [_element(each, axes) for each in operands]), whole(axes), combiner=combiner
    )


def _multiply(stmt: Mma, builder: TileBuilder) -> None:
    acc = stmt.acc
    lhs, rhs = (_apart(each, acc, builder) for each in (stmt.lhs, stmt.rhs))
    if not builder.facts.staged_tile:
        with unless_empty(builder, acc.shape):
            builder.emit(Mma(acc, lhs, rhs, stmt.accumulate))
        return
    row, column, depth = _axes((*acc.shape, lhs.shape[1]), builder)
    target = _element(acc, (row, column))
    assert isinstance(target, Load)
    with builder.when(-1 - stmt.accumulate):
        builder.assign(target, literal(0, acc.dtype), whole([row, column]))
    factors = (
        convert(each, acc.dtype, rounds=False) for each in (_element(lhs, (row, depth)), _element(rhs, (depth, column)))
    )
    builder.assign(target, apply("mul", *factors), whole([depth, row, column]), combiner=Combiner.SUM)
