"""Putting other expressions, or numbers, in the places of atoms."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from tilefoundry.ir.types.dim.algebra import Atom, Dim, atoms_of, product, terms_of, total


def rewrite_dim(dim: Dim, replace: Callable[[Atom], Dim | None]) -> Dim:
    """Rebuild `dim` with atoms replaced, outermost first. Where `replace` gives None, the atom's operands are tried."""
    if isinstance(dim, int):
        return dim
    new: dict[Atom, Dim] = {}
    for monomial, _ in terms_of(dim):
        for atom in monomial:
            if atom not in new:
                found = replace(atom)
                if found is None:
                    operands = tuple(rewrite_dim(operand, replace) for operand in atom.operands)
                    found = atom if operands == atom.operands else atom.with_operands(operands)
                new[atom] = found
    if all(found is atom for atom, found in new.items()):
        return dim
    return total(product(new[atom] for atom in monomial) * coefficient for monomial, coefficient in terms_of(dim))


def substitute(dim: Dim, values: Mapping[Any, Dim]) -> Dim:
    """Replace all the atoms in `values` at once."""
    return dim if atoms_of(dim).isdisjoint(values) else rewrite_dim(dim, values.get)


def evaluate_dim(dim: Dim, values: Mapping[Any, int]) -> int:
    """The number that `dim` comes to, given every symbol in it."""
    if isinstance(dim, int):
        return dim
    if isinstance(dim, Atom):
        if dim in values or not dim.operands:
            return values[dim]
        result = dim.with_operands(tuple(evaluate_dim(operand, values) for operand in dim.operands))
        assert isinstance(result, int)
        return result
    return sum(c * math.prod(evaluate_dim(atom, values) for atom in monomial) for monomial, c in terms_of(dim))
