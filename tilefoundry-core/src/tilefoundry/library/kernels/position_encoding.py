"""Kernels that tell a model where its tokens are."""

from __future__ import annotations

import numpy as np

from tilefoundry.dsl import tf
from tilefoundry.ir.types import DType
from tilefoundry.library.interfaces import position_encoding as api
from tilefoundry.library.kernels._arithmetic import Value, positions, to, wide
from tilefoundry.library.kernels._views import flat, free_or_one
from tilefoundry.library.kernels.launch import Free, Launch, ProgramKernel, viewed
from tilefoundry.library.shapes import product


def _rope(input: Value, cos: Value, sin: Value, position_ids: Value, *, interleaved: bool) -> Value:
    x, width = wide(input), 2 * cos.shape[1]
    at = positions(x.shape[2]) if position_ids is None else position_ids
    cos, sin = (to(tf.gather(table, at), x.dtype) for table in (cos, sin))
    a, b = (x[..., 0:width:2], x[..., 1:width:2]) if interleaved else tf.split(x[..., :width], 3, 2)
    pair = a * cos - b * sin, a * sin + b * cos
    turned = tf.reshape(tf.stack(*pair, axis=4), (*x.shape[:3], width)) if interleaved else tf.concat(*pair, axis=3)
    return to(turned if width == x.shape[3] else tf.concat(turned, x[..., width:], axis=3), input.dtype)


def _alibi(input: Value, slopes: Value) -> Value:
    x, (queries, keys) = wide(input), input.shape[2:]
    distances = abs(positions(queries)[:, None] + (keys - queries) - positions(keys))
    return to(x - to(slopes, x.dtype) * to(distances, x.dtype), input.dtype)


def _sinusoidal(positions: Value, *, width: int, base: float, dtype: DType) -> Value:
    angles = to(positions, DType.f32)[:, None] * (base ** (-np.arange(0, width, 2) / width)).astype(np.float32)
    return to(tf.concat(tf.sin(angles), tf.cos(angles), axis=1), dtype)


class RopeKernel(ProgramKernel, api.RopeInterface):
    def launch(self, call: api.RopeCall) -> Launch:
        (count, heads, length, depth), ids = call.input.shape, call.position_ids
        batch, tokens = Free("batch", count), Free("tokens", length)
        table = viewed(call.cos, Free("positions", call.cos.shape[0]), call.cos.shape[1])
        at = ids and viewed(ids, free_or_one("batch", product(ids.shape[:-1])), 1, tokens)
        operands = [viewed(call.input, batch, heads, tokens, depth), table, table, at]
        return Launch(_rope, operands, [call.input.shape], interleaved=call.interleaved)


class AlibiKernel(ProgramKernel, api.AlibiInterface):
    def launch(self, call: api.AlibiCall) -> Launch:
        *batch, heads, queries, keys = call.input.shape
        scores = viewed(call.input, Free("batch", product(batch)), heads, Free("queries", queries), Free("keys", keys))
        return Launch(_alibi, [scores, viewed(call.slopes, heads, 1, 1)], [call.input.shape])


class SinusoidalKernel(ProgramKernel, api.SinusoidalInterface):
    def launch(self, call: api.SinusoidalCall) -> Launch:
        width = call.embedding_dim
        shape = (*call.positions.shape, width)
        return Launch(_sinusoidal, [flat(call.positions)], [shape], width=width, base=call.base, dtype=call.out_dtype)
