"""Takes the groups of a graph in order, gives each tensor its storage, and binds each region's operands."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from tilefoundry.fusion.channels import put_channels_last
from tilefoundry.fusion.graph import Argument, Computed, Graph, Node, Repeat, Table
from tilefoundry.fusion.groups import Group, form_groups
from tilefoundry.fusion.inline import inline_maps
from tilefoundry.fusion.operands import bind_operands, copy_step
from tilefoundry.fusion.order import Order, seeds
from tilefoundry.fusion.regions import Donation, FusedFunction, Role, SequentialRegion, Slot, Step, Storage
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types.dim import Symbol
from tilefoundry.ir.types.storage import StorageKind


def fuse(graph: Graph, *, may_reorder: bool = False) -> FusedFunction:
    """Group a prepared graph into regions. The graph is used up.

    A schedule's plan is about the author's axes, so under one they may not be reordered.
    """
    inline_maps(graph)
    if may_reorder:
        put_channels_last(graph)
    return _Sequencer(graph, form_groups(graph)).run()


class _Sequencer:
    def __init__(self, graph: Graph, groups: Sequence[Group]) -> None:
        self.graph = graph
        self.order = Order(groups)
        self.storages: dict[Node, Storage] = {}
        self.copied_arguments: dict[Storage, tuple[Node, Step]] = {}

    def run(self) -> FusedFunction:
        preparation = self._block(self.order.at_load, ())
        steps = self._block(self.order.blocks[None], self.graph.outputs)
        passed = [node for node in self.graph.arguments if node.weights is None]
        results = tuple(map(self._storage, self.graph.outputs))
        donations = {}
        for number, result in enumerate(results):
            result.role = Role.RESULT
            if result in self.copied_arguments:
                argument, copy = self.copied_arguments[result]
                flag = Symbol(f"in_place{number}", 0, 1)
                steps[steps.index(copy)] = attrs.evolve(copy, condition=-flag)
                donations[number] = Donation(passed.index(argument), flag)  # type: ignore[arg-type]
        arguments = tuple(map(self._storage, passed))
        shapes = tuple(node.shape for node in (*passed, *self.graph.outputs))
        return FusedFunction(self.graph.name, arguments, results, tuple(preparation), tuple(steps), donations, shapes)

    def _storage(self, node: Node) -> Storage:
        if node not in self.storages:
            table = node.array if isinstance(node, Table) else None
            self.storages[node] = Storage(node.name, node.dtype, node.size, _role_of(node), table)
        return self.storages[node]

    def _block(self, groups: Sequence[Group], results: Sequence[Node], loop: Repeat | None = None) -> list[Step]:
        order = self.order.ordered(groups)
        last_read: dict[Node, float] = {node: at for at, group in enumerate(order) for node in self.order.reads(group)}
        last_read |= dict.fromkeys(results, math.inf)
        own = {node for group in order for node in group.writes}.union(loop.carried if loop else ())
        steps: list[Step] = []
        for at, group in enumerate(order):
            for seed, node in zip(seeds(group), group.writes, strict=False):
                is_spent = last_read[seed] == at and self.order.reads(group).count(seed) == 1
                if is_spent and seed in own:
                    self.storages[node] = self._storage(seed)
                    continue
                steps.append(copy_step(self._storage(node), self._storage(seed)))
                if is_spent and loop is None and self._storage(seed).role is Role.ARGUMENT:
                    self.copied_arguments[self._storage(node)] = seed, steps[-1]
            if group.loop:
                steps.append(self._loop(group.loop))
            elif group.region and any(node.size != 0 for node in group.writes):
                step = bind_operands(group.region, self._storage, at_load=group.at_load)
                steps.append(attrs.evolve(step, reads=self.order.reads(group), writes=tuple(group.writes)))
        return steps

    def _loop(self, loop: Repeat) -> Step:
        states = [self._storage(result) for result in loop.results]
        self.storages |= dict(zip(loop.carried, states, strict=True))
        steps = self._block(self.order.blocks[loop], loop.updated, loop)
        moves = []
        for state, updated in zip(states, map(self._storage, loop.updated), strict=True):
            if updated is state:
                continue
            if updated in states:  # the state of another slot, which is about to be overwritten
                saved = attrs.evolve(updated, name=f"{updated.name}_saved", role=Role.TEMPORARY)
                steps.append(copy_step(saved, updated))
                updated = saved
            moves.append(copy_step(state, updated))
        if loop.count is None:
            return Step(SequentialRegion(loop.axis, tuple(steps + moves)))
        node = loop.count.node
        operands = (Buffer("arg0", node.dtype, StorageKind.GMEM),)
        region = SequentialRegion(loop.axis, tuple(steps + moves), loop.count.name, operands=operands)
        return Step(region, (Slot(self._storage(node)),))


def _role_of(node: Node) -> Role:
    if isinstance(node, Table):
        return Role.TABLE
    if isinstance(node, Argument):
        return Role.ARGUMENT if node.weights is None else Role.WEIGHT
    return Role.PREPARED if isinstance(node, Computed) and node.at_load else Role.TEMPORARY
