"""`T.cuda.mma`: the tensor cores' instructions by shape, each with the layouts of its fragments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import attrs

from tilefoundry.ir.tile import DispatchContext, Instruction
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, as_dim
from tilefoundry.ir.types.shard import Broadcast, Layout, Mesh, ShardLayout, Split, Topology
from tilefoundry.utils.errors import ProgramError, suggest
from tilefoundry_cuda.tile.mma import HALVES, MMA_OPERANDS, MMA_SYNC
from tilefoundry_cuda.tile.wgmma import WGMMA

_WARP = Mesh(Topology("thread", 32), (8, 4), ("g", "t"))
_WARPGROUP = Mesh(Topology("thread", 128), (4, 8, 4), ("w", "g", "t"))
WGMMA_COLUMNS = (16, 32, 64, 128, 256)
_OPERANDS = {"A": "lhs", "B": "rhs", "C": "acc"}


@attrs.frozen
class _Fragment:
    """The factors of a matrix's rows and of its columns: each a size, or the name of an axis of the mesh.

    A thread's shard has the plain factors. `order` lists those from the slowest register to the fastest.
    """

    rows: tuple[int | str, ...]
    columns: tuple[int | str, ...]
    order: tuple[int, ...]

    @property
    def shard_shape(self) -> tuple[int, ...]:
        return tuple(each for each in self.rows + self.columns if isinstance(each, int))

    def layout(self, own: Mesh, mesh: Mesh, strides: Sequence[Dim] | None) -> ShardLayout:
        sizes = dict(zip(own.names, own.shape, strict=True))
        rows, columns = (
            Layout(tuple(sizes.get(str(each), each) for each in side)) for side in (self.rows, self.columns)
        )
        down, across = strides or (columns.size, 1)
        steps = (*(step * down for step in rows.strides), *(step * across for step in columns.strides))
        splits = [Split((self.rows + self.columns).index(name)) for name in own.names]
        outer = [Broadcast()] * (len(mesh.shape) - len(own.shape))
        return ShardLayout(Layout(rows.shape + columns.shape, steps), outer + splits, mesh)


def _layout_function(own: Mesh, fragments: Mapping[str, _Fragment]) -> Callable[..., ShardLayout]:
    def layout(operand: str, mesh: Mesh = own, strides: Any = None) -> ShardLayout:
        """The layout of "A", "B" or "C" in a matrix with these strides, on a mesh whose last axes are the atom's."""
        if operand not in fragments:
            raise ProgramError(f"the atom has no fragment {operand!r}", fix=suggest(str(operand), fragments))
        if not isinstance(mesh, Mesh) or mesh.shape[-len(own.shape) :] != own.shape:
            raise ProgramError(f"the last axes of the mesh must have the sizes {own.shape}, unlike those of {mesh!r}")
        if strides is not None and len(strides) != 2:
            raise ProgramError(f"a matrix has two strides, not {strides}")
        return fragments[operand].layout(own, mesh, strides and [as_dim(each, "a stride") for each in strides])

    return layout


def _atom(name: str, base: Instruction, dtype: DType, mesh: Mesh, fragments: Mapping[str, _Fragment]) -> Instruction:
    """`base`, on shards as the layouts give them."""

    def in_register_order(call: Any) -> Any:
        operands = vars(call) | {"accumulate": 0}
        for key, fragment in fragments.items():
            if is_fragment(call, key):
                operands[_OPERANDS[key]] = operands[_OPERANDS[key]].permuted(fragment.order)
        return SimpleNamespace(**operands)

    def is_fragment(call: Any, key: str) -> bool:
        return base is MMA_SYNC or key == "C" or getattr(call, _OPERANDS[key]).buffer.storage.name == "rmem"

    def check(call: Any) -> str | None:
        for key, fragment in fragments.items():
            shape = getattr(call, _OPERANDS[key]).shape
            if is_fragment(call, key) and shape != fragment.shard_shape:
                return f"{_OPERANDS[key]} must be a shard of the layout {key}: {fragment.shard_shape}, not {shape}"
        assert base.validator
        return base.validator(in_register_order(call)) if call.lhs.dtype is dtype else f"lhs must be {dtype}"

    def lower(call: Any, context: DispatchContext) -> Stmt:
        return base.lowerer(in_register_order(call), context)

    layout = _layout_function(mesh, fragments)
    return Instruction(
        f"cuda.mma.{name}",
        MMA_OPERANDS,
        base.scopes,
        lower,
        validator=check,
        doc=f"`{base.name.rpartition('.')[2]}` on shards of the layouts {', '.join(fragments)}.",
        fragments={key: layout(key) for key in fragments} | {"mesh": mesh, "layout": layout},
    )


_SUMS = _Fragment((2, "g"), ("t", 2), (0, 1))
_HALVES = {"A": _Fragment((2, "g"), (2, "t", 2), (1, 0, 2)), "B": _Fragment((2, "t", 2), ("g",), (0, 1)), "C": _SUMS}
_TF32 = {"A": _Fragment((2, "g"), (2, "t"), (1, 0)), "B": _Fragment((2, "t"), ("g",), (0,)), "C": _SUMS}


def _warpgroup_fragment(columns: int) -> _Fragment:
    return _Fragment(("w", 2, "g"), (columns // 8, "t", 2), (1, 0, 2))


ATOMS = (
    *(_atom(f"m16n8k16_{dtype}", MMA_SYNC, dtype, _WARP, _HALVES) for dtype in HALVES),
    _atom("m16n8k8_tf32", MMA_SYNC, DType.f32, _WARP, _TF32),
    *(
        _atom(
            f"m64n{n}k16_{dtype}", WGMMA, dtype, _WARPGROUP, {"A": _warpgroup_fragment(16), "C": _warpgroup_fragment(n)}
        )
        for dtype in HALVES
        for n in WGMMA_COLUMNS
    ),
)
