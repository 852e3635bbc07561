"""The CPU's documents, restated for the algorithms that read them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import TileFacts
from tilefoundry_cpu.target import CpuTarget

PANEL_VECTORS = 2  # the width of a packed panel; a wider register tile reads several panels


@attrs.frozen
class SimdFacts:
    """What the tuned families and the instructions know about a core."""

    lanes: int  # of f32
    registers: int
    bf16_dot: bool
    l1_bytes: int
    l2_bytes: int

    @property
    def panel_width(self) -> int:
        return PANEL_VECTORS * self.lanes

    @property
    def tile_vectors(self) -> int:
        """The width of the register tile of a matrix product: an eighth of the registers."""
        return self.registers // 8

    @property
    def tile_width(self) -> int:
        return self.tile_vectors * self.lanes

    @property
    def tile_rows(self) -> int:
        """Its height: all the registers but a row of the right operand, a broadcast and a spare."""
        return (self.registers - self.tile_vectors - 2) // self.tile_vectors


def _simd_facts(target: CpuTarget) -> SimdFacts:
    architecture, device = target.architecture, target.device
    return SimdFacts(
        lanes=architecture["vector.bytes"] // 4,
        registers=architecture["vector.registers"],
        bf16_dot=architecture["isa.bf16_dot"],
        l1_bytes=device["cache.l1.bytes"],
        l2_bytes=device["cache.l2.bytes"],
    )


def _tile_facts(target: CpuTarget) -> TileFacts:
    simd = _simd_facts(target)
    return TileFacts(
        target.threads, simd.lanes, StorageKind.SMEM, simd.l2_bytes, alignment=target.device["cache.line_bytes"]
    )


PROJECTIONS: Mapping[type, Callable[[CpuTarget], Any]] = {SimdFacts: _simd_facts, TileFacts: _tile_facts}
