"""Convolutions over one, two or three axes, transposed ones and gradients, all from `conv2d` and products."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from tilefoundry.ir.hir.shape.by_axis import flipped, padded, part, spread, swapped
from tilefoundry.ir.hir.traced import ops
from tilefoundry.ir.types.dim import Dim, ceildiv, product


@attrs.frozen
class Filter:
    """How a filter moves over the axes that follow the channels."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int

    def apply(self, x: Any, weight: Any) -> Any:
        if len(self.stride) == 2:
            return ops.conv2d(x, weight, None, self.stride, self.padding, self.dilation, self.groups)
        if len(self.stride) == 1:
            wider = Filter([1, *self.stride], [0, *self.padding], [1, *self.dilation], self.groups)
            return wider.apply(x[:, :, None], weight[:, :, None])[:, :, 0]
        # Each window along the depth joins the batch, and its taps join the channels.
        filters, channels, taps, *plane = weight.shape
        x = padded(x, 2, self.padding[0], self.padding[0])
        slices = ops.transpose(ops.unfold(x, 2, taps, self.stride[0], self.dilation[0]), (0, 2, 1, 5, 3, 4))
        images = ops.reshape(slices, (product(slices.shape[:2]), x.shape[1] * taps, *x.shape[3:]))
        flat = Filter(self.stride[1:], self.padding[1:], self.dilation[1:], self.groups)
        result = flat.apply(images, ops.reshape(weight, (filters, channels * taps, *plane)))
        return swapped(ops.reshape(result, (*slices.shape[:2], *result.shape[1:])), 1, 2)

    def apply_transposed(self, x: Any, weight: Any, sizes: Sequence[Dim]) -> Any:
        """The gradient of `apply`'s input, which has these sizes.

        Each position within a stride sees its own taps of the filter, and so has channels of its own in one plain
        convolution. They follow each other, so that an image whose channels are last is interleaved in whole pixels.
        """
        count, (inputs, outputs) = len(sizes), weight.shape[:2]
        for axis, step, gap, cut in zip(range(-count, 0), self.stride, self.dilation, self.padding, strict=True):
            weight = part(spread(weight, axis, gap), axis, 0, gap * (weight.shape[axis] - 1) + 1)
            weight = padded(weight, axis, 0, -weight.shape[axis] % step)
            before = weight.shape[axis] // step - 1 - cut // step
            x = padded(x, axis, before, ceildiv(cut + sizes[axis], step) - x.shape[axis])
        taps = [size // step for size, step in zip(weight.shape[2:], self.stride, strict=True)]
        weight = ops.reshape(weight, (self.groups, inputs // self.groups, outputs, *_paired(taps, self.stride)))
        weight = ops.transpose(weight, (0, *range(4, 4 + 2 * count, 2), 2, 1, *range(3, 3 + 2 * count, 2)))
        weight = flipped(ops.reshape(weight, (-1, inputs // self.groups, *taps)), range(2, 2 + count))
        phases = Filter([1] * count, [0] * count, [1] * count, self.groups).apply(x, weight)
        batch, lengths = x.shape[0], phases.shape[2:]
        phases = ops.reshape(phases, (batch, self.groups, *self.stride, outputs, *lengths))
        pixels = _paired(range(3 + count, 3 + 2 * count), range(2, 2 + count))
        result = ops.transpose(phases, (0, 1, 2 + count, *pixels))
        result = ops.reshape(result, (batch, self.groups * outputs, *map(operator.mul, lengths, self.stride)))
        for axis, size, step, cut in zip(range(-count, 0), sizes, self.stride, self.padding, strict=True):
            result = part(result, axis, cut % step, size)
        return result

    def weight_gradient(self, x: Any, grad: Any, shape: Sequence[Dim]) -> Any:
        count, groups = len(self.stride), self.groups
        for axis in range(count):
            x = padded(x, 2 + axis, self.padding[axis], self.padding[axis])
            x = ops.unfold(x, 2 + axis, shape[2 + axis], self.stride[axis], self.dilation[axis])
            x = part(x, 2 + axis, 0, grad.shape[2 + axis])
        x = ops.reshape(x, (x.shape[0], groups, shape[1], *x.shape[2:]))
        x = ops.transpose(x, (1, 0, *range(3, 3 + count), 2, *range(3 + count, 3 + 2 * count)))
        points = grad.shape[0] * product(grad.shape[2:])
        rows = ops.reshape(swapped(grad, 0, 1), (groups, shape[0] // groups, points))
        return ops.reshape(rows @ ops.reshape(x, (groups, points, product(shape[1:]))), shape)


def _paired(first: Iterable[Any], second: Iterable[Any]) -> list[Any]:
    return [each for pair in zip(first, second, strict=True) for each in pair]
