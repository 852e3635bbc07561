"""A function under a plan whose units each run a program: lowering their stages, and recording what joins them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import attrs

from tilefoundry.driver.entries import link, record, sources_of
from tilefoundry.driver.units import LoweredUnit
from tilefoundry.fusion import fuse
from tilefoundry.fusion.graph import Graph, Origin
from tilefoundry.fusion.provenance import fuse_with_origins, inputs_in
from tilefoundry.fusion.regions import FusedFunction
from tilefoundry.ir.core.module import ModuleFunction
from tilefoundry.ir.types.dim import Dim, DimVar
from tilefoundry.ir.types.shard import Partial
from tilefoundry.package import Build, CompiledTensor, Interface, TensorRole, units
from tilefoundry.passes.distribute.homes import Homes
from tilefoundry.passes.distribute.localize import Localizer
from tilefoundry.passes.distribute.stages import Delivery, StagedProgram, Value
from tilefoundry.runtime.transport import Transport
from tilefoundry.schedule import ScheduleError
from tilefoundry.schedule.partition.plan import PartitionSchedulePlan, decided_by
from tilefoundry.schedule.partition.tilings import Tiling
from tilefoundry.schedule.partition.units import Boxes


class Distributed:
    """`lower` takes the units' stages, as the parts of one function, through the passes that follow fusion."""

    def __init__(
        self,
        plan: PartitionSchedulePlan,
        function: ModuleFunction,
        sizes: Mapping[DimVar, int],
        lower: Callable[[FusedFunction], LoweredUnit],
        is_profiled: bool,
    ) -> None:
        self.plan, self._function, self._sizes, self._lower = plan, function, sizes, lower
        self._space, self._choices = decided_by(plan)
        self._worth, self._is_profiled = self._space.prices.worth, is_profiled
        self._origins = {node.name: (origin,) for node, origin in self._space.program.origins.items()}
        self.count = self._space.units.count

    def first_unit(self) -> LoweredUnit:
        program = self._staged()
        return self._lowered(program, Homes(program), [0], {})

    def follow_first(self, transport: Transport) -> None:
        """Processes may have priced their plans with rates that they measured apart, so all follow the first's."""
        plan, space = self.plan, self._space
        identity = plan.function, plan.typical, space.units.shape, [len(space.tilings(each)) for each in space.sites]
        first, choices, worth = transport.from_first((identity, self._choices, self._worth))
        if first != identity:
            raise ScheduleError(
                f"the plan of unit {transport.unit} is for another function, mesh or sizes than that of unit 0",
                fix="schedule and compile the same things, in the same order, in every process",
            )
        self._choices, self._worth = choices, worth

    def build(self, numbers: Sequence[int]) -> Build:
        """With code for these units."""
        program, windows = self._staged(), dict[str, tuple[str, tuple[slice, ...]]]()
        homes = Homes(program)
        code = link(record(self._lowered(program, homes, numbers, windows), self.plan.target), self.plan.target)
        parts = {
            name: (whole, tuple((each.start, each.stop) for each in window))
            for name, (whole, window) in windows.items()
        }
        return Build((code,), attrs.evolve(self._recorded(program, homes, numbers), weight_parts=parts))

    def placed(self, interface: Interface) -> Interface:
        """With the shards that the units hold of each tensor."""
        program = self._staged()
        values = {each.name: each for each in (*program.parameters, *program.constants)}

        def sharded(tensor: CompiledTensor, value: Value | None) -> CompiledTensor:
            return attrs.evolve(tensor, shards=_shards(value.boxes)) if value else tensor

        parameters = tuple(sharded(each, values.get(each.name)) for each in interface.parameters)
        return attrs.evolve(
            interface, parameters=parameters, results=tuple(map(sharded, interface.results, program.results))
        )

    def _staged(self) -> StagedProgram:
        space = self._space
        tilings = [space.tilings(site)[choice] for site, choice in zip(space.sites, self._choices, strict=True)]
        return StagedProgram(space.program, tilings, self._worth, self._function.weights() is not None)

    def _lowered(
        self,
        program: StagedProgram,
        homes: Homes,
        numbers: Sequence[int],
        windows: dict[str, tuple[str, tuple[slice, ...]]],
    ) -> LoweredUnit:
        parts = (
            self._fuse(Localizer(program, unit, windows).graph(f"{program.name}_unit{unit}_stage{number}", *stage))
            for unit in numbers
            for number, stage in enumerate(zip(program.stages, homes.boundaries, strict=True))
        )
        return self._lower(FusedFunction.of_parts(program.name, tuple(parts)))

    def _fuse(self, graph: Graph) -> FusedFunction:
        if not self._is_profiled:
            return fuse(graph)
        return fuse_with_origins(graph, inputs_in(graph), lambda node: self._origins.get(node.name))

    def _recorded(self, program: StagedProgram, homes: Homes, numbers: Sequence[int]) -> units.UnitProgram:
        at = {value: number for number, value in enumerate(homes.owner)}
        roles = dict.fromkeys(program.parameters, TensorRole.ARGUMENT) | dict.fromkeys(
            program.results, TensorRole.RESULT
        )
        tensors = (
            _tensor(each.name, roles.get(each, TensorRole.TEMPORARY), each, each.boxes, each.terms) for each in at
        )
        stages = (
            units.Stage(
                tuple(self._delivery(each, at) for each in stage.deliveries),
                tuple(at[each] for each in boundary.inputs),
                tuple(at[each] for each in boundary.outputs),
            )
            for stage, boundary in zip(program.stages, homes.boundaries, strict=True)
        )
        parameters = list(program.parameters)
        return units.UnitProgram(
            axes=tuple((axis.name, axis.size) for axis in program.units.axes),
            built=tuple(numbers),
            tensors=tuple(tensors),
            owners=tuple(at[each] for each in homes.owner.values()),
            parameters=tuple(self._passed(at[each], tiling) for each, tiling in program.parameters.items()),
            results=tuple(self._passed(at[each], tiling) for each, tiling in program.results.items()),
            stages=tuple(stages),
            blocks=tuple(units.Block(tuple(at[each] for each in own), *ticks) for own, *ticks in homes.blocks()),
            updates=tuple(
                (number, parameters.index(homes.donations[each]))
                for number, each in enumerate(program.results)
                if each in homes.donations
            ),
            fixed=tuple(self._sizes.items()),
        )

    def _passed(self, tensor: int, tiling: Tiling) -> units.Passed:
        partial = {axis: state for axis, state in enumerate(tiling.states) if isinstance(state, Partial)}
        idle = self._space.units.index_on(list(partial)).nonzero()[0]
        return units.Passed(tensor, tuple(map(int, idle)), next((each.reduction for each in partial.values()), None))

    def _delivery(self, delivery: Delivery, at: Mapping[Value, int]) -> units.Delivery:
        have, level = delivery.phase.have, self._space.units.axes[delivery.leg.axis].name
        origins: Sequence[Origin] = self._origins.get(delivery.tensor, ())
        link = self._space.prices.links[level]
        return units.Delivery(
            source=at[delivery.source],
            target=at[delivery.target],
            held=_tensor(delivery.tensor, TensorRole.TEMPORARY, delivery.source, have.boxes, 0),
            split=have.split,
            partial=have.partial,
            kind=delivery.leg.kind.value,
            level=level,
            bandwidth=link.bandwidth,
            latency_ns=link.latency_ns,
            sources=sources_of(origins),
        )


def _tensor(name: str, role: TensorRole, value: Value, boxes: Boxes, terms: int) -> CompiledTensor:
    shape: tuple[Dim, ...] = tuple(value.shape)
    return CompiledTensor(name, role, value.dtype, shape, _shards(boxes), terms)


def _shards(boxes: Boxes) -> tuple[tuple[tuple[int, int], ...] | None, ...]:
    cuts = (tuple(zip(each.starts, each.stops, strict=True)) if each else None for each in boxes)
    return tuple(cuts) if any(boxes) else ()
