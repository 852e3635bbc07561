"""TileFoundry: a tile-based tensor compiler."""

from typing import TYPE_CHECKING

from tilefoundry.driver import CompilerOptions, build, compile, jit, load, lower, save
from tilefoundry.ir.core.pattern import DimVarRangePat
from tilefoundry.ir.types import DType, TensorType, TupleType
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.ir.types.shard import (
    B,
    Broadcast,
    ComposedLayout,
    Dynamic,
    Layout,
    Mesh,
    MeshAxis,
    P,
    Partial,
    S,
    ShardAttr,
    ShardLayout,
    Split,
    Swizzle,
    Topology,
)
from tilefoundry.package import CompiledPackage, ProfilingConfig
from tilefoundry.script import func, intrinsic, module, prim_func
from tilefoundry.utils.errors import TileFoundryError

if TYPE_CHECKING:
    from tilefoundry.inspection.view import view
else:

    def __getattr__(name: str) -> object:
        """`view` brings in every analysis and scheduler, which would be a quarter of the import."""
        if name != "view":
            raise AttributeError(f"module 'tilefoundry' has no attribute {name!r}")
        from tilefoundry.inspection.view import view

        return view

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "B",
    "Broadcast",
    "CompiledPackage",
    "CompilerOptions",
    "ComposedLayout",
    "DType",
    "DimVar",
    "DimVarRangePat",
    "Dynamic",
    "Layout",
    "Mesh",
    "MeshAxis",
    "P",
    "Partial",
    "ProfilingConfig",
    "S",
    "ShardAttr",
    "ShardLayout",
    "Split",
    "Swizzle",
    "TensorType",
    "TileFoundryError",
    "Topology",
    "TupleType",
    "build",
    "compile",
    "func",
    "intrinsic",
    "jit",
    "load",
    "lower",
    "module",
    "prim_func",
    "save",
    "view",
]
