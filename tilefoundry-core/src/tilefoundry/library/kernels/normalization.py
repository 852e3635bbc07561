"""Kernels that scale by a statistic."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry.dsl import tf
from tilefoundry.library.interfaces import normalization as api
from tilefoundry.library.kernels._arithmetic import Value, affine, mean, to, total, wide
from tilefoundry.library.kernels._views import around, rows, vector
from tilefoundry.library.kernels.launch import Free, Launch, ProgramKernel, viewed
from tilefoundry.library.kernels.reduction import vector_norm
from tilefoundry.library.shapes import each, product


def _standardized(x: Value, eps: float | None, centred: bool) -> tuple[Value, Value]:
    """The normalised values, and the factor that scaled them."""
    x = x - mean(x, -1) if centred else x
    factor = tf.rsqrt(mean(x * x, -1) + (float(np.finfo(x.dtype.numpy).eps) if eps is None else eps))
    return x * factor, factor


def _row_norm(input: Value, residual: Value, weight: Value, bias: Value, *, eps: float | None, centred: bool) -> Any:
    # The sum is rounded before it is normalised, as it would be between two ops.
    x = input if residual is None else tf.cast(wide(input) + wide(residual), input.dtype)
    output = to(affine(_standardized(wide(x), eps, centred)[0], weight, bias), input.dtype)
    return output if residual is None else (output, x)


def _row_norm_backward(
    grad_output: Value, input: Value, weight: Value, bias: Value, *, eps: float | None, centred: bool
) -> tuple[Value, ...]:
    normal, factor = _standardized(wide(input), eps, centred)
    grad = affine(wide(grad_output), weight, None)
    inner = grad - normal * mean(grad * normal)
    grads = (
        factor * (inner - mean(grad) if centred else inner),
        None if weight is None else total(wide(grad_output) * normal, 0),
        None if bias is None else total(wide(grad_output), 0),
    )
    return tuple(None if own is None else to(own, input.dtype) for own in grads)


def _group_norm(input: Value, weight: Value, bias: Value, *, eps: float) -> Value:
    batch, groups, channels, size = input.shape
    normal, _ = _standardized(tf.reshape(wide(input), (batch, groups, channels * size)), eps, True)
    return to(affine(tf.reshape(normal, input.shape), weight, bias), input.dtype)


def _batch_norm(
    input: Value,
    running_mean: Value,
    running_var: Value,
    weight: Value,
    bias: Value,
    *,
    eps: float,
    training: bool,
    momentum: float | None,
) -> tuple[Value, ...]:
    """With a `momentum`, it also gives the new running statistics."""
    x, updated = wide(input), []
    if training:
        centre = mean(x, (0, 2))
        squares, count = total(tf.square(x - centre), (0, 2)), x.shape[0] * x.shape[2]
        variance = squares / count
        if momentum is not None:
            for running, own in ((running_mean, centre), (running_var, squares / (count - 1))):
                updated.append(to(wide(running) * (1 - momentum) + own * momentum, running.dtype))
    else:
        centre, variance = wide(running_mean), wide(running_var)
    return to(affine(x - centre, affine(tf.rsqrt(variance + eps), weight, None), bias), input.dtype), *updated


def _normalize(input: Value, *, axes: tuple[int, ...], p: float, eps: float) -> Value:
    return to(wide(input) / tf.max(vector_norm(wide(input), axes, p), eps), input.dtype)


class RowNormKernel(ProgramKernel, api.RowNormInterface):
    def launch(self, call: api.RowNormCall) -> Launch:
        rank = len(each(call.normalized_shape, 1))
        operands = [rows(call.input, rank), rows(call.residual, rank), vector(call.weight), vector(call.bias)]
        shapes = [call.input.shape] * (2 if call.residual else 1)
        return Launch(_row_norm, operands, shapes, eps=call.eps, centred=call.centred)


class RowNormBwdKernel(ProgramKernel, api.RowNormBwdInterface):
    def launch(self, call: api.RowNormBwdCall) -> Launch:
        columns = each(call.normalized_shape, 1)
        operands = [*[rows(call.input, len(columns))] * 2, vector(call.weight), vector(call.bias)]
        shapes = [call.input.shape, columns, *[columns] * call.centred]
        return Launch(_row_norm_backward, operands, shapes, eps=call.eps, centred=call.centred)


class GroupNormKernel(ProgramKernel, api.GroupNormInterface):
    def launch(self, call: api.GroupNormCall) -> Launch:
        batch, channels, *rest = call.input.shape
        groups = call.num_groups, channels // call.num_groups
        x = viewed(call.input, Free("batch", batch), *groups, product(rest))
        operands = [x, viewed(call.weight, *groups, 1), viewed(call.bias, *groups, 1)]
        return Launch(_group_norm, operands, [call.input.shape], eps=call.eps)


class BatchNormKernel(ProgramKernel, api.BatchNormInterface):
    def launch(self, call: api.BatchNormCall) -> Launch:
        batch, channels, *rest = shape = call.input.shape
        by_channel = call.running_mean, call.running_var, call.weight, call.bias
        operands = [viewed(call.input, Free("batch", batch), channels, product(rest))]
        operands += [viewed(own, 1, channels, 1) for own in by_channel]
        moves = call.training and call.running_mean is not None and 0 not in shape
        updates, momentum = ((1, 2), call.momentum) if moves else ((), None)
        return Launch(_batch_norm, operands, [shape], updates, eps=call.eps, training=call.training, momentum=momentum)


class NormalizeKernel(ProgramKernel, api.NormalizeInterface):
    def launch(self, call: api.NormalizeCall) -> Launch:
        operand, axes = around(call.input, [call.dim])
        return Launch(_normalize, [operand], [call.input.shape], axes=axes, p=call.p, eps=call.eps)
