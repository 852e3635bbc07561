"""Programs with loops that are not unrolled. `N` is the only size that they leave open."""

from tilefoundry import DimVar, func
from tilefoundry.dsl import ConstTensor, Tensor, tf, tile

N = DimVar("n", 0, 20)
Row = Tensor[(9,), "f32"]


@func
def recurrent(x: Tensor[(N, 2, 9), "f32"], w: ConstTensor[(9, 9), "f32"]):
    state, history = tf.zeros((2, 9), "f32"), tf.zeros((N + 1, 2, 9), "f32")
    for t in tile(N):
        state = tf.tanh(state @ w + x[t])
        history = tf.insert_slice(history, state[None], (t + 1, 0, 0))
    return state, history


@func
def swapping(a: Row, b: Row, c: Row):
    for i in range(7, 0, -2):
        a, b, c = tf.insert_slice(b, c[:1] + tf.cast(i, "f32"), i), a, c
    return a, b, c


@func
def nested(x: Tensor[(N, 9), "f32"], start: Row):
    total = 0.0
    for i in range(N):
        inner = start
        for j in range(1, 4):
            inner = inner * 0.5 + x[i] * x[i, j]
        total += inner
    return total, start


@func
def updates_an_outer_value(x: Row):
    base, total = tf.exp(x), x
    for i in range(3):
        total = total + tf.insert_slice(base, x[:2], i)
    return total


@func
def carries_a_list(x: Row):
    states = [x, -x]
    for _ in range(2):
        states = [states[1] + 1, tf.softmax(states[0], 0)]
    return tuple(states)


@func
def triangular(x: Tensor[(N, 9), "f32"]):
    total = tf.zeros((9,), "f32")
    for i in range(N):
        for j in range(i):
            for k in range(i, j - 1, -2):
                total = total * 0.9 + x[j] * x[k]
    return total


@func
def counted_by_the_data(x: Tensor[(N, 9), "f32"], start: Row):
    for i in range(N):
        for j in range(tf.reduce(tf.cast(x[i] > 0, "i32"), 0, kind="sum") - 3):
            start = start * 0.5 + x[i, j]
    return start


@func
def windows(x: Tensor[(N, 9), "f32"], w: Tensor[(9, 9), "f32"]):
    out = tf.zeros((N, 9), "f32")
    for i in tile(N, 4):
        product = tf.zeros((x[i].shape[0], 9), "f32")
        for k in tile(9, 2):
            product += x[i, k] @ w[k]
        out = tf.insert_slice(out, tf.softmax(product, -1), (i, 0))
    return out


@func
def sliding(x: Row):
    total = 0.0
    for i in range(0, 7, 3):
        total += x[i : i + 3] * x[6 - i : 9 - i]
    for i in tile(9, 16):
        total += tf.reduce(x[i : i + 16], 0, kind="max")
    return total


@func
def steps_that_are_sizes(x: Tensor[(N, 9), "f32"], start: Row):
    def blend(old, new):
        return old * 0.5 + new

    for i in range(1, N, N // 3 + 1):
        start = blend(start, x[i])
    for i in tile(N, N // 4 + 2):
        start = blend(start, tf.reduce(x[i], 0, False, "max"))
    return start


LOOPS = (
    recurrent,
    swapping,
    nested,
    updates_an_outer_value,
    carries_a_list,
    triangular,
    counted_by_the_data,
    windows,
    sliding,
    steps_that_are_sizes,
)
