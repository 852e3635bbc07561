"""What `Tensor[...]` and `ConstTensor[...]` evaluate to."""

from __future__ import annotations

from typing import Any, ClassVar

import attrs

from tilefoundry.ir.types import TensorType
from tilefoundry.utils.errors import ProgramError


@attrs.frozen
class Annotation:
    type: TensorType
    is_weight: bool


class Tensor:
    """`Tensor[shape, dtype]` annotates a parameter or a result."""

    _is_weight: ClassVar[bool] = False

    def __class_getitem__(cls, item: Any) -> Annotation:
        if not isinstance(item, tuple) or len(item) != 2:
            raise ProgramError(
                f"{cls.__name__}[...] takes a shape and a dtype", fix=f'write {cls.__name__}[(4, 8), "f32"]'
            )
        return Annotation(TensorType(*item), cls._is_weight)


class ConstTensor(Tensor):
    """`ConstTensor[shape, dtype]` annotates a weight: a parameter that `load` can bind."""

    _is_weight = True
