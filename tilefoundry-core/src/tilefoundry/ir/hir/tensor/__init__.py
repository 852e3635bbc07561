"""Ops that make, index and update tensors."""

from tilefoundry.ir.hir.tensor import aliases as _aliases  # noqa: F401
from tilefoundry.ir.hir.tensor.arange import Arange
from tilefoundry.ir.hir.tensor.cache_update import CacheUpdate
from tilefoundry.ir.hir.tensor.dim_value import DimValue
from tilefoundry.ir.hir.tensor.full_like import FullLike
from tilefoundry.ir.hir.tensor.gather import Gather
from tilefoundry.ir.hir.tensor.index_add import IndexAdd
from tilefoundry.ir.hir.tensor.insert_slice import InsertSlice
from tilefoundry.ir.hir.tensor.zeros import Zeros

__all__ = ["Arange", "CacheUpdate", "DimValue", "FullLike", "Gather", "IndexAdd", "InsertSlice", "Zeros"]
