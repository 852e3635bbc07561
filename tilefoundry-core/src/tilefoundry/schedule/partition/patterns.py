"""All that decides how an op can be divided, and what that costs. Ops of repeated layers have equal patterns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from tilefoundry.analysis.walk import counted
from tilefoundry.analysis.work import Work, add_attention, add_body
from tilefoundry.fusion.graph import AttentionForm, Computed, Node, domain_of
from tilefoundry.ir.structured import Combiner, RankForm, ScanForm, StructuredForm, UpdateForm, axes_over, indices_of
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.form import delinearize, linearize, row_major
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, DimVar, atoms_of, bounds_of, substitute
from tilefoundry.schedule.partition.access import Read, guarded_loads
from tilefoundry.schedule.partition.routes import Extents
from tilefoundry.utils.graph import unique


@attrs.frozen
class Dimension:
    """An axis that can be cut: that of the result at `position`, or with None one that is reduced.

    Besides element by element, it may be dealt out in so many `pieces`, such as heads, as its neighbours must be.
    """

    axis: Axis
    position: int | None
    pieces: tuple[int, ...] = ()

    @property
    def extent(self) -> int:
        assert isinstance(self.axis.extent, int)
        return self.axis.extent


@attrs.frozen
class Operand:
    """`reach` is how much of each axis the whole op reads. One that `is_fused` is made by the same kernel."""

    tensor: Extents
    reads: tuple[Read, ...]
    reach: tuple[int, ...]
    is_fused: bool = False


@attrs.frozen(cache_hash=True)
class Pattern:
    """It runs `trips` times. Each time it does `products` and other `operations`, and stores `written` elements."""

    tensor: Extents
    dimensions: tuple[Dimension, ...] = ()
    operands: tuple[Operand, ...] = ()
    combiner: Combiner | None = None
    products: tuple[tuple[DType, int], ...] = ()
    operations: tuple[tuple[DType, int], ...] = ()
    written: int = 0
    trips: int = 0


class Describer:
    """`typical` has the sizes at which to price the DimVars that are left open."""

    def __init__(self, typical: Mapping[DimVar, int]) -> None:
        self._typical = typical

    def size(self, dim: Dim) -> int:
        return counted(substitute(dim, self._typical))

    def points(self, axes: Iterable[Axis]) -> int:
        return math.prod(self.size(axis.extent) for axis in axes)

    def extents(self, node: Node) -> Extents:
        fixed = tuple(axis for axis, size in enumerate(node.shape) if isinstance(size, int))
        return Extents(tuple(map(self.size, node.shape)), node.dtype, fixed)

    def trips(self, node: Node) -> int:
        return self.points(loop.axis for loop in node.loops)

    def passing(self, node: Node, has_source: bool) -> Pattern:
        """Of what only holds a tensor, or hands one on."""
        axes, tensor = axes_over(node.shape), self.extents(node)
        operand = Operand(tensor, (Read.of(Load(node, indices_of(axes)), (), axes),), tensor.shape)
        return Pattern(tensor, _dimensions(enumerate(axes)), (operand,) * has_source)

    def reshaped(self, node: Node, source: Node) -> Computed:
        """The elements of `source`, in the shape of `node`."""
        axes = axes_over(node.shape)
        indices = delinearize(linearize(indices_of(axes), row_major(node.shape)), source.shape)
        return Computed(f"{source}_shaped", node.shape, node.dtype, form=StructuredForm(axes, source[indices]))

    def computing(self, node: Computed, sources: Sequence[Node]) -> Pattern:
        form = node.form
        dimensions = _dimensions(_axes_of(node))
        cuttable, loads = [each.axis for each in dimensions], list(guarded_loads(form))
        operands = []
        for source in sources:
            own = [(load, limits) for load, limits in loads if load.source is source]
            reads = unique(Read.of(load, limits, cuttable) for load, limits in own)
            if isinstance(form, UpdateForm) and source is form.base:
                kept = {each.position: each.axis for each in dimensions}
                reads += (Read(tuple(map(kept.get, range(len(node.shape))))),)
            operands.append(Operand(self.extents(source), reads, self._reach(source, [load for load, _ in own])))
        combiner = getattr(form, "combiner", Combiner.SUM)  # parts of attention's keys add up, once they are rescaled
        pattern = Pattern(self.extents(node), dimensions, tuple(operands), combiner, written=self.points(form.axes))
        return attrs.evolve(pattern, trips=self.trips(node), **self._work([node], once=True))

    def looping(self, node: Node, sources: Sequence[Node], inside: Sequence[Computed]) -> Pattern:
        """Of a loop that every unit runs whole."""
        tensors = [self.extents(source) for source in sources]
        operands = tuple(Operand(each, (Read((None,) * len(each.shape)),), each.shape) for each in tensors)
        return Pattern(self.extents(node), (), operands, trips=1, **self._work(inside, once=False))

    def _reach(self, source: Node, loads: Sequence[Load]) -> tuple[int, ...]:
        def width(index: Dim) -> int:
            low, high = bounds_of(index)
            return min(high - low + 1, self.points(atom for atom in atoms_of(index) if isinstance(atom, Axis)))

        return tuple(
            min(self.size(size), sum(map(width, {load.indices[axis] for load in loads})))
            for axis, size in enumerate(source.shape)
        )

    def _work(self, nodes: Iterable[Computed], once: bool) -> dict[str, Any]:
        work = Work()
        for node in nodes:
            form, trips = node.form, 1 if once else self.trips(node)
            if isinstance(form, AttentionForm):
                scored = atoms_in((form.query, form.key, form.score))
                width = self.points(axis for axis in form.axes if axis not in scored)
                scores = trips * self.points((*form.axes, form.keys)) / max(width, 1)
                add_attention(work, form, scores, self.size(form.depth.extent), width)
            else:
                add_body(work, form, trips * self.points(domain_of(form)))
        return {"products": _items(work.products), "operations": _items(work.operations)}


def _items(counts: Counter[DType]) -> tuple[tuple[DType, int], ...]:
    return tuple(sorted(counts.items(), key=lambda each: str(each[0])))


def _axes_of(node: Computed) -> list[tuple[int | None, Axis]]:
    """Those along which its work falls into independent parts, or into terms that can be joined."""
    form = node.form
    parallel: list[tuple[int | None, Axis]] = list(enumerate(form.axes))
    match form:
        case UpdateForm():
            return [
                (position, index)
                for position, index in enumerate(form.target)
                if isinstance(index, Axis)
                and index in form.axes
                and index.extent == node.shape[position]
                and sum(index in atoms_of(each) for each in form.target) == 1
            ]
        case ScanForm():
            return [each for each in parallel if each[1] is not form.along]
        case RankForm():
            return parallel[:-1]
        case AttentionForm():
            return [*parallel, (None, form.keys)]
    return parallel + [(None, axis) for axis in form.reducing]


def _dimensions(axes: Iterable[tuple[int | None, Axis]]) -> tuple[Dimension, ...]:
    return tuple(Dimension(axis, at) for at, axis in axes if isinstance(axis.extent, int) and axis.extent > 1)
