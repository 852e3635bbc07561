"""TileFoundry: a tile-based tensor compiler."""

from tilefoundry.driver import CompilerOptions, build, compile, lower
from tilefoundry.ir.types import DType, TensorType, TupleType
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.ir.types.shard import Topology
from tilefoundry.script import func, module
from tilefoundry.utils.errors import TileFoundryError

__all__ = [
    "CompilerOptions",
    "DType",
    "DimVar",
    "TensorType",
    "TileFoundryError",
    "Topology",
    "TupleType",
    "build",
    "compile",
    "func",
    "lower",
    "module",
]
