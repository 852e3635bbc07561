"""Copies between strided tensors on a GPU. The kernel is PTX for the driver to compile, so it runs on any."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from tilefoundry.runtime import DeviceArray
from tilefoundry_cuda.runtime.device import Gpu
from tilefoundry_cuda.runtime.driver import call, cu
from tilefoundry_cuda.runtime.program import MOST_CTAS

_THREADS = 256
_KERNEL = "tilefoundry_copy"
_UNITS = {
    1: ("u8", "%half"),
    2: ("u16", "%half"),
    4: ("u32", "%word"),
    8: ("u64", "%low"),
    16: ("v2.u64", "{%low, %high}"),
}

# Each thread moves one unit. It takes the unit's number apart into a position on each axis, from the innermost out.
_PTX = """\
.version 7.0
.target sm_80
.address_size 64
.visible .entry {kernel}({parameters})
{{
    .reg .pred %done;
    .reg .b16 %half;
    .reg .b32 %word, %cta, %thread;
    .reg .b64 %to, %from, %rest, %outer, %position, %value, %low, %high;
    mov.u32 %cta, %ctaid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %rest, %thread;
    mad.wide.u32 %rest, %cta, {threads}, %rest;
    ld.param.u64 %value, [first];
    add.s64 %rest, %rest, %value;
    ld.param.u64 %value, [count];
    setp.ge.u64 %done, %rest, %value;
    @%done bra END;
    ld.param.u64 %to, [target];
    ld.param.u64 %from, [source];
    cvta.to.global.u64 %to, %to;
    cvta.to.global.u64 %from, %from;
{axes}\
    ld.global.{unit} {registers}, [%from];
    st.global.{unit} [%to], {registers};
END:
    ret;
}}
"""
_AXIS = """\
    ld.param.u64 %value, [size{axis}];
    div.u64 %outer, %rest, %value;
    mul.lo.s64 %position, %outer, %value;
    sub.s64 %position, %rest, %position;
    mov.b64 %rest, %outer;
    ld.param.u64 %value, [target_stride{axis}];
    mad.lo.s64 %to, %position, %value, %to;
    ld.param.u64 %value, [source_stride{axis}];
    mad.lo.s64 %from, %position, %value, %from;
"""


def copy_on_gpu(gpu: Gpu, target: DeviceArray, source: DeviceArray, stream: Any) -> None:
    """Queue `target[...] = source`. Neither need be aligned, even to its elements."""
    if target.steps is None and source.steps is None:
        call(cu.cuMemcpyAsync, target.address, source.address, target.nbytes, stream)
        return
    (run, _, _), *outer = _axes(target, source)
    width = math.gcd(max(_UNITS), run, target.address, source.address, *(s for _, *both in outer for s in both))
    axes = outer if run == width else [(run // width, width, width), *outer]
    count, function = target.nbytes // width, _kernel(gpu, len(axes), width)
    for first in range(0, count, MOST_CTAS * _THREADS):
        words = np.array([target.address, source.address, first, count, *(n for axis in axes for n in axis)], np.int64)
        table = words.ctypes.data + np.arange(0, words.nbytes, words.itemsize, dtype=np.int64)
        ctas = min(-(-(count - first) // _THREADS), MOST_CTAS)
        call(cu.cuLaunchKernel, function, ctas, 1, 1, _THREADS, 1, 1, 0, stream, table.ctypes.data, 0)


def _axes(target: DeviceArray, source: DeviceArray) -> list[tuple[int, int, int]]:
    """The size and both strides of as few axes as will do, from the innermost out. The first is a run of bytes."""
    axes = [(target.dtype.itemsize, 1, 1)]
    for size, to, by in reversed(list(zip(target.shape, target.strides, source.strides, strict=True))):
        inner, inner_to, inner_by = axes[-1]
        if (to, by) == (inner * inner_to, inner * inner_by):
            axes[-1] = (inner * size, inner_to, inner_by)
        elif size > 1:
            axes.append((size, to, by))
    return axes


def _kernel_text(rank: int, width: int) -> str:
    names = ["target", "source", "first", "count"]
    names += (f"{part}{axis}" for axis in range(rank) for part in ("size", "target_stride", "source_stride"))
    return _PTX.format(
        kernel=_KERNEL,
        parameters=", ".join(f".param .u64 {name}" for name in names),
        threads=_THREADS,
        axes="".join(_AXIS.format(axis=axis) for axis in range(rank)),
        unit=_UNITS[width][0],
        registers=_UNITS[width][1],
    )


@cache
def _kernel(gpu: Gpu, rank: int, width: int) -> Any:
    """There are few, and graphs may hold them, so they stay loaded."""
    with gpu.outside_capture():
        module = call(cu.cuModuleLoadData, _kernel_text(rank, width).encode() + b"\0")
        return call(cu.cuModuleGetFunction, module, _KERNEL.encode())
