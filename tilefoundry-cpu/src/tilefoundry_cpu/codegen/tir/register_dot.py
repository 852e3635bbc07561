"""The micro-kernel of dot products: a few rows against four columns at a time."""

from __future__ import annotations

from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import known_factor
from tilefoundry_cpu.codegen.printer import CpuPrinter
from tilefoundry_cpu.tile.dot import DOT_COLUMNS
from tilefoundry_cpu.tile.nodes import RegisterDot


def emit_register_dot(stmt: RegisterDot, printer: CpuPrinter) -> None:
    acc, lhs, rhs = stmt.acc, stmt.lhs, stmt.rhs
    rows, depth = lhs.shape
    assert isinstance(rows, int)
    shape = rows, rhs.dtype, known_factor(depth, printer.simd.lanes) != printer.simd.lanes
    name = printer.micro_kernel(("dot", shape), f"dot_{rows}_{rhs.dtype}", lambda own, name: _write(*shape, own, name))
    sizes = map(printer.index, (acc.strides[0], lhs.strides[0], rhs.strides[1], acc.shape[1], depth))
    printer.line(
        f"{name}({', '.join([*map(printer.address, (acc, lhs, rhs)), *sizes, printer.condition(stmt.accumulate)])});"
    )


def _write(rows: int, dtype: DType, is_ragged: bool, printer: CpuPrinter, name: str) -> None:
    element, columns = printer.element_types[dtype], range(DOT_COLUMNS)
    sizes = "int64_t c_row, int64_t a_row, int64_t b_column, int64_t columns, int64_t depth"

    def step(suffix: str, count: str) -> None:
        for row in range(rows):
            printer.line(f"vf32 a{row} = tf_load{suffix}_f32(a + {row} * a_row + k{count});")
        for column in columns:
            printer.line(f"vf32 x{column} = tf_load{suffix}_{dtype}(b{column} + k{count});")
            for row in range(rows):
                printer.line(f"c{row}_{column} = tf_fma(a{row}, x{column}, c{row}_{column});")

    with (
        printer.block(f"TF_MICRO_KERNEL {name}(float *c, const float *a, const {element} *b, {sizes}, int accumulate)"),
        printer.block(f"for (int64_t n = 0; n < columns; n += {DOT_COLUMNS})"),
    ):
        # Past the end, the last column is read again and its sum is not stored.
        for column in columns:
            printer.line(f"const {element} *b{column} = b + tf_min(n + {column}, columns - 1) * b_column;")
        for row in range(rows):
            printer.line(f"vf32 {', '.join(f'c{row}_{column} = {{0}}' for column in columns)};")
        printer.line("int64_t k = 0;")
        with printer.block("for (; k + TF_LANES <= depth; k += TF_LANES)"):
            step("", "")
        if is_ragged:
            with printer.block("if (k < depth)"):
                step("_part", ", depth - k")
        for row in range(rows):
            sums = ", ".join(f"c{row}_{column}" for column in columns)
            printer.line(f"tf_store_sums(c + {row} * c_row + n, tf_sum_each({sums}), columns - n, accumulate);")
