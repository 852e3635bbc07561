"""Elementwise ops and reductions."""

from tilefoundry.ir.hir.math import aliases as _aliases  # noqa: F401
from tilefoundry.ir.hir.math.arg_reduce import ArgReduce
from tilefoundry.ir.hir.math.binary import Binary
from tilefoundry.ir.hir.math.cast import Cast
from tilefoundry.ir.hir.math.clamp import Clamp
from tilefoundry.ir.hir.math.convert import Convert
from tilefoundry.ir.hir.math.cumsum import CumSum
from tilefoundry.ir.hir.math.reduce import Reduce
from tilefoundry.ir.hir.math.top_indices import TopIndices
from tilefoundry.ir.hir.math.topk import TopK
from tilefoundry.ir.hir.math.unary import Unary
from tilefoundry.ir.hir.math.where import Where

__all__ = [
    "ArgReduce",
    "Binary",
    "Cast",
    "Clamp",
    "Convert",
    "CumSum",
    "Reduce",
    "TopIndices",
    "TopK",
    "Unary",
    "Where",
]
