"""Convolutions. All but the causal one are rearranged into a 2-D convolution."""

from __future__ import annotations

import functools
import operator
from typing import Any

from tilefoundry.dsl import tf
from tilefoundry.ir.hir.nn.filters import Filter
from tilefoundry.ir.hir.shape.by_axis import along, padded
from tilefoundry.library.interfaces import convolution as api
from tilefoundry.library.kernels._arithmetic import Value, affine, to, wide
from tilefoundry.library.kernels._views import whole
from tilefoundry.library.kernels.launch import Free, Launch, ProgramKernel, viewed
from tilefoundry.library.shapes import each, margins, product, spans, spread, windows
from tilefoundry.library.tensors import Shape


def _convolution(
    input: Value, weight: Value, bias: Value, *, stride: Shape, edges: Any, dilation: Shape, groups: int
) -> Value:
    for axis, (before, after) in enumerate(edges, 2):
        input = padded(input, axis, 0, after - before)
    return _biased(Filter(stride, [before for before, _ in edges], dilation, groups).apply(input, weight), bias)


def _transposed(
    input: Value, weight: Value, bias: Value, *, stride: Shape, cut: Shape, sizes: Shape, dilation: Shape, groups: int
) -> Value:
    return _biased(Filter(stride, cut, dilation, groups).apply_transposed(input, weight, sizes), bias)


def _biased(output: Value, bias: Value) -> Value:
    return output if bias is None else output + along(bias, 1, len(output.shape))


def _causal(input: Value, weight: Value, bias: Value, *, activation: str | None) -> Value:
    length, taps = input.shape[2], weight.shape[1]
    x = tf.pad(wide(input), (0, 0, taps - 1), (0, 0, 0))
    terms = (x[..., tap : tap + length] * wide(weight)[:, tap, None] for tap in range(taps))
    output = affine(functools.reduce(operator.add, terms), None, bias)
    return to(tf.silu(output) if activation else output, input.dtype)


class ConvolutionKernel(ProgramKernel, api.ConvolutionInterface):
    def launch(self, call: api.ConvolutionCall) -> Launch:
        rank, shape = len(call.weight.shape) - 2, call.input.shape
        batch, channels, sizes = shape[: -rank - 1], shape[-rank - 1], shape[-rank:]
        window = spans(call.weight.shape[2:], call.dilation)
        image = [Free("length", *sizes)] if rank == 1 else sizes
        x = viewed(call.input, Free("batch", product(batch)), channels, *image)
        result = (*batch, call.weight.shape[0], *windows(sizes, window, call.stride, call.padding))
        steps = {"stride": each(call.stride, rank), "dilation": each(call.dilation, rank)}
        operands, edges = [x, whole(call.weight), whole(call.bias)], margins(call.padding, window)
        return Launch(_convolution, operands, [result], edges=edges, groups=call.groups, **steps)


class ConvTransposeKernel(ProgramKernel, api.ConvTransposeInterface):
    def launch(self, call: api.ConvTransposeCall) -> Launch:
        batch, image = call.input.shape[:-3], call.input.shape[-3:]
        window = spans(call.weight.shape[2:], call.dilation)
        sizes = spread(image[1:], window, call.stride, call.padding, call.output_padding)
        operands = [viewed(call.input, Free("batch", product(batch)), *image), whole(call.weight), whole(call.bias)]
        steps = {"stride": each(call.stride, 2), "cut": each(call.padding, 2), "dilation": each(call.dilation, 2)}
        result = (*batch, call.weight.shape[1] * call.groups, *sizes)
        return Launch(_transposed, operands, [result], sizes=sizes, groups=call.groups, **steps)


class CausalConvKernel(ProgramKernel, api.CausalConvInterface):
    def launch(self, call: api.CausalConvCall) -> Launch:
        batch, channels, length = call.input.shape
        x = viewed(call.input, Free("batch", batch), channels, Free("length", length))
        operands = [x, whole(call.weight), viewed(call.bias, channels, 1)]
        return Launch(_causal, operands, [call.input.shape], activation=call.activation)
