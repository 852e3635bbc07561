"""The memory order of each stored tensor."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TypeVar

from tilefoundry.fusion.graph import Computed, Node
from tilefoundry.ir.structured.access import loads_in, rewrite_loads
from tilefoundry.ir.structured.form import linearize, row_major
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.types.dim import Axis, Dim, FloorDiv, atoms_of

_T = TypeVar("_T")
_MOST_PERMUTED = 4  # leading axes whose orders are tried


def divides_an_axis(offset: Dim) -> bool:
    return any(
        isinstance(atom, FloorDiv) and any(isinstance(each, Axis) for each in atom.atoms) for atom in atoms_of(offset)
    )


class Layouts:
    """Row-major, unless another order of the leading axes spares an intermediate's readers a division."""

    def __init__(self, nodes: Sequence[Node], fixed: Collection[Node]) -> None:
        reads: defaultdict[Node, list[Load]] = defaultdict(list)
        for node in nodes:
            if isinstance(node, Computed):
                for load in loads_in(node.form):
                    reads[load.source].append(load)
        self._strides = {
            node: _best_strides(node, loads)
            for node, loads in reads.items()
            if isinstance(node, Computed) and node not in fixed
        }

    def locate(self, load: Load) -> Load:
        """The load with one flat offset for its indices."""
        strides = self._strides.get(load.source) or row_major(load.source.shape)
        return Load(load.source, (linearize(load.indices, strides),))

    def flatten(self, record: _T) -> _T:
        return rewrite_loads(record, lambda load: self.locate(load) if isinstance(load.source, Node) else load)


def _best_strides(node: Node, loads: list[Load]) -> tuple[Dim, ...]:
    *leading, last = [axis for axis, size in enumerate(node.shape) if size != 1] or [0]
    if 2 <= len(leading) <= _MOST_PERMUTED:
        for order in itertools.permutations(leading):
            stride_of = dict(zip((*order, last), row_major([node.shape[axis] for axis in (*order, last)]), strict=True))
            strides = tuple(stride_of.get(axis, 1) for axis in range(len(node.shape)))
            if not any(divides_an_axis(linearize(load.indices, strides)) for load in loads):
                return strides
    return row_major(node.shape)
