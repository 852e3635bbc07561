"""The few programs that the runtime's tests call, on the mock driver and on a GPU."""

import numpy as np

from tilefoundry import DimVar, func, module, prim_func
from tilefoundry.dsl import ConstTensor, T, Tensor, tf
from tilefoundry.runtime import DictResource

N = DimVar("n", 0, 1 << 20)
Rows = Tensor[(N, 4), "f32"]
X = np.arange(20, dtype=np.float32).reshape(5, 4) - 7
W = np.array([2, -1, 3, 5], np.float32)


@func
def pair(a: Rows, b: Rows):
    return a[::-1] + b, a * b


@func
def staged(x: Rows):
    """It has a temporary between two kernels."""
    return x - tf.reduce(x, 0, kind="sum")


def staged_reference(x):
    return x - x.sum(0)


@func
def update(cache: Rows, row: Tensor[(1, 4), "f32"], at: Tensor[(), "i32"]):
    return tf.insert_slice(cache, row + cache[:1], (at, 0))


@func
def scalars(a: Tensor[(), "u8"], b: Tensor[(), "bf16"], c: Tensor[(), "f32"], d: Tensor[(), "i64"], x: Rows):
    return x + tf.cast(a, "f32") + tf.cast(b, "f32") + c, d + 1


@func
def repeat(x: Rows, times: Tensor[(), "i32"]):
    for _ in range(times):
        x = x * 2
    return x


@func
def product(a: Tensor[(N, 1024), "bf16"], b: Tensor[(1024, 1024), "bf16"]):
    """It is large enough to be worth tensor maps on sm_90."""
    return a @ b


@prim_func
def accumulate(x: Rows, total: Rows):
    for i in T.parallel(N):
        total[i] = total[i] + x[N - 1 - i]


@module(entry="scale")
class Layer:
    @func
    def scale(x: Rows, w: ConstTensor[(4,), "f32"], v: ConstTensor[(4,), "f32"]):
        return x * w + (v * v + 1)  # the second term is made at load

    @func
    def pick(rows: Tensor[(N,), "i32"], w: ConstTensor[(4,), "f32"]):
        return tf.gather(w, rows, 0)


def loaded_layer(w=W):
    return Layer.load(DictResource({"w": w, "v": W}))
