"""A left operand that is stored transposed.

Each block of columns would turn it again, strip by strip. Where there are many, a kernel before them turns it once.
"""

from __future__ import annotations

import attrs

from tilefoundry.fusion.regions import ContractionRegion, MapRegion
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.form import indices_of, linearize, row_major
from tilefoundry.ir.structured.scalar import Load, replaced
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types.dim import Axis, Dim, highest, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import Candidate, MemoryUse, TileFacts, plan_region
from tilefoundry.planning.family import typical
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.tiling import requirements, strided
from tilefoundry_cpu.kernels.panels import stored_load

_FEWEST_ROWS = 64
_FEWEST_COLUMNS = 256


def runs_down(region: ContractionRegion) -> bool:
    load = stored_load(region.lhs)
    return bool(load and is_contiguous(load, region.rows) and strided(load.offset, (region.rows, region.depth)))


def is_turned_first(region: ContractionRegion) -> bool:
    columns = sum(typical(each.columns.extent) * len(each.rhs) for each in region.products)
    is_large = columns >= _FEWEST_COLUMNS and typical(region.rows.extent) >= _FEWEST_ROWS
    return is_large and highest(region.depth.extent) > 1 and runs_down(region)


def as_turned(region: ContractionRegion) -> ContractionRegion:
    """What `turn` will give, to plan for."""
    return _reading(region, Buffer("turned", _stored(region).dtype, StorageKind.GMEM))[0]


def with_turning(candidate: Candidate, region: ContractionRegion, facts: TileFacts) -> Candidate:
    """A plan for `as_turned(region)`, with the memory that the turned operand takes."""
    own, metrics = requirements(facts, _stored(region).dtype, product(_extents(region))), candidate.metrics
    workspace = metrics.memory.workspace + MemoryUse.of((), [own]).workspace
    return attrs.evolve(candidate, metrics=attrs.evolve(metrics, memory=MemoryUse(metrics.memory.scratch, workspace)))


def turn(region: ContractionRegion, lowering: Lowering) -> ContractionRegion:
    """Write the kernel that turns the left operand, and return the product that reads its result."""
    load = _stored(region)
    turned, element = _reading(region, lowering.workspace("turned", load.dtype, product(_extents(region))))
    copy = MapRegion(_axes(region), element, load)
    chosen = plan_region(copy, lowering.target).ranges[0].chosen
    chosen.family.lower(copy, chosen.plan, lowering)
    return turned


def _stored(region: ContractionRegion) -> Load:
    load = stored_load(region.lhs)
    assert load is not None
    return load


def _axes(region: ContractionRegion) -> tuple[Axis, ...]:
    return *(each for each in region.batch if each in atoms_in(region.lhs)), region.rows, region.depth


def _extents(region: ContractionRegion) -> list[Dim]:
    return [each.extent for each in _axes(region)]


def _reading(region: ContractionRegion, buffer: Buffer) -> tuple[ContractionRegion, Load]:
    element = buffer[linearize(indices_of(_axes(region)), row_major(_extents(region)))]
    return attrs.evolve(region, lhs=replaced(region.lhs, {_stored(region): element})), element
