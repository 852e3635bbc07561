"""Tracing a fused step back to the ops that its author called."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from tilefoundry.fusion.fuse import fuse
from tilefoundry.fusion.graph import Graph, Node, Origin
from tilefoundry.fusion.regions import FusedFunction, Step, walk_steps
from tilefoundry.ir.structured import Value
from tilefoundry.utils.graph import postorder, unique


def inputs_in(graph: Graph) -> dict[Value, Sequence[Value]]:
    """Each node's, as they are now. Fusion rewrites them."""
    return {node: node.inputs for node in graph.nodes()}


def fused_into(step: Step, inputs: Mapping[Value, Sequence[Value]]) -> list[Value]:
    """The nodes between what a step reads and what it writes, by the `inputs` that they had before fusion."""
    reads = {getattr(each, "original", None) or each for each in step.reads}
    made = (each for each in step.writes if not getattr(each, "is_reordering", False))
    writes = [getattr(each, "original", None) or each for each in made]
    return postorder(writes, lambda node: [each for each in inputs.get(node, ()) if each not in reads])


def makers_in(log: Sequence[Origin]) -> dict[Node, list[Origin]]:
    """The calls that each node is a part of. Equal calls share their nodes."""
    found: dict[Node, list[Origin]] = {}
    for origin in log:
        for node in unique(each.node for each in origin.pieces if each.node not in origin.operands):
            found.setdefault(node, []).append(origin)
    return found


def fuse_with_origins(
    graph: Graph,
    inputs: Mapping[Value, Sequence[Value]],
    origins_of: Callable[[Any], Iterable[Origin] | None],
    *,
    may_reorder: bool = False,
) -> FusedFunction:
    """`fuse`, with `origins` given to each step. A loop has those of all the steps in it."""

    def traced(step: Step) -> Step:
        nodes = (node for each in walk_steps((step,)) for node in fused_into(each, inputs))
        return attrs.evolve(step, origins=unique(origin for node in nodes for origin in origins_of(node) or ()))

    fused = fuse(graph, may_reorder=may_reorder)
    return attrs.evolve(fused, steps=tuple(map(traced, fused.steps)))
