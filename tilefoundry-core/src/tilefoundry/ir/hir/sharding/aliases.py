from __future__ import annotations

from typing import Any

from tilefoundry.ir.core.op import register_alias
from tilefoundry.ir.hir.trace import unwrap
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types.shard import ShardLayout


@register_alias
def local(x: Any) -> Any:
    """This unit's shard. A program that runs as a whole is the first unit of its meshes."""
    layout = Traced(unwrap(x)).type.layout
    return ops._local(x, layout) if isinstance(layout, ShardLayout) else x
