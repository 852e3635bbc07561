"""A partition plan's report, as a table of its operations with their edges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tilefoundry.schedule.plan import Proof
from tilefoundry.utils.tables import table
from tilefoundry.utils.units import in_bytes, in_time

_Record = Mapping[str, Any]
_FEWEST_REPEATED = 8  # rows that are worth leaving out
_HEADINGS = (">", "operation", ">line", "tensor", "placement", ">time", "edges")


def rendered(report: _Record) -> str:
    function, proof, memory = report["function"], Proof(**report["proof"]), report["memory"]
    sizes = "".join(f", {name} = {size}" for name, size in function["dims"].items())
    sizes += "".join(f", {name} near {size}" for name, size in report["typical"].items())
    levels = " x ".join(f"{each['name']} {each['size']}" for each in report["levels"])
    limit = f" of {in_bytes(memory['limit_bytes'])}" if memory["limit_bytes"] else ""
    holder = "the units hold" if report["share_memory"] else "a unit holds"
    lines = [
        f"{function['name']}{sizes}, on {report['target']['name']} over {levels}",
        f"{in_time(proof.objective_ns)} modelled, {proof}",
        f"{_totals(report['collectives'])}; {holder} {in_bytes(memory['peak_bytes'])}{limit}",
        "",
        table(_HEADINGS, _rows(report)),
    ]
    return "\n".join(lines)


def _totals(collectives: Sequence[_Record]) -> str:
    if not collectives:
        return "no collectives"
    size, time = (sum(each[key] for each in collectives) for key in ("bytes", "time_ns"))
    several = len(collectives) > 1
    return f"{len(collectives)} collective{'s move' if several else ' moves'} {in_bytes(size)} in {in_time(time)}"


def _rows(report: _Record) -> Iterator[tuple[str, ...]]:
    operations, edges = report["operations"], defaultdict(list)
    for edge in report["edges"]:
        edges[edge["destination"]].append(edge)
    rows = [_row(each, edges[each["position"]]) for each in operations]
    looks = [
        (each["op"], *row[2:-1], *(_state(edge) for edge in edges[each["position"]]))
        for each, row in zip(operations, rows, strict=True)
    ]
    at = 0
    while at < len(rows):
        period, length = _repeat(looks, at)
        if length:
            yield "", "...", "", "", f"{length} more, which repeat the {period} above", "", ""
        else:
            yield rows[at]
        at += length or 1


def _repeat(looks: Sequence[object], at: int) -> tuple[int, int]:
    """The shortest run just before `at` that comes again there, and for how many rows, in whole runs."""
    for period in (each for each in range(1, at + 1) if looks[at - each] == looks[at]):
        length = next((n for n in range(len(looks) - at) if looks[at + n] != looks[at + n - period]), len(looks) - at)
        if length // period * period >= _FEWEST_REPEATED:
            return period, length // period * period
    return 0, 0


def _row(operation: _Record, edges: Sequence[_Record]) -> tuple[str, ...]:
    start, end = operation["interval_ns"]
    if operation["role"] in ("argument", "weight"):
        label = f"{operation['op']} {operation['name']}"
    else:
        label = operation["op"] + " (synthesised)" * operation["synthesized"]
    return (
        str(operation["position"]),
        label,
        str(operation["line"] or ""),
        f"{operation['dtype']}[{', '.join(operation['shape'])}]",
        operation["placement"],
        in_time(end - start) if end > start else "",
        "; ".join(f"{edge['source']} {_state(edge)}" for edge in edges),
    )


def _state(edge: _Record) -> str:
    moves = (f"{each['kind']} {in_bytes(each['bytes'])} at {each['level']}" for each in edge["collectives"])
    return " then ".join(moves) or "aligned" + ", fused" * edge["fused"]
