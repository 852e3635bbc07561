"""The `ref_api` of each op that is not one call of torch's. It imports torch, and no op imports it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from tilefoundry.evaluator import to_torch_dtype
from tilefoundry.ir.types.dtype import DType
from tilefoundry.library.shapes import each
from tilefoundry.library.tensors import Tensor


def _gradients(function: Callable[..., Tensor], grad_output: Tensor, *inputs: Tensor | None) -> tuple[Any, ...]:
    with torch.enable_grad():
        leaves = [None if tensor is None else tensor.detach().requires_grad_() for tensor in inputs]
        function(*leaves).backward(grad_output)
    return tuple(None if leaf is None else leaf.grad for leaf in leaves)


def silu_and_mul(input: Tensor) -> Tensor:
    gate, up = input.tensor_split(2, -1)
    return functional.silu(gate) * up


def gelu_and_mul(input: Tensor, approximate: str) -> Tensor:
    gate, up = input.tensor_split(2, -1)
    return functional.gelu(gate, approximate=approximate) * up


def softmax_backward(grad_output: Tensor, output: Tensor, dim: int) -> Tensor:
    return torch.ops.aten._softmax_backward_data(grad_output, output, dim, output.dtype)


def log_softmax_backward(grad_output: Tensor, output: Tensor, dim: int) -> Tensor:
    return torch.ops.aten._log_softmax_backward_data(grad_output, output, dim, output.dtype)


def vector_norm(input: Tensor, **params: Any) -> Tensor:
    return torch.linalg.vector_norm(input, **params)


def rms_norm(input: Tensor, weight: Tensor = None, *, normalized_shape: Any, eps: float | None = None) -> Tensor:
    return functional.rms_norm(input, each(normalized_shape, 1), weight, eps)


def layer_norm(
    input: Tensor, weight: Tensor = None, bias: Tensor = None, *, normalized_shape: Any, eps: float
) -> Tensor:
    return functional.layer_norm(input, each(normalized_shape, 1), weight, bias, eps)


def fused_add_rms_norm(input: Tensor, residual: Tensor, **rest: Any) -> tuple[Tensor, Tensor]:
    total = input + residual
    return rms_norm(total, **rest), total


def fused_add_layer_norm(input: Tensor, residual: Tensor, **rest: Any) -> tuple[Tensor, Tensor]:
    total = input + residual
    return layer_norm(total, **rest), total


def rms_norm_backward(grad_output: Tensor, input: Tensor, weight: Tensor = None, **params: Any) -> tuple[Any, ...]:
    return _gradients(lambda *leaves: rms_norm(*leaves, **params), grad_output, input, weight)


def layer_norm_backward(
    grad_output: Tensor, input: Tensor, weight: Tensor = None, bias: Tensor = None, **params: Any
) -> tuple[Any, ...]:
    return _gradients(lambda *leaves: layer_norm(*leaves, **params), grad_output, input, weight, bias)


def batch_norm(input: Tensor, running_mean: Tensor = None, running_var: Tensor = None, **rest: Any) -> Tensor:
    return functional.batch_norm(input, running_mean, running_var, **rest)


def grouped_mm(input: Tensor, mat2: Tensor, offs: Tensor) -> Tensor:
    output, ends = input.new_zeros(len(input), mat2.shape[2]), offs.tolist()
    for start, end, matrix in zip([0, *ends], ends, mat2, strict=False):
        output[start:end] = input[start:end] @ matrix
    return output


def scaled_mm(
    input: Tensor, mat2: Tensor, scale_a: Tensor, scale_b: Tensor, out_dtype: DType, bias: Tensor = None
) -> Tensor:
    output = (input.float() * scale_a) @ (mat2.float() * scale_b)
    return (output if bias is None else output + bias).to(to_torch_dtype(out_dtype))


def int8_weight_mm(input: Tensor, weight: Tensor, scales: Tensor, bias: Tensor = None) -> Tensor:
    return functional.linear(input, (weight * scales[:, None]).to(input.dtype), bias)


def attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor = None, is_causal: bool = False, scale: Any = None
) -> Tensor:
    if is_causal and attn_mask is not None:  # torch takes only one of them
        future = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).triu(1)
        hidden = -torch.inf if attn_mask.is_floating_point() else False
        attn_mask, is_causal = attn_mask.masked_fill(future, hidden), False
    return functional.scaled_dot_product_attention(
        query, key, value, attn_mask, is_causal=is_causal, scale=scale, enable_gqa=True
    )


def attention_backward(grad_output: Tensor, query: Tensor, key: Tensor, value: Tensor, **rest: Any) -> tuple[Any, ...]:
    return _gradients(lambda *leaves: attention(*leaves, **rest), grad_output, query, key, value)


def sliding_window_attention(query: Tensor, key: Tensor, value: Tensor, window_size: int, **params: Any) -> Tensor:
    near = (torch.arange(query.shape[-2])[:, None] - torch.arange(key.shape[-2])).abs() < window_size
    return attention(query, key, value, near, **params)


def decode_attention(
    query: Tensor, key_cache: Tensor, value_cache: Tensor, cache_seqlens: Tensor = None, scale: Any = None
) -> Tensor:
    lengths = [key_cache.shape[2]] * len(query) if cache_seqlens is None else cache_seqlens.tolist()
    outputs = []
    for q, k, v, length in zip(query[:, None], key_cache[:, None], value_cache[:, None], lengths, strict=True):
        seen = torch.ones(q.shape[2], length, dtype=torch.bool).tril(length - q.shape[2])
        outputs.append(attention(q, k[:, :, :length], v[:, :, :length], seen, scale=scale))
    return torch.cat(outputs)


def paged_decode_attention(
    query: Tensor, key_cache: Tensor, value_cache: Tensor, block_table: Tensor, **rest: Any
) -> Tensor:
    keys, values = (cache[block_table].transpose(1, 2).flatten(2, 3) for cache in (key_cache, value_cache))
    return decode_attention(query, keys, values, **rest)


def kv_cache_update(key_cache: Tensor, value_cache: Tensor, key: Tensor, value: Tensor, position: Tensor) -> None:
    for cache, new in ((key_cache, key), (value_cache, value)):
        cache.narrow(2, int(position), new.shape[2]).copy_(new)


def rope(input: Tensor, cos: Tensor, sin: Tensor, position_ids: Tensor = None, interleaved: bool = False) -> Tensor:
    at = torch.arange(input.shape[2]) if position_ids is None else position_ids
    cos, sin, pairs = cos[at].unsqueeze(-3), sin[at].unsqueeze(-3), cos.shape[1]
    first = slice(0, 2 * pairs, 2) if interleaved else slice(pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    output = input.clone()
    output[..., first] = input[..., first] * cos - input[..., second] * sin
    output[..., second] = input[..., first] * sin + input[..., second] * cos
    return output


def alibi(input: Tensor, slopes: Tensor) -> Tensor:
    queries, keys = input.shape[-2:]
    distances = (torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)).abs()
    return (input - slopes[:, None, None] * distances).to(input.dtype)


def sinusoidal_embedding(positions: Tensor, embedding_dim: int, base: float, out_dtype: DType) -> Tensor:
    frequencies = base ** (-torch.arange(0, embedding_dim, 2, dtype=torch.float64) / embedding_dim)
    angles = positions[..., None].float() * frequencies.float()
    return torch.cat([angles.sin(), angles.cos()], -1).to(to_torch_dtype(out_dtype))


def causal_conv1d(input: Tensor, weight: Tensor, bias: Tensor = None, activation: str | None = None) -> Tensor:
    output = functional.conv1d(
        functional.pad(input, (weight.shape[1] - 1, 0)), weight[:, None], bias, groups=len(weight)
    )
    return functional.silu(output) if activation else output


def moe_top_k_softmax(logits: Tensor, top_k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    weights, ids = logits.float().softmax(-1).topk(top_k)
    if renormalize:
        weights = weights / weights.sum(-1, keepdim=True)
    return weights, ids.int()


def moe_permute(input: Tensor, topk_ids: Tensor, num_experts: int) -> tuple[Tensor, Tensor, Tensor]:
    order = topk_ids.flatten().argsort(stable=True)
    ends = topk_ids.flatten().bincount(minlength=num_experts).cumsum(0)
    return input[order // topk_ids.shape[1]], ends.int(), order.argsort().view_as(topk_ids).int()


def moe_unpermute(input: Tensor, rows: Tensor, topk_weights: Tensor) -> Tensor:
    return (input[rows] * topk_weights[..., None]).sum(1).to(input.dtype)


def fused_moe(input: Tensor, gate_up: Tensor, down: Tensor, topk_weights: Tensor, topk_ids: Tensor) -> Tensor:
    output = torch.zeros_like(input)
    for expert in topk_ids.unique().tolist():
        tokens, choices = torch.where(topk_ids == expert)
        answers = silu_and_mul(input[tokens] @ gate_up[expert].T) @ down[expert].T
        output.index_add_(0, tokens, (answers * topk_weights[tokens, choices, None]).to(input.dtype))
    return output


def quantize_per_tensor(input: Tensor, scale: float, zero_point: int, out_dtype: DType) -> Tensor:
    steps = (input.float() * (1 / torch.tensor(scale))).round() + zero_point
    return steps.clamp(*out_dtype.limits).to(to_torch_dtype(out_dtype))


def dequantize_per_tensor(input: Tensor, scale: float, zero_point: int, out_dtype: DType) -> Tensor:
    return ((input.float() - zero_point) * scale).to(to_torch_dtype(out_dtype))


def quantize_per_token_group(input: Tensor, group_size: int | None, out_dtype: DType) -> tuple[Tensor, Tensor]:
    groups = input.float().unflatten(-1, (-1, group_size or input.shape[-1]))
    scales = groups.abs().amax(-1) / (127 if out_dtype.is_integer else torch.finfo(to_torch_dtype(out_dtype)).max)
    scales = scales.masked_fill(scales == 0, 1)
    values = (groups / scales[..., None]).flatten(-2)
    return (values.round() if out_dtype.is_integer else values).to(to_torch_dtype(out_dtype)), scales


def dequantize_per_token_group(values: Tensor, scales: Tensor, out_dtype: DType) -> Tensor:
    groups = values.float().unflatten(-1, (scales.shape[-1], -1))
    return (groups * scales[..., None]).flatten(-2).to(to_torch_dtype(out_dtype))
