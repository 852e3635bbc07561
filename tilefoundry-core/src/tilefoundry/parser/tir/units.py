"""Work on many units: mesh blocks, parallel loops, barriers and launches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.core.module import Module, ModuleFunction
from tilefoundry.ir.hir.signature import solve_sizes
from tilefoundry.ir.structured.form import delinearize, row_major
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.procedure import PROGRAM_IDS, Invoke, Parallel, Procedure
from tilefoundry.ir.tir.stmts import Barrier, Sequential
from tilefoundry.ir.tir.uses import written_by
from tilefoundry.ir.types.checks import SizeCheck, require
from tilefoundry.ir.types.dim import (
    LARGEST_SIZE,
    Axis,
    Dim,
    DimVar,
    is_fixed_by_call,
    is_nonnegative,
    minimum,
    substitute,
    total,
)
from tilefoundry.ir.types.shard import Mesh
from tilefoundry.ir.types.shard.mesh import coordinates
from tilefoundry.parser.tir.memory import is_dense
from tilefoundry.parser.tir.values import Elementwise, View, integer, store
from tilefoundry.parser.tir.writer import OpenMesh, writer
from tilefoundry.utils.errors import ProgramError


def parallel(extent: Any, *, mesh: Mesh | None = None) -> Any:
    """`for i in T.parallel(n)` is a loop whose trips may run at once. No two may write one element."""
    raise ProgramError("T.parallel(...) can only be what a `for` statement of a @prim_func runs over")


def program_id(axis: int = 0) -> Dim:
    """The position in the grid that `launch` gave, on one of its three axes."""
    writer()
    if type(axis) is not int or not 0 <= axis < len(PROGRAM_IDS):
        raise ProgramError(f"a grid has the axes 0, 1 and 2, and no axis {axis!r}")
    return PROGRAM_IDS[axis]


def sync(mesh: Mesh) -> None:
    """Wait for all the units of the innermost open mesh. What they wrote before, they can all read after."""
    own = writer()
    if not own.meshes or not isinstance(mesh, Mesh) or own.meshes[-1].mesh != mesh:
        raise ProgramError(f"T.sync waits for the mesh whose block it is directly in, and that is not {mesh!r}")
    own.emit(Barrier())


@contextmanager
def each_point(name: str, extent: Dim, mesh: Mesh | None) -> Iterator[Axis]:
    """The block becomes the body of a Parallel."""
    own = writer()
    axis = Axis(own.fresh_name(name), extent)
    with own.block() as body:
        own.declare(axis)
        unit = mesh.layout(tuple(delinearize(axis, mesh.shape))) + (mesh.offset or 0) if mesh else axis
        own.meshes.append(OpenMesh(mesh, unit))
        yield axis
        own.meshes.pop()
    own.emit(Parallel(axis, Sequential.of(body), mesh))


@contextmanager
def on_mesh(mesh: Mesh) -> Iterator[None]:
    """The block runs on each unit. Inside another mesh over the same units, it runs on those that are in this one."""
    outer = next((unit for each, unit in writer().meshes if each and each.topologies == mesh.topologies), None)
    if outer is None:
        with each_point("unit", mesh.size, mesh) as axis, _at(mesh, delinearize(axis, mesh.shape)):
            yield
        return
    rest, digits, is_member = outer - (mesh.offset or 0), {}, 0
    for place, (extent, stride) in sorted(enumerate(mesh.layout.flat), key=lambda each: -each[1][1]):
        digits[place] = rest // stride if extent > 1 else 0
        rest -= digits[place] * stride
        is_member = minimum(is_member, minimum(digits[place], extent - 1 - digits[place]))  # type: ignore[assignment]
    places = iter(sorted(digits))
    point = [
        total(digits[next(places)] * step for step in row_major([size for size, _ in mode.flat][::-1])[::-1])
        for mode in mesh.layout.modes
    ]
    with writer().when(minimum(is_member, minimum(rest, -rest))), _at(mesh, point):
        yield


@contextmanager
def _at(mesh: Mesh, point: Sequence[Dim]) -> Iterator[None]:
    token = coordinates.set({**coordinates.get(), **dict(zip(mesh.axes, point, strict=True))})
    try:
        yield
    finally:
        coordinates.reset(token)


def launch(kernel: Any, *args: Any, grid: Any = 1, block: Any = 1) -> None:
    """Run a `@prim_func` once for each point of `grid`, which it reads as `T.program_id(axis)`, and wait for it.

    A kernel that opens a mesh names its units itself, and `grid` and `block` must then make that many, or 1.
    """
    extents, threads = (tuple(each) if isinstance(each, tuple | list) else (each,) for each in (grid, block))
    if not 1 <= len(extents) <= 3 or not 1 <= len(threads) <= 3 or any(type(n) is not int or n < 1 for n in threads):
        raise ProgramError("grid and block each have one to three sizes, and those of block are positive integers")
    sizes = tuple(integer(extent, "a grid's size") for extent in extents)
    for size in sizes:
        if not is_nonnegative(size):
            writer().within(size, LARGEST_SIZE, "the grid's size")
    invoke(kernel, args, {}, sizes, threads)


def invoke(
    callee: Any, args: Sequence[Any], keywords: Any, grid: tuple[Dim, ...] | None = None, block: tuple[int, ...] = ()
) -> None:
    """Add a call or a launch. An argument that is not dense goes by way of a copy."""
    own, procedure = writer(), _procedure_of(callee)
    values = procedure.signature.arrange(args, keywords, ProgramError)
    tiles, staged = [], {}
    for param, value in zip(procedure.params, values, strict=True):
        _require_type(value, param, procedure.name)
        if isinstance(value, View) and is_dense(value.tile):
            tiles.append(Tile(value.tile.buffer, value.tile.offset, value.shape, row_major(value.shape)))
        else:
            tiles.append(own.temporary(param.type.dtype, getattr(value, "shape", ())))
            store(tiles[-1], value)
            staged[tiles[-1]] = value
    call = Invoke(procedure, tuple(tiles), tuple(_checked_sizes(procedure, tiles).items()), grid, block)
    own.emit(call)
    changed = written_by(call) if staged else set()
    for tile, value in staged.items():
        if tile.buffer in changed:
            if not isinstance(value, View):
                raise ProgramError(f"{procedure.name} writes to an argument that is not a tensor in memory")
            store(value.tile, View(tile))


def size_pairs(procedure: Procedure, tiles: Sequence[Tile]) -> Iterator[tuple[Dim, Dim]]:
    """Each size that it declares, with the one that it is given."""
    for param, tile in zip(procedure.params, tiles, strict=True):
        yield from zip(param.type.shape, tile.shape, strict=True)


def _procedure_of(callee: Any) -> Procedure:
    if isinstance(callee, Module):
        callee = callee.entry_function()
    elif isinstance(callee, ModuleFunction):
        callee = callee.function
    if not isinstance(callee, Procedure):
        raise ProgramError(f"a @prim_func can only start another @prim_func, not {callee!r}")
    callee.require_tensors()
    return callee


def _require_type(value: Any, param: Var, name: str) -> None:
    """Its sizes are checked later. A number may stand for a scalar."""
    if isinstance(value, Elementwise):
        fits = (value.dtype, len(value.shape)) == (param.type.dtype, param.type.rank)
    else:
        fits = param.type.rank == 0
    if not fits:
        raise ProgramError(f"{name}: {param.name} is {value!r}, expected {param.type}")


def _checked_sizes(procedure: Procedure, tiles: Sequence[Tile]) -> dict[DimVar, Dim]:
    pairs = list(size_pairs(procedure, tiles))
    sizes = solve_sizes(pairs)
    checks = [
        SizeCheck(actual, substitute(declared, sizes), True, "an argument has the wrong size")
        for declared, actual in pairs
    ]
    for var, size in sizes.items():
        outside = f"{var} is outside its range [{var.lo}, {var.hi})"
        checks += [SizeCheck(var.lo, size, False, outside), SizeCheck(size, var.hi - 1, False, outside)]
    for check in (*checks, *(each.substituted(sizes) for each in procedure.checks)):
        _require(check, procedure.name)
    return sizes


def _require(check: SizeCheck, name: str) -> None:
    """A condition that varies within the call is checked where it stands."""
    slack = check.right - check.left
    if check.verdict() is not None or is_fixed_by_call(slack):
        require(SizeCheck(check.left, check.right, check.equal, f"{name}: {check.message}"))
    else:
        writer().within(slack, 1 if check.equal else LARGEST_SIZE, f"{name}: {check.message}; the margin")
