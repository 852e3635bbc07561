"""Recognises scores, softmax and a second product as attention, however the author spelled them."""

from __future__ import annotations

import math

from tilefoundry.fusion.graph import AttentionForm, Computed, Graph
from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, StructuredForm, UnaryKind, literal
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.kinds import ScalarKind, SpecialKind
from tilefoundry.ir.structured.scalar import Apply, Input, Load, at, loads_of, replaced, unconverted
from tilefoundry.ir.types.dim import Axis

_MOST_SCORE_OPS = 12  # between the first product and the softmax
_DEPTH = "e"  # the name of the first product's reduced axis, which no form's own axis has


def recognize_attention(graph: Graph) -> None:
    """Give each node that is attention an AttentionForm. The ops that it replaces die unless they are read."""
    for node in graph.nodes():
        if isinstance(node, Computed) and (product := _sum_of_products(node)):
            keys, first, second = product
            axes = node.form.axes
            node.form = _match(axes, keys, first, second) or _match(axes, keys, second, first) or node.form


def _sum_of_products(node: Computed) -> tuple[Axis, Scalar, Scalar] | None:
    form = node.form
    if not isinstance(form, StructuredForm) or form.combiner is not Combiner.SUM or len(form.reducing) != 1:
        return None
    factors = _arguments(form.body, BinaryKind.MUL)
    return (form.reducing[0], factors[0], factors[1]) if factors and node.dtype.is_float else None


def _match(axes: tuple[Axis, ...], keys: Axis, probability: Scalar, value: Scalar) -> AttentionForm | None:
    """`probability` must be `exp(score - max(score)) / sum(exp(score - max(score)))` over `keys`."""
    quotient = _arguments(probability, BinaryKind.DIV)
    exponent = quotient and _arguments(quotient[0], UnaryKind.EXP)
    difference = exponent and _arguments(exponent[0], BinaryKind.SUB)
    if not (quotient and difference):
        return None
    (weight, mass), (score, peak) = quotient, difference
    safe_mass, safe_peak = _unless_equal(mass, 0, 1), _unless_equal(peak, -math.inf, 0)
    if (safe_mass is None) != (safe_peak is None):
        return None
    if not (
        _reduces(safe_peak or peak, Combiner.MAX, score, keys)
        and _reduces(safe_mass or mass, Combiner.SUM, weight, keys)
    ):
        return None
    found = _first_product(score, keys)
    if found is None:
        return None
    score, depth, factors = found
    query, key = sorted(factors, key=lambda factor: keys in atoms_in(factor))
    if keys in atoms_in(query) or any(keys not in atoms_in(part) for part in (key, value)):
        return None
    if len({part.dtype.compute for part in (query, key, value, score, weight, probability)}) > 1:
        return None
    return AttentionForm(axes, keys, depth, query, key, value, score, safe_mass is not None)


def _is_open(source: object) -> bool:
    """Whether a match may look at how it is made."""
    return isinstance(source, Computed) and not source.is_kept


def _definition(x: Scalar) -> Scalar:
    """What `x` is made by, looking through the maps that only pass a value on."""
    x = unconverted(x)
    while isinstance(x, Load) and _is_open(x.source) and x.source.is_map:
        x = unconverted(x.source.body_at(x.indices))
    return x


def _arguments(x: Scalar, kind: ScalarKind) -> tuple[Scalar, ...] | None:
    x = _definition(x)
    return x.args if isinstance(x, Apply) and x.kind is kind else None


def _unless_equal(x: Scalar, special: float, instead: float) -> Scalar | None:
    """`y`, if `x` is `where(y == special, instead, y)`."""
    choice = _arguments(x, SpecialKind.SELECT)
    test = choice and _arguments(choice[0], BinaryKind.CMP_EQ)
    if choice and test == (choice[2], literal(special, x.dtype)) and choice[1] is literal(instead, x.dtype):
        return choice[2]
    return None


def _instance(x: Scalar, over: str | Axis) -> tuple[StructuredForm, Axis, Scalar] | None:
    """If `x` is a reduction over one axis: its form, that axis renamed or replaced by `over`, and its body there."""
    x = _definition(x)
    form = x.source.form if isinstance(x, Load) and _is_open(x.source) else None
    if not isinstance(form, StructuredForm) or len(form.reducing) != 1:
        return None
    (own,) = form.reducing
    axis = Axis(over, own.extent) if isinstance(over, str) else over
    if axis.extent != own.extent:
        return None
    return form, axis, at(form.body, {own: axis, **dict(zip(form.axes, x.dims, strict=True))})


def _reduces(x: Scalar, combiner: Combiner, operand: Scalar, keys: Axis) -> bool:
    found = _instance(x, keys)
    return found is not None and found[0].combiner is combiner and found[2] is operand and keys not in atoms_in(x)


def _first_product(score: Scalar, keys: Axis) -> tuple[Scalar, Axis, tuple[Scalar, ...]] | None:
    """Unfold the maps between `score` and the one product under it. That product becomes `Input(0)`."""
    products: dict[Scalar, tuple[Axis, tuple[Scalar, ...]]] = {}
    budget = _MOST_SCORE_OPS

    def unfold(x: Scalar) -> Scalar:
        nonlocal budget
        found: dict[Scalar, Scalar] = {}
        for load in loads_of(x):
            if not _is_open(load.source) or keys not in atoms_in(load):
                continue
            if load.source.is_map and budget > 0:
                budget -= 1
                body = load.source.body_at(load.indices)
                if (unfolded := unfold(body)) is not body:
                    found[load] = unfolded
            elif not load.source.is_map and (instance := _instance(load, _DEPTH)):
                form, depth, body = instance
                if form.combiner is Combiner.SUM and (factors := _arguments(body, BinaryKind.MUL)):
                    products[load] = depth, factors
                    found[load] = Input(0, load.dtype)
        return replaced(x, found)

    score = unfold(score)
    return (score, *next(iter(products.values()))) if len(products) == 1 else None
