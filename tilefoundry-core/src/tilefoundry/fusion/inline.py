"""Decides which maps are computed where they are used, and which are stored."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import attrs

from tilefoundry.fusion.graph import AttentionForm, Computed, Graph, LoopResult, Node, domain_of, picks_elements
from tilefoundry.fusion.layout import divides_an_axis
from tilefoundry.ir.structured import Scalar, StructuredForm, UpdateForm, axes_over, indices_of
from tilefoundry.ir.structured.access import atoms_in, dims_in
from tilefoundry.ir.structured.form import contents, linearize, row_major, transform
from tilefoundry.ir.structured.scalar import Guard, Load, index_loads, loads_of, nodes_of, rewrite, work_of
from tilefoundry.ir.types.dim import atoms_of, highest, product

_MOST_INLINED = 64  # ops in one body: it bounds register pressure, and the depth of everything that walks a body
_MOST_GUARDED = 4  # pads and concats in one body, each of which can double its code
_MOST_REPEATED_WORK = 8  # additions that one body may redo rather than load
_MOST_SITES = 4  # places that may each recompute a value
_MOST_READS = 2  # per element, before they count as repeats; a pad or a concat adds points that read nothing
_LONGEST_INDEX = 1200  # characters of index arithmetic in one load


class _Site(NamedTuple):
    """A load in the body of the stored node `root`, once everything between them is inlined."""

    root: Computed
    load: Load


@attrs.define
class _Budget:
    """What a stored node's body has taken in so far."""

    ops: int = 0
    guarded: int = 0
    repeated_work: int = 0


def required_nodes(graph: Graph, nodes: Iterable[Node]) -> set[Node]:
    """The nodes that must lie in memory, whole and in row-major order."""
    required = set(graph.outputs)
    for node in nodes:
        if isinstance(node, LoopResult):
            required.update(node.inputs)
        elif isinstance(node, Computed) and isinstance(node.form, UpdateForm):
            required.update((node, node.form.base))
        elif isinstance(node, Computed) and node.is_kept:
            required.add(node)
    return required


def inline_maps(graph: Graph) -> None:
    """Fold maps into their consumers. Every Computed node that the graph still reaches is then a stored one."""
    nodes = graph.nodes()
    inlined = _Inliner(graph, nodes).decide()
    bodies: dict[Scalar, Scalar] = {}

    def resolve(x: Scalar) -> Scalar:
        if not isinstance(x, Load) or x.source not in inlined:
            return x
        if x not in bodies:
            bodies[x] = rewrite(x.source.body_at(x.indices), resolve)
        return bodies[x]

    for node in nodes:
        if isinstance(node, Computed) and node not in inlined:
            node.form = transform(node.form, resolve)
            _separate_patch(node)


def _separate_patch(node: Computed) -> None:
    """Store a patch that reads the tensor that it is written into, so that the write can still be in place."""
    form = node.form
    if isinstance(form, UpdateForm) and any(load.source is form.base for load in loads_of(form.body)):
        shape = tuple(axis.extent for axis in form.axes)
        own = StructuredForm(axes_over(shape), form.body)
        patch = Computed(f"{node.name}_patch", shape, node.dtype, form=own, loops=node.loops)
        node.form = attrs.evolve(form, body=Load(patch, indices_of(form.axes)))


class _Inliner:
    """Visits consumers before producers, so that it knows every place where a value would be computed."""

    def __init__(self, graph: Graph, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.required = required_nodes(graph, nodes)
        self.sites: defaultdict[Node, dict[_Site, None]] = defaultdict(dict)
        self.budgets: defaultdict[Computed, _Budget] = defaultdict(_Budget)
        self.widening = _widening(nodes)
        self.trailing = _trailing(nodes, self.widening)

    def decide(self) -> set[Node]:
        inlined: set[Node] = set()
        for node in reversed(self.nodes):
            if not isinstance(node, Computed):
                continue
            sites = list(self.sites[node])
            if node.is_map and node not in self.required and self._admit(node, sites):
                inlined.add(node)
                for root, load in sites:
                    self._record(root, node.body_at(load.indices))
            else:
                node.at_load = _is_worth_keeping(node) or any(root.at_load for root, _ in sites)
                self._record(node, node.form)
        return inlined

    def _record(self, root: Computed, part: object) -> None:
        for load in loads_of(*contents(part)[0]):
            self.sites[load.source][_Site(root, load)] = None
        for load in index_loads(dims_in(part)):
            self.sites[load.source][_Site(root, load)] = None
            self.required.add(load.source)

    def _admit(self, node: Computed, sites: list[_Site]) -> bool:
        """Whether to inline `node` at all its sites; if so, charge their budgets."""
        assert isinstance(node.form, StructuredForm)
        body, work = node.form.body, work_of(node.form.body)
        if _is_worth_keeping(node) and node not in self.widening and not all(root.at_load for root, _ in sites):
            return False
        if any(len(str(load.indices)) + len(str(dims_in(body))) > _LONGEST_INDEX for _, load in sites):
            return False
        if is_irregular(body) and any(_is_in_windows(root, load) for root, load in sites):
            return False
        if picks_elements(node.form) and node not in self.widening and _is_enlarged(node, sites):
            return False
        repeated = len(sites) > 1 or any(_is_reread(node, root, load) for root, load in sites)
        if repeated and work and (node in self.trailing or len(sites) > _MOST_SITES):
            return False
        # Recomputing from two whole tensors moves more memory than storing the result once.
        if len(sites) > 1 and work and _whole_tensors_read(node, body) > 1:
            return False
        return self._charge(sites, any(isinstance(part, Guard) for part in nodes_of(body)), work if repeated else 0)

    def _charge(self, sites: list[_Site], is_guarded: bool, repeated_work: int) -> bool:
        """Add one more body to the budget of each site's root, unless some budget has no room for it."""
        charged = {}
        for root, count in Counter(root for root, _ in sites).items():
            old = self.budgets[root]
            new = charged[root] = _Budget(
                old.ops + count, old.guarded + is_guarded * count, old.repeated_work + repeated_work * count
            )
            if new.ops > _MOST_INLINED or new.guarded > _MOST_GUARDED or new.repeated_work > _MOST_REPEATED_WORK:
                return False
        self.budgets.update(charged)
        return True


def is_irregular(body: Scalar) -> bool:
    """Whether it reads at offsets that are no sums of strides, as an image that is gathered or enlarged does."""
    offsets = (linearize(load.indices, row_major(load.source.shape)) for load in loads_of(body))
    return any(divides_an_axis(each) or index_loads([each]) for each in offsets)


def _is_enlarged(node: Computed, sites: list[_Site]) -> bool:
    """Whether maps read it about twice over, or more."""
    return sum(highest(root.size) for root, _ in sites if root.is_map) >= _MOST_READS * highest(node.size)


def _whole_tensors_read(node: Node, body: Scalar) -> int:
    return len({load.source for load in loads_of(body) if load.source.size == node.size})


def _is_in_windows(root: Computed, load: Load) -> bool:
    """Whether one index slides a window along, as a convolution's does."""
    reducing, axes = getattr(root.form, "reducing", ()), root.form.axes
    return any(not (own := atoms_of(index)).isdisjoint(reducing) and not own.isdisjoint(axes) for index in load.indices)


def _is_reduction(node: Node) -> bool:
    return isinstance(node, Computed) and not node.is_map and isinstance(node.form, StructuredForm | AttentionForm)


def _is_worth_keeping(node: Computed) -> bool:
    """Whether it depends on weights alone, and is no larger than they are."""
    if not node.weights or node.is_view:
        return False
    return highest(node.size) * node.dtype.bytes <= sum(highest(each.size) * each.dtype.bytes for each in node.weights)


def _widening(nodes: list[Node]) -> set[Node]:
    """The maps of weights that are larger than what they can be made from, as a dequantised weight is."""
    least: dict[Node, int] = {}
    found: set[Node] = set()
    for node in (each for each in nodes if each.weights):
        own = least[node] = highest(node.size) * node.dtype.bytes
        if isinstance(node, Computed) and node.is_map and node.inputs:
            least[node] = min(own, sum(least.get(each, own) for each in node.inputs))
            if least[node] < own:
                found.add(node)
    return found


def _trailing(nodes: list[Node], widening: set[Node]) -> set[Node]:
    """The maps that had better stay with the reduction before them, as its epilogue or in its row."""
    inputs = {node: node.inputs for node in nodes}
    consumers = Counter(each for own in inputs.values() for each in own)
    # Paths that fork among maps mostly join again, as those of an activation do.
    reduced = {each for node in nodes if not getattr(node, "is_map", False) for each in inputs[node]}
    found: set[Node] = set()
    for node in (each for each in nodes if each not in widening):
        before = (each for each in inputs[node] if consumers[each] == 1 or each not in reduced)
        if any(map(_is_reduction, inputs[node])) or not found.isdisjoint(before):
            found.add(node)
    return found


def _is_reread(node: Computed, root: Computed, load: Load) -> bool:
    """Whether `root` reads some element of `node` more than once."""
    domain, used = domain_of(root.form), atoms_in(load)
    if root.scope is not node.scope or any(axis.extent != 1 and axis not in used for axis in domain):
        return True
    return highest(product(axis.extent for axis in domain)) > _MOST_READS * highest(node.size)
