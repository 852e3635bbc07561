"""Timing on a noisy machine: the contenders take turns, and each is judged by its median."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence

THREADS = 2
OURS = "tilefoundry"

_ROUNDS = 7
_SETTLE_SECONDS = 0.12  # for the last contender's threads to stop spinning
_TURN_SECONDS = 0.1
_HOPELESS_SECONDS = 1.0  # one call that takes so long, and five times ours, settles the matter


def race(contenders: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The median seconds of one call of each."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(_ROUNDS):
        for name, call in contenders.items():
            if number and name != OURS and min(samples[name]) > max(_HOPELESS_SECONDS, 5 * min(samples[OURS])):
                continue
            time.sleep(_SETTLE_SECONDS)
            warming = _calls(call, _TURN_SECONDS / 2)
            samples[name] += warming if warming[0] > _HOPELESS_SECONDS else _calls(call, _TURN_SECONDS)
    return {name: statistics.median(times) for name, times in samples.items()}


def _calls(call: Callable[[], object], seconds: float) -> list[float]:
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return times


def report(
    work: str, seconds: Mapping[str, float], reach: float | None, show: Callable[[float], str], least: float = 0
) -> float:
    """One row: ours, the ratio to the best peer, which it returns, and each peer. `least` is the machine's limit."""
    ratio = min(value for name, value in seconds.items() if name != OURS) / seconds[OURS]
    peers = ", ".join(f"{name} {show(value)}" for name, value in seconds.items() if name != OURS)
    share = f"{least / seconds[OURS]:4.0%} of the limit " if least else ""
    print(f"  {work:<28}{show(seconds[OURS]):>9} {share}{ratio:6.2f}x {_verdict(ratio, reach):<21} {peers}", flush=True)
    return ratio


def summarize(ratios: Sequence[float], reach: float) -> None:
    mean = statistics.geometric_mean(ratios)
    print(f"  geometric mean {mean:.2f}x {_verdict(mean, reach)}, and at worst {min(ratios):.2f}x", flush=True)


def _verdict(ratio: float, reach: float | None) -> str:
    return "" if reach is None else f"(aim {reach}x{'' if ratio >= reach else ', MISSED'})"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.2f}"
