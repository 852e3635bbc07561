from __future__ import annotations

import functools
import operator
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import narrow, require_shape, same_dtype, to_int, to_ints, widen
from tilefoundry.ir.hir.shape.by_axis import part
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.structured import Combiner, StructuredForm, Value, axes_over, guard, indices_of, literal
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_at_most, require_equal
from tilefoundry.ir.types.conversion import exact
from tilefoundry.ir.types.dim import Dim, highest, product
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError

# A filter over one channel has nothing for a matrix product to reuse. So many taps fit in the body of one map, and
# a larger filter is a sum over its rows.
_MOST_TAPS = 31


def _to_pair(value: Any) -> tuple[int, ...]:
    pair = to_ints(value)
    if len(pair) not in (1, 2):
        raise ProgramError(f"expected an integer or a pair of them, and got {value!r}")
    return pair[0], pair[-1]


@register_op("conv2d")
@attrs.frozen
class Conv2D(Op):
    """Cross-correlation of [batch, channels, height, width] with [filters, channels / groups, height, width].

    As in torch, `stride`, `padding` and `dilation` are each an integer or a pair.
    """

    slides = True
    stride: tuple[int, ...] = attrs.field(default=1, converter=_to_pair)
    padding: tuple[int, ...] = attrs.field(default=0, converter=_to_pair)
    dilation: tuple[int, ...] = attrs.field(default=1, converter=_to_pair)
    groups: int = attrs.field(default=1, converter=to_int)

    def infer(self, input: TensorType, weight: TensorType, bias: TensorType | None = None) -> TensorType:
        if input.rank != 4 or weight.rank != 4:
            raise ProgramError(f"input and weight must have 4 axes (NCHW), and are {input.shape} and {weight.shape}")
        if min(*self.stride, *self.dilation, self.groups) < 1 or min(self.padding) < 0:
            raise ProgramError("stride, dilation and groups must be positive, and padding cannot be negative")
        if same_dtype(input, weight, bias or input) is DType.bool:
            raise ProgramError("it needs numbers, and got bool", fix='convert with tf.cast(x, "i32")')
        filters, channels = weight.shape[:2]
        message = f"the input has {input.shape[1]} channels, and the weight {self.groups} x {channels}"
        require_equal(input.shape[1], channels * self.groups, message)
        require_equal(filters % self.groups, 0, f"{filters} filters do not split into {self.groups} groups")
        if bias is not None:
            require_shape(bias, (filters,), "bias")
        sizes = []
        for axis, (size, taps) in enumerate(zip(input.shape[2:], weight.shape[2:], strict=True)):
            reach, padded = self.dilation[axis] * (taps - 1) + 1, size + 2 * self.padding[axis]
            require_at_most(1, taps, "the filter is empty")
            require_at_most(reach, padded, "the filter is larger than the padded input")
            sizes.append((padded - reach) // self.stride[axis] + 1)
        return TensorType((input.shape[0], filters, *sizes), input.dtype)

    def reference(self, input: Array, weight: Array, bias: Array | None = None) -> Any:
        padded = np.pad(exact(input), [(0, 0), (0, 0), *((each, each) for each in self.padding)])
        reach = [step * (taps - 1) + 1 for step, taps in zip(self.dilation, weight.shape[2:], strict=True)]
        windows: Any = np.lib.stride_tricks.sliding_window_view(padded, reach, axis=(2, 3))
        windows = windows[(..., *(slice(None, None, step) for step in self.stride + self.dilation))]
        pairs = zip(np.split(exact(weight), self.groups), np.split(windows, self.groups, 1), strict=True)
        result = np.concatenate([np.tensordot(w, x, ((1, 2, 3), (1, 4, 5))) for w, x in pairs]).swapaxes(0, 1)
        return result if bias is None else result + exact(bias)[:, None, None]

    def multiply_adds(self, input: TensorType, weight: TensorType, *bias: TensorType, result: TensorType) -> Dim:
        return result.size * product(weight.shape[1:])

    def expand(self, input: Traced, weight: Traced, bias: Traced | None = None) -> Any:
        if bias is not None:
            return ops.conv2d(input, weight, None, *attrs.astuple(self, recurse=False)) + bias[:, None, None]
        filters, channels, high, wide = weight.shape
        is_depthwise = (filters, channels) == (self.groups, 1) and isinstance(high * wide, int)
        if not is_depthwise or highest(wide) > _MOST_TAPS:
            return None
        shape = self.infer(input.type, weight.type).shape
        padded = ops.pad(widen(input), (0, 0, *self.padding), (0, 0, *self.padding))
        rows, weights = ops.unfold(padded, 2, high, self.stride[0], self.dilation[0]), widen(weight[:, 0, None, None])

        def term(down: int | slice, across: int) -> Any:
            start, step = across * self.dilation[1], self.stride[1]
            pixels = part(rows, 3, start, shape[3], step)
            return pixels[..., down] * weights[..., down, across]

        if highest(high * wide) <= _MOST_TAPS:
            terms = (term(*tap) for tap in np.ndindex(highest(high), highest(wide)))
            return narrow(functools.reduce(operator.add, terms), input.dtype)
        sums = functools.reduce(operator.add, (term(slice(None), across) for across in range(highest(wide))))
        return narrow(ops.reduce(sums, -1, False, "sum"), input.dtype)

    def structure(self, input: Value, weight: Value, result: TensorType) -> StructuredForm:
        axes, reducing = axes_over(result.shape), axes_over(weight.shape[1:], "r")
        (image, output, *pixel), (channel, *tap) = indices_of(axes), indices_of(reducing)
        group = output // (weight.shape[0] // self.groups) if self.groups > 1 else 0
        at = [pixel[axis] * self.stride[axis] + tap[axis] * self.dilation[axis] - self.padding[axis] for axis in (0, 1)]
        element, zero = input[image, group * weight.shape[1] + channel, *at], literal(0, input.dtype)
        for axis in (1, 0):
            if self.padding[axis]:
                element = guard(at[axis], guard(input.shape[2 + axis] - 1 - at[axis], element, zero), zero)
        return StructuredForm(axes, weight[output, channel, *tap] * element, reducing, Combiner.SUM)
