"""The decisions about one region. Each is stored here once; lowering derives the rest."""

from __future__ import annotations

from typing import Literal

import attrs

from tilefoundry.ir.types import DType


@attrs.frozen
class OperatorPlan:
    """The base of all plans."""


@attrs.frozen
class MapPlan(OperatorPlan):
    """A task does one `block` of the region's axes."""

    block: tuple[int, ...]


@attrs.frozen
class RowPlan(OperatorPlan):
    """A task does one `block` of rows. With `rows_innermost`, it is neighbouring rows that lie side by side."""

    block: tuple[int, ...]
    rows_innermost: bool


@attrs.frozen
class GemmGeometry:
    """A task makes `block_m` by `block_n` results, `block_k` deep at a time, in strips of `strip_m` rows."""

    block_m: int
    block_n: int
    block_k: int
    strip_m: int


@attrs.frozen
class GemmKernelFamily:
    """The choices that do not depend on the shape.

    The right operand is read where it lies, or packed by each task or once at load into panels `panel_width` wide.
    `lhs_dtype` is what the multiplier takes on the left, if that is not the accumulator's dtype.
    """

    rhs: Literal["direct", "packed", "prepacked"] = "direct"
    panel_width: int | None = None
    lhs_dtype: DType | None = None


@attrs.frozen
class GemmPlan(OperatorPlan):
    geometry: GemmGeometry
    kernel: GemmKernelFamily = GemmKernelFamily()


@attrs.frozen
class ParallelReductionPlan(OperatorPlan):
    """The reduced axis is cut into `parts`, each a task under `partial`; a second launch joins them."""

    parts: int
    partial: OperatorPlan


@attrs.frozen
class AttentionPlan(OperatorPlan):
    """Online softmax over blocks of keys, for a block of queries from one head, or from all the heads of a group.

    With `queries_innermost` the score block is transposed, and the queries in it are padded to a multiple of `padding`.
    """

    query_block: int
    key_block: int
    whole_group: bool = False
    queries_innermost: bool = False
    padding: int = 1


@attrs.frozen
class SequentialPlan(OperatorPlan):
    """The host runs the loop, and launches the body's kernels on each trip."""
