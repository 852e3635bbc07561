"""Programs with real loops, each with its inputs' sizes."""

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


LOOPS = (recurrent, swapping, nested, updates_an_outer_value, carries_a_list)
