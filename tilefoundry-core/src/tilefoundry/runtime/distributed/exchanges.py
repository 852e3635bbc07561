"""An exchange as a step of a profile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from tilefoundry.package.units import Stage
from tilefoundry.runtime.executable import ClockKind
from tilefoundry.runtime.profile import (
    CycleSample,
    ExchangeActivity,
    ExchangeActivityKind,
    ProfileStep,
    ProfileStepKind,
)
from tilefoundry.schedule.partition.exchange import PhysicalTransfer
from tilefoundry.utils.graph import unique


def exchange_step(
    number: int,
    stage: Stage,
    transfers: Sequence[Sequence[PhysicalTransfer]],
    taken_ns: float,
    clock: ClockKind,
    unit: int | None = None,
) -> ProfileStep:
    """`transfers` has those of each of the stage's deliveries. With `unit`, only their ends there count."""
    activities = (each for own in transfers for transfer in own for each in activities_of(transfer))
    return ProfileStep(
        f"exchange{number}",
        ProfileStepKind.EXCHANGE,
        ", ".join(unique(f"{each.kind} ({each.level})" for each in stage.deliveries)),
        None,
        CycleSample(0, taken_ns),
        clock,
        _predicted_ns(stage, transfers),
        unique(source for each in stage.deliveries for source in each.sources),
        tuple(each for each in activities if unit in (None, each.unit)),
    )


def activities_of(transfer: PhysicalTransfer) -> Iterator[ExchangeActivity]:
    sender, receiver, size = transfer.source.unit, transfer.destination.unit, transfer.source.bytes
    if transfer.is_local:
        yield ExchangeActivity(ExchangeActivityKind.COPY, sender, sender, size)
    else:
        yield ExchangeActivity(ExchangeActivityKind.SEND, sender, receiver, size)
        yield ExchangeActivity(ExchangeActivityKind.RECEIVE, receiver, sender, size)


def _predicted_ns(stage: Stage, transfers: Sequence[Sequence[PhysicalTransfer]]) -> float:
    """As the plan prices it: one wait, since all the messages are under way together, and the busiest unit's bytes."""
    time = max(each.latency_ns for each in stage.deliveries)
    for delivery, own in zip(stage.deliveries, transfers, strict=True):
        received = Counter[int]()
        for each in own:
            received[each.destination.unit] += 0 if each.is_local else each.source.bytes
        time += max(received.values(), default=0) / delivery.bandwidth * 1e9
    return time
