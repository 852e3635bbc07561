"""An emitter for each TIR statement."""

from collections.abc import Callable, Mapping
from typing import Any

from tilefoundry.codegen.c_family import CONTROL_FLOW_EMITTERS
from tilefoundry.ir.tir.prim_function import Launch
from tilefoundry.ir.tir.stmts import Allocate, Barrier, CheckIndex
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Gather, Iota, Map, Mma, Reduce, Scan, Scatter, Wait
from tilefoundry_cpu.codegen.tir.calls import emit_launch, emit_runtime_call
from tilefoundry_cpu.codegen.tir.map import emit_as_map, emit_copy, emit_map
from tilefoundry_cpu.codegen.tir.memory import emit_allocate, emit_check_index, emit_gather, emit_nothing, emit_scatter
from tilefoundry_cpu.codegen.tir.reduce import emit_mma, emit_reduce
from tilefoundry_cpu.codegen.tir.register_dot import emit_register_dot
from tilefoundry_cpu.codegen.tir.register_fma import emit_register_fma
from tilefoundry_cpu.codegen.tir.scan import emit_scan
from tilefoundry_cpu.tile.nodes import RegisterDot, RegisterFma, RuntimeCall

EMITTERS: Mapping[type, Callable[[Any, Any], None]] = {
    **CONTROL_FLOW_EMITTERS,
    Allocate: emit_allocate,
    Barrier: emit_nothing,
    CheckIndex: emit_check_index,
    Copy: emit_copy,
    Fill: emit_as_map,
    Gather: emit_gather,
    Iota: emit_as_map,
    Launch: emit_launch,
    Map: emit_map,
    Mma: emit_mma,
    Reduce: emit_reduce,
    RegisterDot: emit_register_dot,
    RegisterFma: emit_register_fma,
    RuntimeCall: emit_runtime_call,
    Scan: emit_scan,
    Scatter: emit_scatter,
    Wait: emit_nothing,
}
