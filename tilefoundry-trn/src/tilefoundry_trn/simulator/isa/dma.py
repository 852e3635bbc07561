"""Instructions of the DMA engines."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes, enums
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.dtypes import convert, from_float32
from tilefoundry_trn.simulator.enums import SBUF, check_member
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.checks import check_buffer, check_same_dtype
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.isa.sides import Side, moved
from tilefoundry_trn.simulator.operators import name_of
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.values import integers

_TRANSPOSES = {2: (1, 0), 3: (2, 1, 0), 4: (3, 1, 2, 0)}
_CROSSBAR_ROWS = 16  # A transpose with generated descriptors moves this many rows at a time.


def _check_modes(issue: Issue, priority: Any, oob_mode: Any, dge_mode: Any) -> None:
    check_member(oob_mode, "oob_mode", *enums.oob_mode)
    check_member(dge_mode, "dge_mode", *enums.dge_mode)
    if priority is not None:
        raise SimulatorError("priority needs NeuronCore v4", fix="leave it out")
    if dge_mode is enums.dge_mode.hwdge and not issue.machine["dma.hardware_descriptors"]:
        raise SimulatorError("dge_mode.hwdge needs NeuronCore v3", fix="leave dge_mode out")


def _check_descriptors(side: Side, dge_mode: Any) -> None:
    if side.given.indirection is None:
        return
    if dge_mode is enums.dge_mode.none or (side.rows is not None and dge_mode is enums.dge_mode.hwdge):
        raise SimulatorError(
            f"dge_mode.{dge_mode.name} cannot follow the dynamic offset of {side.role}", fix="use nisa.dge_mode.swdge"
        )


@api
def dma_copy(
    dst: Any,
    src: Any,
    priority: Any = None,
    oob_mode: Any = enums.oob_mode.error,
    dge_mode: Any = enums.dge_mode.unknown,
    engine: Any = enums.engine.unknown,
    name: str | None = None,
) -> None:
    issue = Issue("dma_copy", "dma")
    _check_modes(issue, priority, oob_mode, dge_mode)
    if engine is not enums.engine.unknown:
        check_member(engine, "engine", enums.engine.sync, enums.engine.scalar)
        if dge_mode is not enums.dge_mode.hwdge:
            raise SimulatorError("engine goes only with dge_mode.hwdge", fix="leave it out")
    target, source = Side(issue, dst, "dst", oob_mode), Side(issue, src, "src", oob_mode)
    _check_descriptors(target, dge_mode)
    _check_descriptors(source, dge_mode)
    if dge_mode is enums.dge_mode.hwdge:
        check_same_dtype(dst=dst, src=src)
    valid = moved(target, source)
    if valid is None or valid.any():
        target.write(convert(source.read(valid), src.dtype, dst.dtype), valid)


@api
def dma_transpose(
    dst: Any,
    src: Any,
    axes: Any = None,
    priority: Any = None,
    dge_mode: Any = enums.dge_mode.unknown,
    oob_mode: Any = enums.oob_mode.error,
    name: str | None = None,
) -> None:
    issue = Issue("dma_transpose", "dma")
    issue.require_v3("it")
    _check_modes(issue, priority, oob_mode, dge_mode)
    target, source = Side(issue, dst, "dst"), Side(issue, src, "src", oob_mode)
    check_buffer(dst, "dst", SBUF)
    check_same_dtype(dst=dst, src=src)
    if src.dtype.itemsize not in (2, 4):
        raise SimulatorError(f"it moves elements of 2 or 4 bytes, not {src.dtype}", fix="use nisa.nc_transpose")
    order = _TRANSPOSES.get(src.ndim)
    if order is None or (axes is not None and integers(axes, "axes") != order):
        choices = ", ".join(map(str, _TRANSPOSES.values()))
        raise SimulatorError(f"it cannot permute the shape {src.shape} by {axes}", fix=f"choose axes from: {choices}")
    if dst.shape != (shape := tuple(src.shape[axis] for axis in order)):
        raise SimulatorError(f"dst must have the shape {shape}, not {dst.shape}", fix="reshape or slice it")
    _check_transposing_descriptors(source, dge_mode)
    if source.valid is None:
        target.write(source.read().transpose(order))
    elif source.valid.any():
        values, valid = np.empty(src.shape, src.dtype.numpy), source.valid.reshape(src.shape)
        values[valid] = source.read(source.valid)
        target.write(values.transpose(order)[valid.transpose(order)], valid.transpose(order).ravel())


def _check_transposing_descriptors(source: Side, dge_mode: Any) -> None:
    src, modes = source.given, enums.dge_mode
    gathers = source.rows is not None
    check_member(dge_mode, "dge_mode", modes.unknown, modes.swdge if gathers else modes.hwdge)
    if gathers:
        assert src.indirection is not None and isinstance(src.indirection.source, NkiTensor)
        fits = src.shape[0] % _CROSSBAR_ROWS == 0 and src.indirection.source.dtype is dtypes.uint32
        rule = f"a transpose that gathers needs uint32 indices, a multiple of {_CROSSBAR_ROWS} rows"
    elif dge_mode is modes.hwdge:
        rows = src.shape[0] * (src.shape[-2] if src.ndim > 2 else 1)
        fits = _CROSSBAR_ROWS % src.shape[0] == 0 and rows % _CROSSBAR_ROWS == 0
        rule = f"dge_mode.hwdge needs {_CROSSBAR_ROWS} rows"
    else:
        return
    if not fits or src.dtype.itemsize != 2:
        raise SimulatorError(f"{rule} and a 2-byte dtype, and src is {src!r}", fix="use nisa.nc_transpose")


@api
def dma_compute(
    dst: Any,
    srcs: Any,
    reduce_op: Any,
    scales: Any = None,
    unique_indices: bool = True,
    oob_mode: Any = enums.oob_mode.error,
    name: str | None = None,
) -> None:
    issue = Issue("dma_compute", "dma")
    name_of(reduce_op, "reduce_op", ("add",))
    check_member(oob_mode, "oob_mode", *enums.oob_mode)
    most = issue.machine["dma.max_sources"]
    if not isinstance(srcs, tuple | list) or not 1 <= len(srcs) <= most:
        raise SimulatorError(f"srcs must be a list of 1 to {most} tensors", fix="add the rest in another instruction")
    if scales is not None and list(scales) != [1.0] * len(srcs):
        raise SimulatorError(f"scales must be 1.0 for each source, not {scales}", fix="scale with tensor_scalar")
    target = Side(issue, dst, "dst", oob_mode)
    sources = [Side(issue, each, f"srcs[{position}]", oob_mode) for position, each in enumerate(srcs)]
    if any(side.rows is not None for side in (target, *sources)):
        _check_update(target, sources, unique_indices)
    issue.step.dma_bytes *= len(sources)
    valid = moved(target, *sources)
    if valid is None or valid.any():
        terms = [side.read(valid).astype(np.float32).ravel() for side in sources]
        target.write(from_float32(sum(terms[1:], terms[0]), dst.dtype), valid)


def _check_update(target: Side, sources: list[Side], unique_indices: bool) -> None:
    if len(sources) != 2 or not any(side.view.region == target.view.region for side in sources):
        raise SimulatorError(
            "with a vector_offset there are two sources, and one is dst", fix="write srcs=[dst, other]"
        )
    written = np.empty(0) if target.rows is None else target.rows
    if target.rows is not None and target.valid is not None:
        written = written[target.valid[:: target.given.layout.free]]
    if not unique_indices or len(np.unique(written)) != len(written):
        raise SimulatorError(
            "the indices of a scatter must be unique, and unique_indices must be True",
            fix="add rows that share an index in separate instructions",
        )
