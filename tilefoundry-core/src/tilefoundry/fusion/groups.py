"""Gathers the stored nodes of a graph into groups, one for each region."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

import attrs

from tilefoundry.fusion.graph import AttentionForm, Computed, Graph, LoopResult, Node, Repeat
from tilefoundry.fusion.inline import required_nodes
from tilefoundry.fusion.layout import Layouts
from tilefoundry.fusion.primitives import primitive_region
from tilefoundry.fusion.products import (
    Epilogue,
    attention_region,
    bare_epilogue,
    contraction_region,
    find_epilogue,
    is_product,
)
from tilefoundry.fusion.regions import ContractionRegion, Region
from tilefoundry.fusion.rows import RowGroup, join_rows, map_region, row_region
from tilefoundry.ir.structured import StructuredForm, UpdateForm, indices_of
from tilefoundry.ir.structured.access import loads_in
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.utils.graph import unique

_MOST_SIBLINGS = 8  # products in one region, each of which adds to its kernel's code


@attrs.define(eq=False)
class Group:
    """A region whose loads are still of nodes; or a loop, which has none. An update also has its `base`.

    `inner` has the nodes that it computes and does not store.
    """

    writes: list[Node]
    position: int
    region: Region | None = None
    base: Node | None = None
    loop: Repeat | None = None
    inner: list[Node] = attrs.field(factory=list, kw_only=True)

    @property
    def at_load(self) -> bool:
        return isinstance(self.writes[0], Computed) and self.writes[0].at_load

    @property
    def scope(self) -> Repeat | None:
        return self.writes[0].scope

    def sources(self) -> tuple[Node, ...]:
        """The nodes from outside that the region loads."""
        found = unique(load.source for load in loads_in(self.region))
        return tuple(node for node in found if isinstance(node, Node) and node not in self.writes)


def form_groups(graph: Graph) -> list[Group]:
    return _Grouper(graph).run()


def _placement(node: Node) -> Hashable:
    return node.scope, isinstance(node, Computed) and node.at_load


class _Grouper:
    def __init__(self, graph: Graph) -> None:
        self.nodes = graph.nodes()
        self.position = {node: number for number, node in enumerate(self.nodes)}
        self.required = required_nodes(graph, self.nodes)
        self.layouts = Layouts(self.nodes, self.required)
        self.inputs = {node: node.inputs for node in self.nodes}
        self.consumers: defaultdict[Node, list[Node]] = defaultdict(list)
        for node, inputs in self.inputs.items():
            for each in inputs:
                self.consumers[each].append(node)
        self.groups: list[Group] = []
        self.siblings: dict[Hashable, Group] = {}

    def run(self) -> list[Group]:
        computed = [node for node in self.nodes if isinstance(node, Computed)]
        maps = (node for node in computed if node.is_map and not node.is_reordering)
        epilogues = {node: found for node in maps if (found := self._epilogue_of(node))}
        fused = {each for epilogue in epilogues.values() for each in epilogue.sums}
        row_groups: dict[RowGroup, None] = {}
        open_group: dict[Node, RowGroup] = {}
        loops: set[Repeat] = set()
        for node in self.nodes:
            read = unique(open_group[each] for each in self.inputs[node] if each in open_group)
            # Once something outside a group reads it, the group can no longer move to join a later node.
            for member in (member for group in read for member in group.members):
                del open_group[member]
            if isinstance(node, LoopResult) and node.loop not in loops:
                loops.add(node.loop)
                self.groups.append(Group(list(node.loop.results), self.position[node], loop=node.loop))
            elif not isinstance(node, Computed) or node in fused:
                continue
            elif node in epilogues or is_product(node):
                self._add_product(node, epilogues.get(node) or bare_epilogue(node))
            elif not isinstance(node.form, StructuredForm):
                base = node.form.base if isinstance(node.form, UpdateForm) else None
                self.groups.append(Group([node], self.position[node], primitive_region(node, self.layouts), base))
            else:
                nearby = [group for group in read if _placement(next(iter(group.members))) == _placement(node)]
                group, absorbed = join_rows(node, nearby)
                for each in absorbed:
                    del row_groups[each]
                row_groups[group] = None
                open_group |= dict.fromkeys(group.members, group)
        self.groups += map(self._finish_rows, row_groups)
        return self.groups

    def _epilogue_of(self, node: Computed) -> Epilogue | None:
        def is_private(each: Node) -> bool:
            return self.consumers[each] == [node] and each not in self.required and _placement(each) == _placement(node)

        return find_epilogue(node, is_private, self.layouts)

    def _add_product(self, node: Computed, epilogue: Epilogue) -> None:
        is_attention = isinstance(epilogue.sums[0].form, AttentionForm)
        region = (attention_region if is_attention else contraction_region)(epilogue, self.layouts)
        group = Group([node], self.position[node], region, inner=[each for each in epilogue.sums if each is not node])
        if isinstance(region, ContractionRegion):
            key = (attrs.evolve(region, products=()), _placement(node))
            earlier = self.siblings.get(key)
            if earlier and len(earlier.writes) < _MOST_SIBLINGS and self._exist_before(group.sources(), earlier):
                assert isinstance(earlier.region, ContractionRegion)
                earlier.region = attrs.evolve(earlier.region, products=earlier.region.products + region.products)
                earlier.writes.append(node)
                earlier.inner += group.inner
                return
            self.siblings[key] = group
        self.groups.append(group)

    def _exist_before(self, nodes: Sequence[Node], group: Group) -> bool:
        """Whether a sibling that reads `nodes` can run with `group`: none of them can be waiting for its results.

        A node that is placed elsewhere is made at load or outside the loop, and so comes first.
        """
        own = group.sources()
        return all(
            node in own or not self.inputs[node] or _placement(node) != _placement(group.writes[0]) for node in nodes
        )

    def _finish_rows(self, group: RowGroup) -> Group:
        def is_needed(node: Node) -> bool:
            return node in self.required or any(each not in group.members for each in self.consumers[node])

        last = next(reversed(group.members))
        writes: list[Node] = [member for member in group.members if is_needed(member)]
        if group.has_rows:
            inner: list[Node] = [member for member in group.members if member not in writes]
            return Group(writes, self.position[last], row_region(group, is_needed, self.layouts), inner=inner)
        assert isinstance(last.form, StructuredForm)
        parts = self.layouts.flatten((Load(last, indices_of(last.form.axes)), last.form.body))
        return Group(writes, self.position[last], map_region(last.form.axes, *parts))
