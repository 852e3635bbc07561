"""Barriers in shared memory, which count arrivals and the bytes that TMA delivers."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry_cuda.tile.contracts import misplaced, require
from tilefoundry_cuda.tile.nodes import THREAD_SCOPE, DeviceCall

BARRIER = Operand("barrier", "update")
WAIT_FUNCTION = "tf_mbarrier_wait"


def check_barrier(call: Any) -> str | None:
    if call.barrier.dtype is not DType.i64 or product(call.barrier.shape) != 1:
        return "barrier must be one element of an i64 tensor"
    return misplaced("barrier", call.barrier, StorageKind.SMEM)


def _lower_arrive(call: Any, context: DispatchContext) -> Stmt:
    if call.bytes == 0:
        return DeviceCall("tf_mbarrier_arrive", call.barrier)
    require(context, "tma")
    return DeviceCall("tf_mbarrier_expect", call.barrier, (call.bytes,))


MBARRIER_INIT = Instruction(
    "cuda.tile.mbarrier_init",
    (BARRIER,),
    (THREAD_SCOPE,),
    lambda call, context: DeviceCall("tf_mbarrier_init", call.barrier, (call.count,)),
    {"count": int},
    lambda call: check_barrier(call) if 0 < call.count < 1 << 20 else "count must be from 1 to 2**20 - 1",
    "Start a barrier whose phases each take `count` arrivals. Other threads may use it after a `sync`.",
)
MBARRIER_ARRIVE = Instruction(
    "cuda.tile.mbarrier_arrive",
    (BARRIER, Operand("bytes", "scalar")),
    (THREAD_SCOPE,),
    _lower_arrive,
    validator=check_barrier,
    doc="Arrive once. The phase also waits for so many more `bytes` from `tma_load`.",
    defaults={"bytes": 0},
)
MBARRIER_WAIT = Instruction(
    "cuda.tile.mbarrier_wait",
    (BARRIER, Operand("phase", "scalar")),
    (THREAD_SCOPE,),
    lambda call, context: DeviceCall(WAIT_FUNCTION, call.barrier, (call.phase,)),
    validator=check_barrier,
    doc="Wait for the end of `phase`, which counts from 0 and must be the current one or the last. -1 is over at once.",
)
