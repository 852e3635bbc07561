"""One thread's assignment along a few neighbouring elements, in the widest accesses that their alignment allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilefoundry.ir.structured import Combiner, Scalar, loads_of, looks_up, unguarded, work_of
from tilefoundry.ir.structured.access import dims_in, substituted
from tilefoundry.ir.structured.scalar import Guard, Load, replaced, unconverted, without_idle_casts
from tilefoundry.ir.tile import Instruction
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.tir.stmts import CheckIndex, For, Sequential
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, highest, linear_in, substitute
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import walk_stmts
from tilefoundry.planning.tiling import TileBuilder, decided, whole
from tilefoundry_cuda.facts import VECTOR_BYTES
from tilefoundry_cuda.kernels.cta import run_of
from tilefoundry_cuda.tile import LOAD, PACK, STORE
from tilefoundry_cuda.tile.contracts import factor_of
from tilefoundry_cuda.tile.mma import HALVES

_MOST_UNROLLED_WORK = 1024  # additions; a longer body gains nothing from vectors, and is slow to compile


def plain(value: Scalar) -> Scalar:
    """`value` without the conversions that change nothing. If it only reads memory, that leaves a Load."""
    return unconverted(without_idle_casts(value, lambda source: True))


def _access_width(load: Load, lane: Axis) -> int:
    """How many elements along `lane` one access can take. It is 0 unless they follow each other."""
    parts = linear_in(load.offset, lane)
    if parts is None or parts[0] != 1:
        return 0
    return factor_of(parts[1], min(highest(lane.extent), VECTOR_BYTES // load.dtype.bytes))


def width_along(load: Load, axis: Axis, most: int) -> int:
    """How many elements one access can take, if threads take `axis` in runs of `most`."""
    lane = Axis("element", most)
    return _access_width(substituted(load, {axis: Axis("run", axis.extent) * most + lane}), lane)


def vector_length(accesses: Sequence[Load], axis: Axis, work: int) -> int:
    """Enough elements for a whole vector of the narrowest access along `axis`, and no more than two of the widest."""
    sizes = [load.dtype.bytes for load in accesses if axis in atoms_of(load.offset)] or [VECTOR_BYTES]
    length = min(VECTOR_BYTES // min(sizes), 2 * VECTOR_BYTES // max(sizes))
    while length > 1 and length * work > _MOST_UNROLLED_WORK:
        length //= 2
    return length


def vector_for(target: Load, body: Scalar, axis: Axis) -> int:
    """`vector_length` for `target = body`."""
    return vector_length([target, *loads_of(body)], axis, work_of(body))


def assign_vector(
    builder: TileBuilder,
    target: Load,
    body: Scalar,
    lane: Axis,
    *,
    where: Dim = 0,
    combiner: Combiner | None = None,
    swizzle: int = 0,
) -> None:
    """`target = body` at each point of `lane` where `where >= 0`. A swizzled target must be one aligned vector."""
    with _own_block(builder):
        if lane.extent == 1:
            target, body, where = substituted((target, body, where), {lane: 0})
            builder.assign(target, body, {}, where=where, combiner=combiner)
            return
        target, body, where = builder.read_indices((target, body, where), (target, where), [lane])
        if (uniform := _uniform(where, lane)) is not None:
            with builder.when(uniform):
                _Vector(builder, lane, combiner, swizzle).assign(target, body)
            return
        with builder.block() as ragged, builder.loop("element", lane.extent) as index:
            parts = substituted((target, body, where), {lane: index})
            builder.assign(*parts[:2], {}, where=parts[2], combiner=combiner)
        is_prefix = (linear_in(where, lane) or (0,))[0] == -1 and _access_width(target, lane) > 1
        with builder.block() as full:
            if is_prefix:
                _Vector(builder, lane, combiner, swizzle).assign(target, body)
        builder.branch(
            substitute(where, {lane: lane.extent - 1}) if is_prefix else -1, Sequential.of(full), Sequential.of(ragged)
        )


@contextmanager
def _own_block(builder: TileBuilder) -> Iterator[None]:
    """A thread whose index is out of range leaves a loop of one trip, and so still reaches the barriers after it."""
    with builder.block() as stmts:
        yield
    body = Sequential.of(stmts)
    has_check = any(isinstance(each, CheckIndex) for each in walk_stmts(body))
    builder.emit(For(Axis(builder.fresh_name("once"), 1), body) if has_check else body)


def _uniform(condition: Dim, lane: Axis) -> Dim | None:
    """The same condition without `lane`, if it holds for all of its points or for none."""
    return next((each for each in (condition, condition // lane.extent) if lane not in atoms_of(each)), None)


class _Vector:
    def __init__(self, builder: TileBuilder, lane: Axis, combiner: Combiner | None, swizzle: int) -> None:
        self.builder, self.lane, self.combiner, self.swizzle = builder, lane, combiner, swizzle
        self.count = highest(lane.extent)

    def assign(self, target: Load, body: Scalar) -> None:
        builder, lane = self.builder, self.lane
        needed = tuple(dim for node in unguarded(body) for dim in node.dims)
        target, body = builder.read_indices((target, body), needed, [lane])
        nodes = unguarded(body)
        for guard in (node for node in nodes if isinstance(node, Guard)):
            if (uniform := _uniform(guard.condition, lane)) is not None:
                sides = []
                for holds in (True, False):
                    with builder.block() as side:
                        self.assign(target, decided(body, guard.condition, holds))
                    sides.append(Sequential.of(side))
                builder.branch(uniform, *sides)
                return
        wide = [node for node in nodes if isinstance(node, Load) and self._is_wide(node)]
        is_copy = not self.combiner and isinstance(source := plain(body), Load) and source.dtype is target.dtype
        if (
            is_copy
            and wide
            and target.source.storage == StorageKind.RMEM
            and _access_width(target, lane) >= _access_width(wide[0], lane)
        ):
            self._moved(LOAD, wide[0], target.source, substitute(target.offset, {lane: 0}))
            return
        body = replaced(body, {load: self._moved(LOAD, load, self._registers(load.dtype))[lane] for load in wide})
        if self.combiner or not self._is_wide(target):
            self._compute(target, body)
            return
        packs = target.dtype in HALVES and not is_copy
        result = self._registers(target.dtype)
        unrounded = self._registers(DType.f32) if packs else result
        self._compute(unrounded[lane], body)
        if packs:
            builder.emit(PACK(run_of(result, 0, self.count), run_of(unrounded, 0, self.count)))
        self._moved(STORE, target, result)

    def _is_wide(self, load: Load) -> bool:
        return load.source.storage != StorageKind.RMEM and _access_width(load, self.lane) > 1

    def _registers(self, dtype: DType) -> Buffer:
        return self.builder.scratch("vector", dtype, self.count)

    def _moved(self, instruction: Instruction, load: Load, registers: Buffer, start: Dim = 0) -> Buffer:
        width = _access_width(load, self.lane)
        with self.builder.loop("part", self.count // width) as part:
            memory = run_of(load.source, substitute(load.offset, {self.lane: part * width}), width)
            own = run_of(registers, start + part * width, width)
            self.builder.emit(LOAD(own, memory) if instruction is LOAD else STORE(memory, own, swizzle=self.swizzle))
        return registers

    def _compute(self, target: Load, body: Scalar) -> None:
        builder, lane = self.builder, self.lane
        is_affine = all(linear_in(dim, lane) and not looks_up(dim) for dim in dims_in((target, body)))
        if is_affine and not any(isinstance(node, Guard) for node in unguarded(body)):
            builder.assign(target, body, whole([lane]), combiner=self.combiner)
            return
        with builder.loop("element", lane.extent) as index:
            builder.assign(*substituted((target, body), {lane: index}), {}, combiner=self.combiner)
