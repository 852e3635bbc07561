from __future__ import annotations

from collections.abc import Callable, Hashable

import attrs

from tilefoundry.codegen import C_TYPES
from tilefoundry.codegen.c_family import CPrinter
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.dim import (
    Atom,
    Dim,
    FloorDiv,
    Min,
    bounds_of,
    divide_terms,
    from_terms,
    is_nonnegative,
    spell,
    terms_of,
)
from tilefoundry.target import Target
from tilefoundry.utils.errors import CompileError
from tilefoundry_cuda.codegen.interface import TensorMapSpec
from tilefoundry_cuda.tile.contracts import SWIZZLE_ROWS

_INT_LIMIT = 1 << 31


@attrs.define(kw_only=True)
class KernelState:
    """What is known of the kernel being written. A statement is run by each thread `alone`, or by all together."""

    threads: int = 1
    scratch_is_shared: bool = True
    polls: bool = False  # whether it waits on an mbarrier
    last: Stmt | None = None  # the statement after which the CTA ends
    alone: bool = False
    way_out: str | None = None  # the label to which a failed check jumps
    offsets: dict[Buffer, Dim] = attrs.Factory(dict)
    paired: set[Buffer] = attrs.Factory(set)  # registers that hold 16-bit elements, and fill whole words
    tensor_maps: dict[TensorMapSpec, str] = attrs.Factory(dict)


class CudaPrinter(CPrinter):
    """Integers are 32 bits wide where that is proven enough. It also keeps the functions that wrap inline PTX."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, C_TYPES)
        self.kernel = KernelState()
        self.failures: dict[str, int] = {}
        self.wrappers: dict[Hashable, tuple[str, str]] = {}

    def wrapper(self, key: Hashable, hint: str, define: Callable[[str], str]) -> str:
        """The name of the function for `key`. The first time, `define(name)` gives its text."""
        if key not in self.wrappers:
            name = f"tf_{hint}_{len(self.wrappers)}"
            self.wrappers[key] = name, define(name)
        return self.wrappers[key][0]

    def integer_type(self, dim: Dim) -> str:
        return "int32_t" if _reach(dim) < _INT_LIMIT else "int64_t"

    def index(self, dim: Dim) -> str:
        if _reach(dim) < _INT_LIMIT or isinstance(dim, int | Atom):
            return spell(dim, self._atom)
        terms = terms_of(dim)
        small = from_terms(term for term in terms if _reach(from_terms([term])) < _INT_LIMIT // len(terms))
        wide = spell(dim - small, lambda atom: "(int64_t)" * (_reach(atom) < _INT_LIMIT) + self._atom(atom))
        return wide if small == 0 else f"{wide} + (int64_t)({self.index(small)})"

    def shared_bytes(self, tile: Tile) -> Dim:
        """Where a tile starts in shared memory."""
        if not self.kernel.scratch_is_shared:
            raise CompileError("the kernel's tensors do not fit in shared memory", fix="use smaller tiles, or fewer")
        return self.kernel.offsets[tile.buffer] + tile.offset * tile.dtype.bytes

    def shared_offset(self, tile: Tile, swizzle: int = 0) -> str:
        """`shared_bytes`, after a swizzle."""
        offset = self.shared_bytes(tile)
        if not swizzle:
            return self.index(offset)
        self.require_period(tile, swizzle)
        period = swizzle * SWIZZLE_ROWS
        # Whole periods pass through a swizzle. Outside it, they become the constant part of an address.
        periods = from_terms((monomial, round(factor / period) * period) for monomial, factor in terms_of(offset))
        return f"tf_swizzle<{swizzle}>({self.index(offset - periods)}) + {self.grouped(periods)}"

    def require_period(self, tile: Tile, swizzle: int) -> None:
        period = swizzle * SWIZZLE_ROWS
        if swizzle and self.kernel.scratch_is_shared and divide_terms(self.kernel.offsets[tile.buffer], period)[1] != 0:
            raise CompileError(f"a tensor that is swizzled by {swizzle} bytes must have a multiple of {period} bytes")

    def _atom(self, atom: Atom) -> str:
        if not isinstance(atom, Min | FloorDiv):
            return super()._atom(atom)
        bits = 32 if max(map(_reach, atom.operands)) < _INT_LIMIT else 64
        first, second = map(self.index, atom.operands)
        if isinstance(atom, Min):
            return f"tf_min{bits}({first}, {second})"
        if all(map(is_nonnegative, atom.operands)):
            return f"tf_div{bits}({first}, {second})"
        return f"tf_floor_div((int{bits}_t)({first}), (int{bits}_t)({second}))"


def _reach(dim: Dim) -> int:
    """A bound on the magnitude of `dim`, and of every partial sum of its terms."""
    return sum(max(map(abs, bounds_of(from_terms([term])))) for term in terms_of(dim))
