"""Random convolutional networks with loaded weights, whose images the compiler reorders."""

from __future__ import annotations

import random
from typing import Any

from tilefoundry.dsl import tf
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.testing._cases import Case
from tilefoundry.testing._programs import Body, Spec, program

BATCH, WIDTH = DimVar("batch", 1, 5), DimVar("width", 6, 30)
_LAYERS = ("conv", "conv", "conv", "depthwise", "grouped", "residual", "pool", "concat", "excite", "norm", "enlarge")


def random_network(seed: int) -> Case:
    dice = random.Random(seed)
    weights: list[Spec] = []
    shape = (dice.choice((1, 2, BATCH)), dice.choice((1, 3, 20)), dice.choice((1, 7)), dice.choice((9, WIDTH)))

    def asked(*shape: int) -> Any:
        weights.append(shape)
        return tf.zeros(shape, "f32")

    program(lambda x: _network(x, asked, random.Random(seed)), shape)

    def body(x: Any, *given: Any) -> Any:
        remaining = iter(given)
        return _network(x, lambda *shape: next(remaining), random.Random(seed))

    sizes = [{BATCH: 1, WIDTH: 6}, {BATCH: 3, WIDTH: 17}][: 1 + any(isinstance(each, DimVar) for each in shape)]
    return Case(body, (shape, *weights), tuple(sizes), range(1, len(weights) + 1), 1e-4)


def _network(x: Any, weight: Body, dice: random.Random) -> tuple[Any, ...]:
    def conv(x: Any, filters: int, groups: int = 1, stride: int | None = None) -> Any:
        taps, channels = dice.choice((1, 3)), x.shape[1] // groups
        stride, gap = stride or dice.choice((1, 1, 2)), dice.choice((1, 1, 2))
        y = tf.conv2d(x, weight(filters, channels, taps, taps), weight(filters), stride, gap * (taps // 2), gap, groups)
        return tf.tanh(y * (0.5 / taps / channels**0.5))

    kept: list[Any] = []
    for layer in ("conv", *dice.choices(_LAYERS, k=3), "conv", dice.choice(_LAYERS)):
        channels = x.shape[1]
        match layer:
            case "conv":
                x = conv(x, dice.choice((2, 6, 18)))
            case "depthwise" | "grouped":
                x = conv(x, channels, channels if layer == "depthwise" else 2)
            case "residual":
                x = x + conv(x, channels, stride=1)
            case "pool":
                padded = tf.pad(x, (0, 0, 1, 1), (0, 0, 1, 1), -9)
                x = tf.reduce(tf.unfold(tf.unfold(padded, 2, 3, 2), 3, 3, 2), (4, 5), False, "max")
            case "concat":
                x = tf.concat(x, conv(x, 4, stride=1), axis=1)
            case "excite":
                x = x * conv(tf.reduce(x, (2, 3)), channels, stride=1)
            case "norm":
                x = tf.softmax(x, dice.choice((1, 3)))
            case "enlarge":
                x = tf.repeat_interleave(x, 2, 3)
        kept += [x] * (dice.random() < 0.15)
    return *kept, x
