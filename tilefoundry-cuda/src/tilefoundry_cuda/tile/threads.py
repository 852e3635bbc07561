"""Instructions about the threads themselves: shuffles, barriers and their share of the registers."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry_cuda.tile.contracts import element_offsets, no_fragment, require, scattered
from tilefoundry_cuda.tile.nodes import CTA_SCOPE, WARP_SCOPE, WARPGROUP_SCOPE, DeviceCall

_MODES = ("xor", "index", "up", "down")


def _check_shuffle(call: Any) -> str | None:
    if call.mode not in _MODES:
        return f"mode must be one of {', '.join(_MODES)}, not {call.mode!r}"
    if (call.dst.shape, call.dst.dtype) != (call.src.shape, call.src.dtype):
        return "dst and src must have one shape and dtype"
    sides = {"dst": call.dst, "src": call.src}
    return next(filter(None, (no_fragment(name, tile) or scattered(name, tile) for name, tile in sides.items())), None)


def _lower_shuffle(call: Any, context: DispatchContext) -> Stmt:
    function = f"tf_shuffle_{call.mode}<{len(element_offsets(call.dst))}>"
    return DeviceCall(function, call.dst, (call.src, call.lane), WARP_SCOPE)


SHUFFLE = Instruction(
    "cuda.tile.shuffle",
    (Operand("dst", "write"), Operand("src", "read"), Operand("lane", "scalar")),
    (WARP_SCOPE,),
    _lower_shuffle,
    {"mode": str},
    _check_shuffle,
    "`dst` gets the `src` of another lane: this one `xor` `lane`, the one of that `index`, or so many `up` or `down`.",
    defaults={"mode": "xor"},
)
SYNC = Instruction(
    "cuda.tile.sync",
    (),
    (CTA_SCOPE, WARPGROUP_SCOPE, WARP_SCOPE),
    lambda call, context: DeviceCall(f"tf_sync_{context.thread_scope.name}", scope=context.thread_scope),
    doc="Wait for the threads of the scope. What they wrote before, they can all read after.",
)


def _lower_registers(call: Any, context: DispatchContext) -> Stmt:
    require(context, "wgmma")
    return DeviceCall(f"tf_{'take' if call.more else 'release'}_registers<{call.count}>", scope=WARPGROUP_SCOPE)


SET_REGISTERS = Instruction(
    "cuda.tile.set_registers",
    (),
    (WARPGROUP_SCOPE,),
    _lower_registers,
    {"count": int, "more": bool},
    lambda call: None if call.count in range(24, 257, 8) else "count must be a multiple of 8 from 24 to 256",
    "setmaxnreg: give up all but `count` registers a thread, or wait for `more` that other warpgroups have given up.",
)
