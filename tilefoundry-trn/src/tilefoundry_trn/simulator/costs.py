"""How long one instruction keeps its engine, by AWS's published formulas."""

from __future__ import annotations

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.enums import PSUM, SBUF
from tilefoundry_trn.simulator.machine import Machine
from tilefoundry_trn.simulator.memory import Region
from tilefoundry_trn.simulator.trace import Step

_NS_PER_SECOND = 1e9
_HALVES = (dtypes.bfloat16, dtypes.float16)
_WITH_TWO_TILES = ("tensor_tensor", "scalar_tensor_tensor", "tensor_copy_predicated", "select_reduce")


def duration_ns(step: Step, machine: Machine, is_dependent: bool) -> float:
    """`is_dependent` says that it reads what its engine's previous instruction wrote."""
    if step.engine == "sync":
        return 0.0
    if step.engine == "dma":
        return _dma_seconds(step, machine) * _NS_PER_SECOND
    elements = max(region.layout.free for region in (*step.reads[:1], *step.writes[:1]))
    if step.engine == "tensor":
        cycles = _tensor_cycles(step, machine)
    elif step.engine == "gpsimd":
        cycles = _gpsimd_cycles(step, machine, elements)
    else:
        on_vector = step.engine == "vector"
        cycles = _vector_cycles(step, machine, elements) if on_vector else max(machine["cycles.minimum"], elements)
        if len(step.writes) > 1 and step.instruction != "nc_match_replace8":  # whose second result is positions
            cycles += machine["cycles.accumulator_read"]
        if is_dependent or elements < machine["cycles.minimum"]:
            cycles += machine["cycles.dependent"]
    return float(cycles / machine[f"clock.{step.engine}"] * _NS_PER_SECOND)


def matmul_flops(step: Step) -> int:
    if step.instruction != "nc_matmul" or step.details == ("transpose",):
        return 0
    return 2 * step.reads[0].layout.size * step.writes[0].layout.free


def _dma_seconds(step: Step, machine: Machine) -> float:
    served = machine.partitions // machine["dma.engines"]
    sides = [region.partitions for region in (*step.reads, *step.writes) if region.allocation.on_chip]
    engines = min((len({row // served for row in side}) for side in sides), default=machine["dma.engines"])
    rate = engines * machine["dma.engine_bandwidth"]
    if step.instruction == "dma_transpose" and step.reads:
        rate *= machine[f"dma.transpose_share.{'sbuf' if step.reads[0].allocation.on_chip else 'hbm'}"] or 1
    return float(machine["dma.start_time"] + step.dma_bytes / rate)


def _tensor_cycles(step: Step, machine: Machine) -> float:
    # A transpose is a product with the identity, so its result gives the sizes in the same way.
    result = step.writes[0].layout
    cycles: int = max(min(machine["cycles.minimum"], result.shape[0]), result.free)
    is_float32 = any(region.dtype is dtypes.float32 for region in step.reads[:2])
    return cycles * machine["cycles.f32_matmul_factor"] if is_float32 and matmul_flops(step) else cycles


def _gpsimd_cycles(step: Step, machine: Machine, elements: int) -> float:
    if "rsqrt" in step.details:
        elements *= machine["cycles.gpsimd_rsqrt_factor"]
    elif step.instruction == "tensor_tensor":
        elements *= machine["cycles.two_tile_factor"]
    return float(machine["cycles.gpsimd_start"] + elements)


def _vector_cycles(step: Step, machine: Machine, elements: int) -> float:
    inputs = step.reads[: 2 if step.instruction in _WITH_TWO_TILES else 1]
    tiles = [*inputs, step.writes[0]]
    cycles = elements * _cycles_per_element(step, machine, inputs, tiles, elements)
    slow_from = machine["vector.full_rate_stride"]
    if slow_from and any(_innermost_stride(tile) > slow_from for tile in tiles):
        cycles *= 2
    if step.instruction in ("tensor_reduce", "scalar_tensor_tensor"):
        return cycles
    return float(max(machine["cycles.minimum"], cycles))


def _cycles_per_element(step: Step, machine: Machine, inputs: list[Region], tiles: list[Region], count: int) -> float:
    two_tiles: int = machine["cycles.two_tile_factor"]
    packing: int = machine["vector.packed_speedup"]
    all_bf16 = all(tile.dtype is dtypes.bfloat16 for tile in tiles)
    all_halves = all(tile.dtype in _HALVES for tile in tiles)
    streams = all(tile.allocation.buffer is SBUF and tile.layout.free_contiguous for tile in tiles)
    match step.instruction:
        case "tensor_copy" | "tensor_scalar" | "memset":
            if not all_halves or sum(tile.allocation.buffer is PSUM for tile in tiles) > 1:
                return 1
            return float(1 / machine["vector.half_speedup.contiguous" if streams else "vector.half_speedup.other"])
        case "tensor_tensor" | "tensor_copy_predicated" | "select_reduce":
            if len(inputs) < 2 or any(tile.allocation.buffer is PSUM for tile in inputs):
                return 1
            is_packed = all_bf16 and streams and step.details in (("add",), ("subtract",), ("multiply",))
            speedup: int = machine["vector.half_speedup.other"] if all_halves else 1
            return two_tiles / (packing if is_packed else 1) / speedup
        case "scalar_tensor_tensor":
            is_packed = all(tile.dtype is dtypes.bfloat16 for tile in inputs) and count % 2 == 0
            return two_tiles / (packing if is_packed and step.details == ("subtract", "multiply") else 1)
        case "tensor_tensor_scan":
            return two_tiles
        case "tensor_reduce":
            return 1 / (packing if all_bf16 and step.details in (("add",), ("maximum",)) else 1)
        case "reciprocal":
            return float(machine["cycles.reciprocal_factor"])
    return 1


def _innermost_stride(tile: Region) -> int:
    """In bytes."""
    return abs(tile.layout.runs[-1].stride) * tile.dtype.itemsize if tile.layout.runs else 0
