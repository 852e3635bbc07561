"""A use of every op, with the dtypes that it takes and its meaning in torch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from tests.support.programs import program
from tilefoundry import DimVar, Mesh
from tilefoundry.dsl import tf
from tilefoundry.ir.types.dim import evaluate_dim

N, M = DimVar("n", 1, 200), DimVar("m", 1, 200)
SIZES = ({N: 1, M: 1}, {N: 7, M: 13}, {N: 17, M: 129})  # one, primes, and one past a vector or a tile
FLOATS, INTEGERS = ("f32", "bf16", "f16", "f64"), ("i32", "i64", "i8", "u8")
NUMBERS, BOOL = (*FLOATS, *INTEGERS), ("bool",)
MOVABLE = (*NUMBERS, "bool", "fp8e4m3", "f4e2m1")
X = (N, M)
OPS = {}


class Use(NamedTuple):
    ours: Callable
    theirs: Callable
    dtypes: tuple[str, ...]
    specs: tuple
    result: str | tuple | None  # the dtype of all the results, or of each; None is the one under test


def op(name, theirs, dtypes, *specs, ours=None, result=None):
    """A spec is a shape, or (shape, dtype, a function that makes the values fit). `theirs` gets f64 and i64."""
    OPS[name] = Use(ours or getattr(tf, name), theirs, dtypes, specs or (X,), result)


def indices(shape, extent):
    return shape, "i32", lambda values, sizes: values % evaluate_dim(extent, sizes)


def positive(shape):
    return shape, None, lambda values, sizes: np.maximum(np.abs(values), np.ones_like(values))


def rotated(x, cos, sin, ids):
    lower, upper = x.chunk(2, -1)
    return x * cos[ids][:, None] + torch.cat((-upper, lower), -1) * sin[ids][:, None]


def overwritten(dst, where, update):
    dst = dst.clone()
    dst[where] = update
    return dst


def quantized(x):
    groups = x.float().unflatten(-1, (-1, 8))
    scales = groups.abs().amax(-1) / 448
    return (groups / scales[..., None]).clamp(-448, 448).to(torch.float8_e4m3fn).float().flatten(-2), scales


def ranked(x, descending):
    values, positions = x.sort(dim=-1, descending=descending, stable=True)
    return values[..., :5], positions[..., :5]


for name in ("sqrt", "rsqrt", "log", "log2", "log1p"):
    op(name, getattr(torch, name), FLOATS, positive(X))
for name in ("exp", "exp2", "expm1", "sin", "cos", "tanh", "erf", "floor", "ceil", "round", "sigmoid"):
    op(name, getattr(torch, name), FLOATS)
for name in ("neg", "abs", "sign", "square", "relu"):
    op(name, getattr(torch, name), NUMBERS)
for name in ("add", "sub", "mul", "minimum", "maximum"):
    op(name, getattr(torch, name), NUMBERS, X, (M,))
for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    op(f"cmp_{name}", getattr(torch, name), NUMBERS, X, (N, 1), result="bool")
for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    op(name, getattr(torch, name), INTEGERS + BOOL, X, X)
op("logical_and", torch.logical_and, BOOL, X, X)
op("logical_or", torch.logical_or, BOOL, X, X)
op("logical_not", torch.logical_not, BOOL)
op("isnan", lambda x: x.sqrt().isnan(), FLOATS, ours=lambda x: tf.isnan(tf.sqrt(x)), result="bool")
op("min", torch.minimum, NUMBERS, X, X)
op("max", torch.maximum, NUMBERS, X, X)
op("div", torch.div, FLOATS, X, positive(X))
op("floor_div", torch.floor_divide, NUMBERS, X, positive(X))
op("mod", torch.remainder, NUMBERS, X, positive(X))
op("pow", torch.pow, NUMBERS, positive(X), positive(X))
op("unary", torch.neg, NUMBERS, ours=lambda x: tf.unary(x, kind="neg"))
op("binary", torch.sub, NUMBERS, X, X, ours=lambda x, y: tf.binary(x, y, kind="sub"))
op("silu", F.silu, FLOATS)
op("softplus", F.softplus, FLOATS)
op(
    "gelu",
    lambda x: (F.gelu(x, approximate="tanh"), F.gelu(x)),
    FLOATS,
    ours=lambda x: (tf.gelu(x), tf.gelu(x, "none")),
)
op("clamp", lambda x: x.clamp(0, 1), NUMBERS, ours=lambda x: tf.clamp(x, 0, 1))
op("where", torch.where, MOVABLE, (X, "bool", None), X, (M,))
op("cast", lambda x: x.long(), MOVABLE, ours=lambda x: tf.cast(x, "i32"), result="i32")

op("matmul", torch.matmul, NUMBERS, (2, 1, N, M), (3, M, N))
op(
    "conv2d", lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2), 2), FLOATS, (2, 4, N, M), (6, 2, 3, 2), (6,),
    ours=lambda x, w, b: tf.conv2d(x, w, b, (2, 1), (1, 2), (1, 2), 2),
)  # fmt: skip
op("softmax", lambda x: (x.softmax(0), x.softmax(1)), FLOATS, ours=lambda x: (tf.softmax(x, 0), tf.softmax(x, -1)))
op("rms_norm", lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), FLOATS, X, (M,))
op(
    "layer_norm", lambda x, w, b: F.layer_norm(x, w.shape, w, b), FLOATS, (N, 3, M), (3, M), (3, M),
    ours=lambda x, w, b: tf.layer_norm(x, w, b, 1, 1e-5),
)  # fmt: skip
op(
    "attention",
    lambda q, k, v, mask: [
        F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **own)
        for own in ({"is_causal": True}, {"attn_mask": mask, "scale": 0.2})
    ],
    FLOATS, (2, 4, N, M), (2, 2, N, M), (2, 2, N, 5), (N, N),
    ours=lambda q, k, v, mask: (tf.attention(q, k, v, causal=True), tf.attention(q, k, v, mask, scale=0.2)),
)  # fmt: skip
op(
    "rope", lambda q, k, *rest: (rotated(q, *rest), rotated(k, *rest)), FLOATS,
    (2, N, 3, 2 * M), (2, N, 1, 2 * M), (M, 2 * M), (M, 2 * M), indices((N,), M),
)  # fmt: skip

KINDS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}
KINDS |= {"abs_max": lambda x, axis: x.abs().amax(axis), "prod": lambda x, axis: x[:5, :5].prod(axis)}
op(
    "reduce", lambda x: [join(x, axis) for join in KINDS.values() for axis in (0, 1)], FLOATS,
    ours=lambda x: [tf.reduce(x[:5, :5] if k == "prod" else x, axis, False, k) for k in KINDS for axis in (0, 1)],
)  # fmt: skip
op("argmax", lambda x: x.argmax(-1), NUMBERS, result="i64")
op("argmin", lambda x: x.argmin(0), NUMBERS, ours=lambda x: tf.argmin(x, 0), result="i64")
op("cumsum", lambda x: (x.cumsum(0), x.cumsum(1)), NUMBERS, ours=lambda x: (tf.cumsum(x, 0), tf.cumsum(x, 1)))
op(
    "topk", lambda x: (*ranked(x, True), *ranked(x, False)), NUMBERS, (N, M + 4),
    ours=lambda x: (*tf.topk(x, 5), *tf.topk(x, 5, largest=False)), result=(None, "i64") * 2,
)  # fmt: skip
op("quant", quantized, FLOATS[:3], (N, 8 * M), ours=lambda x: tf.quant(x, group=8), result=("fp8e4m3", "f32"))

op("reshape", lambda x: x.T.reshape(x.shape), MOVABLE, ours=lambda x: tf.reshape(tf.transpose(x, (1, 0)), X))
op("transpose", lambda x: x.permute(2, 0, 1), MOVABLE, (N, 3, M), ours=lambda x: tf.transpose(x, (2, 0, 1)))
op("broadcast_to", lambda x: x.expand(3, -1, -1), MOVABLE, ours=lambda x: tf.broadcast_to(x, (3, N, M)))
op("slice", lambda x: x[1:-1, 2:99:3], MOVABLE, ours=lambda x: tf.slice(x, (1, 2), (-1, 99), (1, 3)))
op("pad", lambda x: F.pad(x, (2, 3, 1, 0), value=1), MOVABLE, ours=lambda x: tf.pad(x, (1, 2), (0, 3), 1))
op("concat", lambda *both: torch.cat(both, 1), MOVABLE, X, (N, N), ours=lambda *both: tf.concat(*both, axis=1))
op("stack", lambda *both: torch.stack(both, -1), MOVABLE, X, X, ours=lambda *both: tf.stack(*both, axis=-1))
op("split", lambda x: x.chunk(3, 1), MOVABLE, (N, 3 * M), ours=lambda x: tf.split(x, 1, 3))
op("unfold", lambda x: x.unfold(1, 5, 3)[..., ::2], MOVABLE, (N, M + 4), ours=lambda x: tf.unfold(x, 1, 3, 3, 2))
op("repeat_interleave", lambda x: x.repeat_interleave(3, 1), MOVABLE, ours=lambda x: tf.repeat_interleave(x, 3, 1))
op(
    "gather", lambda x, i: (x[:, i], x.gather(1, i)), MOVABLE, X, indices((N, 5), M),
    ours=lambda x, i: (tf.gather(x, i, 1), tf.gather(x, i, 1, batch_dims=1)),
)  # fmt: skip
op(
    "index_add", lambda x, i, y: x.index_add(0, i, y), NUMBERS, X, indices((M,), N), (M, M),
    ours=lambda x, i, y: tf.index_add(x, i, y, 0),
)  # fmt: skip
op(
    "insert_slice", lambda x, y, i: overwritten(x, (slice(i, i + len(y)), slice(1, None)), y), MOVABLE,
    (N + 3, M + 1), X, indices((), 4), ours=lambda x, y, i: tf.insert_slice(x, y, (i, 1)),
)  # fmt: skip
op(
    "cache_update", lambda x, at, s, new: overwritten(x, (slice(None), slice(at, at + s)), new[:, :s]), MOVABLE,
    (2, 2 * N, 3, M), indices((1,), N), indices((1,), N + 1), (2, N, 3, M),
)  # fmt: skip

op("zeros", torch.zeros_like, MOVABLE[:-1], ours=lambda x: tf.zeros(X, x.dtype))
op("full_like", lambda x: torch.full_like(x, 3), NUMBERS, ours=lambda x: tf.full_like(x, 3))
op("arange", lambda x: torch.arange(len(x)), NUMBERS, ours=lambda x: tf.arange(N, x.dtype))
op("constant", lambda x: torch.tensor([[1, 2]]), NUMBERS, ours=lambda x: tf.constant([[1, 2]], x.dtype))
op("rank", lambda x: torch.tensor(x.ndim), BOOL, result="i64")
op("shape_of", lambda x: torch.tensor(x.shape), BOOL, result="i64")
op("tuple_get_item", lambda x, y: y, MOVABLE, X, X, ours=lambda *both: tf.tuple_get_item(both, 1))
SPLIT = (N, (2 * M) @ Mesh("core", (2,)))
op("reshard", lambda x: x, MOVABLE, (N, 2 * M), ours=lambda x: tf.reshard(x, SPLIT))
op("local", lambda x: x.chunk(2, 1)[0], MOVABLE, (N, 2 * M), ours=lambda x: tf.local(tf.reshard(x, SPLIT)))


def spelled(spec, dtype):
    shape, own, fit = spec if spec and isinstance(spec[0], tuple) else (spec, None, None)
    return shape, own or dtype, fit or (lambda values, sizes: values)


def program_for(name, dtypes):
    """The op once for each dtype, and for each argument its (shape, dtype, a function that makes the values fit)."""
    ours, specs = OPS[name].ours, OPS[name].specs
    every = [spelled(spec, dtype) for dtype in dtypes for spec in specs]

    def body(*args):
        return [ours(*args[at : at + len(specs)]) for at in range(0, len(args), len(specs))]

    return program(body, *((shape, dtype) for shape, dtype, _ in every)), every
