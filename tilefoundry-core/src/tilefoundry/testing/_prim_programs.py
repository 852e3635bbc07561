"""Hand-written TIR, each with what it should leave in its last argument."""

from __future__ import annotations

import numpy as np

from tilefoundry import ComposedLayout, DimVar, Layout, Mesh, Topology, intrinsic, prim_func
from tilefoundry.dsl import T, Tensor, ceildiv, launch, tile

N = DimVar("n", 0, 100)
Rows, Column = Tensor[(N, 12), "f32"], Tensor[(N,), "f32"]
Square = Tensor[(12, 12), "f32"]
CORES = Mesh(Topology("core", 4), (2, 2), ("a", "b"))
PROCEDURES = {}


def gives(expected):
    """Lists a procedure in `PROCEDURES`. `expected` makes its last argument from the others, in NumPy."""

    def add(procedure):
        PROCEDURES[procedure.name] = procedure, expected
        return procedure

    return add


@gives(lambda x, y: np.exp(x * y + 1))
@prim_func
def statements(x: Rows, y: Rows, out: Rows):
    t = T.alloc_tensor(Tensor[(N, 12), "f32", None, "smem"])
    T.binary(x, y, t, kind="mul")
    T.binary(t, 1, t, "add")
    T.unary(t, out, kind="exp")


@gives(lambda x: x.mean(1) + np.abs(x).max(1))
@prim_func
def reductions(x: Rows, out: Column):
    peak = T.alloc_tensor(Tensor[(N, 1), "f32"])
    T.reduce(x, out, axes=(1,), kind="mean")
    T.reduce(x, peak, -1, "abs_max")
    out += peak[:, 0]


@gives(lambda x, w: x @ w)
@prim_func
def windows(x: Rows, w: Square, out: Rows):
    T.fill(out, 0)
    for i in tile(N, 5):
        for k in range(0, 12, 8):
            T.mma(out[i], x[i, k : k + 8], w[k : k + 8])


@gives(lambda x: np.where(x > 0, x, 0).sum(1))
@prim_func
def scalars(x: Rows, out: Column):
    for i in range(N):
        total = 0.0
        for j in range(12):
            if x[i, j] <= 0:
                continue
            total += x[i, j]
        out[i] = total


@gives(lambda x: np.arange(len(x)) // (len(x) // 3 + 1))
@prim_func
def thirds(x: Column, out: Column):
    step = N // 3 + 1
    for i in tile(N, step):
        out[i] = i // step


@gives(np.sort)
@prim_func
def insertion_sort(x: Column, out: Column):
    T.copy(x, out)
    for i in range(1, N):
        j = i
        while j > 0 and out[j - 1] > out[j]:
            out[j - 1], out[j] = out[j], out[j - 1]
            j -= 1


@gives(lambda x: np.roll(x, 1, 0))
@prim_func
def overlapping(x: Square, out: Square):
    out[...] = x
    T.copy(out[:-1], out[1:])
    out[0] = x[-1]


@gives(lambda x: x.T + x.reshape(-1)[5:17])
@prim_func
def views(x: Square, out: Square):
    flipped = T.tensor_view(T.ptr_of(x), layout=Layout((12, 12), (1, 12)))
    run = T.tensor_view(T.memory_span(x), layout=ComposedLayout(None, 5, Layout((3, 4))), shape=(12,))
    out[:] = flipped + run


@gives(lambda x: x * 2 + np.kron([[0, 1], [2, 3]], np.ones((6, 6))) + 10 * (np.arange(12) >= 6))
@prim_func
def shards(x: Square, out: Square):
    with CORES as m:
        layout = (12 @ m.a, 12 @ m.b)
        mine = T.tensor_view(out, layout=layout)
        mine[...] = T.tensor_view(x, layout=layout) * 2 + (m.a * 2 + m.b)
        with m[:, 1]:
            mine += 10


@gives(lambda x: np.roll(x.reshape(4, 36), -3, 0).reshape(12, 12))
@prim_func
def exchange(x: Square, out: Square):
    T.copy(x, out)
    with Mesh("core", (4,)) as m:
        parts = T.tensor_view(out, shape=(4, 36))
        held = T.alloc_tensor(Tensor[(36,), "f32"])
        next_one = m.x + 1
        if next_one == 4:
            next_one = 0
        for _ in range(3):
            T.copy(parts[next_one], held)
            T.sync(m)
            T.copy(held, parts[m.x])
            T.sync(m)


@prim_func
def doubling_kernel(x: Rows, out: Rows):
    first = T.program_id(0) * 4
    if first >= N:
        return
    out[first : first + 4] = x[first : first + 4] * 2


@prim_func
def negate(x: Column):
    x[...] = -x


@gives(lambda x: x * 2 * np.where(np.arange(12) == 3, -1, 1))
@prim_func
def launching(x: Rows, out: Rows):
    launch(doubling_kernel, x, out, grid=(ceildiv(N, 4) + 1, 1, 1), block=1)
    negate(out[:, 3])


@intrinsic(writes=["dst"])
def axpy(dst, src, factor):
    assert dst.shape == src.shape, "the shapes differ"


@axpy.lower
def _(dst, src, factor):
    dst[...] = dst + src * factor


@gives(lambda x: x * 3.5)
@prim_func
def with_an_intrinsic(x: Rows, out: Rows):
    for i in T.parallel(N):
        T.copy(x[i], out[i])
        axpy(out[i], x[i], factor=2.5)


@gives(lambda x: x + 1)
@prim_func
def awkward_names(int: Column, T_: Column):
    for max in range(N):
        float = int[max]
        T_[max] = float + 1
