"""The order in which groups run."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence

from tilefoundry.fusion.graph import Node, Repeat
from tilefoundry.fusion.groups import Group
from tilefoundry.utils.errors import InternalError
from tilefoundry.utils.graph import unique


class Order:
    """`blocks` has the groups of each loop's body, and under None those outside all loops."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.at_load = [group for group in groups if group.at_load]
        self.blocks: defaultdict[Repeat | None, list[Group]] = defaultdict(list)
        for group in groups:
            if not group.at_load:
                self.blocks[group.scope].append(group)
        self._sources: dict[Group, tuple[Node, ...]] = {}

    def _loaded(self, group: Group) -> tuple[Node, ...]:
        """What a group loads from outside itself; for a loop, what its body does."""
        if group not in self._sources:
            if group.loop is None:
                self._sources[group] = group.sources()
            else:
                inside = (node for each in self.blocks[group.loop] for node in self.reads(each))
                read = (*inside, *group.loop.counted_by)
                self._sources[group] = unique(node for node in read if group.loop not in node.loops)
        return self._sources[group]

    def reads(self, group: Group) -> tuple[Node, ...]:
        """Its sources, and the tensors that it starts from and changes."""
        return self._loaded(group) + seeds(group)

    def ordered(self, groups: Sequence[Group]) -> list[Group]:
        """A valid order in which updates come as late as they can, so that the old values' readers come first."""
        writer = {node: group for group in groups for node in group.writes}
        waiting = {group: {writer[node] for node in self.reads(group) if node in writer} for group in groups}
        readers = defaultdict(list)
        for group, needed in waiting.items():
            for each in needed:
                readers[each].append(group)
        rank = {group: (bool(seeds(group)), group.position, number) for number, group in enumerate(groups)}
        ready = sorted(rank[group] for group in groups if not waiting[group])
        order = []
        while ready:
            order.append(groups[heapq.heappop(ready)[-1]])
            for reader in readers[order[-1]]:
                waiting[reader].remove(order[-1])
                if not waiting[reader]:
                    heapq.heappush(ready, rank[reader])
        if len(order) != len(groups):
            raise InternalError("fusion made regions that wait for each other")
        return order


def seeds(group: Group) -> tuple[Node, ...]:
    """The tensors that a group's results start as."""
    return group.loop.initial if group.loop else (group.base,) if group.base else ()
