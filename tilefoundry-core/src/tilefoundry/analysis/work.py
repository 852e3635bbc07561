"""Counting arithmetic and traffic: of an op's structured forms, and of a fused region."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import attrs

from tilefoundry.analysis.walk import counted
from tilefoundry.fusion import regions
from tilefoundry.fusion.graph import domain_of
from tilefoundry.ir.structured import BinaryKind, Combiner, RankForm, Scalar, StructuredForm
from tilefoundry.ir.structured.access import atoms_in, loads_in
from tilefoundry.ir.structured.kinds import SpecialKind, cost_of
from tilefoundry.ir.structured.scalar import Apply, Guard, Load, loads_of, may_round_to, nodes_of, unconverted
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, atoms_of, substitute
from tilefoundry.planning.general.blocking import is_contiguous

_SOFTMAX_OPERATIONS = cost_of(SpecialKind.DECAY) + 3  # for each score: its maximum, its shift and its sum besides
_CONVERTING = 2  # operations to load or store a narrow float
_SCANNING = 12  # operations for a running total across a vector's lanes
_SAMPLED_ROWS = 256  # of a mask, to estimate how much it hides
_NARROW = (DType.fp8e4m3, DType.bf16, DType.f16)


@attrs.define
class Work:
    """Flops by dtype: those of `products`, and `others`.

    `operations` is what the others take in plain additions, with loads, stores and integers, by computing dtype.
    """

    products: Counter[DType] = attrs.Factory(Counter)
    others: Counter[DType] = attrs.Factory(Counter)
    operations: Counter[DType] = attrs.Factory(Counter)

    def evaluate(self, body: Scalar, times: float, joined: bool = False) -> None:
        """Count a body so many times, and if it is `joined` into a reduction, that too."""
        steps = [(node.kind, node.args[-1].dtype) for node in nodes_of(body) if isinstance(node, Apply)]
        accesses = [each.dtype for each in loads_of(body)] + [body.dtype] * (not joined)
        self.operations[body.dtype.compute] += round(
            times * sum(_CONVERTING if each in _NARROW else 1 for each in accesses)
        )
        for kind, dtype in steps + [(BinaryKind.ADD, body.dtype)] * joined:
            self.operations[dtype.compute] += round(times * cost_of(kind))
            if dtype.is_float and (kind is SpecialKind.DECAY or not isinstance(kind, SpecialKind)):
                self.others[dtype] += round(times)

    def multiply(self, factors: Sequence[Scalar], times: float) -> None:
        self.products[_operand_dtype(factors)] += round(2 * times)


def _operand_dtype(factors: Sequence[Scalar]) -> DType:
    """The narrowest that all the factors have, under their conversions and the zeros that pad them."""
    bare = []
    for factor in factors:
        while isinstance(inner := unconverted(factor), Guard) or _widens_an_integer(inner):
            factor = inner.args[0]
        bare.append(factor)
    narrow = (dtype for dtype in _NARROW if all(may_round_to(each, dtype) for each in bare))
    return next(narrow, max((each.dtype.compute for each in bare), key=lambda dtype: dtype.bytes))


def _widens_an_integer(x: Scalar) -> bool:
    return isinstance(x, Apply) and x.kind is SpecialKind.CAST and x.dtype.is_integer and x.args[0].dtype.is_integer


def points(axes: Iterable[Axis]) -> int:
    return math.prod(counted(axis.extent) for axis in axes)


def add_form(work: Work, form: Any, trips: int) -> None:
    add_body(work, form, trips * points(domain_of(form)))


def add_body(work: Work, form: Any, times: int) -> None:
    body = unconverted(form.body)
    is_sum = isinstance(form, StructuredForm) and form.combiner is Combiner.SUM
    if is_sum and isinstance(body, Apply) and body.kind is BinaryKind.MUL:
        work.multiply(body.args, times)
    else:
        work.evaluate(form.body, times, joined=isinstance(form, RankForm) or form.combiner is not None)


def add_attention(work: Work, parts: Any, scores: float, depth: int, width: int) -> None:
    """`parts` is its form or its region."""
    work.multiply((parts.query, parts.key), scores * depth)
    work.multiply((parts.value,), scores * width)
    work.evaluate(parts.score, scores)
    work.operations[parts.score.dtype.compute] += round(scores * _SOFTMAX_OPERATIONS)


def touched(loads: Iterable[Load], own: frozenset[Any] | None = None) -> Counter[Any]:
    """For each source, the elements that its loads reach at most. Axes that are not `own` stand still."""
    found: Counter[Any] = Counter()
    for load in loads:
        moving = (atom for atom in atoms_in(load) if isinstance(atom, Axis) and (own is None or atom in own))
        found[load.source] += points(moving)
    return found


@attrs.frozen
class RegionWork:
    """Of one run. `read` and `written` are elements, for each of the region's operands in turn.

    A map or a row region `is_strided` if its innermost axis is not the contiguous one of some operand.
    """

    work: Work
    read: tuple[int, ...]
    written: tuple[int, ...]
    is_strided: bool


class _Body(NamedTuple):
    """A scalar expression of a region, which is evaluated at each point of `axes`, and may be stored."""

    axes: tuple[Axis, ...]
    value: Scalar
    target: Load | None = None
    is_joined: bool = False


@lru_cache(maxsize=1024)
def region_work(region: regions.Region) -> RegionWork:
    work, own = Work(), set[Axis]()
    targets: list[Load] = []
    for axes, body, target, joined in _bodies(region):
        own.update(axes)
        if target or not isinstance(unconverted(body), Load):  # a product's plain operands are part of its own rate
            work.evaluate(body, points(axes), joined)
        targets += [target] if target else []
    if isinstance(region, regions.ContractionRegion):
        for each in region.products:
            for rhs in each.rhs:
                work.multiply((region.lhs, rhs), points((*region.batch, region.rows, region.depth, each.columns)))
    elif isinstance(region, regions.AttentionRegion):
        scores = points((*region.batch, region.group, region.queries, region.keys)) * _visible_share(region)
        add_attention(work, region, scores, counted(region.depth.extent), counted(region.width.extent))
    elif isinstance(region, regions.ScanRegion):
        work.operations[region.body.dtype.compute] += points((*region.rows, region.along)) * _SCANNING
    sources = (load for load in loads_in(region) if load not in targets or isinstance(region, regions.ScatterRegion))
    stored = {target.source for target in targets} if isinstance(region, regions.RowRegion) else set()
    read = touched((load for load in sources if load.source not in stored), frozenset(own))
    written = touched(targets, frozenset(own))
    reads, writes = (tuple(counts[each] for each in region.operands) for counts in (read, written))
    return RegionWork(work, reads, writes, _is_strided(region))


def _is_strided(region: regions.Region) -> bool:
    return isinstance(region, regions.MapRegion | regions.RowRegion) and any(
        axes[-1] in atoms_of(load.offset) and not is_contiguous(load, axes[-1])
        for axes, body, target, _ in _bodies(region)
        for load in loads_in((body, target))
        if axes and load.source in region.operands
    )


def _bodies(region: regions.Region) -> Iterator[_Body]:
    match region:
        case regions.MapRegion() | regions.ScatterRegion():
            yield _Body(region.axes, region.body, region.target, is_joined=isinstance(region, regions.ScatterRegion))
        case regions.RowRegion():
            for stage in region.stages:
                yield _Body(region.rows + stage.axes, stage.body, stage.target, is_joined=stage.combiner is not None)
        case regions.ScanRegion():
            yield _Body((*region.rows, region.along), region.body, region.target, is_joined=True)
        case regions.TopKRegion():
            yield _Body((*region.rows, region.candidates), region.body, is_joined=True)
            yield _Body((*region.rows, region.places), region.target, region.target)
        case regions.ContractionRegion():
            yield _Body((*region.batch, region.rows, region.depth), region.lhs)
            for each in region.products:
                yield from (_Body((*region.batch, region.depth, each.columns), rhs) for rhs in each.rhs)
                yield _Body((*region.batch, region.rows, each.columns), each.epilogue, each.target)
        case regions.AttentionRegion():
            rows = (*region.batch, region.group, region.queries)
            yield _Body((*rows, region.depth), region.query)
            yield _Body((*region.batch, region.keys, region.depth), region.key)
            yield _Body((*region.batch, region.keys, region.width), region.value)
            yield _Body((*rows, region.width), region.epilogue, region.target)


def _visible_share(region: regions.AttentionRegion) -> float:
    """Of the scores, those that no mask lets a kernel skip."""
    queries, keys = counted(region.queries.extent), counted(region.keys.extent)
    if region.visible is None or not queries * keys or atoms_of(region.visible) - {region.queries, region.keys}:
        return 1
    rows = range(0, queries, -(-queries // _SAMPLED_ROWS))
    seen = [substitute(region.visible, {region.queries: row, region.keys: 0}) + 1 for row in rows]
    return sum(min(max(counted(each), 0), keys) for each in seen) / (len(rows) * keys)
