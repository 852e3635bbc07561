"""Whole layers, which `torch.nn` calls as one op when it needs no gradient."""

from __future__ import annotations

import math
from typing import Any

from tilefoundry.frontends.torch.converters.registry import as_dtype, converts
from tilefoundry.ir.hir.shape.by_axis import swapped
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType

_PADDING_MASK = 1  # it is [batch, keys]; the other kinds broadcast as they are


def _linear(x: Any, weight: Any, bias: Any) -> Any:
    return x @ swapped(weight, 0, 1) + bias


@converts("_native_multi_head_attention")
def _multi_head_attention(
    outs: Any,
    q: Traced,
    k: Traced,
    v: Traced,
    width: int,
    heads: int,
    weight: Traced,
    bias: Traced,
    out_weight: Traced,
    out_bias: Traced,
    mask: Any = None,
    needs_weights: bool = True,
    is_averaged: bool = True,
    mask_kind: int | None = None,
) -> Any:
    projected = map(_linear, (q, k, v), ops.split(weight, 0, 3), ops.split(bias, 0, 3))
    q, k, v = (swapped(ops.reshape(each, (*each.shape[:2], heads, width // heads)), 1, 2) for each in projected)
    scores, visible = q @ swapped(k, 2, 3) * (width // heads) ** -0.5, None
    if mask is not None:
        hidden = mask[:, None, None] if mask_kind == _PADDING_MASK and len(mask.shape) == 2 else mask
        visible = ~as_dtype(hidden, DType.bool)
        scores = ops.where(visible, scores, -math.inf)
    attended, weights = swapped(ops.attention(q, k, v, visible), 1, 2), ops.softmax(scores, 3)
    result = _linear(ops.reshape(attended, (*attended.shape[:2], width)), out_weight, out_bias)
    return result, ops.reduce(weights, 1, False) if is_averaged else weights


@converts("_transformer_encoder_layer_fwd")
def _encoder_layer(
    out: TensorType,
    x: Traced,
    width: int,
    heads: int,
    weight: Traced,
    bias: Traced,
    out_weight: Traced,
    out_bias: Traced,
    is_gelu: bool,
    is_norm_first: bool,
    eps: float,
    first_gain: Traced,
    first_shift: Traced,
    second_gain: Traced,
    second_shift: Traced,
    up_weight: Traced,
    up_bias: Traced,
    down_weight: Traced,
    down_bias: Traced,
    mask: Any = None,
    mask_kind: int | None = None,
) -> Any:
    def attend(x: Any) -> Any:
        projections = weight, bias, out_weight, out_bias
        return _multi_head_attention(None, x, x, x, width, heads, *projections, mask, mask_kind=mask_kind)[0]

    def feed_forward(x: Any) -> Any:
        inner = _linear(x, up_weight, up_bias)
        return _linear(ops.gelu(inner, "none") if is_gelu else ops.relu(inner), down_weight, down_bias)

    for block, gain, shift in ((attend, first_gain, first_shift), (feed_forward, second_gain, second_shift)):
        if is_norm_first:
            x = x + block(ops.layer_norm(x, gain, shift, -1, eps))
        else:
            x = ops.layer_norm(x + block(x), gain, shift, -1, eps)
    return x
