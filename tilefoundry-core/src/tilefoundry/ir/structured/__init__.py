"""Structured forms: an op as axes, index maps, a scalar body and a combiner."""

from tilefoundry.ir.structured.form import (
    Combiner,
    RankForm,
    ScanForm,
    StructuredForm,
    UpdateForm,
    axes_over,
    indices_of,
)
from tilefoundry.ir.structured.kinds import BinaryKind, UnaryKind
from tilefoundry.ir.structured.scalar import Scalar, apply, checked, convert, guard, literal, position, select
from tilefoundry.ir.structured.value import Value

__all__ = [
    "BinaryKind",
    "Combiner",
    "RankForm",
    "Scalar",
    "ScanForm",
    "StructuredForm",
    "UnaryKind",
    "UpdateForm",
    "Value",
    "apply",
    "axes_over",
    "checked",
    "convert",
    "guard",
    "indices_of",
    "literal",
    "position",
    "select",
]
