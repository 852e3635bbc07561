"""What `profile` gives: measured times beside predicted ones, as a table, as JSON, and as a trace."""

from __future__ import annotations

import enum
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from tilefoundry.package import SourceLine
from tilefoundry.runtime.executable import ClockKind
from tilefoundry.utils.errors import ArgumentError
from tilefoundry.utils.graph import unique
from tilefoundry.utils.tables import table
from tilefoundry.utils.units import in_bytes, in_time

_MOST_OPS = 6  # that a row of the table names
_MOST_ROWS = 30
_CAVEATS = {
    ClockKind.MODELLED: "modelled times come from the backend's model of the machine, and were not measured",
    ClockKind.EMULATED: "emulated times are the emulator's own, and say nothing of the machine",
}


class ProfileStepKind(enum.StrEnum):
    COMPUTE = "compute"
    EXCHANGE = "exchange"


class ExchangeActivityKind(enum.StrEnum):
    SEND = "send"
    RECEIVE = "receive"
    COPY = "copy"  # within one unit


@attrs.frozen
class CycleSample:
    """An interval of a call, in nanoseconds from its start."""

    start_ns: float
    end_ns: float

    @property
    def duration_ns(self) -> float:
        return self.end_ns - self.start_ns

    def shifted(self, by: float) -> CycleSample:
        return CycleSample(self.start_ns + by, self.end_ns + by)


@attrs.frozen
class ExchangeActivity:
    """One end of a transfer. It has a `sample` if the machine's links time their transfers one by one."""

    kind: ExchangeActivityKind
    unit: int
    peer: int
    bytes: int
    sample: CycleSample | None = None


@attrs.frozen
class ProfileStep:
    """One kernel on one unit, or one exchange among all of them, which has no `unit`.

    `what` is the kind of its region or of its collectives. `predicted_ns` is None where there is no model for it.
    """

    name: str
    kind: ProfileStepKind
    what: str
    unit: int | None
    sample: CycleSample
    clock: ClockKind
    predicted_ns: float | None = None
    sources: tuple[SourceLine, ...] = ()
    activities: tuple[ExchangeActivity, ...] = attrs.field(default=(), repr=False)

    @property
    def measured_ns(self) -> float:
        return self.sample.duration_ns

    @property
    def bytes_sent(self) -> int:
        return sum(each.bytes for each in self.activities if each.kind is ExchangeActivityKind.SEND)


@attrs.frozen(repr=False)
class Profile:
    """Each time is the median of `repeats` runs. `total_ns` is that of whole calls, timed apart from their steps."""

    function: str
    target: str
    dims: Mapping[str, int] = attrs.field(hash=False)
    repeats: int
    total_ns: float
    clock: ClockKind
    steps: tuple[ProfileStep, ...]

    def __repr__(self) -> str:
        return self.render()

    @property
    def exchange_ns(self) -> float:
        return sum(each.measured_ns for each in self.steps if each.kind is ProfileStepKind.EXCHANGE)

    @property
    def compute_ns(self) -> float:
        """From one exchange to the next, the slowest unit counts."""
        return max((each.sample.end_ns for each in self.steps), default=0.0) - self.exchange_ns

    def render(self) -> str:
        """As text for a person. Of the units that do the same between two exchanges, it shows the slowest."""
        sizes = "".join(f", {name} = {size}" for name, size in self.dims.items())
        runs = f"the median of {self.repeats} runs" if self.repeats > 1 else "one run"
        lines = [f"{self.function}{sizes} on {self.target}: {in_time(self.total_ns)} {self.clock}, in {runs}"]
        if self.steps:
            headings = [
                "step",
                "kind",
                ">unit",
                ">runs",
                ">time",
                "clock",
                ">predicted",
                ">share",
                ">sent",
                "source",
                "ops",
            ]
            lines.append(table(headings, map(self._row, self._groups())))
        if any(each.kind is ProfileStepKind.EXCHANGE for each in self.steps):
            lines.append(f"compute {in_time(self.compute_ns)}, exchange {in_time(self.exchange_ns)}")
        clocks = unique([self.clock, *(each.clock for each in self.steps)])
        return "\n".join([*lines, *(f"note: {_CAVEATS[each]}" for each in clocks if each in _CAVEATS)])

    def report(self) -> dict[str, Any]:
        """As JSON data."""
        heading = {"function": self.function, "target": self.target, "dims": dict(self.dims), "repeats": self.repeats}
        times = {name: getattr(self, name) for name in ("total_ns", "clock", "compute_ns", "exchange_ns")}
        return heading | times | {"steps": [_step_data(each) for each in self.steps]}

    def to_json(self) -> str:
        return json.dumps(self.report(), indent=2, allow_nan=False)

    def trace(self) -> dict[str, Any]:
        """In Chrome's trace event format, with a track for each unit and one for the exchanges."""
        events = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": f"{self.function} on {self.target}"}}]
        tracks: dict[str, int] = {}
        for track, name, category, sample, details in self._slices():
            if track not in tracks:
                tracks[track] = len(tracks) + 1
                events.append(
                    {"ph": "M", "name": "thread_name", "pid": 1, "tid": tracks[track], "args": {"name": track}}
                )
            # Whole nanoseconds, so that no rounding makes one slice reach into the next.
            start, end = round(sample.start_ns), round(sample.end_ns)
            where = {"pid": 1, "tid": tracks[track], "ts": start / 1000, "dur": (end - start) / 1000}
            events.append({"ph": "X", "name": name, "cat": category, **where, "args": details})
        return {"traceEvents": events, "displayTimeUnit": "ns"}

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write `trace()` to a file, which Perfetto opens."""
        try:
            Path(path).write_text(json.dumps(self.trace(), allow_nan=False), encoding="utf-8")
        except OSError as error:
            raise ArgumentError(f"cannot write {path}: {error.strerror}") from None

    def _slices(self) -> Iterator[tuple[str, str, str, CycleSample, dict[str, Any]]]:
        if not self.steps:
            yield "call", self.function, "call", CycleSample(0, self.total_ns), {"clock": self.clock}
        for step in self.steps:
            details = {"kind": step.what, "clock": step.clock, "predicted_ns": step.predicted_ns}
            details |= {"source": _places(step), "ops": ", ".join(each.op for each in step.sources)}
            details |= {"bytes_sent": step.bytes_sent} if step.activities else {}
            yield "exchange" if step.unit is None else f"unit {step.unit}", step.name, step.kind, step.sample, details
            for each in step.activities:
                if each.sample:
                    details = {"peer": each.peer, "bytes": each.bytes}
                    yield f"unit {each.unit} {each.kind}", f"{each.kind} {each.peer}", step.kind, each.sample, details

    def _slowest(self) -> Iterator[ProfileStep]:
        units: dict[int | None, list[ProfileStep]] = {}
        for step in (*self.steps, None):
            if step and step.kind is ProfileStepKind.COMPUTE:
                units.setdefault(step.unit, []).append(step)
                continue
            yield from max(units.values(), key=lambda own: own[-1].sample.end_ns, default=())
            yield from [step] if step else ()
            units = {}

    def _groups(self) -> list[list[ProfileStep]]:
        """Each step alone, in order; but of many, those of one name and source together, the costliest first."""
        steps, groups = list(self._slowest()), dict[Any, list[ProfileStep]]()
        if len(steps) <= _MOST_ROWS:
            return [[each] for each in steps]
        for each in steps:
            groups.setdefault((each.what if each.unit is None else each.name, _places(each)), []).append(each)
        return sorted(groups.values(), key=lambda own: -sum(each.measured_ns for each in own))

    def _row(self, steps: Sequence[ProfileStep]) -> list[str]:
        step, time = steps[0], sum(each.measured_ns for each in steps)
        predictions = [each.predicted_ns for each in steps if each.predicted_ns is not None]
        ops, whole = [each.op for each in step.sources], max(each.sample.end_ns for each in self.steps)
        has_units = len(steps) == 1 and step.unit is not None and any(each.unit != 0 for each in self.steps)
        return [
            step.name,
            step.what,
            str(step.unit) if has_units else "",
            str(len(steps)) if len(steps) > 1 else "",
            in_time(time),
            step.clock if step.clock is not self.clock else "",
            in_time(sum(predictions)) if len(predictions) == len(steps) else "-",
            f"{time / (whole or 1):.0%}",
            in_bytes(sum(each.bytes_sent for each in steps)) if step.activities else "",
            _places(step),
            " ".join(ops[:_MOST_OPS]) + " ..." * (len(ops) > _MOST_OPS) or "(a copy)" * (step.what == "map"),
        ]


def _places(step: ProfileStep) -> str:
    """As in `mlp.py:12,13`."""
    lines: dict[str, set[int]] = {}
    for span in filter(None, (each.span for each in step.sources)):
        lines.setdefault(span.file_name, set()).add(span.line)
    return " ".join(f"{file}:{','.join(map(str, sorted(own)))}" for file, own in lines.items())


def _step_data(step: ProfileStep) -> dict[str, Any]:
    data = {
        name: getattr(step, name) for name in ("name", "kind", "what", "unit", "clock", "measured_ns", "predicted_ns")
    }
    sources = [
        {
            "op": each.op,
            "file": each.span and each.span.file_name,
            "line": each.span and each.span.line,
            "text": each.text,
        }
        for each in step.sources
    ]
    activities = [attrs.asdict(each) for each in step.activities]
    return data | {"start_ns": step.sample.start_ns, "sources": sources, "activities": activities}
