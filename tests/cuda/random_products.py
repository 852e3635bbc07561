"""Random products and attention in every dtype and memory order, on chips of every size."""

import random

from tests.cuda.machines import with_sms
from tests.support.programs import check
from tilefoundry import DimVar
from tilefoundry.dsl import tf


def flipped(x, flip=True):
    return tf.transpose(x, (*range(len(x.shape) - 2), -1, -2)) if flip else x


class _Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.sizes = [{}, {}]
        self.dtype = self.choice(["bf16", "bf16", "f16", "f32"])

    def size(self, most):
        """Often a multiple of 8, and sometimes known only at the call."""
        step = self.choice([8, 8, 8, 2, 1])
        if self.random() < 0.75:
            return step * self.randint(1, max(most // step, 1))
        var = DimVar(f"d{len(self.sizes[0])}", self.randint(0, 1), most // step + 2)
        for each in self.sizes:
            each[var] = self.randint(var.lo, var.hi - 1)
        return step * var

    def matrix(self, *shape):
        """A parameter, and how to read a tensor of `shape` from it: perhaps transposed, and perhaps from a slice."""
        flip, skipped = self.random() < 0.4, self.choice([0, 0, 0, 8, 3])
        *batch, rows, columns = (*shape[:-2], shape[-1], shape[-2]) if flip else shape
        return ((*batch, rows, columns + skipped), self.dtype), lambda x: flipped(x[..., skipped:], flip)


def _product(dice):
    batch, m, n, k = dice.choice([(), (), (2,)]), dice.size(dice.choice([8, 300])), dice.size(300), dice.size(700)
    parameters = [dice.matrix(*batch, m, k), dice.matrix(*dice.choice([(), batch]), k, n), dice.matrix(k, n)]
    body = dice.choice([
        lambda a, b, c: a @ b,
        lambda a, b, c: flipped(tf.matmul(a, b, "f32")),
        lambda a, b, c: (tf.relu(a @ b), a @ c),
        lambda a, b, c: tf.tanh(a @ b / 64) * (a @ c),
        lambda a, b, c: tf.abs(a) @ tf.concat(b, -b, axis=-1),
    ])  # fmt: skip
    return body, parameters, []


def _attention(dice):
    heads, group, causal = dice.randint(1, 2), dice.choice([1, 1, 3]), dice.random() < 0.5
    queries, keys = dice.size(dice.choice([8, 150])), dice.size(dice.choice([100, 700]))
    depth, width = (dice.choice([8, 20, 32, 64, 80, 128]) for _ in range(2))
    shapes = (heads * group, queries, depth), (heads, keys, depth), (heads, keys, width)
    masks = dice.choice([[], [], [((queries, keys), "bool")], [((1, keys), dice.dtype)]])
    return lambda *each: tf.attention(*each, causal=causal), [dice.matrix(1, *shape) for shape in shapes], masks


def check_random_product(target, seed):
    dice = _Dice(seed)
    body, parameters, more = dice.choice([_product, _product, _attention])(dice)
    specs, views = zip(*parameters, strict=True)
    target = with_sms(target, dice.choice([1, 1, 3, 100]))

    def viewed(*args):
        return body(*(view(arg) for view, arg in zip(views, args, strict=False)), *args[len(views) :])

    sizes = dice.sizes if dice.sizes[0] else [{}]
    try:
        check(target, viewed, *specs, *more, sizes=sizes, tolerance=1e-3 if dice.dtype == "f32" else None)
    except Exception as error:
        error.add_note(f"seed {seed}: {specs} at {sizes}")
        raise
