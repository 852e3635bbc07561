from __future__ import annotations

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.checks import require
from tilefoundry.ir.types.shard.shard_layout import AnyLayout, to_layout
from tilefoundry.ir.types.storage import StorageKind, resolve_storage
from tilefoundry.utils.arrays import Array


@register_op("reshard")
@attrs.frozen
class Reshard(Op):
    """The same values, placed differently. What is left out stays as it is. This is how a Partial is combined."""

    moves = True
    layout: AnyLayout | None = attrs.field(default=None, converter=to_layout)
    storage: StorageKind | None = attrs.field(default=None, converter=attrs.converters.optional(resolve_storage))

    def infer(self, x: TensorType) -> TensorType:
        require(attrs.evolve(x, layout=self.layout).layout_check())
        return x

    def place(self, x: TensorType, result: TensorType) -> TensorType:
        return attrs.evolve(result, layout=self.layout or x.layout, storage=self.storage or x.storage)

    def reference(self, x: Array) -> Array:
        return x

    def expand(self, x: Traced) -> Traced:
        return x
