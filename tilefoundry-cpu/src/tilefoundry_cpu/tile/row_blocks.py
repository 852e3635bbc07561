"""Register tiles have a fixed height, so a height that is known only at run time needs a branch for each remainder."""

from __future__ import annotations

from collections.abc import Callable

from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.stmts import Sequential
from tilefoundry.ir.types.dim import Dim, bounds_of, known_factor


def for_row_blocks(builder: StmtBuilder, rows: Dim, height: int, emit: Callable[[Dim, int], None]) -> None:
    """Call `emit(first row, rows)` for blocks of at most `height` rows."""
    low, high = bounds_of(rows)
    if high <= height:
        _for_each_count(
            builder,
            rows,
            [count for count in range(max(low, 1), high + 1) if count % known_factor(rows, 0) == 0],
            lambda count: emit(0, count),
            low > 0,
        )
        return
    with builder.loop("row", rows // height) as block:
        emit(block * height, height)
    step = known_factor(rows, height)
    counts = [rows % height] if isinstance(rows, int) else list(range(step, height, step))
    _for_each_count(
        builder, rows % height, [count for count in counts if count], lambda count: emit(rows - count, count), False
    )


def _for_each_count(
    builder: StmtBuilder, count: Dim, cases: list[int], emit: Callable[[int], None], is_one_of_them: bool
) -> None:
    if not cases:
        return
    with builder.block() as most:
        emit(cases[-1])
    with builder.block() as fewer:
        _for_each_count(builder, count, cases[:-1], emit, is_one_of_them)
    builder.branch(
        0 if is_one_of_them and len(cases) == 1 else count - cases[-1], Sequential.of(most), Sequential.of(fewer)
    )
