"""What an expression reads from memory before it can be worked out."""

from __future__ import annotations

from tilefoundry.ir.structured.scalar import Checked, Guard, Loaded, Scalar
from tilefoundry.ir.types.dim import Dim, atoms_of
from tilefoundry.utils.graph import postorder


def looks_up(dim: Dim) -> bool:
    """Whether it depends on a tensor, or has to be checked, and so is known only where the kernel runs."""
    return any(isinstance(atom, Loaded | Checked) for atom in atoms_of(dim))


def unguarded(*roots: Scalar) -> list[Scalar]:
    """The nodes that are evaluated whatever the guards say, the outermost guards among them."""
    return postorder(roots, lambda node: () if isinstance(node, Guard) else node.args)
