"""Routes between placements, the transfers that carry them out, and the replay that checks those."""

import math

import attrs
import numpy as np
import pytest
from hypothesis import given, settings, strategies

from tilefoundry import DType, Topology
from tilefoundry.ir.structured import Combiner
from tilefoundry.runtime.distributed.replay import replay
from tilefoundry.schedule import PlanVerificationError
from tilefoundry.schedule.partition import AddressRegion, ByteSpan, TensorRegion
from tilefoundry.schedule.partition.exchange import Stored, transfers_of
from tilefoundry.schedule.partition.routes import Extents, Phase, Placement, route
from tilefoundry.schedule.partition.units import Ranges, Units, dealt

PARTIAL = "partial"
DESTINATION = 4096  # the address that everything is sent to


def mesh(*sizes):
    return Units(tuple(Topology(f"level{number}", size) for number, size in enumerate(sizes)))


def placed(units, shape, *states):
    """Each state is an axis of the tensor, None for the same on every unit, or PARTIAL."""

    def axes(*wanted):
        return tuple(number for number, state in enumerate(states) if state in wanted)

    boxes = tuple(dealt(units, axes(at), size, size) if axes(at) else None for at, size in enumerate(shape))
    return Placement(boxes, axes(*range(len(shape))), axes(PARTIAL), Combiner.SUM if axes(PARTIAL) else None)


def tensor(*shape):
    return Extents(shape, DType.i32, tuple(range(len(shape))))


def carried_out(phase, held):
    """What each unit has after a phase, by replaying its transfers between flat memories."""
    shape, count = phase.tensor.shape, phase.units.count
    shapes = [
        (phase.units.size_of(phase.have.partial), *TensorRegion.of(phase.need, shape, unit).shape)
        for unit in range(count)
    ]
    arenas = [np.zeros(1 << 16, np.uint8) for _ in held]
    for arena, own in zip(arenas, held, strict=True):
        arena[: own.nbytes] = own.reshape(-1).view(np.uint8)
    transfers = list(transfers_of(phase, shape, Stored(phase.have.boxes, 0), Stored(phase.need, DESTINATION)))
    sent = replay(transfers, arenas, [AddressRegion(DESTINATION, DESTINATION + 4 * math.prod(each)) for each in shapes])
    assert sent == phase.received.sum()
    arrived = (np.ndarray(own, np.int32, arena, DESTINATION) for own, arena in zip(shapes, arenas, strict=True))
    return [terms.sum(0, np.int32) for terms in arrived]


@settings(max_examples=150)
@given(strategies.data())
def test_any_placement_reaches_any_other(data):
    units = mesh(*data.draw(strategies.lists(strategies.integers(2, 3), min_size=1, max_size=3)))
    shape = tuple(data.draw(strategies.lists(strategies.integers(1, 7), min_size=1, max_size=3)))
    states = [None, *range(len(shape))]
    have = placed(units, shape, *(data.draw(strategies.sampled_from([*states, PARTIAL])) for _ in units.axes))
    need = placed(units, shape, *(data.draw(strategies.sampled_from(states)) for _ in units.axes))
    terms = np.random.default_rng(0).integers(-99, 99, (units.size_of(have.partial), *shape), np.int32)
    boxes, term_of = have.boxes, units.index_on(have.partial)
    held = [terms[term_of[unit]][TensorRegion.of(boxes, shape, unit).window].copy() for unit in range(units.count)]
    for leg in route(units, tensor(*shape), have, need.boxes, [data.draw(strategies.sampled_from([0, 1e9]))] * 3):
        for phase in leg.phases:
            held, boxes = carried_out(phase, held), phase.need
    for unit, own in enumerate(held):
        has, wanted = (TensorRegion.of(each, shape, unit) for each in (boxes, need.boxes))
        np.testing.assert_array_equal(own, terms.sum(0)[has.window])
        assert 0 in wanted.shape or wanted.intersection(has) == wanted


@pytest.mark.parametrize(
    "have, need, legs",
    [
        ((0, 0), (0, 0), []),
        ((None, None), (0, 1), []),
        ((0, 0), (0, None), [("all_gather", 1, 8 * 3 * 512)]),
        ((0, 0), (None, None), [("all_gather", 0, 8 * 7 * 512)]),
        ((0, 1), (None, 1), [("all_gather", 0, 8 * 512)]),
        ((None, 0), (None, 1), [("all_to_all", 1, 8 * 3 * 256)]),
        ((None, PARTIAL), (None, None), [("all_reduce", 1, 8 * 2 * 3 * 1024)]),
        ((PARTIAL, 0), (None, 0), [("all_reduce", 0, 8 * 1024)]),
        ((None, PARTIAL), (None, 1), [("reduce_scatter", 1, 8 * 3 * 1024)]),
        ((0, PARTIAL), (None, None), [("reduce_scatter", 1, 8 * 3 * 512), ("all_gather", 0, 8 * 7 * 512)]),
    ],
)
def test_a_collective_has_its_kind_its_lowest_level_and_its_bytes(have, need, legs):
    units, shape = mesh(2, 4), (32, 32)
    found = route(units, tensor(*shape), placed(units, shape, *have), placed(units, shape, *need).boxes, (0, 0))
    assert [(each.kind, each.axis, each.bytes) for each in found] == legs


def test_a_halo_crosses_the_outer_level_only_where_the_inner_one_ends():
    units, shape = mesh(2, 2), (16, 5)
    have = placed(units, shape, 0, 0)
    for starts, stops, axis, rows in (((0, 3, 7, 11), (5, 9, 13, 16), 0, 6), ((0, 3, 8, 11), (5, 8, 13, 16), 1, 4)):
        (leg,) = route(units, tensor(*shape), have, (Ranges(starts, stops), None), (0, 0))
        assert (leg.kind, leg.axis, leg.bytes) == ("halo", axis, rows * 5 * 4)


def gathering():
    units, shape = mesh(2), (3, 4)
    phase = Phase(units, tensor(*shape), placed(units, shape, 1), (None, None))
    return list(transfers_of(phase, shape, Stored(phase.have.boxes, 0), Stored(phase.need, 64)))


def test_a_transfer_has_the_spans_of_a_regions_intersection():
    transfer = gathering()[1]
    assert (transfer.source.unit, transfer.source.region) == (1, AddressRegion(0, 24))
    assert list(transfer.source.spans()) == [ByteSpan(0, 24)]
    assert (transfer.destination.unit, transfer.destination.region) == (0, AddressRegion(64, 112))
    assert list(transfer.destination.spans()) == [ByteSpan(8, 8), ByteSpan(24, 8), ByteSpan(40, 8)]


def shifted(transfer, offset):
    own = transfer.destination
    return attrs.evolve(
        transfer, destination=attrs.evolve(own, first=ByteSpan(own.first.offset + offset, own.first.length))
    )


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda each: [], "the byte at 72 of unit 0 arrives 0 times"),
        (lambda each: [each, each], "the byte at 72 of unit 0 arrives 2 times"),
        (lambda each: [shifted(each, -4)], "the byte at 68 of unit 0 arrives 2 times"),
        (lambda each: [shifted(each, 4)], "reaches beyond its regions"),
        (lambda each: [attrs.evolve(each, source=attrs.evolve(each.source, first=ByteSpan(0, 8)))], "does not fit"),
    ],
)
def test_replay_finds_a_byte_that_does_not_arrive_once(spoil, message):
    transfers = gathering()
    transfers[1:2] = spoil(transfers[1])
    with pytest.raises(PlanVerificationError, match=message):
        replay(transfers, [np.zeros(128, np.uint8) for _ in range(2)], [AddressRegion(64, 112)] * 2)
