"""What kind of work a node of an FX graph is."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from tilefoundry.frontends.torch.types import hint_of, memory_order

_LIBRARY = "tilefoundry"  # the namespace of the operator library's ops, which compile their own kernels


def stand_in(node: Node) -> Any:
    """torch's tensor without elements, or its symbolic number, for the node's value."""
    return node.meta.get("val")


def tensors_of(node: Node) -> list[Any]:
    return [each for each in tree_leaves(stand_in(node)) if isinstance(each, torch.Tensor)]


def is_field(node: Node) -> bool:
    return node.target is operator.getitem


def is_view(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False)) or node.target is torch.ops.aten._unsafe_view.default


def has_gaps_that_are_read(node: Node) -> bool:
    """A compiled result fills its memory, but torch may keep the gaps and the offset of a tensor that is updated."""
    own = stand_in(node)
    if is_view(node) or not isinstance(own, torch.Tensor) or not any(map(_reads_memory, node.users)):
        return False
    return memory_order(own) is None or hint_of(own.storage_offset()) != 0


def _reads_memory(node: Node) -> bool:
    is_strided = getattr(node.target, "_opname", "").startswith("as_strided")
    return is_strided or (is_view(node) and any(map(_reads_memory, node.users)))


def is_torchs_own(node: Node) -> bool:
    """Whether it is nothing that a compiler could lack: Python's arithmetic, a check, or a draw from the generator."""
    target = _called(node)
    if not tensors_of(node) or target is torch.empty_strided:
        return True
    return isinstance(target, torch._ops.OpOverload) and (target.namespace == _LIBRARY or _is_draw(target))


def _is_draw(op: Any) -> bool:
    """Attention and recurrent layers are tagged as random too, for their dropout."""
    takes_generator = any(each.name == "generator" for each in op._schema.arguments)
    return torch.Tag.nondeterministic_seeded in op.tags and (takes_generator or op._opname.startswith(("rand", "bern")))


def name_of(node: Node) -> str:
    target = _called(node)
    return str(target.overloadpacket) if isinstance(target, torch._ops.OpOverload) else str(target.__name__)


def describe_lacking(lacking: Mapping[Node, str]) -> str:
    """Each op is named once, with the reason for its first call."""
    reasons: dict[str, str] = {}
    for node, reason in lacking.items():
        reasons.setdefault(name_of(node), reason)
    named = (f"{name} ({reason})" if reason else name for name, reason in reasons.items())
    return f"TileFoundry cannot compile {', '.join(named)}"


def _called(node: Node) -> Any:
    """An op that writes to its arguments, or has another effect, is the argument of a wrapper."""
    wrapped = (each for each in node.args[:2] if isinstance(each, torch._ops.OpOverload))
    return next(wrapped, node.target)
