"""Instructions between the two cores of a launch."""

from __future__ import annotations

from typing import Any

from tilefoundry_trn.simulator import enums
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.enums import SBUF, MemoryRegion, check_member
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.checks import check_buffer, check_same_dtype, tensor
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.isa.sides import Side, check_same_size
from tilefoundry_trn.simulator.values import integers


@api
def core_barrier(data: Any, cores: Any, engine: Any = enums.engine.gpsimd, name: str | None = None) -> None:
    issue = Issue("core_barrier", "sync")
    issue.require_v3("it")
    check_member(engine, "engine", *(each for each in enums.engine if each is not enums.engine.dma))
    check_buffer(tensor(data, "data"), "data", MemoryRegion.shared_hbm)
    if integers(cores, "cores") != (0, 1):
        raise SimulatorError(f"cores cannot be {cores}", fix="write cores=(0, 1)")
    issue.core.launch.exchange(issue.core.index, "barrier")


@api
def sendrecv(
    src: Any,
    dst: Any,
    send_to_rank: int,
    recv_from_rank: int,
    pipe_id: int,
    dma_engine: Any = enums.dma_engine.dma,
    name: str | None = None,
) -> None:
    issue = Issue("sendrecv", "dma")
    issue.require_v3("it")
    check_member(dma_engine, "dma_engine", *enums.dma_engine)
    target, source = Side(issue, dst, "dst"), Side(issue, src, "src")
    check_buffer(src, "src", SBUF)
    check_buffer(dst, "dst", SBUF)
    check_same_dtype(dst=dst, src=src)
    check_same_size(target, source)
    core = issue.core
    if send_to_rank not in (0, 1) or recv_from_rank != send_to_rank:
        raise SimulatorError("it swaps tiles with one core, 0 or 1", fix="give 1 - nl.program_id(0) as both ranks")
    values = source.read().copy()
    if send_to_rank != core.index:
        values = core.launch.exchange(core.index, f"exchange of {src.size} {src.dtype} on pipe {pipe_id}", values)
    target.write(values)
