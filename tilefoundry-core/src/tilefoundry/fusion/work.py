"""How much arithmetic a graph asks for, from its structured forms."""

from __future__ import annotations

from tilefoundry.fusion.graph import AttentionForm, Computed, Graph
from tilefoundry.ir.structured import StructuredForm
from tilefoundry.ir.structured.kinds import SpecialKind
from tilefoundry.ir.structured.scalar import Apply, nodes_of
from tilefoundry.ir.types.dim import highest, product


def count_flops(graph: Graph) -> int:
    """Each operation on floats counts as one; attention counts its two products. The graph's sizes must be fixed."""
    total = 0
    for node in graph.nodes():
        if not isinstance(node, Computed) or not node.dtype.is_float:
            continue
        form, trips = node.form, highest(product(loop.axis.extent for loop in node.loops))
        if isinstance(form, AttentionForm):
            depth_for_each_result = highest(form.depth.extent) / max(highest(node.shape[-1]), 1)
            total += round(trips * highest(node.size * form.keys.extent) * 2 * (1 + depth_for_each_result))
        elif isinstance(form, StructuredForm):
            operations = sum(
                isinstance(each, Apply) and not isinstance(each.kind, SpecialKind) for each in nodes_of(form.body)
            )
            total += (
                trips
                * highest(product(axis.extent for axis in form.axes + form.reducing))
                * (operations + bool(form.combiner))
            )
    return total
