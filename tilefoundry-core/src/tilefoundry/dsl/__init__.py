"""What a program's author imports."""

from tilefoundry.dsl import T, tf
from tilefoundry.ir.core import Op, register_alias, register_op
from tilefoundry.ir.core.pattern import DimVarRangePat
from tilefoundry.ir.hir.math.reduce import ReduceKind
from tilefoundry.ir.structured import BinaryKind, UnaryKind
from tilefoundry.ir.types.dim import DimVar, ceildiv
from tilefoundry.ir.types.shard import B, Mesh, P, S, Topology
from tilefoundry.parser.annotation import ConstTensor, Tensor, where
from tilefoundry.parser.ranges import tile
from tilefoundry.parser.tir.units import launch
from tilefoundry.script import func, intrinsic, prim_func

__all__ = [
    "B",
    "BinaryKind",
    "ConstTensor",
    "DimVar",
    "DimVarRangePat",
    "Mesh",
    "Op",
    "P",
    "ReduceKind",
    "S",
    "T",
    "Tensor",
    "Topology",
    "UnaryKind",
    "ceildiv",
    "func",
    "intrinsic",
    "launch",
    "prim_func",
    "register_alias",
    "register_op",
    "tf",
    "tile",
    "where",
]
