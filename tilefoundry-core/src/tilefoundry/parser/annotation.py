"""What `Tensor[...]` and `ConstTensor[...]` evaluate to."""

from __future__ import annotations

from typing import Any, ClassVar

import attrs

from tilefoundry.ir.hir.sharding import Constrain
from tilefoundry.ir.hir.trace import build
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.utils.errors import ProgramError


@attrs.frozen
class Annotation:
    type: TensorType
    is_weight: bool
    name: str | None = None

    def named(self, name: str) -> Annotation:
        """For a weight that goes by another name than its parameter's, such as `layer0.w`."""
        if not self.is_weight or not isinstance(name, str) or not name:
            raise ProgramError("only a ConstTensor can be named, and with a string")
        return attrs.evolve(self, name=name)


class Tensor:
    """`Tensor[shape, dtype, layout?, storage?]` annotates a parameter or a result."""

    _is_weight: ClassVar[bool] = False

    def __class_getitem__(cls, item: Any) -> Annotation:
        if not isinstance(item, tuple) or not 2 <= len(item) <= 4:
            raise ProgramError(
                f"{cls.__name__}[...] takes a shape and a dtype, and perhaps a layout and a storage",
                fix=f'write {cls.__name__}[(4, 8), "f32"]',
            )
        if len(item) == 3 and isinstance(item[2], str | StorageKind):
            item = (*item[:2], None, item[2])
        return Annotation(TensorType(*item), cls._is_weight)


class ConstTensor(Tensor):
    """`ConstTensor[shape, dtype]` annotates a weight: a parameter that `load` can bind."""

    _is_weight = True


def where(*operands: Any, layout: Any = None, mesh: Any = None, storage: Any = None) -> Any:
    """`name: where(layout=(_, 64 @ core), mesh=m, storage="smem") = value` is a constraint for the schedule.

    Given tensors it is `tf.where`, so that it does not matter which of the two a file imports last.
    """
    if operands and (layout, mesh, storage) == (None, None, None):
        return build("where", *operands)
    if operands:
        raise ProgramError("a constraint takes only keywords", fix="write where(layout=..., mesh=..., storage=...)")
    return Constrain(layout, mesh, storage)
