"""Graph traversal that does not recurse, so depth costs no stack."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_N = TypeVar("_N", bound=Hashable)


def postorder(roots: Iterable[_N], children: Callable[[_N], Iterable[_N]]) -> list[_N]:
    """Every node reachable from `roots`, once, after its children."""
    order: list[_N] = []
    seen: set[_N] = set()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(children(root)))]
        while stack:
            node, pending = stack[-1]
            for child in pending:
                if child not in seen:
                    seen.add(child)
                    stack.append((child, iter(children(child))))
                    break
            else:
                stack.pop()
                order.append(node)
    return order


def unique(items: Iterable[_N]) -> tuple[_N, ...]:
    """The distinct items, in order of first appearance."""
    return tuple(dict.fromkeys(items))
