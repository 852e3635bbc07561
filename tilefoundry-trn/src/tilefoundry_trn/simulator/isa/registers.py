"""Instructions of the engines' sequencers, on scalar registers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.enums import PSUM
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.checks import check_dtype, tensor
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.values import VirtualRegister, int32


def register(value: Any, role: str) -> VirtualRegister:
    if not isinstance(value, VirtualRegister):
        raise SimulatorError(f"{role} must be a register, not {value!r}", fix="get one from nisa.register_alloc")
    return value


def value_of(value: Any, role: str) -> int:
    """Of a register or of a constant."""
    return value.read() if isinstance(value, VirtualRegister) else int32(value, role)


def _cell(issue: Issue, value: Any, role: str) -> NkiTensor:
    cell = tensor(value, role)
    if cell.size != 1 or cell.buffer is PSUM:
        raise SimulatorError(f"{role} must be one element in SBUF or HBM, and is {cell!r}", fix="slice or copy it")
    # What a register makes of a float's bits is not documented.
    check_dtype(cell, role, *dtypes.INTEGERS)
    return issue.resolved(cell, role) if cell.indirection else cell


@api
def register_alloc(x: Any = None) -> VirtualRegister:
    return VirtualRegister(None if x is None else value_of(x, "x"))


@api
def register_move(dst: Any, src: Any) -> None:
    register(dst, "dst").value = value_of(src, "src")


@api
def register_load(dst: Any, src: Any) -> None:
    issue = Issue("register_load", "sync")
    register(dst, "dst").value = issue.read(_cell(issue, src, "src"), "src").item()


@api
def register_store(dst: Any, src: Any) -> None:
    issue = Issue("register_store", "sync")
    issue.write_bits(_cell(issue, dst, "dst"), np.array(register(src, "src").read()))
