"""Random graphs of views, maps, reductions, products and updates, with shared values and a DimVar."""

import random

import numpy as np

from tests.support.programs import check
from tilefoundry import DimVar
from tilefoundry.dsl import tf
from tilefoundry.ir.types.dim import highest

N = DimVar("n", 1, 20)
_SIZES = (1, 2, 3, 4, 6, 8, 17, N, N)


def check_random_program(target, seed):
    dice = random.Random(seed)
    specs = [tuple(dice.choices(_SIZES, k=dice.randint(1, 3))) for _ in range(3)] + [(N,), (24, 24), ((5,), "i32")]
    state = dice.getstate()

    def body(*params):
        dice.setstate(state)
        *pool, weight, indices = params
        for _ in range(dice.randint(3, 14)):
            value = _step(dice, dice.choice(pool[-3:] + pool), pool, weight, indices)
            if len(value.shape) <= 4 and highest(value.type.size) <= 40_000:
                pool.append(value)
        return [pool[-1], *dice.choices(pool, k=dice.randint(0, 2))]

    check(
        target, body, *specs, sizes=({N: 1}, {N: dice.randint(2, 19)}), weights=dice.choice([(), (4,)]), tolerance=1e-3
    )


def _shaped(dice, pool, shape):
    """Something from the pool, brought to a shape by whatever means."""
    same = [each for each in pool if each.shape == tuple(shape)]
    if same and dice.random() < 0.8:
        return dice.choice(same)
    flat = tf.reshape(dice.choice(pool), (-1,))
    count = tf.zeros(shape).type.size
    return tf.reshape(tf.gather(flat, tf.arange(count) % flat.shape[0]), shape)


def _step(dice, x, pool, weight, indices):
    if not x.shape:
        return x[None] + dice.choice(pool)
    rank, axis = len(x.shape), dice.randrange(len(x.shape))
    size, before = x.shape[axis], (slice(None),) * axis

    some_axes = dice.sample(range(rank), dice.randint(1, rank))

    def like(*changed):
        return _shaped(dice, pool, (*x.shape[:axis], *changed, *x.shape[axis + 1 :]))

    def attend():
        q, keys = tf.tanh(x)[None, None] if rank == 2 else None, dice.choice(_SIZES)
        k, v = (tf.tanh(_shaped(dice, pool, (keys, x.shape[-1])))[None, None] for _ in range(2))
        return x if q is None else tf.attention(q, k, v, causal=dice.random() < 0.5)[0, 0]

    def linear():
        return tf.tanh(x @ weight[: x.shape[-1], : dice.randint(1, 24)]) if rank > 1 and x.shape[-1] in range(25) else x

    return dice.choice([
        lambda: dice.choice([tf.tanh, tf.neg, tf.abs, tf.sigmoid, tf.sin])(x),
        lambda: dice.choice([tf.add, tf.sub, tf.max])(x, like(dice.choice([size, 1]))),
        lambda: x * 0.5 + tf.reduce(x, axis, kind=dice.choice(["mean", "max"])),
        lambda: tf.reduce(x, some_axes, dice.random() < 0.5, dice.choice(["mean", "min"])),
        lambda: tf.softmax(x, axis),
        lambda: tf.transpose(x, dice.sample(range(rank), rank)),
        lambda: tf.reshape(x, dice.choice([(-1,), (size, -1), (-1, size), (1, *x.shape[::-1])])),
        lambda: x[(*before, dice.choice(np.s_[::2, ::-1, -2:, :3, 0, -1]))],
        lambda: tf.pad(x, *([dice.randint(0, 2) for _ in range(rank)] for _ in range(2)), 0.5),
        lambda: tf.concat(x, like(dice.choice(_SIZES)), axis=axis),
        lambda: tf.repeat_interleave(x, 2, axis),
        lambda: tf.gather(x, indices % size, axis),
        lambda: tf.insert_slice(x, like(1), [size - 1 if each == axis else 0 for each in range(rank)]),
        lambda: tf.tanh(x @ _shaped(dice, pool, (x.shape[-1], dice.choice(_SIZES)))) if rank > 1 else x,
        lambda: tf.tanh(tf.reduce(x[..., None] * like(size)[..., None, :], axis, kind="sum")),
        linear,
        attend,
    ])()  # fmt: skip
