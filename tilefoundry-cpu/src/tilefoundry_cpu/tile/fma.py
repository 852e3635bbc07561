"""Matrix products with vectors along the columns: each element on the left is broadcast against a row on the right."""

from __future__ import annotations

from typing import Any

import attrs

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, ceildiv, highest, is_nonnegative, known_factor, minimum
from tilefoundry_cpu.facts import PANEL_VECTORS, SimdFacts
from tilefoundry_cpu.tile.nodes import ACCUMULATE, THREAD, WIDENED, RegisterFma, is_dense
from tilefoundry_cpu.tile.row_blocks import for_row_blocks

_MOST_VECTORS = 8  # independent sums that keep two FMA pipes of latency 4 busy
# Shallow tiles overlap each other, so they need no width for that; and their rows stream best in short turns.
_SHALLOW, _SHALLOW_ROW_BYTES = 8, 128


def tile_vectors(facts: SimdFacts, rows: int) -> int:
    """The width of the register tile for so many rows: fewer rows leave room for more."""
    fitting = min((facts.registers - 2 * rows - 3) // rows, _MOST_VECTORS)
    return max(fitting // PANEL_VECTORS * PANEL_VECTORS, facts.tile_vectors)


def check_fma(view: Any) -> str | None:
    acc, lhs, rhs = view.acc, view.lhs, view.rhs
    if any(len(tile.shape) != 2 for tile in (acc, lhs, rhs)) or (*acc.shape, lhs.shape[1]) != (
        lhs.shape[0],
        *rhs.shape[::-1],
    ):
        return f"{lhs.shape} @ {rhs.shape} is not {acc.shape}"
    if acc.dtype is not DType.f32 or lhs.dtype is not DType.f32 or rhs.dtype not in WIDENED:
        return "acc and lhs must be f32, and rhs f32, bf16 or f16"
    return None if is_dense(acc, 1) else "the rows of acc must be contiguous"


def _check_direct(view: Any) -> str | None:
    return check_fma(view) or (None if is_dense(view.rhs, 1) else "the rows of rhs must be contiguous")


def _unpaired(lhs: Tile) -> Tile:
    """A lhs[m, step, 2] as a register tile steps through it, which is two columns at a time."""
    if len(lhs.shape) == 2:
        return lhs
    return Tile(lhs.buffer, lhs.offset, (lhs.shape[0], 2 * lhs.shape[1]), (lhs.strides[0], lhs.strides[1] // 2))


def _check_panels(view: Any) -> str | None:
    acc, lhs, panels = view.acc, view.lhs, view.panels
    if len(lhs.shape) == 3:
        if (lhs.dtype, lhs.shape[2], lhs.strides[2]) != (DType.bf16, 2, 1) or lhs.strides[1] % 2 != 0:
            return "a lhs[m, step, 2] must be bf16, in dense pairs that lie an even number of elements apart"
        lhs = attrs.evolve(_unpaired(lhs), strides=(lhs.strides[0], 1))
    if (len(acc.shape), len(lhs.shape), len(panels.shape)) != (2, 2, 3) or acc.shape[0] != lhs.shape[0]:
        return "it takes acc[m, n], lhs[m, k] and panels[panel, step, element]"
    if acc.dtype is not DType.f32 or panels.dtype not in WIDENED or lhs.dtype not in (DType.f32, DType.bf16):
        return "acc must be f32, lhs f32 or bf16, and panels f32, bf16 or f16"
    group = 1 + (panels.dtype is DType.bf16)
    if not is_nonnegative(lhs.shape[1] - panels.shape[1] * group):
        return f"lhs must have {group} column{'s' * (group - 1)} for each of the {panels.shape[1]} steps"
    if not is_nonnegative(panels.shape[0] * (panels.shape[2] // group) - acc.shape[1]):
        return "acc has more columns than the panels do"
    if lhs.dtype is DType.bf16 and not (panels.dtype is DType.bf16 and is_dense(lhs, 1)):
        return "a bf16 lhs needs contiguous rows, and bf16 panels"
    return None if is_dense(acc, 1) and is_dense(panels, 2) else "the rows of acc and of panels must be contiguous"


def _lower_direct(view: Any, context: DispatchContext) -> Stmt:
    width, rhs = context.target.as_facts(SimdFacts).panel_width, view.rhs
    panels = Tile(
        rhs.buffer, rhs.offset, (ceildiv(rhs.shape[1], width), rhs.shape[0], width), (width, rhs.strides[0], 1)
    )
    return _lower(view.acc, view.lhs, panels, view.accumulate, context)


def _lower_panels(view: Any, context: DispatchContext) -> Stmt:
    facts: SimdFacts = context.target.as_facts(SimdFacts)
    paired = view.panels.dtype is DType.bf16
    if view.lhs.dtype is DType.bf16 and not facts.bf16_dot:
        context.unsupported("this ISA has no bf16 dot product, so lhs must be f32")
    if view.panels.shape[2] != facts.panel_width * (1 + paired):
        context.unsupported(f"a panel on this ISA is {facts.panel_width} columns wide")
    return _lower(view.acc, _unpaired(view.lhs), view.panels, view.accumulate, context, paired, view.ahead, view.rate)


def _lower(
    acc: Tile,
    lhs: Tile,
    panels: Tile,
    accumulate: Dim,
    context: DispatchContext,
    paired: bool = False,
    ahead: Dim = 0,
    rate: int = 0,
) -> Stmt:
    facts: SimdFacts = context.target.as_facts(SimdFacts)
    builder = StmtBuilder(context.fresh_name)
    rows, columns = acc.shape
    vectors = tile_vectors(facts, min(max(highest(rows), 1), facts.tile_rows))
    if highest(panels.shape[1]) <= _SHALLOW:
        vectors = min(vectors, max(_SHALLOW_ROW_BYTES // (facts.lanes * panels.dtype.bytes), facts.tile_vectors))

    def row_block(first_row: Dim, height: int) -> None:
        def emit(first: Dim, count: Dim, vectors: int) -> None:
            sums = acc.window(0, first_row, height).window(1, first, count)
            start = first // facts.panel_width * panels.strides[0] + first % facts.panel_width * (1 + paired)
            own = Tile(
                panels.buffer,
                panels.offset + start,
                (ceildiv(vectors, PANEL_VECTORS), *panels.shape[1:]),
                panels.strides,
            )
            builder.emit(
                RegisterFma(sums, lhs.window(0, first_row, height), own, accumulate, vectors, paired, ahead, rate)
            )

        done = columns // (vectors * facts.lanes) * (vectors * facts.lanes)
        with builder.loop("column", columns // (vectors * facts.lanes)) as block:
            emit(block * vectors * facts.lanes, vectors * facts.lanes, vectors)
        if isinstance(columns, int):
            if columns != done:
                emit(done, columns - done, -((done - columns) // facts.lanes))  # type: ignore[arg-type]
        elif columns != done:
            width = facts.panel_width if known_factor(columns, facts.panel_width) == facts.panel_width else facts.lanes
            with builder.loop("rest", ceildiv(columns - done, width)) as block:
                first = done + block * width
                emit(
                    first,
                    width if known_factor(columns, width) == width else minimum(width, columns - first),
                    width // facts.lanes,
                )

    for_row_blocks(builder, rows, facts.tile_rows, row_block)
    return builder.finish()


_ACC, _LHS = Operand("acc", "update"), Operand("lhs", "read")

FMA = Instruction(
    "cpu.tile.fma",
    (_ACC, _LHS, Operand("rhs", "read"), ACCUMULATE),
    (THREAD,),
    _lower_direct,
    validator=_check_direct,
    doc="`acc = lhs @ rhs`, plus the old `acc` if `accumulate`, in f32. The rows of `acc` and `rhs` are contiguous.",
)

# With a bf16 lhs this is the CPU's dot-product instruction.
PANEL_FMA = Instruction(
    "cpu.tile.panel_fma",
    (_ACC, _LHS, Operand("panels", "read"), ACCUMULATE, Operand("ahead", "scalar")),
    (THREAD,),
    _lower_panels,
    attributes={"rate": int},
    defaults={"ahead": 0, "rate": 0},
    validator=_check_panels,
    doc="`fma` on `panels[panel, step, element]`, each two vectors wide. In bf16 a step is two rows, interleaved. "
    "A bf16 `lhs` may be `[m, step, 2]`. "
    "With each step, a register tile prefetches `rate` more elements, starting `ahead` of its own panels.",
)
