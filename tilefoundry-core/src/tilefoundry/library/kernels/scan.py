"""Kernels that accumulate along an axis."""

from __future__ import annotations

import math

from tilefoundry.dsl import tf
from tilefoundry.ir.hir.traced import ops
from tilefoundry.library.interfaces import scan as api
from tilefoundry.library.kernels._arithmetic import Value, to, wide
from tilefoundry.library.kernels._views import around
from tilefoundry.library.kernels.launch import Launch, ProgramKernel
from tilefoundry.library.shapes import extent
from tilefoundry.library.tensors import accumulated
from tilefoundry.target import Target

_IN_ONE_PASS = ("cumsum", "cumprod")


def _one_pass_scan(input: Value, *, axis: int, function: str) -> Value:
    scan = ops.cumsum if function == "cumsum" else ops._cumprod
    return scan(to(input, accumulated(input.dtype)), axis)


def _log_add_exp(a: Value, b: Value) -> Value:
    peak = tf.max(a, b)
    return tf.where(abs(peak) == math.inf, peak, peak + tf.log1p(tf.exp(-abs(a - b))))


def _doubling_scan(input: Value, *, axis: int, rounds: int) -> Value:
    x, rank = wide(input), len(input.shape)
    for number in range(rounds):
        shifted = tf.pad(x, [2**number * (other == axis) for other in range(rank)], [0] * rank, -math.inf)
        x = _log_add_exp(tf.slice(shifted, [0] * rank, x.shape), x)
    return to(x, input.dtype)


class OnePassScanKernel(ProgramKernel, api.ScanInterface):
    @classmethod
    def refusal(cls, call: api.ScanCall, target: Target) -> str | None:
        return None if call.function in _IN_ONE_PASS else f"it only adds or multiplies, and this is a {call.function}"

    def launch(self, call: api.ScanCall) -> Launch:
        operand, (axis,) = around(call.input, [call.dim])
        return Launch(_one_pass_scan, [operand], [call.input.shape], axis=axis, function=call.function)


class DoublingScanKernel(ProgramKernel, api.ScanInterface):
    """Each round combines an element with the one that lies twice as far before it as in the last round."""

    @classmethod
    def refusal(cls, call: api.ScanCall, target: Target) -> str | None:
        return f"a {call.function} needs only one pass" if call.function in _IN_ONE_PASS else None

    def launch(self, call: api.ScanCall) -> Launch:
        operand, (axis,) = around(call.input, [call.dim])
        rounds = max(extent(call.input.shape, call.dim) - 1, 0).bit_length()
        return Launch(_doubling_scan, [operand], [call.input.shape], axis=axis, rounds=rounds)
