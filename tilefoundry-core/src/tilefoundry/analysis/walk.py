"""The program as every family reads it: the ops that the author called, and the kernels that they are fused into."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs

from tilefoundry.analysis.preflight import Request
from tilefoundry.fusion import fuse
from tilefoundry.fusion.attention import recognize_attention
from tilefoundry.fusion.graph import Computed, Node, Origin, Repeat
from tilefoundry.fusion.prepare import translate
from tilefoundry.fusion.provenance import fused_into, inputs_in, makers_in
from tilefoundry.fusion.regions import (
    Region,
    SequentialRegion,
    Step,
    Storage,
    region_names,
    written_storages,
)
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.structured import Value
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.dim import Axis, Dim, Symbol, atoms_of, highest
from tilefoundry.ir.types.shard import ShardLayout
from tilefoundry.ir.types.tensor import tensor_leaves
from tilefoundry.utils.errors import Span
from tilefoundry.utils.graph import unique


@attrs.frozen(eq=False, repr=False)
class CallSite:
    """One call of an op, with functions inlined. It runs `trips` times, on what its `inputs` made."""

    number: int
    op: str
    span: Span | None
    scope: tuple[str, ...]
    operands: tuple[TensorType, ...]
    results: tuple[TensorType, ...]
    trips: int
    inputs: tuple[CallSite, ...]
    origin: Origin
    operand_of: Mapping[Node, int]  # for each tensor that it loads from, which operand that is, or lies under

    def __repr__(self) -> str:
        return f"<call {self.number} of {self.op}>"


@attrs.frozen(eq=False, repr=False)
class Kernel:
    """One run of a fused region, made `trips` times. Kernels of one `name` share their code.

    It must wait for `inputs`. `loops` tells apart those around it, from the outermost in.
    """

    number: int
    name: str
    step: Step
    trips: int
    loops: tuple[int, ...]
    calls: tuple[CallSite, ...]
    inputs: tuple[Kernel, ...]
    written: frozenset[Storage]

    @property
    def region(self) -> Region:
        return self.step.region

    @property
    def storages(self) -> tuple[Storage, ...]:
        return unique(slot.storage for slot in self.step.slots)

    def __repr__(self) -> str:
        return f"<kernel {self.number}, {self.name}>"


class Program:
    """A function at fixed sizes, as it is deployed: its weights are bound at load, and its updates are in place."""

    def __init__(self, request: Request, *, has_plan: bool) -> None:
        self.request, self.function, self.dims = request, request.function, request.dims
        log: list[Origin] = []
        graph = translate(self.function, Version(request.sizes), True, log)
        self._makers: dict[Value, CallSite] = {}
        self._inputs = inputs_in(graph)
        sites = {origin: self._site(number, origin) for number, origin in enumerate(log)}
        self.calls = tuple(sites.values())
        self._sharers: dict[Value, list[CallSite]] = {
            node: [sites[each] for each in own] for node, own in makers_in(log).items()
        }
        recognize_attention(graph)
        self.fused = fuse(graph, may_reorder=not has_plan)
        self.names = region_names(self.fused)

    def __repr__(self) -> str:
        return f"<program {self.function.name}>"

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        """In the order of their launches."""
        found: list[Kernel] = []
        writer: dict[Storage, Kernel] = {}
        readers: dict[Storage, list[Kernel]] = {}
        for loops, step, trips in _flattened(self.fused.steps):
            written = written_storages(step)
            touched = unique(slot.storage for slot in step.slots)
            earlier = [writer[each] for each in touched if each in writer]
            earlier += [reader for each in touched if each in written for reader in readers.pop(each, ())]
            calls = self._fused_into(step)
            found.append(
                Kernel(len(found), self.names[step.region], step, trips, loops, calls, unique(earlier), written)
            )
            writer |= dict.fromkeys(written, found[-1])
            for each in touched:
                readers.setdefault(each, []).append(found[-1])
        return tuple(found)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What the figures assume."""
        notes = []
        loops = {loop for call in self.calls for loop in call.origin.loops}
        if any(loop.count for loop in loops):
            notes.append("A tensor decides how often a loop runs. Its body is counted once.")
        if any(_depends_on_a_loop(loop.axis.extent) for loop in loops):
            notes.append("An inner loop's length depends on an outer one's index. It is counted at its longest.")
        if self.fused.donations:
            notes.append("A result that updates an argument is counted as written in place, as `out=` makes it.")
        return tuple(notes)

    def _site(self, number: int, origin: Origin) -> CallSite:
        call = origin.call
        operands, results = (
            tuple(leaf.substituted(origin.sizes) for each in exprs for leaf in tensor_leaves(each.type))
            for exprs in (call.args, [call])
        )
        inputs = unique(self._makers[node] for node in origin.operands if node in self._makers)
        under = {each: at for at, node in enumerate(origin.operands) for each in (node, *_viewed(node))}
        scope = tuple(map(str, origin.callers))
        name = op_name(origin)
        site = CallSite(
            number, name, call.span, scope, operands, results, trips_of(origin.loops), inputs, origin, under
        )
        self._makers |= dict.fromkeys(origin.results, site)
        return site

    def _fused_into(self, step: Step) -> tuple[CallSite, ...]:
        """The calls whose work lies between what the step reads and what it writes."""
        calls = {site for node in fused_into(step, self._inputs) for site in self._sharers.get(node, ())}
        return tuple(sorted(calls, key=lambda site: site.number))


def op_name(origin: Origin) -> str:
    return name_of_op(origin.call.op)


def name_of_op(op: Any) -> str:
    """As the author would write it: `add`, and not `binary`."""
    return str(op.kind) if op.name in ("unary", "binary") else op.name.lstrip("_")


def _viewed(node: Node) -> tuple[Node, ...]:
    return node.inputs if isinstance(node, Computed) and node.is_view else ()


def _flattened(
    steps: Sequence[Step], outer: tuple[int, ...] = (), trips: int = 1
) -> Iterator[tuple[tuple[int, ...], Step, int]]:
    """Each step that launches, with its loops' positions. The copies that `out=` saves are left out."""
    for number, step in enumerate(steps):
        if isinstance(step.region, SequentialRegion):
            own = trips * counted(step.region.axis.extent)
            yield from _flattened(step.region.steps, (*outer, number), own)
        elif step.condition == 0:
            yield outer, step, trips


def _depends_on_a_loop(size: Dim) -> bool:
    return any(isinstance(atom, Axis) for atom in atoms_of(size))


def counted(size: Dim) -> int:
    """A size as a number: at its largest if it varies with a loop, and for one trip if a tensor decides it."""
    if isinstance(size, int):
        return size
    if any(isinstance(atom, Symbol) for atom in atoms_of(size)):
        return 1
    return max(highest(size), 0)


def trips_of(loops: Sequence[Repeat]) -> int:
    return math.prod(counted(loop.axis.extent) for loop in loops)


def bytes_of(storage: Storage) -> int:
    return counted(storage.size) * storage.dtype.bytes


def shard_bytes(type: TensorType) -> int:
    """Of the part that one unit holds."""
    if not isinstance(type.layout, ShardLayout):
        return counted(type.size) * type.dtype.bytes
    return math.prod(counted(size) for size, axis in type.layout.factors() if axis is None) * type.dtype.bytes
