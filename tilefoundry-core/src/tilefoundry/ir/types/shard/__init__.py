"""How a machine's units are arranged, and how a tensor is laid out over them."""

from tilefoundry.ir.types.shard.algebra import (
    blocked_product,
    coalesce,
    complement,
    composition,
    logical_divide,
    logical_product,
    zipped_divide,
)
from tilefoundry.ir.types.shard.layout import ComposedLayout, Layout, Swizzle
from tilefoundry.ir.types.shard.mesh import Mesh, MeshAxis
from tilefoundry.ir.types.shard.shard_attr import B, Broadcast, Dynamic, P, Partial, S, ShardAttr, Split
from tilefoundry.ir.types.shard.shard_layout import ShardLayout
from tilefoundry.ir.types.shard.topology import Topology

__all__ = [
    "B",
    "Broadcast",
    "ComposedLayout",
    "Dynamic",
    "Layout",
    "Mesh",
    "MeshAxis",
    "P",
    "Partial",
    "S",
    "ShardAttr",
    "ShardLayout",
    "Split",
    "Swizzle",
    "Topology",
    "blocked_product",
    "coalesce",
    "complement",
    "composition",
    "logical_divide",
    "logical_product",
    "zipped_divide",
]
