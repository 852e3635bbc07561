"""Contraction and attention regions: a product, with the map that follows it as its epilogue."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from tilefoundry.fusion.axes import can_merge, flatten_axes, merge_axes, renamed_axes, split_axes
from tilefoundry.fusion.graph import AttentionForm, Computed, Node
from tilefoundry.fusion.layout import Layouts, divides_an_axis
from tilefoundry.fusion.regions import AttentionRegion, ContractionRegion, Product
from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, StructuredForm, indices_of
from tilefoundry.ir.structured.access import atoms_in, dims_in, loads_in, substituted
from tilefoundry.ir.structured.form import delinearize, linearize, row_major
from tilefoundry.ir.structured.scalar import Apply, Guard, Input, Literal, Load, index_loads, replaced, unconverted
from tilefoundry.ir.types.dim import Axis, Dim, linear_in


@attrs.frozen
class Epilogue:
    """`target = body` in the axes of the `sums`, which `body` reads as its inputs."""

    sums: tuple[Computed, ...]
    body: Scalar
    target: Load


@attrs.frozen
class _Contraction:
    """The expressions that follow a contraction's axes while those are reshaped."""

    lhs: Scalar
    rhs: tuple[Scalar, ...]
    epilogue: Scalar
    target: Load


@attrs.frozen
class _Attention:
    """The same, for attention."""

    query: Scalar
    key: Scalar
    value: Scalar
    score: Scalar
    epilogue: Scalar
    target: Load


def contraction_factors(node: Node) -> tuple[Scalar, Scalar] | None:
    """(lhs, rhs), if the node sums a product in which one operand is reused along a free axis."""
    form = node.form if isinstance(node, Computed) else None
    if not isinstance(form, StructuredForm) or form.combiner is not Combiner.SUM:
        return None
    body = unconverted(form.body)
    if not isinstance(body, Apply) or body.kind is not BinaryKind.MUL:
        return None
    first, second = map(atoms_in, body.args)
    exclusive = [axis for axis in form.axes if (axis in first) != (axis in second)]
    if not exclusive or first.isdisjoint(form.reducing) or second.isdisjoint(form.reducing):
        return None
    return (body.args[0], body.args[1]) if exclusive[-1] in second else (body.args[1], body.args[0])


def is_product(node: Node) -> bool:
    return isinstance(node, Computed) and (
        isinstance(node.form, AttentionForm) or contraction_factors(node) is not None
    )


def bare_epilogue(node: Computed) -> Epilogue:
    return Epilogue((node,), Input(0, node.dtype), Load(node, indices_of(node.form.axes)))


def find_epilogue(node: Computed, is_private: Callable[[Node], bool], layouts: Layouts) -> Epilogue | None:
    """The map `node` as the epilogue of products that only it reads, each element once."""
    assert isinstance(node.form, StructuredForm)
    if not any(is_private(each) and is_product(each) for each in node.inputs):
        return None
    axes, (whole, element) = split_axes(node.form.axes, (node.form.body, Load(node, indices_of(node.form.axes))))
    loads = loads_in(whole)
    indexed = {load.source for load in index_loads(dims_in(whole))}
    sources = [load.source for load in loads]
    sites = [
        load
        for load in loads
        if sources.count(load.source) == 1
        and load.source not in indexed
        and is_private(load.source)
        and is_product(load.source)
    ]
    for site in sites:
        inverse = _invert(site, axes)
        if inverse is None:
            continue
        together = [each for each in sites if each is site or _are_siblings(site, each)]
        body = replaced(whole, {each: Input(number, each.dtype) for number, each in enumerate(together)})
        body, target = substituted((body, element), inverse)
        if not divides_an_axis(layouts.locate(target).offset):
            return Epilogue(tuple(each.source for each in together), body, target)
    return None


def _invert(site: Load, axes: Sequence[Axis]) -> dict[Axis, Dim] | None:
    """The reader's `axes` in terms of the product's own, if `site` visits each element exactly once."""
    source = site.source
    strides = row_major(source.shape)
    rest = linearize(site.indices, strides)
    by_stride = {}
    moving = [axis for axis in axes if axis.extent != 1]
    for axis in moving:
        parts = linear_in(rest, axis)
        if parts is None:
            return None
        by_stride[parts[0]], rest = axis, parts[1]
    order: list[Axis] = []
    covered: Dim = 1
    while covered in by_stride:
        order.insert(0, by_stride.pop(covered))
        covered = covered * order[0].extent
    if rest != 0 or len(order) != len(moving) or covered != source.size:
        return None
    offset = linearize(indices_of(source.form.axes), strides)
    return dict(zip(order, delinearize(offset, [axis.extent for axis in order]), strict=True))


def _are_siblings(first: Load, second: Load) -> bool:
    factors = [contraction_factors(each.source) for each in (first, second)]
    forms = [(each.indices, each.source.form.axes, each.dtype.compute) for each in (first, second)]
    if not factors[0] or not factors[1] or forms[0] != forms[1]:
        return False
    return factors[0][0] is factors[1][0] and first.source.form.reducing == second.source.form.reducing


def contraction_region(epilogue: Epilogue, layouts: Layouts) -> ContractionRegion:
    form = epilogue.sums[0].form
    assert isinstance(form, StructuredForm)
    factors = [pair for each in epilogue.sums if (pair := contraction_factors(each))]
    parts = _Contraction(factors[0][0], tuple(rhs for _, rhs in factors), epilogue.body, epilogue.target)
    parts = layouts.flatten(parts)
    axes, parts = split_axes(form.axes, parts, only=atoms_in(parts.lhs) & atoms_in(parts.rhs))
    left, right = atoms_in(parts.lhs), atoms_in(parts.rhs)
    batch = [axis for axis in axes if (axis in left) == (axis in right)]
    own_rows, parts = merge_axes([axis for axis in axes if axis in left - right], parts)
    own_columns, parts = merge_axes([axis for axis in axes if axis in right - left], parts)
    # Pixels in rows need not lie evenly in the image, which is copied a strip at a time.
    row_count = len(own_rows) if epilogue.sums[0].original and own_rows else 1
    rows, parts = flatten_axes(own_rows[-row_count:], parts, "m")
    count = _column_count(own_columns, form.reducing, parts.rhs[0], parts.target)
    columns, parts = flatten_axes(own_columns[-count:], parts, "n")
    depth, parts = flatten_axes(form.reducing, parts, "k")
    named, parts = renamed_axes(*merge_axes(batch + own_rows[:-row_count] + own_columns[:-count], parts), "b")
    product = Product(columns, parts.rhs, parts.epilogue, parts.target)
    return ContractionRegion(named, rows, depth, parts.lhs, (product,), epilogue.sums[0].dtype.compute)


def _column_count(columns: Sequence[Axis], depth: Sequence[Axis], rhs: Scalar, target: Load) -> int:
    """How many axes make the columns. An operand that has to be copied anyway, as an image's windows do, can span all
    that the target runs through in order.
    """
    load = unconverted(rhs)
    steps = [linear_in(load.offset, axis) for axis in (*columns[-1:], *depth)] if isinstance(load, Load) else []
    is_copied = len(depth) > 1 or not any(step and step[0] == 1 for step in steps)
    count = 1
    while is_copied and count < len(columns) and can_merge(columns[-count - 1], columns[-count], [target.offset]):
        count += 1
    return count


def attention_region(epilogue: Epilogue, layouts: Layouts) -> AttentionRegion:
    form = epilogue.sums[0].form
    assert isinstance(form, AttentionForm)
    parts = layouts.flatten(_Attention(form.query, form.key, form.value, form.score, epilogue.body, epilogue.target))
    axes, parts = split_axes(form.axes, parts, only=atoms_in((parts.key, parts.value)))
    scored = atoms_in((parts.query, parts.key, parts.score))
    own_width = [axis for axis in axes if axis not in scored][-1:]
    asking = [axis for axis in axes if axis in scored - atoms_in((parts.key, parts.value))][-2:]
    batch = [axis for axis in axes if axis not in own_width + asking]
    group, parts = flatten_axes(asking[:-1], parts, "g")
    queries, parts = flatten_axes(asking[-1:], parts, "q")
    width, parts = flatten_axes(own_width, parts, "w")
    keys, parts = flatten_axes([form.keys], parts, "j")
    named, parts = renamed_axes(*merge_axes(batch, parts), "b")
    score, visible = parts.score, None
    # Skipping hidden keys also skips the NaNs in their values, which only `tf.attention` permits.
    if (
        form.empty_is_zero
        and isinstance(window := unconverted(score), Guard)
        and _is_causal(window, group, queries, keys)
    ):
        score, visible = window.inside, window.condition
    return AttentionRegion(
        named,
        group,
        queries,
        keys,
        form.depth,
        width,
        parts.query,
        parts.key,
        parts.value,
        score,
        visible,
        form.empty_is_zero,
        parts.epilogue,
        parts.target,
    )


def _is_causal(window: Guard, group: Axis, queries: Axis, keys: Axis) -> bool:
    lines = (linear_in(window.condition, axis) for axis in (group, queries, keys))
    slopes = tuple(line and line[0] for line in lines)
    hides = isinstance(window.outside, Literal) and window.outside.text == "-inf"
    return hides and slopes in ((0, 1, -1), (0, 0, -1))
