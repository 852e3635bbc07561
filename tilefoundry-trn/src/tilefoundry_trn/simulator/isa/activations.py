"""Instructions of the Scalar engine."""

from __future__ import annotations

from typing import Any

from tilefoundry_trn.simulator import dtypes, enums
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.accumulators import PLAIN_COMMANDS, accumulate
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.operators import ACTIVATIONS, activate, name_of
from tilefoundry_trn.simulator.values import is_constant

_NAMES = tuple(ACTIVATIONS)
_BIASES = tuple(each for each in dtypes.USABLE if each is not dtypes.tfloat32)


@api
def activation(
    dst: Any,
    op: Any,
    data: Any,
    bias: Any = None,
    scale: Any = 1.0,
    reduce_op: Any = None,
    reduce_res: Any = None,
    reduce_cmd: Any = enums.reduce_cmd.idle,
    name: str | None = None,
) -> None:
    _activate("activation", dst, op, data, bias, scale, reduce_op, reduce_res, reduce_cmd)


@api
def activation_reduce(
    dst: Any,
    op: Any,
    data: Any,
    reduce_op: Any,
    reduce_res: Any,
    bias: Any = None,
    scale: Any = 1.0,
    name: str | None = None,
) -> None:
    _activate("activation_reduce", dst, op, data, bias, scale, reduce_op, reduce_res, enums.reduce_cmd.reset_reduce)


def _activate(
    instruction: str, dst: Any, op: Any, data: Any, bias: Any, scale: Any, reduce_op: Any, reduce_res: Any, command: Any
) -> None:
    function = name_of(op, "op", _NAMES)
    enums.check_member(command, "reduce_cmd", *PLAIN_COMMANDS)
    if reduce_op is not None or command in (enums.reduce_cmd.reduce, enums.reduce_cmd.reset_reduce):
        name_of(reduce_op, "reduce_op", ("add",))
    issue = Issue(instruction, "scalar", function)
    dst = issue.operand(dst, "dst")
    data = issue.operand(data, "data", like=dst)
    if is_constant(bias):
        issue.require_v3("a constant bias")
    if bias is not None and function == "reciprocal" and issue.machine.version < 3:
        raise SimulatorError("nl.reciprocal takes no bias on NeuronCore v2", fix="add it with tensor_scalar")
    values = issue.floats(data, "data") * issue.per_partition(scale, "scale", data, dtypes.float32)
    if bias is not None:
        values += issue.per_partition(bias, "bias", data, *_BIASES)
    values = activate(function, values)
    issue.write_floats(dst, values)
    accumulate(issue, command, "add", values, reduce_res, data)
