"""The functions under `T` that make tensors and views of them."""

from __future__ import annotations

from typing import Any

import attrs

from tilefoundry.ir.structured.form import row_major
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.dim import LARGEST_SIZE, Dim, atoms_of, is_fixed_by_call, is_nonnegative, maximum, product
from tilefoundry.ir.types.shard import ComposedLayout, Layout, ShardLayout, Split, coalesce
from tilefoundry.ir.types.shard.mesh import coordinates
from tilefoundry.ir.types.shard.shard_layout import AnyLayout, to_layout
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.parser.annotation import Annotation
from tilefoundry.parser.tir.values import View, integer, view_of
from tilefoundry.parser.tir.writer import writer
from tilefoundry.utils.errors import ProgramError


@attrs.frozen
class Pointer:
    """A place in a tensor's memory. Adding an integer moves it by so many elements."""

    buffer: Buffer
    offset: Dim

    def __add__(self, elements: Any) -> Pointer:
        return Pointer(self.buffer, self.offset + integer(elements, "an offset"))

    def __sub__(self, elements: Any) -> Pointer:
        return self + -integer(elements, "an offset")


def alloc_tensor(type: Any) -> View:
    """An uninitialised tensor that lives to the end of its block. Inside a mesh, each unit has its own.

    With a layout over that mesh, it has the shape of the unit's shard.
    """
    own = type.type if isinstance(type, Annotation) else type
    if not isinstance(own, TensorType):
        raise ProgramError(f"T.alloc_tensor takes a tensor type, not {type!r}", fix='write Tensor[(4, 8), "f32"]')
    layout = Layout(own.shape)
    if isinstance(own.layout, ShardLayout):
        layout = Layout(_shard(own.layout)[1].shape) if _is_open(own.layout) else layout
    elif own.layout is not None:
        offset, layout = _strided(own.layout)
        if offset != 0 or not all(map(is_nonnegative, layout.strides)):
            raise ProgramError("a new tensor's layout cannot have an offset or a negative stride")
    for size in layout.shape:
        if not is_nonnegative(size):
            writer().within(size, LARGEST_SIZE, "the size")
    size = layout.size if layout == Layout(layout.shape) else layout.cosize
    if own.storage.partitions:
        size = _room_in_partitions(layout, own.storage)
    tile = writer().allocate(writer().own_name("tensor"), own.dtype, layout.shape, own.storage, size)
    return View(attrs.evolve(tile, strides=layout.strides))


def _room_in_partitions(layout: Layout, storage: StorageKind) -> Dim:
    if len(layout.shape) < 2 or layout != Layout(layout.shape):
        raise ProgramError(f"a tensor in {storage} is row-major, and has an axis of partitions and at least one more")
    if not is_nonnegative(storage.partitions - layout.shape[0]):
        raise ProgramError(f"{storage} has {storage.partitions} partitions, and the first axis has {layout.shape[0]}")
    if not is_fixed_by_call(width := product(layout.shape[1:])):
        fix = "allocate the most that it can need, and use a slice of that"
        raise ProgramError(f"a tensor in {storage} cannot change its width within a call", fix=fix)
    return storage.partitions * width


def ptr_of(x: Any) -> Pointer:
    """The place of a tensor's first element."""
    tile = view_of(x, "T.ptr_of's operand").tile
    return Pointer(tile.buffer, tile.offset)


def memory_span(x: Any) -> View:
    """A tensor's memory from its first element to its last, as one axis."""
    tile = view_of(x, "T.memory_span's operand").tile
    size = product(tile.shape) if is_dense(tile) else Layout(tile.shape, tile.strides).cosize
    return View(Tile(tile.buffer, tile.offset, (size,), (1,)))


def tensor_view(memory: Any, layout: Any = None, shape: Any = None) -> View:
    """A pointer's, a span's or a tensor's memory under a layout. Under a ShardLayout it is this unit's shard.

    `shape` regroups the result's axes, or stands for a row-major layout.
    """
    start = memory if isinstance(memory, Pointer) else ptr_of(memory)
    wanted = None if shape is None else _sizes(shape)
    own = to_layout(wanted if layout is None else layout)
    if own is None:
        raise ProgramError("T.tensor_view needs a layout or a shape")
    if isinstance(own, ShardLayout) and not _is_open(own):
        raise ProgramError("a sharded view is one unit's", fix="make it inside `with` of the layout's mesh")
    offset, plain = _shard(own) if isinstance(own, ShardLayout) else _strided(own)
    tile = Tile(start.buffer, start.offset + offset, plain.shape, plain.strides)
    if wanted is not None and wanted != tile.shape:
        is_of_all_shards = isinstance(own, ShardLayout) and product(wanted) == own.size != plain.size
        tile = tile if is_of_all_shards else _regrouped(tile, plain, wanted)
    _require_within_buffer(tile)
    return View(tile)


def _sizes(shape: Any) -> Shape:
    return tuple(integer(size, "a size") for size in (shape if isinstance(shape, tuple | list) else [shape]))


def _regrouped(tile: Tile, layout: Layout, shape: Shape) -> Tile:
    writer().agree(product(shape), layout.size, f"the shape {shape} does not hold the layout's elements")
    if not is_dense(tile):
        raise ProgramError(f"the layout {layout} is not row-major, so its axes cannot be regrouped as {shape}")
    return attrs.evolve(tile, shape=shape, strides=row_major(shape))


def _require_within_buffer(tile: Tile) -> None:
    """As far as that is certain now. Each access is checked again when it is lowered."""
    size = writer().sizes.get(tile.buffer)
    reach = tile.offset + Layout(tile.shape, tuple(maximum(stride, 0) for stride in tile.strides)).cosize
    if size is not None and 0 not in tile.shape and not atoms_of(reach - size) and not is_nonnegative(size - reach):
        raise ProgramError(f"the view reaches {reach} elements into {tile.buffer}, which has {size}")


def is_dense(tile: Tile) -> bool:
    return all(size == 1 or a == b for size, a, b in zip(tile.shape, tile.strides, row_major(tile.shape), strict=True))


def _is_open(layout: ShardLayout) -> bool:
    return all(axis in coordinates.get() for axis in layout.mesh.axes)


def _strided(layout: AnyLayout, *, flat: bool = False) -> tuple[Dim, Layout]:
    """(offset, layout with no nesting). A nested mode stays one axis if it has one stride."""
    if isinstance(layout, ComposedLayout) and layout.inner is None:
        offset, outer = _strided(layout.outer, flat=flat)
        return layout.offset + offset, outer
    if not isinstance(layout, Layout):
        raise ProgramError(f"a view has strides, which cannot express {layout}", fix="index with layout(i, j) instead")
    is_fixed = all(isinstance(part, int) and pair[0] > 0 for pair in layout.flat for part in pair)
    modes = [coalesce(mode) if is_fixed and not flat and len(mode.flat) > 1 else mode for mode in layout.modes]
    pairs = [pair for mode in modes for pair in mode.flat]
    return 0, Layout(tuple(size for size, _ in pairs), tuple(stride for _, stride in pairs))


def _shard(layout: ShardLayout) -> tuple[Dim, Layout]:
    offset, whole = _strided(layout.layout, flat=True)
    sizes = list(whole.shape)
    for axis, state in zip(layout.mesh.axes, layout.attrs, strict=True):
        if isinstance(state, Split):
            writer().agree(sizes[state.axis] % axis.size, 0, f"{sizes[state.axis]} does not split evenly over {axis}")
            sizes[state.axis] //= axis.size
            offset += axis.coordinate * sizes[state.axis] * whole.strides[state.axis]
    kept = [axis for axis, size in enumerate(sizes) if size != 1 or Split(axis) not in layout.attrs]
    return offset, Layout(tuple(sizes[axis] for axis in kept), tuple(whole.strides[axis] for axis in kept))
