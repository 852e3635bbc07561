"""The levels of the machine that a function mentions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tilefoundry.ir.hir.sharding.constrain import Constrain
from tilefoundry.ir.hir.variants import reachable
from tilefoundry.ir.tir.procedure import Invoke, Parallel, Procedure
from tilefoundry.ir.types.shard import Mesh, MeshAxis, ShardLayout, Topology
from tilefoundry.ir.types.shard.mesh import Level
from tilefoundry.ir.types.tensor import tensor_leaves
from tilefoundry.ir.visitor import walk_exprs, walk_stmts
from tilefoundry.utils.errors import Span


def levels_used(function: Any) -> dict[Topology | Level, Span | None]:
    """Each level of a mesh or of a constraint, in the function or in what it calls, with where it first appears."""
    found: dict[Any, Span | None] = {}
    if isinstance(function, Procedure):
        for stmt in walk_stmts(function.tir.body):
            if isinstance(stmt, Invoke):
                found |= levels_used(stmt.procedure)
            elif isinstance(stmt, Parallel) and stmt.mesh:
                found |= dict.fromkeys(stmt.mesh.topologies, function.span)
        return found
    for part, span in _mentions(function):
        for level in getattr(part, "topologies", [part]):
            found.setdefault(level, span)
    return found


def meshes_used(function: Any) -> dict[Mesh, Span | None]:
    """Likewise each mesh of a `@func`."""
    found: dict[Mesh, Span | None] = {}
    for part, span in _mentions(function):
        if isinstance(part, Mesh):
            found.setdefault(part, span)
    return found


def _mentions(function: Any) -> Iterator[tuple[Mesh | Level, Span | None]]:
    for each in reachable(function):
        for node in walk_exprs([*each.params, each.body]):
            parts: list[Mesh | Level] = [
                leaf.layout.mesh for leaf in tensor_leaves(node.type) if isinstance(leaf.layout, ShardLayout)
            ]
            if isinstance(op := getattr(node, "op", None), Constrain):
                parts += [axis.mesh if isinstance(axis, MeshAxis) else axis for axis in op.axes]
                parts += [op.mesh] if op.mesh else []
            yield from ((part, node.span) for part in parts)
