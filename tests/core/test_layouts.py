"""The layout algebra, against `tensor_layouts` and against its own laws."""

import math

import pytest
import tensor_layouts as peer
from hypothesis import given, settings
from hypothesis import strategies as st

from tilefoundry import ComposedLayout, DimVar, Layout, TileFoundryError
from tilefoundry.ir.types.shard import (
    Swizzle,
    blocked_product,
    coalesce,
    complement,
    composition,
    logical_divide,
    logical_product,
    zipped_divide,
)

many = settings(max_examples=150)


@st.composite
def layouts(draw, modes=None, dense=False):
    """Powers of two, nested at random, in any order of strides, with gaps unless they are dense."""
    groups = draw(st.lists(st.integers(1, 2), min_size=modes or 1, max_size=modes or 3))
    extents = draw(st.lists(st.sampled_from([2, 2, 4, 8]), min_size=sum(groups), max_size=sum(groups)))
    strides, reach = {}, 1
    for at in draw(st.permutations(range(len(extents)))):
        strides[at] = reach * (1 if dense else draw(st.sampled_from([1, 1, 2])))
        reach = strides[at] * extents[at]

    def nest(flat):
        items = iter(flat)
        return tuple(next(items) if count == 1 else (next(items), next(items)) for count in groups)

    return Layout(nest(extents), nest([strides[at] for at in range(len(extents))]))


def theirs(layout):
    return peer.Layout(layout.shape, layout.strides)


def offsets(layout):
    """Its offsets, or a sample at an odd step if there are many, and its size."""
    size = layout.size if isinstance(layout, Layout | ComposedLayout) else peer.size(layout)
    return [layout(index) for index in range(0, size, 1 + size // 256 * 2)], size


def assert_same(ours, expected):
    assert offsets(ours) == offsets(expected), (ours, expected)


@many
@given(layouts())
def test_offsets_and_coalescing_agree_with_the_peer(layout):
    assert_same(layout, theirs(layout))
    assert (layout.size, layout.cosize) == (peer.size(theirs(layout)), peer.cosize(theirs(layout)))
    assert theirs(coalesce(layout)) == peer.coalesce(theirs(layout))


@many
@given(layouts(), layouts())
def test_composition_agrees_with_the_peer_and_applies_one_after_the_other(outer, inner):
    composed = composition(outer, inner)
    assert_same(composed, peer.compose(theirs(outer), theirs(inner)))
    assert offsets(composed)[0] == [outer(offset) for offset in offsets(inner)[0]]
    assert [mode.size for mode in composed.modes] == [mode.size for mode in inner.modes]


@many
@given(layouts(), st.integers(1, 5000))
def test_the_complement_agrees_with_the_peer(layout, size):
    assert_same(complement(layout, size), peer.complement(theirs(layout), size))


@many
@given(layouts(modes=2), st.sampled_from([(2, 2), (1, 2), (2,), 2, 4]))
def test_dividing_by_extents_agrees_with_the_peer(layout, tiler):
    spelled = tuple(peer.Layout(size, 1) for size in tiler) if isinstance(tiler, tuple) else peer.Layout(tiler, 1)
    assert_same(logical_divide(layout, tiler), peer.logical_divide(theirs(layout), spelled))
    assert_same(zipped_divide(layout, tiler), peer.zipped_divide(theirs(layout), spelled))
    assert zipped_divide(layout, tiler).modes[0].size == math.prod(tiler if isinstance(tiler, tuple) else [tiler])


@many
@given(layouts(modes=3), layouts(modes=1))
def test_dividing_by_a_layout_agrees_with_the_peer(layout, tile):
    assert_same(logical_divide(layout, tile), peer.logical_divide(theirs(layout), theirs(tile)))


@many
@given(layouts(modes=2, dense=True), layouts(modes=2))
def test_products_agree_with_the_peer(tile, grid):
    assert_same(logical_product(tile, grid), peer.logical_product(theirs(tile), theirs(grid)))
    assert_same(blocked_product(tile, grid), peer.blocked_product(theirs(tile), theirs(grid)))


@pytest.mark.parametrize("bits, base, shift", [(3, 3, 3), (2, 0, 4), (1, 4, 3), (2, 1, -3), (0, 0, 0)])
def test_a_swizzle_agrees_with_the_peer_and_is_a_permutation(bits, base, shift):
    layout = Layout((16, 64))
    ours = composition(Swizzle(bits, base, shift), layout)
    expected = [peer.Swizzle(bits, base, shift)(layout(index)) for index in range(1024)]
    assert [ours(index) for index in range(1024)] == expected and sorted(expected) == list(range(1024))
    assert zipped_divide(ours, (4, 8))((1, 2), (3, 1)) == ours(13, 10)


def test_extents_that_are_no_powers_of_two():
    assert composition(Layout((6, 2), (8, 2)), Layout((4, 3), (3, 1))) == Layout(((2, 2), 3), ((24, 2), 8))
    assert complement(Layout(4, 2), 24) == Layout((2, 3), (1, 8))
    assert logical_divide(Layout((4, 2, 3), (2, 1, 8)), Layout(4, 2)) == Layout(((2, 2), (2, 3)), ((4, 1), (2, 8)))


def test_the_default_strides_are_row_major_and_may_be_symbolic():
    n = DimVar("n", 1, 9)
    assert Layout((2, (3, n))).strides == (3 * n, (n, 1))
    assert Layout((2, n))(1, 2) == n + 2
    assert ComposedLayout(None, 5, Layout((2, 3)))(1, 1) == 9


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Layout((2, 3), (1,)), "do not fit the shape"),
        (lambda: Layout((2, -3)), "negative"),
        (lambda: Layout((2, 3))(1, 1, 1), "does not fit"),
        (lambda: composition(Layout((6, 2), (8, 2)), Layout(4, 4)), "is not a layout"),
        (lambda: complement(Layout((2, 2), (1, 3))), "no complement"),
        (lambda: coalesce(Layout((DimVar("n", 1, 9),))), "plain integers"),
        (lambda: logical_divide(Layout((4,)), (2, 2)), "more modes"),
        (lambda: Swizzle(3, 0, 2), "not a permutation"),
    ],
)
def test_what_is_no_layout_is_refused(make, message):
    with pytest.raises(TileFoundryError, match=message):
        make()
