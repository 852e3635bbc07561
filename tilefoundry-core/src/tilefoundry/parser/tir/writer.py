"""The state of the `@prim_func` being parsed. Each statement is verified as it is added, at the line that adds it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tilefoundry.ir.structured.form import row_major
from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.procedure import PROGRAM_IDS
from tilefoundry.ir.tir.stmts import Allocate, AllocationRequirements, CheckIndex, Stmt
from tilefoundry.ir.tir.uses import declared_by, names_in, written_by
from tilefoundry.ir.tir.verify import problem_with
from tilefoundry.ir.types import DType, limits
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.dim import Dim, DimVar, Symbol, highest, is_fixed_by_call, is_nonnegative, product
from tilefoundry.ir.types.shard import Mesh
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.utils.errors import ProgramError

_current: ContextVar[Writer | None] = ContextVar("tir_writer", default=None)


class OpenMesh(NamedTuple):
    """A block that runs on many units, and the running one's number. A parallel loop may have no mesh."""

    mesh: Mesh | None
    unit: Dim


class Writer(StmtBuilder):
    """`hint` is the name that the statement being run assigns to."""

    def __init__(self) -> None:
        super().__init__(self._unused)
        self.known: set[Any] = set(PROGRAM_IDS)
        self.sizes: dict[Buffer, Dim] = {}
        self.weights: set[Buffer] = set()
        self.windows: dict[Dim, Dim] = {}  # the size of each `tile` loop's window, by its start
        self.meshes: list[OpenMesh] = []
        self.hint: str | None = None
        self.count = 0
        self._taken = {str(each) for each in PROGRAM_IDS}
        self._suffixes: dict[str, int] = {}

    def _unused(self, hint: str) -> str:
        name = hint
        while name in self._taken:
            self._suffixes[hint] = self._suffixes.get(hint, 0) + 1
            name = f"{hint}_{self._suffixes[hint]}"
        return name

    def own_name(self, otherwise: str) -> str:
        """A name for what the statement declares."""
        hint, self.hint = self.hint, None
        return self.fresh_name(hint or otherwise)

    def declare(self, name: Any) -> None:
        self.known.add(name)
        self._taken.add(str(name))

    def emit(self, stmt: Stmt) -> None:
        self.known.update(name for name in names_in(stmt) if isinstance(name, DimVar))
        if problem := problem_with(stmt, self.known):
            raise ProgramError(problem)
        if self.weights and not stmt.children and (changed := written_by(stmt) & self.weights):
            raise ProgramError(f"{changed.pop()} is a ConstTensor, and cannot be written", fix="declare it as a Tensor")
        if (name := declared_by(stmt)) is not None:
            self.declare(name)
        if isinstance(stmt, Allocate):
            self.sizes[stmt.buffer] = stmt.requirements.bytes // stmt.buffer.dtype.bytes
        self.count += 1
        limits.require_size(self.count)
        super().emit(stmt)

    @contextmanager
    def block(self) -> Iterator[list[Stmt]]:
        known, taken = set(self.known), set(self._taken)
        with super().block() as body:
            yield body
        self.known, self._taken = known, taken

    def allocate(
        self,
        name: str,
        dtype: DType,
        shape: tuple[Dim, ...],
        storage: StorageKind = StorageKind.RMEM,
        size: Dim | None = None,
    ) -> Tile:
        buffer = Buffer(name, dtype, storage)
        self.emit(Allocate(buffer, AllocationRequirements((product(shape) if size is None else size) * dtype.bytes, 1)))
        return Tile(buffer, 0, shape, row_major(shape))

    def temporary(self, dtype: DType, shape: tuple[Dim, ...] = ()) -> Tile:
        return self.allocate(self.fresh_name("temporary"), dtype, shape)

    def within(self, index: Dim, extent: Dim, what: str, *, wraps: bool = False) -> Dim:
        """`index`, once it is sure to lie below `extent`: by proof, or by a check at run time."""
        shown = index
        if wraps and highest(index) < 0:
            index, wraps = index + extent, False
        if is_nonnegative(index) and is_nonnegative(extent - 1 - index):
            return index
        # An index that varies may be under an `if` that keeps it from ever being used.
        if isinstance(shown, int) and (highest(index) < 0 or shown >= highest(extent)):
            raise ProgramError(f"{what} {shown} is out of range: there are {extent} positions")
        name = Symbol(self.fresh_name("index"), 0, max(highest(extent) - 1, 0))
        self.emit(CheckIndex(name, index, extent, wraps, what))
        return name if wraps and not is_nonnegative(index) else index

    def agree(self, size: Dim, expected: Dim, message: str) -> None:
        """Demand that two sizes are equal: now if that is certain, else at the call, else where they are used."""
        if is_fixed_by_call(size - expected):
            require_equal(size, expected, message)
        else:
            self.within(size - expected, 1, "two tensors must have one shape, and the difference")


def current_writer() -> Writer | None:
    return _current.get()


def writer() -> Writer:
    found = _current.get()
    if found is None:
        raise ProgramError("T was used outside a @prim_func", fix="put this in a @prim_func; a @func has tf instead")
    return found


@contextmanager
def writing(own: Writer) -> Iterator[Writer]:
    token = _current.set(own)
    try:
        yield own
    finally:
        _current.reset(token)
