"""The graph of a diagnostic build, whose outputs are the results of all the ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from tilefoundry.fusion.attention import recognize_attention
from tilefoundry.fusion.graph import Caller, Computed, Graph, LoopResult, Node
from tilefoundry.fusion.prepare import translate
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.core.expr import Expr
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.dim import Dim, DimVar
from tilefoundry.ir.types.tensor import tensor_leaves


@attrs.frozen
class Watched:
    """A result of the call or loop `expr`. `step` counts those outside loops, in the evaluator's order."""

    expr: Expr
    callers: tuple[Caller, ...]
    step: int
    result: int
    type: TensorType


def checkpoint_graph(function: Function, version: Version, weights_bound: bool) -> tuple[Graph, list[Watched]]:
    """What is folded at compile time is left out, and so are the views of weights, which would be copies of them."""
    watched: dict[Node, Watched] = {}
    steps: list[Expr] = []

    def watch(
        expr: Expr, nodes: Sequence[Node], sizes: Mapping[DimVar, Dim], callers: tuple[Caller, ...]
    ) -> list[Node]:
        new = []
        for result, (node, type) in enumerate(zip(nodes, tensor_leaves(expr.type), strict=True)):
            is_computed = isinstance(node, LoopResult) or (
                isinstance(node, Computed) and not (node.is_view and node.weights)
            )
            if is_computed and node not in watched:
                watched[node] = Watched(expr, callers, len(steps), result, type.unplaced.substituted(sizes))
                new.append(node)
        steps.append(expr)
        return new

    graph = translate(function, version, weights_bound, watch=watch)
    recognize_attention(graph)
    return graph, list(watched.values())
