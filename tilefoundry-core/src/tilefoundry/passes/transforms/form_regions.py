"""HIR to regions: prepare, then fuse."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import attrs

from tilefoundry.fusion import fuse, prepare
from tilefoundry.fusion.attention import recognize_attention
from tilefoundry.fusion.graph import Origin
from tilefoundry.fusion.prepare import translate
from tilefoundry.fusion.provenance import fuse_with_origins, inputs_in, makers_in
from tilefoundry.fusion.regions import FusedFunction, Region, SequentialRegion, Step, region_names
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.hir.function import Function
from tilefoundry.passes.pass_base import Pass, PassContext
from tilefoundry.planning.decisions import Decisions
from tilefoundry.printer import print_part


def form_regions(function: Function, context: PassContext) -> FusedFunction:
    may_reorder = context.decisions == Decisions()
    if not context.is_profiled:
        graph = prepare(function, context.sizes, weights_bound=context.weights_bound, assumed=context.assumed)
        return fuse(graph, may_reorder=may_reorder)
    log: list[Origin] = []
    graph = translate(function, Version(context.sizes, context.assumed), context.weights_bound, log)
    inputs = inputs_in(graph)
    recognize_attention(graph)
    return fuse_with_origins(graph, inputs, makers_in(log).get, may_reorder=may_reorder)


def show_regions(fused: FusedFunction, notes: Callable[[Region], Iterable[str]] = lambda region: ()) -> str:
    """Each step on a line. A region is spelled out, with its `notes`, where it first appears."""
    names, seen = region_names(fused), set()

    def lines(steps: tuple[Step, ...], indent: str) -> Iterator[str]:
        for step in steps:
            region = step.region
            if isinstance(region, SequentialRegion):
                yield f"{indent}sequential, for {print_part(region.axis)}:"
                yield from lines(region.steps, indent + "    ")
                continue
            slots = ", ".join(
                f"{slot.storage}" + (f" + {slot.offset}" if slot.offset != 0 else "") for slot in step.slots
            )
            condition = f" if {step.condition} >= 0" if step.condition != 0 else ""
            yield f"{indent}{names[region]}({slots}){condition}"
            if region not in seen:
                seen.add(region)
                for name, part in attrs.asdict(region, recurse=False).items():
                    if name not in ("operands", "constants") and part not in (None, (), 0):
                        for item in part if name in ("stages", "products") else (part,):
                            yield f"{indent}    {name}: {print_part(item)}"
                yield from (f"{indent}    {note}" for note in notes(region))

    def function(own: FusedFunction) -> list[str]:
        at_load = ["at load:", *lines(own.preparation, "    ")] if own.preparation else []
        return [*at_load, f"{own.name}{own.arguments} -> {own.results}:", *lines(own.steps, "    "), ""]

    return "\n".join(line for part in fused.parts or (fused,) for line in function(part))


FORM_REGIONS = Pass("form_regions", form_regions, show_regions)
