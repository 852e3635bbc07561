"""Divides an FX graph into stages. In each, torch runs what it must, and then one compiled part runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from tilefoundry.frontends.torch.errors import CannotConvertError
from tilefoundry.frontends.torch.nodes import (
    has_gaps_that_are_read,
    is_field,
    is_torchs_own,
    is_view,
    stand_in,
    tensors_of,
)
from tilefoundry.frontends.torch.part import Part, Program
from tilefoundry.frontends.torch.types import Sizes
from tilefoundry.ir.types.dim import DimVar


class Stages:
    """`lacking` has each node that runs in eager for want of a converter, with the reason if there is more to say.

    A view has no stage of its own. Whatever reads it makes it again from its base, and so what torch gets is a real
    view, with the strides that it expects.
    """

    def __init__(self, module: GraphModule, weights: Collection[Node]) -> None:
        self.lacking: dict[Node, str] = {}
        self._module, self._sizes = module, Sizes()
        self._views: set[Node] = set()
        self._parts: defaultdict[int, Part] = defaultdict(lambda: Part(self._sizes, self._views, weights))
        self._stage: dict[Node, int] = {}
        self._compiled: set[Node] = set()  # with the views of them
        self._sources: dict[DimVar, tuple[Node, int | None]] = {}  # a number, or an axis of a tensor
        self._symbol_stages: dict[Any, int] = {}
        self._latest = 0  # eager ops keep their order, since they may draw random numbers or have effects
        devices = [each.device for node in module.graph.nodes for each in tensors_of(node)]
        self.device = next((each for each in devices if each.type != "cpu"), torch.device("cpu"))
        for node in module.graph.nodes:
            if node.op != "output":
                self._place(node)

    def _place(self, node: Node) -> None:
        inputs = node.all_input_nodes
        stage = max((self._stage[each] for each in inputs), default=0)
        for symbol in _symbols_of(node):
            stage = max(stage, self._symbol_stages.get(symbol, 0))
        if node.op == "call_function" and self._compiles(node, stage):
            self._stage[node] = stage
            if is_view(node) or (is_field(node) and inputs[0] in self._views):
                self._views.add(node)
            if node not in self._views or inputs[0] in self._compiled:
                self._compiled.add(node)
            return
        stage = max([stage, *(self._stage[each] + 1 for each in inputs if each in self._compiled)])
        if node.op == "call_function" and not is_field(node) and (tensors_of(node) or node.is_impure()):
            stage = self._latest = max(stage, self._latest)
        self._stage[node] = stage
        self._declare(node)

    def _compiles(self, node: Node, stage: int) -> bool:
        if is_field(node):
            if node.args[0] not in self._compiled and node.args[0] not in self._views:
                return False
        elif is_torchs_own(node):
            return False
        try:
            if any(each.device != self.device for own in (node, *node.all_input_nodes) for each in tensors_of(own)):
                raise CannotConvertError(f"it has a tensor that is not on {self.device}")
            if has_gaps_that_are_read(node):
                raise CannotConvertError("as_strided reads the gaps in its result")
            self._parts[stage].add(node)
        except CannotConvertError as reason:
            self.lacking[node] = str(reason)
            return False
        return True

    def _declare(self, node: Node) -> None:
        own = stand_in(node)
        is_dense = isinstance(own, torch.Tensor) and not own.is_nested
        for axis, size in enumerate(own.shape) if is_dense else [(None, own)]:
            if (var := self._sizes.declare(size)) is not None:
                self._sources[var] = node, axis
                self._symbol_stages[size.node.expr] = self._stage[node]

    def runner(self, name: str, compiled: Callable[[Program], Callable[..., Any]]) -> Callable[..., Any]:
        """A function like the graph's. `compiled` gives one for a part's inputs and sizes, that gives its outputs."""
        (output,) = self._module.graph.find_nodes(op="output")
        eager = [node for node in self._stage if node not in self._compiled and node not in self._views]
        programs = self._programs(name, [*eager, output])
        graph = Graph()
        made: dict[Node, Any] = {}

        def value(node: Node) -> Any:
            if node not in made:
                made[node] = graph.node_copy(node, value)
            return made[node]

        for stage in range(max(self._stage.values(), default=0) + 1):
            for node in (each for each in eager if self._stage[each] == stage):
                value(node)
            if program := programs.get(stage):
                sources = ((value(node), axis) for node, axis in map(self._sources.__getitem__, program.sizes))
                sizes = [own if axis is None else graph.call_method("size", (own, axis)) for own, axis in sources]
                inputs = [value(each.node) for each in program.inputs]
                results = graph.call_function(compiled(program), (*inputs, *sizes))
                made |= {node: torch.fx.Proxy(results)[number].node for number, node in enumerate(program.outputs)}
        value(output)
        return GraphModule(self._module, graph).forward  # type: ignore[no-any-return]

    def _programs(self, name: str, readers: Sequence[Node]) -> dict[int, Program]:
        """From the last part back, since each must give what the later ones take."""
        wanted: defaultdict[int, dict[Node, None]] = defaultdict(dict)

        def want(nodes: Iterable[Node]) -> None:
            for node in nodes:
                while node in self._views:
                    node = node.all_input_nodes[0]
                if node in self._compiled:
                    wanted[self._stage[node]][node] = None

        want(each for node in readers for each in node.all_input_nodes)
        programs = {}
        for stage in sorted(self._parts, reverse=True):
            if wanted[stage]:
                programs[stage] = self._parts[stage].program(f"{name}{stage}", list(wanted[stage]))
                want(each.node for each in programs[stage].inputs)
        return programs


def _symbols_of(node: Node) -> Any:
    return free_symbols([size for each in tensors_of(node) if not each.is_nested for size in each.shape])
