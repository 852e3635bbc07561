"""Attention kernels. Programs see every tensor as [batch, heads, length, features]."""

from __future__ import annotations

import math
from typing import Any

from tilefoundry.dsl import tf
from tilefoundry.ir.types import DType
from tilefoundry.library.interfaces import attention as api
from tilefoundry.library.kernels._arithmetic import Value, dot, positions, to, total, turned, wide
from tilefoundry.library.kernels._views import free_or_one, whole
from tilefoundry.library.kernels.launch import Free, Launch, Operand, ProgramKernel, viewed
from tilefoundry.library.shapes import product
from tilefoundry.library.tensors import Shape, Spec
from tilefoundry.target import Target


def _mask(attn_mask: Value, q: Value, k: Value, batch: Shape | None, causal: bool, window: int | None) -> Value:
    """The caller's mask, joined with what the positions hide. With `batch`, it has those axes in place of one."""
    if batch:
        rest = attn_mask.shape[-3:]
        attn_mask = tf.reshape(tf.broadcast_to(attn_mask, (*batch, *rest)), (product(batch), *rest))
    if not causal and window is None:
        return attn_mask
    behind = positions(q.shape[2])[:, None] - positions(k.shape[2])
    seen = behind >= 0 if window is None else (behind < window) & (behind > (-1 if causal else -window))
    if attn_mask is None:
        return seen
    return seen & attn_mask if attn_mask.dtype is DType.bool else tf.where(seen, attn_mask, -math.inf)


def _attention(
    query: Value, key: Value, value: Value, attn_mask: Value, *, scale: float | None, skips: bool, **hiding: Any
) -> Value:
    return tf.attention(query, key, value, _mask(attn_mask, query, key, **hiding), causal=skips, scale=scale)


def _attention_backward(
    grad_output: Value, query: Value, key: Value, value: Value, attn_mask: Value, *, scale: float | None, **hiding: Any
) -> tuple[Value, ...]:
    (batch, heads, queries, depth), (_, groups, keys, _) = query.shape, key.shape
    scale = max(depth, 1) ** -0.5 if scale is None else scale

    def by_group(x: Value) -> Value:
        """With the heads that share a key as one run of queries, so that the products sum over them."""
        return tf.reshape(x, (batch, groups, heads // max(groups, 1) * queries, x.shape[3]))

    q, grad = by_group(query), by_group(grad_output)
    scores = tf.reshape(dot(q, turned(key)) * scale, (batch, heads, queries, keys))
    if (mask := _mask(attn_mask, query, key, **hiding)) is not None:
        scores = tf.where(mask, scores, -math.inf) if mask.dtype is DType.bool else scores + to(mask, scores.dtype)
    peak = tf.reduce(scores, -1, kind="max")
    weights = tf.exp(scores - tf.where(peak == -math.inf, 0, peak))
    mass = total(weights)
    weights = by_group(weights / tf.where(mass == 0, 1, mass))
    grad_weights = dot(grad, turned(value))
    grad_scores = weights * (grad_weights - total(grad_weights * weights)) * scale
    grads = (
        tf.reshape(grad_scores @ wide(key), query.shape),
        turned(grad_scores) @ wide(q),
        turned(weights) @ wide(grad),
    )
    return tuple(to(own, query.dtype) for own in grads)


def _decode(query: Value, key_cache: Value, value_cache: Value, cache_seqlens: Value, *, scale: float | None) -> Value:
    if cache_seqlens is None:
        return tf.attention(query, key_cache, value_cache, causal=True, scale=scale)
    lengths, keys = to(cache_seqlens, DType.i32)[:, None, None, None], positions(key_cache.shape[2])
    seen = keys <= lengths - query.shape[2] + positions(query.shape[2])[:, None]
    # A weight of 0 would not hide a NaN in memory that was never written.
    return tf.attention(query, key_cache, tf.where(keys[:, None] < lengths, value_cache, 0), seen, scale=scale)


def _paged_decode(
    query: Value, key_cache: Value, value_cache: Value, block_table: Value, cache_seqlens: Value, *, scale: float | None
) -> Value:
    (batch, pages), (_, groups, size, _) = block_table.shape, key_cache.shape
    used = positions(pages) * size < to(cache_seqlens, DType.i32)[:, None]

    def joined(cache: Value) -> Value:
        own = tf.transpose(tf.gather(cache, tf.where(used, block_table, 0)), (0, 2, 1, 3, 4))
        return tf.reshape(own, (batch, groups, pages * size, cache.shape[3]))

    return _decode(query, joined(key_cache), joined(value_cache), cache_seqlens, scale=scale)


def _cache_update(
    key_cache: Value, value_cache: Value, key: Value, value: Value, position: Value
) -> tuple[Value, Value]:
    return tf.insert_slice(key_cache, key, 0, 0, position, 0), tf.insert_slice(value_cache, value, 0, 0, position, 0)


def _heads(spec: Spec, length: str, is_batch_free: bool = True) -> Operand | None:
    *batch, heads, count, depth = spec.shape
    merged = Free("batch", product(batch)) if is_batch_free else product(batch)
    return viewed(spec, merged, heads, Free(length, count), depth)


def _masked(call: Any, keys: str = "keys") -> tuple[list[Operand | None], Shape | None]:
    """The query, key, value and mask; and the batch axes, if the mask stretches along only some of them."""
    batch, mask, mixed = call.query.shape[:-3], None, None
    if call.attn_mask:
        *own, heads, rows, columns = (1,) * (len(call.query.shape) - len(call.attn_mask.shape)) + call.attn_mask.shape
        mixed = batch if product(own) != 1 and tuple(own) != batch else None
        leading = own if mixed else [free_or_one("batch", product(own))]
        mask = viewed(call.attn_mask, *leading, heads, free_or_one("queries", rows), free_or_one(keys, columns))
    lengths = (call.query, "queries"), (call.key, keys), (call.value, keys)
    return [*(_heads(spec, length, not mixed) for spec, length in lengths), mask], mixed


def _attended(query: Spec, value: Spec) -> list[Shape]:
    return [(*query.shape[:-1], value.shape[-1])]


class MaskedAttentionKernel(ProgramKernel, api.AttentionInterface):
    """Whatever is hidden is hidden by a mask."""

    skips = False

    def launch(self, call: api.AttentionCall) -> Launch:
        operands, batch = _masked(call, "queries" if self.skips else "keys")
        hiding = {"batch": batch, "causal": call.is_causal and not self.skips, "window": call.window_size}
        shapes = _attended(call.query, call.value)
        return Launch(_attention, operands, shapes, scale=call.scale, skips=self.skips, **hiding)


class CausalAttentionKernel(MaskedAttentionKernel):
    """Skips the blocks of keys that lie in the future."""

    skips = True

    @classmethod
    def refusal(cls, call: api.AttentionCall, target: Target) -> str | None:
        if not call.is_causal:
            return "the call is not causal"
        return None if call.query.shape[-2] == call.key.shape[-2] else "query and key differ in length"


class AttentionBwdKernel(ProgramKernel, api.AttentionBwdInterface):
    def launch(self, call: api.AttentionBwdCall) -> Launch:
        operands, batch = _masked(call)
        operands.insert(0, _heads(call.grad_output, "queries", not batch))
        shapes = [call.query.shape, call.key.shape, call.value.shape]
        hiding = {"batch": batch, "causal": call.is_causal, "window": None}
        return Launch(_attention_backward, operands, shapes, scale=call.scale, **hiding)


class DecodeKernel(ProgramKernel, api.DecodeInterface):
    def launch(self, call: api.DecodeCall) -> Launch:
        batch, *rest = call.query.shape
        operands = [viewed(call.query, Free("batch", batch), *rest), _heads(call.key_cache, "keys")]
        operands += [_heads(call.value_cache, "keys"), viewed(call.cache_seqlens, Free("batch", batch))]
        return Launch(_decode, operands, _attended(call.query, call.value_cache), scale=call.scale)


class PagedDecodeKernel(ProgramKernel, api.PagedDecodeInterface):
    def launch(self, call: api.PagedDecodeCall) -> Launch:
        batch, pages = map(Free, ("batch", "pages"), call.block_table.shape)
        operands = [viewed(call.query, batch, *call.query.shape[1:]), whole(call.key_cache), whole(call.value_cache)]
        operands += [viewed(call.block_table, batch, pages), viewed(call.cache_seqlens, batch)]
        return Launch(_paged_decode, operands, _attended(call.query, call.value_cache), scale=call.scale)


class CacheUpdateKernel(ProgramKernel, api.CacheUpdateInterface):
    def launch(self, call: api.CacheUpdateCall) -> Launch:
        operands = [_heads(call.key_cache, "keys"), _heads(call.value_cache, "keys")]
        operands += [_heads(call.key, "tokens"), _heads(call.value, "tokens"), whole(call.position)]
        return Launch(_cache_update, operands, [], (0, 1))
