"""Kernels between floats and their 8-bit forms."""

from __future__ import annotations

import numpy as np

from tilefoundry.dsl import tf
from tilefoundry.ir.types import DType
from tilefoundry.library.interfaces import quantization as api
from tilefoundry.library.kernels._arithmetic import Value, to
from tilefoundry.library.kernels._views import flat
from tilefoundry.library.kernels.launch import Free, Launch, ProgramKernel, viewed
from tilefoundry.library.shapes import product


def _affine(input: Value, *, scale: float, zero_point: int, limits: tuple[int, int] | None, dtype: DType) -> Value:
    steps = to(input, DType.f32)
    if input.dtype.is_float:
        steps = tf.round(steps * float(1 / np.float32(scale))) + zero_point  # torch multiplies by the reciprocal too
    if limits:  # which NaN does not get past
        steps = tf.where(steps > limits[0], tf.min(steps, limits[1]), limits[0])
    return to((steps - zero_point) * scale if dtype.is_float else steps, dtype)


def _quantize_groups(input: Value, *, dtype: DType) -> Value:
    return tf.quant(input, group=input.shape[1], target_dtype=dtype)


def _dequantize_groups(values: Value, scales: Value, *, dtype: DType) -> Value:
    return to(tf.cast(values, DType.f32) * scales, dtype)


class AffineQuantKernel(ProgramKernel, api.AffineQuantInterface):
    def launch(self, call: api.AffineQuantCall) -> Launch:
        settings = {"scale": call.scale, "zero_point": call.zero_point, "limits": call.limits}
        dtype = call.out_dtype or call.input.dtype
        return Launch(_affine, [flat(call.input)], [call.input.shape], dtype=dtype, **settings)


class GroupQuantKernel(ProgramKernel, api.GroupQuantInterface):
    def launch(self, call: api.GroupQuantCall) -> Launch:
        shape = call.input.shape
        size = call.group_size or shape[-1]
        groups = viewed(call.input, Free("groups", product(shape) // size), size)
        return Launch(_quantize_groups, [groups], [shape, (*shape[:-1], shape[-1] // size)], dtype=call.out_dtype)


class GroupDequantKernel(ProgramKernel, api.GroupDequantInterface):
    def launch(self, call: api.GroupDequantCall) -> Launch:
        count, size = Free("groups", product(call.scales.shape)), call.values.shape[-1] // call.scales.shape[-1]
        operands = [viewed(call.values, count, size), viewed(call.scales, count, 1)]
        return Launch(_dequantize_groups, operands, [call.values.shape], dtype=call.out_dtype)
