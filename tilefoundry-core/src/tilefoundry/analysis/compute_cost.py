"""The `compute-cost` family: flops by dtype and bytes by storage, from the program alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import attrs

from tilefoundry.analysis.metadata import ComputeCostMetadata
from tilefoundry.analysis.registry import Analysis, Context, Subject
from tilefoundry.analysis.walk import CallSite, Kernel, counted, trips_of
from tilefoundry.analysis.work import Work, add_form, points, region_work, touched
from tilefoundry.fusion.graph import Computed, Form, Node, domain_of
from tilefoundry.fusion.regions import Storage
from tilefoundry.ir.structured import UpdateForm
from tilefoundry.ir.structured.access import loads_in
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import substitute
from tilefoundry.ir.types.storage import StorageKind

GMEM = StorageKind.GMEM.name


def _run(context: Context) -> None:
    program = context.program
    of_calls = [_of_call(call) for call in program.calls]
    of_kernels = [_of_kernel(kernel) for kernel in program.kernels]
    subjects: tuple[Subject, ...] = (*program.calls, *program.kernels)
    for subject, record in zip(subjects, of_calls + of_kernels, strict=True):
        context.attach(subject, record)
    written, fused = _total(of_calls), _total(of_kernels)
    record = attrs.evolve(
        written, fused_flops=fused.flops, fused_product_flops=fused.product_flops, fused_bytes=fused.bytes
    )
    context.attach(program, record)


def _total(records: Sequence[ComputeCostMetadata]) -> ComputeCostMetadata:
    return ComputeCostMetadata(
        _summed(each.flops for each in records),
        _summed(each.product_flops for each in records),
        {GMEM: 0} | _summed(each.bytes for each in records),
    )


def _summed(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return dict(sorted(total.items()))


def _named(*counts: Mapping[DType, int], times: int = 1) -> dict[str, int]:
    return _summed({str(dtype): count * times for dtype, count in each.items() if count} for each in counts)


def _of_call(call: CallSite) -> ComputeCostMetadata:
    """As is the custom, an op that has products counts those alone, under its narrowest operands' dtype."""
    work, op = Work(), call.origin.call.op
    for piece in call.origin.pieces:
        add_form(work, piece.form, trips_of(piece.loops))
    if hasattr(op, "multiply_adds") and call.origin.pieces:
        count = substitute(op.multiply_adds(*call.operands, result=call.results[0]), call.origin.sizes)
        work.products = Counter({call.operands[0].dtype: 2 * call.trips * counted(count)})
    if work.products:
        products = _named({min(work.products, key=lambda dtype: dtype.bytes): work.products.total()})
        return ComputeCostMetadata(products, products, _traffic(call))
    return ComputeCostMetadata(_named(work.others), {}, _traffic(call))


def _traffic(call: CallSite) -> dict[str, int]:
    """Each element that it reads counts once. A view moves nothing, unless it changes the storage."""
    origin, moved = call.origin, Counter[str]()
    made = {each.node: each.form for each in origin.pieces if each.node not in call.operand_of}
    stored: dict[Node, Form] = {
        node: form for node, form in made.items() if isinstance(node, Computed) and not node.is_view
    }
    read: Counter[object] = Counter()
    for form in stored.values():
        read += touched(loads_in(form), frozenset(domain_of(form)))
    for source, position in call.operand_of.items():
        moved[call.operands[position].storage.name] += min(read[source], counted(source.size)) * source.dtype.bytes
    for node, type in zip(origin.results, call.results, strict=True):
        update = stored.get(node)
        size = (points(update.axes) if isinstance(update, UpdateForm) else counted(type.size)) * type.dtype.bytes
        if stored:
            moved[type.storage.name] += size
        elif call.operands and call.operands[0].storage != type.storage:
            moved.update({call.operands[0].storage.name: size, type.storage.name: size})
    return {level: size * call.trips for level, size in sorted(moved.items()) if size}


def traffic_of(kernel: Kernel) -> dict[Storage, int]:
    """The bytes that one run of it reads and writes."""
    own, moved = region_work(kernel.region), Counter[Storage]()
    for slot, *counts in zip(kernel.step.slots, own.read, own.written, strict=True):
        moved[slot.storage] += sum(min(each, counted(slot.storage.size)) for each in counts) * slot.storage.dtype.bytes
    return moved


def _of_kernel(kernel: Kernel) -> ComputeCostMetadata:
    work, moved = region_work(kernel.region).work, {GMEM: sum(traffic_of(kernel).values()) * kernel.trips}
    flops = _named(work.products, work.others, times=kernel.trips)
    return ComputeCostMetadata(flops, _named(work.products, times=kernel.trips), moved)


COMPUTE_COST = Analysis("compute-cost", _run, owns=(ComputeCostMetadata,), needs_target=False)
