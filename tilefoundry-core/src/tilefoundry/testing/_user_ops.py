"""Ops as a user's own module would register them, one for each way of saying what an op does."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry.dsl import Op, register_alias, register_op, tf
from tilefoundry.ir.structured import Combiner, StructuredForm, apply, axes_over, guard, literal
from tilefoundry.ir.types import TensorType
from tilefoundry.utils.arrays import Array


class Distances(Op):
    """A reduction."""

    def infer(self, a: TensorType, b: TensorType) -> Any:
        return TensorType((a.shape[0], b.shape[0]), a.dtype)

    def reference(self, a: Array, b: Array) -> Any:
        return np.abs(a[:, None] - b).sum(-1)

    def structure(self, a: Any, b: Any, result: Any) -> Any:
        (i, j), (k,) = axes_over(result.shape), axes_over(a.shape[1:], "r")
        return StructuredForm((i, j), apply("abs", a[i, k] - b[j, k]), (k,), Combiner.SUM)


class Delay(Op):
    """An attribute, and a guard that keeps an index in range."""

    steps: int = 1

    def infer(self, x: TensorType) -> Any:
        return x

    def reference(self, x: Array) -> Any:
        return np.concatenate([np.zeros(self.steps, x.dtype), x])[: len(x)]

    def structure(self, x: Any, result: Any) -> Any:
        (i,) = axes_over(result.shape)
        return StructuredForm((i,), guard(i - self.steps, x[i - self.steps], literal(0, x.dtype)))


class Lookup(Op):
    """An index that is read from a tensor."""

    def infer(self, table: TensorType, ids: TensorType) -> Any:
        return TensorType(ids.shape, table.dtype)

    def reference(self, table: Array, ids: Array) -> Any:
        return table[np.abs(ids)]

    def expand(self, table: Any, ids: Any) -> Any:
        return tf._take(table, tf.abs(ids))


class Take(Lookup):
    def reference(self, table: Array, ids: Array) -> Any:
        return table[ids]

    def expand(self, table: Any, ids: Any) -> Any:
        return None

    def structure(self, table: Any, ids: Any, result: Any) -> Any:
        (i,) = axes_over(result.shape)
        return StructuredForm((i,), table[ids.index([i])])


class Moments(Op):
    """An expansion with two results."""

    def infer(self, x: TensorType) -> Any:
        return (TensorType(x.shape[:-1], x.dtype),) * 2

    def reference(self, x: Array) -> Any:
        return x.mean(-1), x.var(-1)

    def expand(self, x: Any) -> Any:
        mean = tf.reduce(x, -1)
        return mean[..., 0], tf.reduce(tf.square(x - mean), -1, False)


def leaky_relu(x: Any, slope: float = 0.01) -> Any:
    return tf.where(x > 0, x, x * slope)


def register() -> None:
    for op in (Distances, Delay, Lookup, Moments):
        register_op(op)
    register_op("_take")(Take)
    register_alias(leaky_relu)


USES: dict[str, tuple[Any, ...]] = {
    "reduction": (lambda a, b: tf.exp(-tf.distances(a, b)), (5, 19), (33, 19)),
    "guard": (lambda x: tf.delay(x) + tf.delay(x * 2, steps=40) + tf.delay(x[:1], 3), (37,)),
    "lookup": (lambda table, ids: tf.lookup(table, ids), (10,), ((50,), "i32")),
    "expansion": (lambda x: tf.moments(x), (3, 50)),
    "alias": (lambda x: tf.leaky_relu(x, slope=0.2), (50,)),
}
