"""`T.raw`: a function that builds each node of TIR exactly. `as_script` prints these; people rarely write them."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Literal

import attrs

from tilefoundry.ir.hir.rules import to_dims, to_dtype
from tilefoundry.ir.hir.signature import solve_sizes
from tilefoundry.ir.structured import Combiner, Scalar, scalar
from tilefoundry.ir.structured.kinds import SpecialKind, kind_named
from tilefoundry.ir.tile import TensorCall
from tilefoundry.ir.tir import prim_function, stmts, tile_stmts
from tilefoundry.ir.tir.memory import Buffer as _Buffer
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.tir.procedure import Invoke
from tilefoundry.ir.types.dim import Atom, Axis, Dim, Symbol, as_dim
from tilefoundry.ir.types.storage import resolve_storage
from tilefoundry.parser.tir.units import size_pairs
from tilefoundry.parser.tir.values import Condition, View, view_of
from tilefoundry.parser.tir.writer import writer
from tilefoundry.utils.errors import ProgramError


@attrs.frozen
class Parameter:
    """The annotation of a parameter that is no tensor. `make` gives its buffer or its integer, from its name."""

    role: Literal["buffer", "constant", "scalar", "task"]
    make: Callable[[str], Any]


def buffer(dtype: Any, *, constant: bool = False) -> Parameter:
    """Annotates a flat buffer of unknown size."""
    return Parameter(
        "constant" if constant else "buffer", lambda name: _Buffer(name, to_dtype(dtype), resolve_storage("gmem"))
    )


def integer(name: Atom, *, task: bool = False) -> Parameter:
    """Annotates an integer: a DimVar, a `symbol` or an `axis`."""
    return Parameter("task" if task else "scalar", lambda _: name)


def view(memory: Any, offset: Any, shape: Any = (), strides: Any = ()) -> View:
    """The elements of a buffer at `offset + sum(index * strides)`."""
    tile = Tile(
        view_of(memory, "the buffer").tile.buffer, as_dim(offset, "an offset"), to_dims(shape), to_dims(strides)
    )
    if len(tile.shape) != len(tile.strides):
        raise ProgramError("a view needs one stride for each size")
    return View(tile)


def ramp(dtype: Any, offset: Any, shape: Any, strides: Any) -> Ramp:
    """A tile in no memory, whose elements are the integers `offset + sum(index * strides)`."""
    own = Ramp(to_dtype(dtype), as_dim(offset, "an offset"), to_dims(shape), to_dims(strides))
    if len(own.shape) != len(own.strides) or own.dtype.name not in ("i32", "i64"):
        raise ProgramError("a ramp is i32 or i64, and needs one stride for each size")
    return own


def allocate(dtype: Any, bytes: Any, storage: Any, alignment: int = 1) -> View:
    """A flat buffer."""
    own = _Buffer(writer().own_name("buffer"), to_dtype(dtype), resolve_storage(storage))
    writer().emit(stmts.Allocate(own, stmts.AllocationRequirements(as_dim(bytes, "a size"), alignment)))
    return View(Tile(own, 0, (bytes // own.dtype.bytes,), (1,)))


def let(value: Any, low: int = 0, high: int = 0, *, below: Any = None) -> Dim:
    """Name an integer, or an element. It lies from `low` to `high` included, or from 0 up to `below`."""
    name = writer().own_name("value")
    atom = Symbol(name, int(low), int(high)) if below is None else Axis(name, as_dim(below, "an extent"))
    if isinstance(value, View) and (value.shape or value.dtype.is_float):
        raise ProgramError(f"an integer cannot be read from {value}")
    writer().emit(stmts.Let(atom, value.tile if isinstance(value, View) else as_dim(value, "a value")))
    return atom


def check_index(index: Any, extent: Any, wraps: bool, what: str, low: int, high: int) -> Dim:
    """Name an index once it is known to be in range."""
    name = Symbol(writer().own_name("index"), int(low), int(high))
    writer().emit(
        stmts.CheckIndex(name, as_dim(index, "an index"), as_dim(extent, "an extent"), bool(wraps), str(what))
    )
    return name


def literal(value: float, dtype: Any) -> Scalar:
    """A constant in a statement's body."""
    return scalar.literal(value, to_dtype(dtype))


def apply(kind: str, dtype: Any, *args: Scalar) -> Scalar:
    """A function in a statement's body, which gives `dtype`."""
    if kind in ("cast", "convert") and len(args) == 1:
        return scalar.Apply(SpecialKind(kind), args, to_dtype(dtype))
    if (
        kind == "select"
        and len(args) == 3
        and args[1].dtype.compute is args[2].dtype.compute is to_dtype(dtype).compute
    ):
        return scalar.Apply(SpecialKind.SELECT, args, to_dtype(dtype))
    made = scalar.apply(kind_named(kind, [arg.dtype for arg in args]), *args)
    if not isinstance(made, scalar.Apply) or made.dtype.compute is not to_dtype(dtype).compute:
        raise ProgramError(f"{kind} gives {made.dtype}, not {dtype}")
    return scalar.Apply(made.kind, made.args, to_dtype(dtype))


def _statement(node: type[stmts.Stmt]) -> Callable[..., None]:
    names = [field.name for field in attrs.fields(node)]

    def plain(value: Any) -> Any:
        return (
            value.tile if isinstance(value, View) else tuple(map(plain, value)) if isinstance(value, tuple) else value
        )

    def add(*args: Any) -> None:
        fields = dict(zip(names, map(plain, args), strict=False))
        for name in {"body", "value"} & set(fields):
            operands = fields.get("operands", ())
            fields[name] = fields[name](*(scalar.Input(number, each.dtype) for number, each in enumerate(operands)))
        if "combiner" in fields:
            fields["combiner"] = Combiner[fields["combiner"].upper()]
        writer().emit(node(**fields))

    add.__doc__ = f"({', '.join(names)}): {node.__doc__}"
    return add


_STATEMENTS = (
    *(stmts.Barrier, prim_function.Launch, tile_stmts.Copy, tile_stmts.Fill, tile_stmts.Gather, tile_stmts.Iota),
    *(tile_stmts.Map, tile_stmts.Mma, tile_stmts.Reduce, tile_stmts.Scan, tile_stmts.Scatter, tile_stmts.TopK),
    tile_stmts.Wait,
    TensorCall,
)


def invoke(procedure: Any, args: Any, grid: Any = None, block: Any = ()) -> None:
    """A call or a launch, on dense tiles, that adds no checks of its own."""
    procedure.require_tensors()
    tiles = tuple(view_of(arg, "an argument").tile for arg in args)
    if [tile.dtype for tile in tiles] != [param.type.dtype for param in procedure.params]:
        raise ProgramError(f"the arguments do not fit {procedure.name}")
    sizes = solve_sizes(size_pairs(procedure, tiles))
    writer().emit(Invoke(procedure, tiles, tuple(sizes.items()), grid and to_dims(grid), tuple(block)))


NAMESPACE = SimpleNamespace(
    symbol=Symbol,
    axis=Axis,
    condition=Condition,
    **{
        each.__name__: each
        for each in (buffer, integer, view, ramp, allocate, let, check_index, literal, apply, invoke)
    },
    **{node.__name__.lower(): _statement(node) for node in _STATEMENTS},
)
