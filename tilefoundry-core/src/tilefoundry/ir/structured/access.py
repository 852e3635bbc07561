"""Finding and rewriting the memory accesses of any record that holds scalar and integer expressions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tilefoundry.ir.structured.form import contents, transform
from tilefoundry.ir.structured.scalar import Load, Loaded, Scalar, index_loads, loads_of, nodes_of
from tilefoundry.ir.types.dim import Atom, Dim, atoms_of, rewrite_dim, substitute
from tilefoundry.utils.graph import unique

_T = TypeVar("_T")


def dims_in(record: object) -> list[Dim]:
    """Every integer expression, inside the scalar expressions or beside them."""
    scalars, dims = contents(record)
    return [*dims, *(dim for node in nodes_of(*scalars) for dim in node.dims)]


def atoms_in(record: object) -> frozenset[Atom]:
    return frozenset().union(*map(atoms_of, dims_in(record)))


def loads_in(record: object) -> tuple[Load, ...]:
    """Every load, those inside index maps last."""
    return unique([*loads_of(*contents(record)[0]), *index_loads(dims_in(record))])


def substituted(record: _T, values: Mapping[Any, Dim]) -> _T:
    return transform(record, on_dim=lambda dim: substitute(dim, values)) if values else record


def rewrite_loads(record: _T, replace: Callable[[Load], Load]) -> _T:
    """Replace every load, innermost first."""

    def on_atom(atom: Atom) -> Dim | None:
        if not isinstance(atom, Loaded):
            return None
        return Loaded(replace(Load(atom.load.source, tuple(map(on_dim, atom.load.indices)))))

    def on_dim(dim: Dim) -> Dim:
        return rewrite_dim(dim, on_atom) if any(isinstance(atom, Loaded) for atom in atoms_of(dim)) else dim

    def on_node(node: Scalar) -> Scalar:
        return replace(node) if isinstance(node, Load) else node

    return transform(record, on_node, on_dim)
