"""How the Scalar and Vector engines reduce across instructions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry_trn.simulator.core import Accumulators
from tilefoundry_trn.simulator.dtypes import Array
from tilefoundry_trn.simulator.enums import reduce_cmd
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.operators import apply, reduce
from tilefoundry_trn.simulator.tensor import NkiTensor

# Those of an instruction that takes no value to start from.
PLAIN_COMMANDS = tuple(each for each in reduce_cmd if each is not reduce_cmd.load_reduce)
_IDENTITIES = {"add": 0.0, "multiply": 1.0, "maximum": -np.inf, "minimum": np.inf}


def accumulate(
    issue: Issue, command: reduce_cmd, operator: str, values: Array, result: Any, like: NkiTensor, initial: Any = None
) -> None:
    """Carry out `command` for an instruction that has computed `values`, and read the registers into `result`."""
    engine, count = issue.step.engine, issue.machine.partitions
    if engine not in issue.core.accumulators:
        issue.core.accumulators[engine] = Accumulators(np.zeros((count, 1), np.float32), np.zeros(count, np.bool_))
    registers, are_written = issue.core.accumulators[engine]
    partitions = like.region.partitions
    rows = slice(partitions.start, partitions.stop)
    held = registers[rows]
    if command is reduce_cmd.idle and engine == "vector":
        are_written[:] = False  # Unlike the Scalar engine's, these do not survive an idle instruction.
    if command in (reduce_cmd.reset, reduce_cmd.reset_reduce, reduce_cmd.load_reduce):
        held[...] = initial if command is reduce_cmd.load_reduce else _IDENTITIES[operator]
        are_written[rows] = True
    reduces = command not in (reduce_cmd.idle, reduce_cmd.reset)
    if not reduces and result is None:
        return
    if not are_written[rows].all():
        raise SimulatorError(
            f"the {engine} engine's accumulators are unwritten",
            fix="start the reduction with reduce_cmd=nisa.reduce_cmd.reset_reduce",
        )
    if reduces:
        held[...] = apply(operator, held, reduce(operator, values, 1)[:, None])
    if result is not None:
        issue.write_floats(issue.column(result, "reduce_res", like), held)
