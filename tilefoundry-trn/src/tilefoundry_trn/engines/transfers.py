"""Moving a tile between HBM and SBUF, by the fewest DMAs that its offsets allow.

Offsets that are affine take one DMA. If they are irregular only from partition to partition, it is an indirect one. As
a last resort, there is one of those for each point of the irregular free axes.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import attrs

from tilefoundry.fusion.axes import split_axes
from tilefoundry.ir.structured import looks_up
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, highest, is_nonnegative, linear_in, substitute
from tilefoundry.planning.tiling import Window, strided
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines.core import Space
from tilefoundry_trn.engines.evaluation import Evaluation
from tilefoundry_trn.engines.terms import cast, select
from tilefoundry_trn.engines.translation import Masks, Translation
from tilefoundry_trn.tile.memories import PSUM, held

_WORTH_TRANSPOSING = 8  # partitions; with fewer, a DMA of single elements costs less than its start does


def is_regular(offset: Dim, axis: Axis, others: Collection[Axis]) -> bool:
    """Whether each step along `axis` moves `offset` by the same amount, which is known before the device runs."""
    parts = linear_in(offset, axis)
    return parts is not None and atoms_of(parts[0]).isdisjoint(others) and not looks_up(parts[0])


@attrs.frozen
class _Walk:
    """A tile's free axes, by whether a DMA can stride along them, and in their terms its offsets on both sides."""

    regular: list[Axis]
    irregular: list[Axis]
    in_hbm: Dim
    on_chip: Dim


@attrs.frozen
class Transfers:
    """With `spreads_nan`, Trainium1 may transpose on the tensor engine, where a NaN reaches its neighbours."""

    space: Space
    translation: Translation
    evaluation: Evaluation
    spreads_nan: bool

    def axes_of(self, access: Load, masks: Masks) -> frozenset[Axis]:
        """The free axes of the tile that it takes."""
        dims = (access.offset, *(masks if _needs_masks(access, masks) else ()))
        return frozenset(axis for axis in self.space.free if any(axis in atoms_of(dim) for dim in dims))

    def load(self, source: Load, masks: Masks, offered: Tile | None) -> Tile:
        """Where a mask hides an element, the tile has 0."""
        axes, backwards = self.axes_of(source, masks), self._backwards(source, masks)
        dst = offered if offered and not backwards else self.space.temporary(source.dtype, axes)
        if _needs_masks(source, masks):
            self.space.core.emit(instructions.MEMSET, self.space.along(dst, axes), 0)
        self._move(_mirrored(source, backwards), dst, masks, is_store=False)
        return self._reversed(dst, backwards)

    def store(self, target: Load, masks: Masks, src: Tile) -> None:
        """`src` must be in SBUF, and vary along just the axes that the target and the masks do."""
        if backwards := self._backwards(target, masks):
            forwards, src = src, self.space.temporary(src.dtype, self.space.varying(src))
            self.evaluation.copy(src, self._reversed(forwards, backwards))
        self._move(_mirrored(target, backwards), src, masks, is_store=True)

    def _backwards(self, access: Load, masks: Masks) -> list[Axis]:
        """The axes that run down through memory. The DMA runs up, and an engine reads its tile in reverse."""
        hidden = frozenset().union(*map(atoms_of, masks))
        regular = (each for each in self.space.free if is_regular(access.offset, each, self.space.axes))
        return [axis for axis in regular if axis not in hidden and highest(_stride(access.offset, axis)) < 0]

    def _reversed(self, tile: Tile, axes: Collection[Axis]) -> Tile:
        start, strides = _affine(substitute(self.space.column(tile), _mirror(axes)), self.space.free)
        return self.space.laid_over(tile.buffer, start, tile.strides[0], strides)

    def _move(self, access: Load, near: Tile, masks: Masks, is_store: bool) -> None:
        space, core = self.space, self.space.core
        hiding = masks if is_store or _needs_masks(access, masks) else ()
        walk = self._walk(access.offset, near, hiding)
        start, strides = _affine(walk.in_hbm, walk.regular)
        shape = (space.partition.extent, *([axis.extent for axis in walk.regular] or [1]))
        place, steps = _affine(walk.on_chip, walk.regular)
        near = Tile(near.buffer, place, shape, (near.strides[0], *(steps or [1])))
        down, top = linear_in(start, space.partition) or (None, start)
        if down is not None and is_nonnegative(down) and not (walk.irregular or hiding or looks_up(start)):
            self._move_plainly(near, Tile(access.source, top, shape, (down, *(strides or [1]))), is_store)
            return
        far = Tile(access.source, 0, shape, (1, *(strides or [1])))
        starts = select(self.translation.holds(hiding), self.translation.index(start, masks), -1)
        found = self.evaluation.in_sbuf(cast(starts, DType.i32))
        with core.points("column", walk.irregular) as point:
            own = attrs.evolve(near, offset=substitute(place, point))
            column_of_starts = attrs.evolve(space.along(found, ()), offset=substitute(space.column(found), point))
            operands = (instructions.SCATTER, far, own) if is_store else (instructions.GATHER, own, far)
            core.emit(*operands, column_of_starts, skips=bool(hiding))

    def _walk(self, offset: Dim, near: Tile, masks: Masks) -> _Walk:
        space, hidden = self.space, frozenset().union(*map(atoms_of, masks))
        axes = [axis for axis in space.free if axis in space.varying(near)]
        irregular = [axis for axis in axes if axis in hidden or not is_regular(offset, axis, space.axes)]
        if irregular and hidden.isdisjoint(axes):
            split, (far, column) = split_axes(axes, (offset, space.column(near)), only=irregular)
            every = (space.partition, *split)
            is_plain = all(is_regular(far, axis, every) and is_nonnegative(_stride(far, axis)) for axis in split)
            if is_plain and len(split) < space.core.facts.free_axes:
                return _Walk(split, [], far, column)
        return _Walk([axis for axis in axes if axis not in irregular], irregular, offset, space.column(near))

    def _move_plainly(self, near: Tile, far: Tile, is_store: bool) -> None:
        """A DMA is fast only in runs along the free axis. Where memory runs across the partitions, it transposes."""
        core, is_wide = self.space.core, highest(near.shape[0]) >= _WORTH_TRANSPOSING
        disagrees = is_wide and far.strides[0] == 1 and far.strides[-1] not in (0, 1) and len(far.shape) <= 3
        by_dma = disagrees and core.facts.transposing_dma and near.dtype.bytes > 1
        if by_dma and not is_store:
            core.emit(instructions.LOAD_TRANSPOSED, near, _flipped(far))
        elif by_dma and len(far.shape) == 2:
            with core.blocks("part", Window(0, far.shape[1]), core.facts.partitions) as part:
                turned = core.on_chip("turned", near.dtype, highest(near.shape[0])).tile(part.size, near.shape[0])
                core.emit(instructions.LOAD_TRANSPOSED, turned, near.window(1, part.start, part.size))
                core.emit(instructions.STORE, _flipped(far.window(1, part.start, part.size)), turned)
        elif disagrees and self.spreads_nan and near.dtype.is_float and not is_store:
            self._load_through_tensor_engine(near, far)
        elif is_store:
            core.emit(instructions.STORE, far, near)
        else:
            core.emit(instructions.LOAD, near, far)

    def _load_through_tensor_engine(self, near: Tile, far: Tile) -> None:
        core, rows, side = self.space.core, near.shape[0], self.space.core.facts.partitions
        if len(far.shape) == 2:
            near, far = _as_one_slab(near), _as_one_slab(far)
        with core.blocks("part", Window(0, far.shape[2]), side) as part:
            staged = core.on_chip("staged", near.dtype, highest(far.shape[1]) * side)
            lying = Tile(staged.buffer, 0, (part.size, far.shape[1], rows), (staged.width, side, 1))
            core.emit(instructions.LOAD, lying, _flipped(far.window(2, part.start, part.size)))
            with core.builder.loop("slab", far.shape[1]) as slab:
                turned = core.on_chip("turned", held(near.dtype), side, PSUM).tile(rows, part.size)
                core.emit(instructions.TRANSPOSE, turned, staged.tile(part.size, rows, slab * side))
                core.emit(instructions.TENSOR_COPY, near.window(1, slab, 1).window(2, part.start, part.size), turned)


def _needs_masks(load: Load, masks: Masks) -> bool:
    """A guard that has nothing in common with an offset cannot be what keeps it in range."""
    return any(not atoms_of(mask).isdisjoint(atoms_of(load.offset)) for mask in masks)


def _affine(dim: Dim, axes: Sequence[Axis]) -> tuple[Dim, tuple[Dim, ...]]:
    parts = strided(dim, axes)
    assert parts is not None
    return parts


def _stride(offset: Dim, axis: Axis) -> Dim:
    return _affine(offset, [axis])[1][0]


def _mirror(axes: Collection[Axis]) -> dict[Axis, Dim]:
    return {axis: axis.extent - 1 - axis for axis in axes}


def _mirrored(access: Load, axes: Collection[Axis]) -> Load:
    return Load(access.source, (substitute(access.offset, _mirror(axes)),))


def _flipped(tile: Tile) -> Tile:
    return tile.permuted(range(len(tile.shape))[::-1])


def _as_one_slab(matrix: Tile) -> Tile:
    (rows, columns), (down, along) = matrix.shape, matrix.strides
    return Tile(matrix.buffer, matrix.offset, (rows, 1, columns), (down, 0, along))
