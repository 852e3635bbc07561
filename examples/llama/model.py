"""A Llama, Mistral, Qwen2 or Qwen3 decoder. One function serves the prompt and each later token."""

import math

import numpy as np

from tilefoundry import DimVar, func, module
from tilefoundry.dsl import ConstTensor, Tensor, tf

GROUP = 32  # weights that share a scale


def llama(config, dtype, stored, int8=False):
    """The model. `stored(name)` is the dtype of a weight in the checkpoint.

    `dtype` is that of the cache and of the products' operands. The residual stream is always f32: it is small, and
    rounding it in every layer would be most of the error.

    Each weight is cast where it is used. A cast that narrows runs once, at load; one that widens stays in the kernel,
    so that f32 arithmetic on a bf16 checkpoint still reads only two bytes for each weight. With `int8`, matrices
    are quantised in the same way: the rounding runs at load, and the product with the scales stays in the kernel.
    """
    hidden, inner, size = config.hidden, config.inner, config.head_size
    heads, kv_heads = config.heads, config.kv_heads
    NEW = DimVar("new", 1, config.positions + 1)
    PAST = DimVar("past", 0, config.positions)
    ROOM = DimVar("room", 1, config.positions + 1)
    Cache = Tensor[(config.layers, 2, kv_heads, ROOM, size), dtype]
    Angles = Tensor[(NEW, size), "f32"]
    frequencies = np.tile(np.float32(config.frequencies), 2)  # for both halves of a head

    def linear(x, weight):
        if int8:
            group = math.gcd(GROUP, weight.shape[1])
            values, scales = tf.quant(weight, group=group, target_dtype="i8")
            scales = tf.repeat_interleave(tf.cast(tf.cast(scales, "f16"), "f32"), group, axis=1)
            return tf.cast(x, "f32") @ tf.transpose(tf.cast(values, "f32") * scales, (1, 0))
        return tf.matmul(tf.cast(x, dtype), tf.transpose(tf.cast(weight, dtype), (1, 0)), out_dtype="f32")

    def normalize(x, weight):
        return tf.rms_norm(x, tf.cast(weight, "f32"), config.eps)

    def make_layer(index):
        def weight(name, *shape):
            return ConstTensor[shape, stored(f"layer{index}.{name}")]

        def finisher(name, count):
            """What the family does to the heads of a projection, as a module with the weight that it needs."""
            Heads = Tensor[(1, NEW, count, size), "f32"]

            @module
            class Finish:
                @func
                def apply(x: Heads):
                    return x

                if config.qkv_bias:

                    @func
                    def apply(x: Heads, bias: weight(f"{name}.bias", count * size)):
                        return x + tf.reshape(tf.cast(bias, "f32"), (count, size))

                elif config.head_norm and name != "value":

                    @func
                    def apply(x: Heads, norm: weight(f"{name}.norm", size)):
                        return normalize(x, norm)

            return Finish

        @module
        class Layer:
            query, key, value = finisher("query", heads), finisher("key", kv_heads), finisher("value", kv_heads)

            @func
            def step(
                x: Tensor[(NEW, hidden), "f32"],
                past: Tensor[(PAST,), "i32"],
                cos: Angles,
                sin: Angles,
                cache: Cache,
                attention_norm: weight("attention_norm", hidden),
                wq: weight("wq", heads * size, hidden),
                wk: weight("wk", kv_heads * size, hidden),
                wv: weight("wv", kv_heads * size, hidden),
                wo: weight("wo", hidden, heads * size),
                mlp_norm: weight("mlp_norm", hidden),
                gate: weight("gate", inner, hidden),
                up: weight("up", inner, hidden),
                down: weight("down", hidden, inner),
            ):
                h = normalize(x, attention_norm)
                q, k, v = [tf.reshape(linear(h, w), (1, NEW, -1, size)) for w in (wq, wk, wv)]
                q, k, v = query(q), key(k), value(v)
                q, k = tf.rope(q, k, cos, sin, tf.arange(NEW))
                q, k, v = [tf.transpose(tf.cast(each, dtype), (0, 2, 1, 3)) for each in (q, k, v)]

                cache = tf.insert_slice(cache, tf.stack(k, v, axis=1), (index, 0, 0, PAST, 0))
                keys, values = [cache[None, index, part, :, : PAST + NEW] for part in (0, 1)]
                attended = tf.attention(q, keys, values, causal=True)
                x += linear(tf.reshape(tf.transpose(attended, (0, 2, 1, 3)), (NEW, heads * size)), wo)

                h = normalize(x, mlp_norm)
                return x + linear(tf.silu(linear(h, gate)) * linear(h, up), down), cache

        return Layer.renamed(f"layer{index}")

    @module
    class Head:
        @func
        def logits(
            x: Tensor[(1, hidden), "f32"],
            norm: ConstTensor[(hidden,), stored("head.norm")],
            table: ConstTensor[(config.vocabulary, hidden), stored("head.table")],
        ):
            return linear(normalize(x, norm), table)[0]

    @module(entry="step")
    class Llama:
        layers = tuple(make_layer(index) for index in range(config.layers))
        head = Head

        @func
        def step(
            past: Tensor[(PAST,), "i32"],
            new: Tensor[(NEW,), "i32"],
            cache: Cache,
            embedding: ConstTensor[(config.vocabulary, hidden), stored("embedding")],
        ):
            """The most likely next token, its logits, and the cache with `new` added.

            `past` holds the tokens that the cache has already. Only its length is used.
            """
            angles = (tf.arange(NEW, "f32") + PAST)[:, None] * frequencies
            cos, sin = tf.cos(angles), tf.sin(angles)
            x = tf.cast(tf.gather(embedding, new, axis=0), "f32")
            for layer in layers:
                x, cache = layer(x, past, cos, sin, cache)
            logits = head(x[-1:])
            return tf.argmax(logits), logits, cache

        def empty_cache(self, room):
            """A cache for so many tokens."""
            shape = (config.layers, 2, kv_heads, room, size)
            return np.zeros(shape, Cache.type.dtype.numpy)

        def generate(self, prompt, count):
            """Yield `count` greedy tokens, each with its logits. The cache is updated in place."""
            tokens = np.zeros(len(prompt) + count, np.int32)
            tokens[: len(prompt)] = prompt
            cache, seen = self.empty_cache(len(tokens) - 1), 0
            for end in range(len(prompt), len(tokens)):
                tokens[end], logits, _ = self.step(tokens[:seen], tokens[seen:end], cache, out=(None, None, cache))
                seen = end
                yield int(tokens[end]), logits

    return Llama
