"""The two ends of a DMA, either of which may have dynamic offsets."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry_trn.simulator import enums
from tilefoundry_trn.simulator.dtypes import Array
from tilefoundry_trn.simulator.enums import PSUM
from tilefoundry_trn.simulator.errors import IndexOutOfRange, SimulatorError
from tilefoundry_trn.simulator.isa.checks import tensor
from tilefoundry_trn.simulator.isa.issue import Issue, out_of_range
from tilefoundry_trn.simulator.layout import layout_of
from tilefoundry_trn.simulator.tensor import MAX_VIEW_RANK, NkiTensor


class Side:
    """One side of a transfer, with its dynamic indices looked up.

    `rows`, for a gather or a scatter, picks the rows of `view`. `valid` says which elements are in range, and is None
    if they all are.
    """

    def __init__(self, issue: Issue, value: Any, role: str, oob_mode: Any = enums.oob_mode.error) -> None:
        self.issue, self.role = issue, role
        self.given = self.view = tensor(value, role)
        self.rows: Array | None = None
        self.valid: Array | None = None
        if self.view.buffer is PSUM:
            raise SimulatorError(f"{role} is in PSUM, which a DMA cannot reach", fix="go through SBUF with tensor_copy")
        if self.view.ndim > MAX_VIEW_RANK:
            raise SimulatorError(f"{role} has more than {MAX_VIEW_RANK} axes", fix="reshape it")
        issue.step.dma_bytes = max(issue.step.dma_bytes, self.view.size * self.view.dtype.itemsize)
        if self.view.indirection is None:
            return
        skips = oob_mode is enums.oob_mode.skip
        if self.view.indirection.is_vector:
            self._look_up_rows(skips)
            return
        try:
            self.view = issue.resolved(self.view, role)
        except IndexOutOfRange:
            if not skips:
                raise
            self.valid = np.zeros(self.view.size, np.bool_)

    def _look_up_rows(self, skips: bool) -> None:
        view = self.view
        assert view.indirection is not None
        source, stride, limit = view.indirection.source, view.indirection.stride, view.indirection.limit
        assert isinstance(source, NkiTensor) and limit is not None
        if source.layout.free > 1 and (self.role == "dst" or source.shape[0] != self.issue.machine.partitions):
            raise SimulatorError(
                f"the vector_offset of {self.role} has the shape {source.shape}",
                fix="give one index in each partition; only a gather that uses every partition may have more",
            )
        if source.size < view.shape[0]:
            raise SimulatorError(
                f"{self.role} has {view.shape[0]} rows and {source.size} indices", fix="give an index for each row"
            )
        indices = self.issue.indices(source)[: view.shape[0]]
        starts = view.offset + indices * stride
        elements = view.storage.allocation.nbytes // view.dtype.itemsize
        inside = (starts + view.layout.free_low >= 0) & (starts + view.layout.free_high <= elements)
        inside &= (indices >= 0) & (indices < limit)
        if not inside.all():
            if not skips:
                raise out_of_range(view, self.role, int(indices[~inside][0]))
            self.valid = np.repeat(inside, view.layout.free)
        low, high = (int(indices[inside].min()), int(indices[inside].max())) if inside.any() else (0, 0)
        layout = layout_of((high - low + 1, *view.shape[1:]), (stride, *view.strides[1:]))
        self.view = NkiTensor(view.storage, view.dtype, layout, view.offset + low * stride)
        self.rows = indices - low

    def _picked(self, valid: Array | None) -> Any:
        """An index of `view` for the elements that are valid, in their order."""
        if valid is None:
            return ... if self.rows is None else self.rows
        if self.rows is None:
            return valid.reshape(self.view.shape)
        rows, *others = np.nonzero(valid.reshape(self.given.shape))
        return (self.rows[rows], *others)

    def read(self, valid: Array | None = None) -> Array:
        return self.issue.read(self.view, self.role, self._picked(valid))

    def write(self, values: Array, valid: Array | None = None) -> None:
        self.issue.write(self.view, values.reshape(self.given.shape) if valid is None else values, self._picked(valid))


def check_same_size(target: Side, *sources: Side) -> None:
    for side in sources:
        if side.given.size != target.given.size:
            raise SimulatorError(
                f"dst and {side.role} must have as many elements, and have the shapes {target.given.shape} and "
                f"{side.given.shape}",
                fix="slice both to the part that is copied",
            )


def moved(target: Side, *sources: Side) -> Array | None:
    """The elements that a transfer moves, or None for all."""
    check_same_size(target, *sources)
    masks = [side.valid for side in (target, *sources) if side.valid is not None]
    return np.asarray(np.all(masks, axis=0)) if masks else None
