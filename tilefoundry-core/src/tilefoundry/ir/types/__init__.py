"""The type system."""

from tilefoundry.ir.types.dtype import DType
from tilefoundry.ir.types.tensor import CallableType, TensorType, TupleType, UnitType

__all__ = ["CallableType", "DType", "TensorType", "TupleType", "UnitType"]
