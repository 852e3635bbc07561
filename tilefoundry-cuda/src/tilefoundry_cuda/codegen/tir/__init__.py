"""An emitter for each TIR statement."""

from collections.abc import Callable, Mapping
from typing import Any

from tilefoundry.codegen.c_family import CONTROL_FLOW_EMITTERS
from tilefoundry.ir.tir import stmts, tile_stmts
from tilefoundry.ir.tir.procedure import IntrinsicCall, Parallel
from tilefoundry_cuda.codegen.tir import calls, control, elementwise, ordered, reduce, tensor_cores
from tilefoundry_cuda.tile import nodes

EMITTERS: Mapping[type, Callable[[Any, Any], None]] = {
    **CONTROL_FLOW_EMITTERS,
    stmts.CheckIndex: control.emit_check_index,
    stmts.For: control.emit_for,
    stmts.Let: control.emit_let,
    stmts.Allocate: control.emit_allocate,
    stmts.Barrier: control.emit_barrier,
    Parallel: control.emit_threads,
    IntrinsicCall: calls.emit_intrinsic,
    tile_stmts.Copy: elementwise.emit_copy,
    tile_stmts.Wait: elementwise.emit_wait,
    tile_stmts.Fill: elementwise.emit_as_map,
    tile_stmts.Iota: elementwise.emit_as_map,
    tile_stmts.Map: elementwise.emit_map,
    tile_stmts.Gather: elementwise.emit_gather,
    tile_stmts.Reduce: reduce.emit_reduce,
    tile_stmts.Mma: reduce.emit_mma,
    tile_stmts.Scan: ordered.emit_scan,
    tile_stmts.Scatter: ordered.emit_scatter,
    tile_stmts.TopK: ordered.emit_top_k,
    nodes.DeviceCall: calls.emit_device_call,
    nodes.TensorCopy: calls.emit_tensor_copy,
    nodes.WarpMma: tensor_cores.emit_warp_mma,
    nodes.WarpgroupMma: tensor_cores.emit_warpgroup_mma,
}
