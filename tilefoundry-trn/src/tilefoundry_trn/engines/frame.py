"""One tile's worth of a region: windows of its axes, with the first across the partitions."""

from __future__ import annotations

from collections.abc import Callable

from tilefoundry.ir.structured import Combiner, Scalar, looks_up
from tilefoundry.ir.structured.access import atoms_in, loads_in, substituted
from tilefoundry.ir.structured.form import indices_of
from tilefoundry.ir.structured.scalar import Guard, Literal, Load, nodes_of
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Sequential
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, ceildiv, highest, is_nonnegative, linear_in, maximum, minimum
from tilefoundry.planning.tiling import Window, Windows, decided, strided, whole
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines import joining
from tilefoundry_trn.engines.core import Core, Resident, Space
from tilefoundry_trn.engines.evaluation import Evaluation
from tilefoundry_trn.engines.formats import BYTE_FLOATS
from tilefoundry_trn.engines.integers import limits
from tilefoundry_trn.engines.terms import BYTE, Constant, Source, Term, cast
from tilefoundry_trn.engines.transfers import Transfers
from tilefoundry_trn.engines.translation import Masks, Translation, applied
from tilefoundry_trn.tile.memories import PSUM, held


class Frame:
    """No window may be empty. What it has computed it reuses, so a frame must not outlive a block or a write."""

    def __init__(self, core: Core, windows: Windows, *, spreads_nan: bool = False) -> None:
        local = [Axis(core.builder.fresh_name("lane"), window.size) for window in windows.values()]
        starts = (window.start + index for window, index in zip(windows.values(), indices_of(local), strict=True))
        self._moved = dict(zip(windows, starts, strict=True))
        self.core = core
        self.space = Space(core, local[0], tuple(axis for axis in local[1:] if axis.extent != 1))
        self.evaluation, self._translation = Evaluation(self.space), Translation(self.space, self)
        self._transfers = Transfers(self.space, self._translation, self.evaluation, spreads_nan)

    def term(self, body: Scalar) -> Term:
        return self._translation.value(substituted(body, self._moved))

    def tile(self, element: Load) -> Tile:
        """Where an element of a Resident lies."""
        return self._resident(substituted(element, self._moved))

    def assign(self, target: Load, body: Scalar, masks: Masks = (), total: Load | None = None) -> None:
        """`target = body`, where no mask is negative. On the chip, `total` may be given the sum of the target."""
        target, body, masks = substituted((target, body, masks), self._moved)
        self._write(target, self._translation.value(body, masks), masks, self.tile(total) if total else None)

    def write(self, target: Load, value: Term) -> None:
        self._write(substituted(target, self._moved), value, (), None)

    def reduce(self, target: Load, body: Scalar, combiner: Combiner, *, onto: bool) -> None:
        """Join `body` over the free axes, into `target` or `onto` what that holds."""
        part = joining.reduced(self.evaluation, self.term(body), combiner, target.dtype)
        self.write(target, applied(combiner.value, target.dtype, self.term(target), part) if onto else part)

    def read(self, load: Load, masks: Masks) -> Term:
        bounds = BYTE if load.dtype in BYTE_FLOATS else limits(load.dtype)
        if isinstance(load.source, Resident):
            found = self._resident(load)
            return Source(lambda _: found, self.space.varying(found), found.dtype, bounds)
        axes = self._transfers.axes_of(load, masks)
        return Source(lambda offered: self._transfers.load(load, masks, offered), axes, held(load.dtype), bounds)

    def fail_if(self, flags: Term, what: str) -> None:
        if not (isinstance(flags, Constant) and flags.value == 0):
            any_flag = joining.reduced(self.evaluation, flags, Combiner.MAX, DType.bool)
            column = self.space.along(self.evaluation.in_sbuf(cast(any_flag, DType.f32)), ())
            self.core.emit(instructions.FAIL_IF, column, what=what)

    def piecewise(self, guard: Guard, masks: Masks) -> Load | None:
        """The partitions cannot be cut, since an operand has to start on a quadrant of them."""
        space, condition = self.space, guard.condition
        involved = [axis for axis in space.axes if axis in atoms_of(condition)]
        line = linear_in(condition, involved[0]) if involved else None
        slope, rest = line or (None, condition)
        is_cut = len(involved) == 1 and involved[0] is not space.partition and isinstance(slope, int)
        if looks_up(condition) or not loads_in(guard) or (involved and not is_cut):
            return None
        only_moves = all(isinstance(node, Guard | Load | Literal) for node in nodes_of(guard))
        dtype = guard.dtype if only_moves else guard.dtype.compute
        room = space.temporary(dtype, frozenset(space.free) & atoms_in((guard, masks)), "pieces")
        result = Resident(room.buffer, highest(room.strides[0]), dtype)[space.column(room)]

        def side(holds: bool, windows: Windows) -> Sequential:
            with self.core.builder.block() as body:
                part = Frame(self.core, {**whole(space.axes), **windows})
                part.assign(result, decided(guard, condition, holds), masks)
            return Sequential.of(body)

        if isinstance(slope, int):
            self._cut(involved[0], slope, rest, side)
        else:
            self.core.builder.branch(condition, side(True, {}), side(False, {}))
        return result

    def _cut(self, axis: Axis, slope: int, rest: Dim, side: Callable[[bool, Windows], Sequential]) -> None:
        """Both sides of the point where `axis * slope + rest` changes its sign."""
        builder, rises = self.core.builder, slope > 0
        crossing = ceildiv(-rest, slope) if rises else rest // -slope + 1
        edge = builder.let("edge", minimum(maximum(crossing, 0), axis.extent))
        for holds, window in ((not rises, Window(0, edge)), (rises, Window(edge, axis.extent - edge))):
            if highest(window.size) > 0:
                builder.branch(window.size - 1, side(holds, {axis: window}))

    def _resident(self, load: Load) -> Tile:
        parts = strided(load.offset, self.space.free)
        assert parts is not None
        start, strides = parts
        return self.space.laid_over(load.source.buffer, start, load.source.width, strides)

    def _write(self, target: Load, value: Term, masks: Masks, total: Tile | None) -> None:
        value = self._translation.stored(value, target.dtype)
        if isinstance(target.source, Resident):
            self.evaluation.put(value, self._resident(target), total)
            return
        masks = tuple(mask for mask in masks if not is_nonnegative(mask))
        axes = frozenset(self.space.free) & atoms_in((target, masks))
        src = self.evaluation.tile(value) if value.axes == axes and isinstance(value, Source) else None
        if src is None or src.buffer.storage == PSUM or not all(map(is_nonnegative, src.strides)):
            src = self.space.alternating(target.dtype, axes)
            self.evaluation.put(value, src)
        self._transfers.store(target, masks, src)
