"""Pooling. Programs see the batch and the channels as one axis of planes."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from tilefoundry.dsl import tf
from tilefoundry.library.interfaces import pool as api
from tilefoundry.library.kernels._arithmetic import Value, to, total, wide
from tilefoundry.library.kernels.launch import Free, Launch, Operand, ProgramKernel, viewed
from tilefoundry.library.shapes import each, product, spans, windows
from tilefoundry.library.tensors import Shape, Spec
from tilefoundry.utils.arrays import Array


class _Axis(NamedTuple):
    size: int
    taps: int
    step: int
    padding: int
    gap: int
    windows: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the end."""
        reach = (self.windows - 1) * self.step + self.gap * (self.taps - 1) + 1
        return max(reach - self.padding - self.size, 0)

    def counted(self, with_padding: bool) -> Array:
        """How many elements each window has. What only `ceil_mode` added never counts."""
        starts, edge = np.arange(self.windows) * self.step - self.padding, self.padding * with_padding
        return np.minimum(starts + self.taps, self.size + edge) - np.maximum(starts, -edge)


def _pool(input: Value, *, axes: tuple[_Axis, ...], function: str, with_padding: bool, divisor: int | None) -> Value:
    before, after = [axis.padding for axis in axes], [axis.overhang for axis in axes]
    x = tf.pad(wide(input), (0, *before), (0, *after), -math.inf if function == "max" else 0)
    for number, axis in enumerate(axes, 1):
        x = tf.unfold(x, number, axis.taps, axis.step, axis.gap)
    within = tuple(range(-len(axes), 0))
    if function == "max":
        return to(tf.reduce(x, within, False, "max"), input.dtype)
    by_axis = [axis.counted(with_padding) for axis in axes]
    counts = np.array(divisor) if divisor else functools.reduce(np.multiply.outer, by_axis)
    divisors = float(counts.max()) if counts.min() == counts.max() else counts.astype(x.dtype.numpy)
    return to(total(x, within, keepdim=False) / divisors, input.dtype)


def _adaptive_pool(input: Value, *, counts: Shape, function: str) -> Value:
    x = wide(input)
    for axis, count in reversed(list(enumerate(counts, 1))):
        size, trailing = x.shape[axis], (1,) * (len(counts) - axis)
        if size % count == 0:
            parts = tf.reshape(x, (*x.shape[:axis], count, size // count, *x.shape[axis + 1 :]))
            x = tf.reduce(parts, axis + 1, False, function)
            continue
        bins = np.arange(count)[:, None]
        starts, ends = bins * size // count, ((bins + 1) * size + count - 1) // count
        longest = int((ends - starts).max())
        firsts = np.minimum(starts, size - longest)  # whole windows are gathered, and what is beyond a bin is masked
        at = firsts + np.arange(longest)
        inside = ((starts <= at) & (at < ends)).reshape(count, *trailing, longest)
        parts = tf.gather(tf.unfold(x, axis, longest), firsts[:, 0].astype(np.int32), axis)
        if function == "max":
            x = tf.reduce(tf.where(inside, parts, -math.inf), -1, False, "max")
        else:
            sums = total(tf.where(inside, parts, 0), -1, keepdim=False)
            x = sums / (ends - starts).reshape(count, *trailing).astype(x.dtype.numpy)
    return to(x, input.dtype)


def _planes(spec: Spec, rank: int) -> Operand | None:
    return viewed(spec, Free("planes", product(spec.shape[:-rank])), *spec.shape[-rank:])


class PoolKernel(ProgramKernel, api.PoolInterface):
    def launch(self, call: api.PoolCall) -> Launch:
        rank, sizes = call.rank, call.input.shape[-call.rank :]
        given = call.kernel_size, call.stride or call.kernel_size, call.padding, call.dilation
        taps, steps, padding, gaps = (each(setting, rank) for setting in given)
        counts = windows(sizes, spans(taps, gaps), steps, padding, call.ceil_mode)
        return Launch(
            _pool,
            [_planes(call.input, rank)],
            [(*call.input.shape[:-rank], *counts)],
            axes=tuple(map(_Axis, sizes, taps, steps, padding, gaps, counts)),
            function=call.function,
            with_padding=call.count_include_pad,
            divisor=call.divisor_override,
        )


class AdaptivePoolKernel(ProgramKernel, api.AdaptivePoolInterface):
    def launch(self, call: api.AdaptivePoolCall) -> Launch:
        rank, shape = call.rank, call.input.shape
        counts = tuple(size or own for size, own in zip(each(call.output_size, rank), shape[-rank:], strict=True))
        results = [(*shape[:-rank], *counts)]
        return Launch(_adaptive_pool, [_planes(call.input, rank)], results, counts=counts, function=call.function)
