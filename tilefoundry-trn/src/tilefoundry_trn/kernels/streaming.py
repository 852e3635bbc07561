"""Loops in which a later trip's DMA overlaps this trip's work.

Each engine runs its instructions in order, and so do the DMAs. So the overlap has to be in the program: a trip's loads
come before the previous trip's stores, and fill the other slot of a ring.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import attrs

from tilefoundry.ir.structured import Scalar, looks_up, unguarded
from tilefoundry.ir.structured.form import delinearize, linearize, row_major
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, bounds_of, ceildiv, highest, product
from tilefoundry.planning.tiling import TileBuilder, Window, Windows, strided
from tilefoundry_trn.engines.core import SLOTS, Core, Resident
from tilefoundry_trn.engines.frame import Frame
from tilefoundry_trn.tile.contracts import PATTERN_AXES

LOADED = "loaded"  # the name of the rings that `streamed` fills


def _trip_at(builder: TileBuilder, trip: Dim, count: Dim) -> Dim:
    return builder.let("trip", trip, (0, max(highest(count) - 1, 0)))


@contextmanager
def fetching_ahead(core: Core, count: Dim, fetch: Callable[[Dim], None], slots: int = SLOTS) -> Iterator[Dim]:
    """A loop of `count` trips. `fetch` is called for each trip as early as a ring of so many `slots` allows."""
    if count == 1:
        fetch(0)
        yield 0
        return
    builder, lead = core.builder, slots - 1
    with core.overlapped_loop(count + lead) as step:
        with builder.when(count - 1 - step):
            fetch(_trip_at(builder, step, count))
        with builder.when(step - lead):
            yield _trip_at(builder, step - lead, count)


def is_always_empty(axes: Iterable[Axis]) -> bool:
    return any(highest(axis.extent) <= 0 for axis in axes)


@contextmanager
def unless_empty(builder: TileBuilder, axes: Iterable[Axis]) -> Iterator[None]:
    with ExitStack() as stack:
        for axis in axes:
            stack.enter_context(builder.when(axis.extent - 1))
        yield


def _windows_at(core: Core, blocks: Mapping[Axis, int], trip: Dim) -> dict[Axis, Window]:
    """The trips run through the blocks in row-major order."""
    counts = [ceildiv(axis.extent, size) for axis, size in blocks.items()]
    windows = {}
    for (axis, size), index, count in zip(blocks.items(), delinearize(trip, counts), counts, strict=True):
        own = index if index is trip else core.builder.let("block", index, (0, max(highest(count) - 1, 0)))
        windows[axis] = core.block(Window(0, axis.extent), own, size)
    return windows


def plain_loads(bodies: Iterable[Scalar], axes: Sequence[Axis]) -> list[Load]:
    """The loads from HBM that no guard covers, and that one DMA does."""
    loads = (node for node in unguarded(*bodies) if isinstance(node, Load) and not isinstance(node.source, Resident))
    return [load for load in loads if not looks_up(load.offset) and strided(load.offset, axes)]


@attrs.frozen
class Ring:
    """Room on the chip for one load's tiles. `axes` are the free ones that it varies along, with their sizes."""

    load: Load
    home: Resident
    axes: tuple[tuple[Axis, int], ...]
    slots: int

    @classmethod
    def of(cls, core: Core, load: Load, sizes: Mapping[Axis, int], slots: int) -> Ring:
        axes = tuple((axis, size) for axis, size in sizes.items() if size > 1 and axis in atoms_of(load.offset))
        return cls(
            load,
            core.on_chip(LOADED if slots > 1 else "kept", load.dtype, slots * math.prod(size for _, size in axes)),
            axes,
            slots,
        )

    def element(self, windows: Windows, trip: Dim) -> Load:
        places = [axis - windows[axis].start for axis, _ in self.axes]
        start = trip % self.slots * (self.home.width // self.slots)
        return self.home[start + linearize(places, row_major([size for _, size in self.axes]))]

    def fill(self, core: Core, windows: Windows, trip: Dim) -> None:
        """The first of the windows is the partitions'."""
        first, varying = next(iter(windows)), atoms_of(self.load.offset)
        own = {axis: window for axis, window in windows.items() if axis is first or axis in varying}
        Frame(core, own).assign(self.element(windows, trip), self.load)


@contextmanager
def streamed(
    core: Core, blocks: Mapping[Axis, int], bodies: Iterable[Scalar], inner: Sequence[Axis] = (), widest: int = 0
) -> Iterator[tuple[dict[Axis, Window], dict[Scalar, Scalar]]]:
    """Loop over blocks, the first axis of which lies across the partitions.

    It gives each block's windows, and the elements on the chip that stand for some of the loads in `bodies`. A load
    that is the same for every block is made once. One that varies with `inner` axes is taken whole, if it is no wider
    than `widest`.
    """
    builder, partition = core.builder, next(iter(blocks))
    sizes = {axis: min(size, highest(axis.extent)) for axis, size in blocks.items()}
    moving = {axis for axis, size in blocks.items() if highest(axis.extent) > size}
    whole = {axis: Window(0, axis.extent) for axis in inner if bounds_of(axis.extent)[0] > 0}
    free = {axis: size for axis, size in sizes.items() if axis is not partition}
    free |= {axis: highest(axis.extent) for axis in whole}

    def is_taken(load: Load) -> bool:
        own = [axis for axis in inner if axis in atoms_of(load.offset)]
        is_narrow = not own or highest(product(axis.extent for axis in own)) <= widest
        return is_narrow and len(own) <= PATTERN_AXES and all(axis in whole for axis in own)

    with unless_empty(builder, blocks):
        loads = list(filter(is_taken, plain_loads(bodies, [*blocks, *inner])))
        count = product(ceildiv(axis.extent, size) for axis, size in blocks.items())
        slots = max(min(core.load_slots, highest(count)), SLOTS)
        rings = [Ring.of(core, load, free, 1 if moving.isdisjoint(atoms_of(load.offset)) else slots) for load in loads]
        fixed = {axis: Window(0, size if axis in moving else axis.extent) for axis, size in blocks.items()} | whole
        for ring in rings:
            if ring.slots == 1:
                ring.fill(core, fixed, 0)

        def fetch(trip: Dim) -> None:
            if later := [ring for ring in rings if ring.slots > 1]:
                windows = _windows_at(core, blocks, trip) | whole
                for ring in later:
                    ring.fill(core, windows, trip)

        has_rings = any(ring.slots > 1 for ring in rings)
        with fetching_ahead(core, count, fetch, slots) if has_rings else core.overlapped_loop(count) as trip:
            windows = _windows_at(core, blocks, trip)
            yield windows, {ring.load: ring.element(windows | whole, trip) for ring in rings}


def free_blocks(axes: Sequence[Axis], columns: int) -> dict[Axis, int]:
    """A block of at most so many elements, whole along the inner axes first."""
    blocks: dict[Axis, int] = {}
    for axis in reversed(axes):
        extent = max(highest(axis.extent), 1)
        room = max(columns, 1) if sum(size > 1 for size in blocks.values()) < PATTERN_AXES else 1
        blocks[axis] = extent if extent <= room else room
        columns //= blocks[axis]
    return dict(reversed(blocks.items()))
