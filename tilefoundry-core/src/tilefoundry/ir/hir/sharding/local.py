from __future__ import annotations

import math
from typing import Any

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.shard import Broadcast, ShardLayout
from tilefoundry.ir.types.shard.placement import Cut, placements
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("_local")
@attrs.frozen
class Local(Op):
    """The first unit's shard of a tensor that has `layout`."""

    moves = True
    layout: ShardLayout

    def _shape(self, shape: Shape) -> Shape:
        states = list(zip(placements(self.layout, shape), self.layout.mesh.axes, strict=True))
        for state, axis in states:
            if state != Broadcast() and not (isinstance(state, Cut) and state.axis is not None):
                raise ProgramError(
                    f"the tensor is {state} on {axis}, so its shard is unknown", fix="tf.reshard it first"
                )
        units = (
            math.prod(own.size for cut, own in states if getattr(cut, "axis", None) == axis)
            for axis in range(len(shape))
        )
        return tuple(size // count for size, count in zip(shape, units, strict=True))

    def _factored(self) -> tuple[list[Any], tuple[Any, ...]]:
        factors = list(self.layout.factors())
        return [extent for extent, _ in factors], tuple(slice(None) if axis is None else 0 for _, axis in factors)

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(self._shape(x.shape), x.dtype)

    def place(self, x: TensorType, result: TensorType) -> TensorType:
        if x.layout != self.layout:
            raise ProgramError(f"it was written for {self.layout}, and the tensor is {x}", fix="tf.reshard it first")
        return attrs.evolve(result, storage=x.storage)

    def reference(self, x: Array) -> Any:
        shape, first = self._factored()
        return x.reshape(shape)[first].reshape(self._shape(x.shape))

    def expand(self, x: Traced) -> Any:
        shape, first = self._factored()
        return ops.reshape(ops.reshape(x, shape)[first], self._shape(x.shape))
