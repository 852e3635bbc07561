"""What to call a tensor, in the words of its author."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilefoundry.analysis.walk import op_name
from tilefoundry.fusion.graph import Computed, Node, Origin
from tilefoundry.utils.graph import postorder


def origins_of(
    log: Sequence[Origin], inputs: Mapping[Node, Sequence[Node]], stored: Sequence[Node]
) -> dict[Node, Origin]:
    """For each stored node, the last op in it that computes something; a cast or a view only if it has no other.

    `inputs` are those that the nodes had before maps were inlined.
    """
    own = {node: each for each in reversed(log) for node in each.results}
    own |= {piece.node: each for each in reversed(log) for piece in each.pieces}
    found: dict[Node, Origin] = {}
    is_stored = set(stored)
    for node in (each for each in stored if isinstance(each, Computed)):
        roots: list[Node] = [node]
        inside = postorder(roots, lambda each: [source for source in inputs.get(each, ()) if source not in is_stored])
        if origins := [own[each] for each in reversed(inside) if each in own]:
            found[node] = next((each for each in origins if node.is_kept or not _only_passes(each)), origins[0])
    return found


def _only_passes(origin: Origin) -> bool:
    return bool(getattr(origin.call.op, "moves", False)) or op_name(origin) == "cast"
