"""Leaf machinery that knows no other layer."""

from tilefoundry.utils import progress
from tilefoundry.utils.arrays import Array, aligned_bytes, as_array, has_torch_tensor, numpy_dtype, to_torch
from tilefoundry.utils.errors import (
    ArgumentError,
    CompileError,
    IndexRangeError,
    InternalError,
    ProgramError,
    Span,
    TargetError,
    TileFoundryError,
    suggest,
)
from tilefoundry.utils.graph import postorder, unique
from tilefoundry.utils.interning import Interned

__all__ = [
    "ArgumentError",
    "Array",
    "CompileError",
    "IndexRangeError",
    "InternalError",
    "Interned",
    "ProgramError",
    "Span",
    "TargetError",
    "TileFoundryError",
    "aligned_bytes",
    "as_array",
    "has_torch_tensor",
    "numpy_dtype",
    "postorder",
    "progress",
    "suggest",
    "to_torch",
    "unique",
]
