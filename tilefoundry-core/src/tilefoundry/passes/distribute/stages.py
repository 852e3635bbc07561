"""The program that all units follow: stages, each of which exchanges some tensors and then computes.

Only the boxes differ from unit to unit. An op joins the stage of those before it unless it has to wait for one of their
results to move, so whatever is aligned can be fused.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import attrs

from tilefoundry.fusion.graph import Computed
from tilefoundry.ir.structured import Combiner, UpdateForm
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim
from tilefoundry.ir.types.shard import Partial
from tilefoundry.schedule.partition.exchange import TensorRegion
from tilefoundry.schedule.partition.program import Role, Site, SiteGraph
from tilefoundry.schedule.partition.repeats import kernels_of
from tilefoundry.schedule.partition.routes import Leg, Phase, route
from tilefoundry.schedule.partition.tilings import Tiling
from tilefoundry.schedule.partition.units import Boxes


@attrs.frozen(eq=False, repr=False)
class Value:
    """A box of a tensor on each unit. With `terms`, there are so many of them one after another, not yet joined."""

    name: str
    shape: tuple[Dim, ...]
    dtype: DType
    boxes: Boxes
    terms: int = 0

    def __repr__(self) -> str:
        return self.name

    def region(self, unit: int) -> TensorRegion:
        return TensorRegion.of(self.boxes, self.shape, unit)

    def shape_on(self, unit: int) -> tuple[Dim, ...]:
        return (self.terms,) * bool(self.terms) + self.region(unit).shape


@attrs.frozen(eq=False)
class Compute:
    """Each unit does its part of a site. Only a loop has several outputs."""

    site: Site
    tiling: Tiling
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    @property
    def base(self) -> Value | None:
        """What it updates."""
        node = self.site.node
        if isinstance(node, Computed) and isinstance(node.form, UpdateForm):
            return next(
                (own for each, own in zip(self.site.inputs, self.inputs, strict=True) if each.node is node.form.base),
                None,
            )
        return None


@attrs.frozen(eq=False)
class Copy:
    """The output's box of the input, with its terms joined if it has any.

    Along the mesh axes in `spread`, only the first unit gets it, and the others get the combiner's identity.
    """

    inputs: tuple[Value]
    outputs: tuple[Value]
    combiner: Combiner | None = None
    spread: tuple[int, ...] = ()


Instruction: TypeAlias = Compute | Copy


@attrs.frozen
class Delivery:
    """One phase of a collective, on what the site named `tensor` made."""

    tensor: str
    leg: Leg
    phase: Phase
    source: Value
    target: Value


@attrs.define(eq=False)
class Stage:
    deliveries: list[Delivery] = attrs.Factory(list)
    instructions: list[Instruction] = attrs.Factory(list)


class StagedProgram:
    """`constants` are made from weights alone, by each stage that reads them; a bound weight has None.

    `parameters` and `results` are those of a call, with the tilings that their layouts give them.
    """

    def __init__(
        self, program: SiteGraph, tilings: Sequence[Tiling], worth: Sequence[float], weights_bound: bool
    ) -> None:
        self.name, self.units, self.weights_bound = program.function.name, program.units, weights_bound
        self.stages = [Stage()]
        self.constants: dict[Value, Compute | None] = {}
        self.parameters: dict[Value, Tiling] = {}
        self.results: dict[Value, Tiling] = {}
        self._tilings, self._worth = tilings, worth
        self._values: dict[Site, Value] = {}
        self._fetched: dict[tuple[Site, int], Value] = {}
        self._made_in: dict[Value, Stage] = {}
        self._kernels = {members[0]: members for members in kernels_of(program.sites)}
        for site in program.sites:
            if site not in self._values:
                self._visit(site)
        for site in program.sites:
            if site.role is Role.RESULT:
                self._finish(site)

    def _visit(self, site: Site) -> None:
        node, tiling = site.node, self._tilings[site.position]
        if site.role in (Role.ARGUMENT, Role.WEIGHT):
            is_bound = site.role is Role.WEIGHT and self.weights_bound
            boxes = tiling.placement.boxes if is_bound or site.constraint else (None,) * len(node.shape)
            value = self._values[site] = Value(node.name, node.shape, node.dtype, boxes)
            if is_bound:
                self.constants[value] = None
            else:
                self.parameters[value] = tiling
        elif site.role in (Role.MOVE, Role.RESULT):
            self._values[site] = self._fetch(site, 0)
        else:
            members = self._kernels[site]
            for member in members:  # first, so that a stage does not end in the middle of a kernel
                for number, source in enumerate(member.inputs):
                    if source not in members:
                        self._fetch(member, number)
            for own in [members] if site.role is Role.LOOP else ([member] for member in members):
                self._compute(own)

    def _compute(self, sites: Sequence[Site]) -> None:
        site, tiling = sites[0], self._tilings[sites[0].position]
        dtype_of = tiling.placement.dtype_of
        outputs = tuple(
            Value(
                each.node.name,
                each.node.shape,
                dtype_of(each.pattern.tensor),
                self._tilings[each.position].placement.boxes,
            )
            for each in sites
        )
        compute = Compute(site, tiling, tuple(self._fetch(site, at) for at in range(len(site.inputs))), outputs)
        if (base := compute.base) and base.boxes != outputs[0].boxes:
            own = self._copy(base, outputs[0].boxes)
            compute = attrs.evolve(compute, inputs=tuple(own if each is base else each for each in compute.inputs))
        self._values |= zip(sites, outputs, strict=True)
        if site.role is Role.PREPARED:
            self.constants[outputs[0]] = compute
        else:
            self._emit(compute)

    def _fetch(self, reader: Site, number: int) -> Value:
        """An operand, where its reader needs it. The value may have more than that."""
        if (reader, number) not in self._fetched:
            source = reader.inputs[number]
            have, need = self._tilings[source.position].placement, self._tilings[reader.position].needs[number]
            value = self._values[source]
            for leg in route(self.units, source.pattern.tensor, have, need, self._worth):
                for phase in leg.phases:
                    value = self._deliver(source.node.name, leg, phase, value)
            self._fetched[reader, number] = value
        return self._fetched[reader, number]

    def _deliver(self, tensor: str, leg: Leg, phase: Phase, source: Value) -> Value:
        have = phase.have
        if source not in self._made_in or source.dtype is not have.dtype_of(phase.tensor):
            source = self._copy(source, have.boxes, have.dtype_of(phase.tensor))
        if self._made_in[source] is self.stages[-1]:
            self.stages.append(Stage())
        terms = self.units.size_of(have.partial) * bool(have.partial)
        target = Value(f"{source}_{'terms' if terms else 'moved'}", source.shape, source.dtype, phase.need, terms)
        self.stages[-1].deliveries.append(Delivery(tensor, leg, phase, source, target))
        self._made_in[target] = self.stages[-1]
        if not terms:
            return target
        joined = Value(f"{source}_joined", source.shape, phase.tensor.dtype, phase.need)
        self._emit(Copy((target,), (joined,), have.combiner))
        return joined

    def _finish(self, site: Site) -> None:
        """A result is written straight into the caller's memory, which no exchange reaches."""
        value, tiling = self._values[site], self._tilings[site.position]
        moved = (each for stage in self.stages for own in stage.deliveries for each in (own.source, own.target))
        partial = {axis: state for axis, state in enumerate(tiling.states) if isinstance(state, Partial)}
        is_own = value in self._made_in and value not in self.results and value not in moved
        if partial or not is_own or value.boxes != tiling.placement.boxes:
            result = Value(f"{value}_out", value.shape, value.dtype, tiling.placement.boxes)
            combiner = next((Combiner[each.reduction.upper()] for each in partial.values()), None)
            self._emit(Copy((value,), (result,), combiner, tuple(partial)))
            value = result
        self.results[value] = tiling

    def _copy(self, source: Value, boxes: Boxes, dtype: DType | None = None) -> Value:
        own = Value(f"{source}_part", source.shape, dtype or source.dtype, boxes)
        self._emit(Copy((source,), (own,)))
        return own

    def _emit(self, instruction: Instruction) -> None:
        self.stages[-1].instructions.append(instruction)
        self._made_in |= dict.fromkeys(instruction.outputs, self.stages[-1])
