"""Staging the operands of the tensor engine, which takes both with their depth across the partitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from tilefoundry.ir.structured import Scalar
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import Load, may_round_to, unconverted
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, highest
from tilefoundry.planning import ContractionRegion, multiplicands
from tilefoundry.planning.tiling import Window
from tilefoundry_trn.engines.core import Core, Resident
from tilefoundry_trn.engines.frame import Frame
from tilefoundry_trn.kernels.map import stored
from tilefoundry_trn.kernels.regularity import conditions_in, irregular_axes
from tilefoundry_trn.tile.memories import PARTITIONS

_LONGEST_LOAD = 32768  # bytes of a partition; a DMA's start is a tenth of that, and products need not wait for all
_EXACT_IN_BF16 = (DType.bf16, DType.fp8e4m3, DType.f4e2m1)


def operand_dtype(values: Iterable[Scalar]) -> DType:
    """What the tensor engine multiplies these in. It is four times as fast in 16 bits."""
    own = list(values)
    if all(any(may_round_to(value, dtype) for dtype in _EXACT_IN_BF16) for value in own):
        return DType.bf16
    return DType.f16 if all(may_round_to(value, DType.f16) for value in own) else DType.f32


def product_dtype(region: ContractionRegion) -> DType:
    return operand_dtype(multiplicands(region))


def plain(
    core: Core, value: Scalar, outer: Sequence[Axis], matrix: Sequence[Axis], dtype: DType, columns: int
) -> Scalar:
    """`value`, or if DMAs cannot stride along the `matrix` axes of it, a dense copy in HBM."""
    value = unconverted(value)
    if not irregular_axes(value, matrix) and not conditions_in(value):
        return value
    return stored(core, [*outer, *matrix], value, dtype, columns)


@attrs.frozen
class Panel:
    """`slots` matrices in SBUF, each of `slabs` stretches of 128 in depth side by side, and `width` across."""

    core: Core
    home: Resident
    slabs: int
    width: int

    @classmethod
    def of(cls, core: Core, hint: str, dtype: DType, depth: int, width: int, slots: int = 1) -> Panel:
        slabs = max(-(-depth // PARTITIONS), 1)
        return cls(core, core.on_chip(hint, dtype, slots * slabs * width), slabs, width)

    def tile(self, slab: Dim, depth: Dim, across: Window, slot: Dim = 0) -> Tile:
        return self.home.tile(depth, across.size, (slot * self.slabs + slab) * self.width + across.start)

    def fill(
        self, value: Scalar, depth: tuple[Axis, Window], across: tuple[Axis, Window], columns: int, slot: Dim = 0
    ) -> None:
        """Compute a window of `value` into a slot: its whole slabs, many at once if only loaded, then the last."""
        builder, (deep, down), (wide, window) = self.core.builder, depth, across
        lane, slab = Axis(builder.fresh_name("depth"), PARTITIONS), Axis(builder.fresh_name("slab"), self.slabs)
        value = substituted(
            value, {deep: down.start + slab * PARTITIONS + lane} if self.slabs > 1 else {deep: down.start + lane}
        )
        element = self.home[(slot * self.slabs + slab) * self.width + wide - window.start]
        is_direct = isinstance(value, Load) and value.dtype is self.home.dtype
        step = max((_LONGEST_LOAD // self.home.dtype.bytes if is_direct else columns) // self.width, 1)
        whole = builder.let("slabs", down.size // PARTITIONS)
        rest = (
            builder.let("rest", down.size - whole * PARTITIONS, (0, PARTITIONS - 1))
            if not isinstance(down.size, int)
            else down.size % PARTITIONS
        )

        def copy(lanes: Dim, slabs: Window) -> None:
            with self.core.blocks("part", window, self.width if is_direct else columns) as part:
                windows = {lane: Window(0, lanes), slab: slabs, wide: part}
                Frame(self.core, windows, spreads_nan=True).assign(element, value)

        if highest(whole) > 0:
            with self.core.blocks("slabs", Window(0, whole), step) as slabs:
                copy(PARTITIONS, slabs)
        if highest(rest) > 0:
            with builder.when(rest - 1):
                copy(rest, Window(whole, 1))
