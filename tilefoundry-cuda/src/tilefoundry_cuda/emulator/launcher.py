"""Checks a launch, runs its blocks, and turns the runtime's reports into counters or an error."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilefoundry_cuda.emulator.arguments import Argument, Bound, bind
from tilefoundry_cuda.emulator.counters import TOTALS, Conflict, Counters
from tilefoundry_cuda.emulator.errors import EmulationError
from tilefoundry_cuda.emulator.machines import Machine, run_blocks
from tilefoundry_cuda.emulator.native import load_native
from tilefoundry_cuda.emulator.program import Program, load_program
from tilefoundry_cuda.emulator.steps import SHARED_START
from tilefoundry_cuda.emulator.translation import describe

_MOST_THREADS = 1024
_LARGEST = {"grid": (2**31 - 1, 65535, 65535), "block": (1024, 1024, 64)}
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 120: 99}  # of a block, by target, where it is not the next
_MOST_SHARED_KIB = 227


def launch(
    ptx: str,
    kernel: str,
    *,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Argument],
    shared_bytes: int = 0,
    count: bool = True,
) -> Counters:
    """Runs a kernel on the host. Arrays are passed as pointers, and are changed in place.

    `shared_bytes` is the dynamic shared memory. Without `count`, the checks still run but the counters are all zero.
    """
    program, ffi = load_program(ptx, kernel), load_native().ffi
    grid, block = _extents("grid", grid), _extents("block", block)
    _check_threads(program, block)
    bound = bind(program, args)
    tables = {"steps": program.steps, "presets": program.presets, "regions": bound.regions}
    fields = {
        **{name: ffi.cast("void *", table.ctypes.data) for name, table in tables.items()},
        "parameters": ffi.from_buffer(bound.parameters),
        "preset_count": len(program.presets),
        "region_count": len(bound.regions),
        "parameter_bytes": len(bound.parameters),
        "register_bytes": program.register_bytes,
        "lasting_bytes": program.lasting_bytes,
        "local_bytes": program.spaces.ends["local"],
        "shared_end": _shared_end(program, shared_bytes),
        "dynamic_bytes": shared_bytes,
        "variables": bound.variables.ctypes.data,
        "grid": grid,
        "block": block,
        "counting": bool(count),
        "asynchronous": program.is_asynchronous,
        "stop_block": math.prod(grid),
    }
    machines = run_blocks(ffi.new("tf_launch *", fields), len(program.steps), program.has_independent_blocks)
    if failed := [machine.report for machine in machines if machine.failed]:
        raise _error(program, bound, min(failed, key=lambda report: report.block), grid, block)
    return _counters(program, machines) if count else Counters()


def _extents(name: str, given: int | Sequence[int]) -> tuple[int, ...]:
    values = tuple(given) if isinstance(given, Sequence) else (given,)
    if not 1 <= len(values) <= 3 or not all(isinstance(value, numbers.Integral) for value in values):
        raise EmulationError(f"the {name} must be an integer or up to three of them, not {given!r}")
    extents = (*map(int, values), 1, 1)[:3]
    if not all(1 <= extent <= largest for extent, largest in zip(extents, _LARGEST[name], strict=True)):
        raise EmulationError(f"the {name} {extents} must be from (1, 1, 1) to {_LARGEST[name]}")
    return extents


def _check_threads(program: Program, block: tuple[int, ...]) -> None:
    most = min(math.prod(program.thread_limits.get("maxntid", (_MOST_THREADS,))), _MOST_THREADS)
    if math.prod(block) > most:
        raise EmulationError(f"a block of kernel {program.name} has at most {most} threads, not {math.prod(block)}")
    if (required := program.thread_limits.get("reqntid", block)) != block:
        raise EmulationError(f"kernel {program.name} requires the block {required}, not {block}")


def _shared_end(program: Program, dynamic: int) -> int:
    if not isinstance(dynamic, numbers.Integral) or dynamic < 0:
        raise EmulationError(f"shared_bytes must be an integer from 0 up, not {dynamic!r}")
    end = program.spaces.dynamic_start + int(dynamic) if dynamic else program.spaces.ends["shared"]
    most = _SHARED_KIB.get(program.module.target, _MOST_SHARED_KIB) * 1024
    if end - SHARED_START > most:
        raise EmulationError(
            f"kernel {program.name} is given {end - SHARED_START} bytes of shared memory, "
            f"but a block has at most {most} on sm_{program.module.target}"
        )
    return end


def _error(program: Program, bound: Bound, report: Any, grid: Sequence[int], block: Sequence[int]) -> EmulationError:
    kind, text = (load_native().ffi.string(field).decode() for field in (report.kind, report.message))
    others = [program.statements[int(step)] for step in dict.fromkeys(re.findall(r"@(\d+)", text))]
    text = re.sub(r"@(\d+)", lambda found: f"line {program.statements[int(found[1])].line}", text)
    text = re.sub(r"#(\d+)", lambda found: bound.names[int(found[1])], text)
    statement = program.statements[report.step]
    message = (
        f"{kind} in kernel {program.name}, block {_coordinates(report.block, grid)}, "
        f"thread {_coordinates(report.thread, block)}: {text}{describe(program.module, statement)}"
    )
    message += "".join(describe(program.module, other, "and") for other in others if other is not statement)
    return EmulationError(message, kind, line=statement.line)


def _coordinates(index: int, extents: Sequence[int]) -> tuple[int, int, int]:
    return index % extents[0], index // extents[0] % extents[1], index // (extents[0] * extents[1])


def _counters(program: Program, machines: list[Machine]) -> Counters:
    wavefronts = np.sum([machine.conflicts for machine in machines], axis=0)
    conflicts = []
    for step in np.flatnonzero(wavefronts):
        statement, in_main_loop = program.statements[step], program.in_main_loop[step]
        conflicts.append(
            Conflict(program.name, statement.line, statement.one_line(), in_main_loop, int(wavefronts[step]))
        )
    totals = {name: sum(getattr(machine.report, name) for machine in machines) for name in TOTALS}
    return Counters() + Counters(**totals, conflicts=tuple(conflicts))  # adding merges the steps of one line
