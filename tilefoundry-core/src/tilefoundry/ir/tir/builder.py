"""Writing TIR with Python's `with` blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tilefoundry.ir.tir.stmts import For, If, Let, Sequential, Stmt
from tilefoundry.ir.types.dim import Atom, Axis, Dim, Symbol, bounds_of, is_nonnegative


class Names:
    """Gives out names that it has not given before."""

    def __init__(self, suffix: str = "") -> None:
        self._suffix = suffix
        self._counts: Counter[str] = Counter()

    def __call__(self, hint: str) -> str:
        stem = hint.rstrip("0123456789_") + self._suffix
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem] - 1}"


class StmtBuilder:
    """Loops of one trip and conditions that are certain leave no trace."""

    def __init__(self, fresh_name: Callable[[str], str] | None = None) -> None:
        self.fresh_name = fresh_name or Names()
        self._blocks: list[list[Stmt]] = [[]]

    def emit(self, stmt: Stmt) -> None:
        self._blocks[-1].append(stmt)

    def finish(self) -> Stmt:
        return Sequential.of(self._blocks[0])

    def let(self, hint: str, value: Dim, bounds: tuple[int, int] | None = None) -> Dim:
        """Name an expression. `bounds` may say more about its range than can be proven."""
        low, high = bounds or bounds_of(value)
        if isinstance(value, int) or low == high:
            return value if isinstance(value, int) else low
        if isinstance(value, Atom) and not value.operands and not bounds:
            return value
        name = Symbol(self.fresh_name(hint), low, high)
        self.emit(Let(name, value))
        return name

    @contextmanager
    def block(self) -> Iterator[list[Stmt]]:
        """Collect what is emitted, instead of emitting it."""
        self._blocks.append([])
        try:
            yield self._blocks[-1]
        finally:
            self._blocks.pop()

    @contextmanager
    def loop(self, hint: str, extent: Dim) -> Iterator[Dim]:
        if extent == 1:
            yield 0
            return
        axis = Axis(self.fresh_name(hint), extent)
        with self.block() as body:
            yield axis
        if body and bounds_of(extent)[1] > 0:
            self.emit(For(axis, Sequential.of(body)))

    @contextmanager
    def when(self, condition: Dim) -> Iterator[None]:
        """The block runs where `condition >= 0`."""
        with self.block() as body:
            yield
        self.branch(condition, Sequential.of(body))

    def branch(self, condition: Dim, then: Stmt, otherwise: Stmt | None = None) -> None:
        otherwise = otherwise or Sequential()
        if is_nonnegative(condition):
            self.emit(then)
        elif is_nonnegative(-1 - condition):
            self.emit(otherwise)
        elif then != Sequential() or otherwise != Sequential():
            self.emit(If(condition, then, otherwise))
