"""What a program's author imports."""

from tilefoundry.dsl import tf
from tilefoundry.ir.hir.math.reduce import ReduceKind
from tilefoundry.ir.structured import BinaryKind, UnaryKind
from tilefoundry.ir.types.dim import DimVar, ceildiv
from tilefoundry.ir.types.shard import Topology
from tilefoundry.parser.annotation import ConstTensor, Tensor
from tilefoundry.parser.loops import tile
from tilefoundry.script import func

__all__ = [
    "BinaryKind",
    "ConstTensor",
    "DimVar",
    "ReduceKind",
    "Tensor",
    "Topology",
    "UnaryKind",
    "ceildiv",
    "func",
    "tf",
    "tile",
]
