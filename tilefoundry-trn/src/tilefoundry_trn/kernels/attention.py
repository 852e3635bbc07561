"""Plans attention, and brings its operands into the form that `flash` takes."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from tilefoundry.fusion.axes import flatten_axes
from tilefoundry.fusion.regions import AttentionRegion, RegionKind
from tilefoundry.ir.structured import literal
from tilefoundry.ir.structured.scalar import with_inputs
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest
from tilefoundry.planning.tiling import Window
from tilefoundry_trn.engines.core import Core
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.kernels.family import CoreFamily
from tilefoundry_trn.kernels.flash import Flash, FlashDtypes, FlashPlan
from tilefoundry_trn.kernels.map import Assignment, write_map
from tilefoundry_trn.kernels.operands import operand_dtype, plain
from tilefoundry_trn.kernels.streaming import is_always_empty, unless_empty
from tilefoundry_trn.tile.memories import PARTITIONS

_KEY_BLOCKS = (4096, 2048, 1024, 512, 128)  # a long block spares the small instructions that join blocks


class AttentionFamily(CoreFamily):
    kind = RegionKind.ATTENTION

    def plans(self, region: AttentionRegion, facts: CoreFacts) -> Iterator[FlashPlan]:
        keys, rows = max(highest(region.keys.extent), 1), highest(region.group.extent * region.queries.extent)
        chunk = facts.bank_bytes // operand_dtype([region.value]).bytes
        held_bytes = keys * highest(region.depth.extent + region.width.extent) * facts.bank_bytes // chunk // PARTITIONS
        for keeps_keys in (True, False) if held_bytes <= facts.sbuf_bytes else (False,):
            for block in dict.fromkeys(min(each, -(-keys // PARTITIONS) * PARTITIONS) for each in _KEY_BLOCKS):
                for own in dict.fromkeys(min(each, block) for each in (chunk, facts.matmul_columns)):
                    yield FlashPlan(PARTITIONS, block, rows <= PARTITIONS, key_chunk=own, keeps_keys=keeps_keys)

    def write(self, core: Core, region: AttentionRegion, plan: FlashPlan) -> None:
        results = (*region.batch, region.group, region.queries, region.width)
        if is_always_empty(results):
            return
        if highest(region.keys.extent) <= 0:
            zeros = with_inputs(region.epilogue, [literal(0, DType.f32)])
            write_map(core, results, Assignment(region.target, zeros), plan.key_chunk)
            return
        dtypes = FlashDtypes(operand_dtype([region.query, region.key]), operand_dtype([region.value]))
        rows, heads = region.queries, [*region.batch, region.group]
        if plan.whole_group and region.group.extent != 1:
            parts = ("query", "score", "visible", "epilogue", "target")
            rows, own = flatten_axes(
                [region.queries, heads.pop()], tuple(getattr(region, name) for name in parts), "row"
            )
            region = attrs.evolve(region, **dict(zip(parts, own, strict=True)))
        region = attrs.evolve(
            region,
            queries=rows,
            query=plain(core, region.query, heads, (rows, region.depth), dtypes.keys, plan.key_chunk),
            key=plain(core, region.key, region.batch, (region.keys, region.depth), dtypes.keys, plan.key_chunk),
            value=plain(core, region.value, region.batch, (region.keys, region.width), dtypes.values, plan.key_chunk),
        )
        widths = Window(0, region.width.extent), core.facts.matmul_columns
        with unless_empty(core.builder, [rows]), core.builder.blocks("width", *widths) as width:
            Flash(core, region, plan, dtypes, width, region.group.extent if region.group in heads else 1).write()
