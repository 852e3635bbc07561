"""Programs that every backend must get right, by name."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any

import attrs
import numpy as np

from tilefoundry.dsl import BinaryKind, UnaryKind, tf
from tilefoundry.ir.hir.traced import ops
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.testing._programs import Body, Sizes, Spec, random_array
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError

N, M = DimVar("n", 0, 700), DimVar("m", 0, 300)
FLOATS, INTEGERS = ("f32", "bf16", "f16", "f64"), ("i32", "i64", "i8", "u8")


@attrs.frozen(eq=False)
class Case:
    """The arguments of `check`."""

    body: Body
    specs: tuple[Spec, ...]
    sizes: tuple[Sizes, ...] = ({},)
    weights: Collection[int] = ()
    tolerance: float | None = None


CASES: dict[str, Case] = {}


def case(name: str, body: Body, *specs: Spec, **options: Any) -> None:
    assert name not in CASES
    CASES[name] = Case(body, specs, **options)


def lengths(*sizes: int) -> tuple[Sizes, ...]:
    return tuple({N: size} for size in sizes)


def awkward(dtype: str) -> Array:
    """The values at which arithmetic goes wrong, among ordinary ones."""
    low, high = DType[dtype].limits
    floats = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, 2.5, -3.5]
    special = floats if DType[dtype].is_float else [low, high, 0, 1, max(low, -1)]
    return np.concatenate([np.array(special, DType[dtype].numpy), random_array(13, dtype)])


def applicable(op: Body, kinds: Iterable[str], *operands: Any) -> list[Any]:
    results = []
    for kind in kinds:
        try:
            results.append(op(*operands, kind))
        except ProgramError as error:
            assert "it needs" in str(error)
    return results


def casts_to(dtypes: Collection[DType]) -> Body:
    return lambda x: [tf.cast(x, each) for each in dtypes]


# Arithmetic, reductions and moves in each dtype.
for dtype in (*FLOATS, *INTEGERS, "bool"):
    values = awkward(dtype)
    case(f"unary-{dtype}", lambda x: applicable(tf.unary, UnaryKind, x), values)
    case(f"binary-{dtype}", lambda x, y: applicable(tf.binary, BinaryKind, x[:, None], y), values, values)
    wide = values if dtype not in FLOATS else np.concatenate([values, np.array([300, -300, 6e4, 127.9], values.dtype)])
    case(f"cast-{dtype}", casts_to(tuple(DType)), wide, tolerance=0)
    case(f"where-{dtype}", lambda c, x, y: tf.where(c, x, y), ((5, 1), "bool"), ((5, 19), dtype), ((19,), dtype))
    kinds = ["max", "min"] + ["sum", "abs_max"] * (dtype != "bool") + ["mean"] * (dtype in FLOATS)
    case(
        f"reduce-{dtype}",
        lambda x, kinds=kinds: [
            tf.reduce(x, axes, keep, kind) for kind in kinds for axes, keep in ((1, False), (0, True))
        ],
        ((N, 67), dtype),
        sizes=lengths(0, 1, 5),
    )
    case(
        f"move-{dtype}",
        lambda x, i: (tf.transpose(x, (1, 0)), x[::-1, 1::2], tf.gather(x, i, 1)),
        ((37, 18), dtype),
        ((21,), "i32"),
    )
    if dtype != "bool":
        case(f"matmul-{dtype}", lambda a, b: a @ b, ((7, 33), dtype), ((33, 17), dtype))
        case(
            f"argmax-{dtype}",
            lambda x: [f(x, axis) for f in (tf.argmax, tf.argmin) for axis in (0, 1)],
            ((9, 35), dtype),
        )

for dtype in FLOATS:
    activations = (
        tf.relu,
        tf.sigmoid,
        tf.silu,
        tf.softplus,
        tf.gelu,
        lambda x: tf.gelu(x, "none"),
        lambda x: tf.clamp(x, -1, 2),
    )
    case(f"activations-{dtype}", lambda x, all=activations: [each(x) for each in all], awkward(dtype))
    case(
        f"norms-{dtype}",
        lambda x, w, b: (tf.rms_norm(x, w), tf.layer_norm(x, w, b), tf.softmax(x, -1), tf.softmax(x, 0)),
        ((N, 130), dtype), ((130,), dtype), ((130,), dtype),
        sizes=lengths(0, 1, 131),
    )  # fmt: skip
    case(
        f"attention-{dtype}",
        lambda q, k, v: tf.attention(q, k, v, causal=True),
        ((1, 4, N, 24), dtype), ((1, 2, M, 24), dtype), ((1, 2, M, 40), dtype),
        sizes=tuple({N: n, M: m} for n, m in ((1, 1), (1, 299), (3, 7), (70, 130), (131, 131), (9, 5), (0, 4), (5, 0))),
    )  # fmt: skip

# Matrix products.
for dtype in ("f32", "bf16", "f16"):
    for bound in ((), (1,)):
        for flipped in (False, True):
            case(
                f"linear-{dtype}{'-loaded' * len(bound)}{'-transposed' * flipped}",
                lambda x, w, b, flipped=flipped: tf.relu(x @ (tf.transpose(w, (1, 0)) if flipped else w) + b),
                ((N, 77), dtype), ((133, 77) if flipped else (77, 133), dtype), ((133,), dtype),
                sizes=lengths(0, 1, 2, 7, 13, 130), weights=bound,
            )  # fmt: skip

for dtype in ("f32", "bf16"):
    for bound in ((), (1,)):
        name = f"{dtype}{'-loaded' * len(bound)}"
        case(f"deep-{name}", lambda a, b: a @ b, ((19, 4501), dtype), ((4501, 64), dtype), weights=bound)
        case(f"batched-{name}", lambda a, b: a @ b, ((2, 3, 9, 20), dtype), ((3, 20, 35), dtype), weights=bound)
    case(
        f"split-depth-{dtype}",
        lambda a, b, c: (a @ b + 1, c @ b),
        ((1, 8192), dtype),
        ((8192, 200), dtype),
        ((16, 8192), dtype),
    )
    case(
        f"every-size-unknown-{dtype}", lambda a, b: a @ b, ((M, N), dtype), ((N, M), dtype),
        sizes=tuple({M: m, N: n} for m, n in ((1, 1), (3, 0), (0, 3), (5, 699), (37, 641), (130, 33))),
    )  # fmt: skip
    case(
        f"gated-{dtype}",
        lambda x, g, u: tf.silu(x @ g) * (x @ u),
        ((N, 48), dtype),
        *[((48, 50), dtype)] * 2,
        sizes=lengths(1, 29),
        weights=(1, 2),
    )
    case(f"left-transposed-{dtype}", lambda a, b: tf.transpose(a, (1, 0)) @ b, ((34, 21), dtype), ((34, 40), dtype))

case(
    "out-dtype",
    lambda a, b, c: (tf.matmul(a, a, "f32"), tf.matmul(b, b, "i32"), tf.matmul(c, c, "bf16")),
    ((20, 20), "bf16"),
    ((20, 20), "i8"),
    (20, 20),
)
case("matrix-vector", lambda a, v: (a @ v, tf.reduce(a * v[:, 0], -1, kind="sum")), (70, 90), (90, 1))
case("outer-product", lambda a, b: a @ b, (9, 1), (1, 20))
case(
    "two-reduced-axes",
    lambda a, b: tf.reduce(a[:, None] * tf.transpose(b, (0, 2, 1)), (2, 3), kind="sum"),
    (9, 5, 7),
    (20, 7, 5),
)
case("dequantized", lambda x, w, s: x @ (tf.cast(w, "f32") * s), (5, 40), ((40, 33), "i8"), (33,), weights=(1, 2))
case("weights-alone", lambda x, a, b: x @ (tf.tanh(a @ b) + 1), (3, 8), (8, 9), (9, 10), weights=(1, 2))
case(
    "gathered-experts",
    lambda x, w, i: x[:, None] @ tf.gather(w, i, 0),
    (4, 20),
    (10, 20, 24),
    ((4,), "i32"),
    weights=(1,),
)
case("gathered-rows", lambda t, i, w: tf.gather(t, i, 0) @ w, (10, 20), ((15,), "i64"), (20, 18))
case("padded-operands", lambda a, b: tf.pad(a, (1, 2), (2, 1)) @ tf.concat(b, b, axis=1), (14, 17), (20, 9))
case("transposed-result", lambda a, b: tf.transpose(tf.reshape(a @ b, (15, 4, 8)), (1, 0, 2)) + 1, (15, 9), (9, 32))
case(
    "siblings",
    lambda x, a, b, c: (x @ a, x @ b, tf.exp(x @ c)),
    (N, 16),
    (16, 70),
    (16, 5),
    (16, 33),
    sizes=lengths(1, 20),
)

# Attention.
QKV = ((2, 2, 19, 16), (2, 2, 101, 16), (2, 2, 101, 16))
holes = random_array((19, 101), "bool") & (np.arange(19) != 3)[:, None]
case("attention-bool-mask", lambda q, k, v, m: tf.attention(q, k, v, m, causal=True), *QKV, holes)
case(
    "attention-added-mask",
    lambda q, k, v, m: tf.attention(q, k, v, m, scale=-0.3),
    *QKV,
    np.where(holes, 0.5, -np.inf).astype("f4"),
)
case(
    "attention-spelled-out",
    lambda q, k, v, m: tf.softmax(tf.where(m, q @ tf.transpose(k, (0, 1, 3, 2)), -math.inf), -1) @ v,
    *QKV,
    holes,
)
case(
    "attention-few-queries-by-proof",
    lambda q, k: tf.attention(q[:, :, -2:], k, k),
    (1, 1, N, 8),
    (1, 1, 9, 8),
    sizes=lengths(1, 5),
)
case("attention-one-key-head", lambda q, k, v: tf.attention(q, k, v), (1, 6, 1, 20), (1, 1, 50, 20), (1, 1, 50, 20))
case("attention-one-key", lambda q, k, v: tf.attention(q, k, v, causal=True), (1, 2, 3, 8), (1, 2, 1, 8), (1, 2, 1, 8))
case("attention-unknown-heads", tf.attention, (N, 2, 5, M), (N, 2, 9, M), (N, 2, 9, M), sizes=({N: 2, M: 19},))
case("rope", tf.rope, (2, 5, 3, 12), (2, 5, 1, 12), (10, 12), (10, 12), ((5,), "i32"))

# Views and gathers.
case(
    "reshape",
    lambda x: tf.reshape(tf.transpose(tf.reshape(x, (-1, 4, 3)), (2, 0, 1)), (2, -1)) + 1,
    (N, 12),
    sizes=lengths(0, 1, 7),
)
case("uneven-reshape", lambda x: tf.reshape(tf.transpose(x, (1, 0)), (35, 33)), (21, 55))
case(
    "slices",
    lambda x: (x[1:], x[:-1], x[-2:], x[:3], x[::-2], x[5:1:-1], x[1:] - x[:-1]),
    (N, 3),
    sizes=lengths(0, 1, 2, 9),
)
case("pad", lambda x: tf.pad(x, (1, 0, 3), (0, 2, 1), -1.5), (N, 3, 9), sizes=lengths(0, 4))
case("flattened-pad", lambda x: tf.reshape(tf.pad(x, (1, 1), (1, 2)), (-1,))[::3], (4, 5))
case(
    "concat",
    lambda x, y: (tf.concat(x, y, x, axis=0), tf.stack(x, -x, axis=-1)),
    (N, 3),
    (M, 3),
    sizes=({N: 2, M: 0}, {N: 0, M: 5}, {N: 9, M: 11}),
)
case("split", lambda x: tf.split(x, 1, 3), (2, 12))
case(
    "pool",
    lambda x: tf.reduce(tf.unfold(tf.unfold(tf.pad(x, (1, 1), (1, 1), -9), 0, 3, 2), 1, 3, 2), (2, 3), False, "max"),
    (N, 37),
    sizes=lengths(1, 8),
)
case(
    "index_reduce",
    lambda x, at, new: [ops._index_reduce(x, at, new, 0, kind) for kind in ("MAX", "MIN", "PROD")],
    (5,),
    np.array([4, 0, 4, -1, 2], np.int32),
    (5,),
)
case("repeat", lambda x: [tf.repeat_interleave(x, 3, axis) for axis in (0, 1)], (N, 7), sizes=lengths(0, 3))
case("broadcast", lambda x: tf.broadcast_to(x, (2, 5, 9)), (5, 1))
case("gather-batched", lambda x, i: tf.gather(x, i, 2, batch_dims=1), (3, 2, 10, 4), ((3, 5), "i64"))
case("gather-twice", lambda x, i: tf.gather(x, tf.gather(i, i), 0), (10,), ((300,), "i32"))
case("gather-from-pad", lambda x, i: tf.gather(tf.pad(x, (3,), (3,)), i, 0), (4,), ((11,), "i8"))

# Constants and scalars.
case(
    "made",
    lambda x: (tf.zeros((N, 2), "i8"), tf.full_like(x, 2.5), tf.arange(N, "bf16"), x / N, tf.arange(300, "u8")),
    (N,),
    sizes=lengths(0, 300),
)
case("constant", lambda x: x * np.arange(5, dtype="f4") + tf.exp(np.ones(5, "f4")), (2, 5))
case("scalars", lambda x, y: (x * y, tf.reduce(x, (), kind="sum"), x, x), (), ())

# Reductions, and what is fused with them.
case("product", lambda x: tf.reduce(x, (0, 2), kind="prod"), (2, 3, 4))
case(
    "long-sum",
    lambda x: (tf.reduce(x, (0, 1), kind="mean"), tf.reduce(x, 0, kind="max"), tf.softmax(tf.reshape(x, (-1,)), 0)),
    (70_001, 3),
)
case(
    "nested-reductions",
    lambda x: x - tf.reduce(tf.reduce(x, 2, kind="max") + tf.reduce(x, 1, kind="sum"), 0),
    (4, 5, 6),
)
case(
    "residual-norm", lambda x, y, w: (x + y, tf.rms_norm(x + y, w), tf.reduce(x + y, -1)), (3, 4, 50), (3, 4, 50), (50,)
)
case(
    "gather-from-a-reduction",
    lambda x, i: (tf.gather(tf.reduce(x, 0) + 1, i * 0, 0), tf.gather(tf.softmax(x, 0), i % 5, 0)),
    (5,),
    ((12,), "i32"),
)
case("concat-with-a-reduction", lambda x: tf.concat(tf.tanh(tf.reduce(x, 1)), x, axis=1), (3, 7))


def _interleaved(x: Any) -> Any:
    return tf.reshape(tf.transpose(x, (0, 2, 1)), (x.shape[0], -1))


case(
    "crop-of-interleaved-rows",
    lambda x, y: (_interleaved(x)[:, 1:-2], _interleaved(y)[:, 2:] * 2),
    (3, 2, 37),
    (2, 5, N + 1),
    sizes=lengths(0, 1, 30),
)

# Updates.
at = np.array(2, np.int32)
case("insert", lambda x, y, i: (tf.insert_slice(x, y, (i, 1)), x + 1), (6, 9), (3, 4), at)
case("insert-from-itself", lambda x: tf.insert_slice(x * 2, (x * 2)[:40] + 1, 3), (50,))
case(
    "insert-twice",
    lambda x, y, i: tf.insert_slice(tf.insert_slice(x, y, i), -y, (0, 0)),
    (6, 9),
    (3, 4),
    np.array([3, 5]),
)
case("cache-update", tf.cache_update, (2, 9, 2, 4), np.array([6], np.int32), np.array([3], np.int32), (2, 5, 2, 4))

# Scans, rankings and scatters.
for dtype in (*FLOATS, "fp8e4m3", *INTEGERS):
    case(
        f"cumsum-{dtype}",
        lambda x: [tf.cumsum(x, axis) for axis in (0, 1, 2)] + [tf.cumsum(x[..., :2], 1)],
        ((N, 5, 37), dtype),
        sizes=lengths(0, 1, 19),
    )
    case(
        f"topk-{dtype}",
        lambda x, y: [
            tf.topk(x, 5), tf.topk(x, 67, 1, False), tf.topk(x, tf.min(N, 2), 0),
            tf.topk(y, 12), tf.topk(y, 9, 0, False), tf.topk(tf.concat(y, y, y), 40)
        ],
        ((N, 67), dtype), awkward(dtype),
        sizes=lengths(0, 1, 35),
    )  # fmt: skip
    case(
        f"index-add-{dtype}",
        lambda x, i, y: (tf.index_add(x, i, y[:, :70], 0), tf.index_add(x, i, tf.transpose(y, (1, 0))[:10], 1)),
        ((10, 70), dtype), ((N,), "i32"), ((N, 70), dtype),
        sizes=lengths(0, 1, 300),
    )  # fmt: skip

# Convolutions.
for dtype in ("f32", "bf16", "f16", "f64", "i32"):
    case(
        f"conv2d-{dtype}",
        lambda x, w, b: (tf.relu(tf.conv2d(x, w, b, 1, 1)), tf.conv2d(x, w[:, :, 1:], None, (2, 1), (0, 2), (1, 2))),
        ((2, 5, 9, 13), dtype), ((7, 5, 3, 3), dtype), ((7,), dtype),
    )  # fmt: skip
case(
    "conv2d-grouped", lambda x, w: tf.conv2d(x, w, None, 2, 1, 1, 3), (N, 6, 12, 37), (9, 2, 3, 2), sizes=lengths(0, 2)
)
case("conv2d-depthwise", lambda x, w: [tf.conv2d(x, w, None, s, 1, 1, 6) for s in (1, 2)], (2, 6, 9, 37), (6, 1, 3, 3))
case(
    "conv2d-depthwise-large",
    lambda x, w: tf.conv2d(x, w, None, (2, 1), (3, 2), (1, 2), 3),
    (2, 3, 9, 21),
    (3, 1, 7, 5),
)


def _read_by_columns(x: Any, first: Any, second: Any) -> Any:
    """The last convolution's pixels are stored in their reader's order, which is not that of its own rows."""
    y = tf.conv2d(tf.conv2d(x, first), second, None, 1, 1)
    return tf.reshape(tf.transpose(y, (0, 3, 2, 1)), (35, 32))[1:] + 1


case("conv2d-read-by-columns", _read_by_columns, (1, 3, 5, 7), (4, 3, 1, 1), (32, 4, 3, 3), weights=(1, 2))
case("conv2d-pointwise", lambda x, w: [tf.conv2d(x, w, None, s) for s in (1, 2)], (2, 6, 9, 37), (8, 6, 1, 1))
case("conv2d-deep", lambda x, w: tf.conv2d(x, w, None, 1, 1), (1, 301, 7, 7), (10, 301, 3, 3), weights=(1,))
case(
    "conv2d-unknown-image", lambda x, w: tf.conv2d(x, w, None, 2, 2), (1, 3, N, M), (4, 3, 3, 4),
    sizes=({N: 1, M: 1}, {N: 0, M: 2}, {N: 11, M: 70}),
)  # fmt: skip

# Scans, rankings and scatters of other sizes.
case("cumprod", lambda x: [ops._cumprod(1 + x / 8, axis) for axis in (0, 1)], (5, 37))
case("long-cumsum", lambda x: tf.cumsum(x, 0), ((300_001,), "i32"))
case("topk-of-softmax", lambda x: tf.topk(tf.softmax(x, -1), 1) + tf.topk(x[0], 0), (2, 3, 500))
case("histogram", lambda i: tf.index_add(tf.zeros((10,), "i32"), i, tf.full_like(i, 1)), ((7, 100), "i32"))

# Quantisation, and the smallest floats.
for dtype in ("fp8e4m3", "f4e2m1", "i8"):
    case(
        f"quant-{dtype}", lambda x, dtype=dtype: tf.quant(tf.pad(x, (0, 24), (0, 0)), group=24, target_dtype=dtype),
        ((N, 72), "bf16"), sizes=lengths(0, 3), tolerance=0,
    )  # fmt: skip
for dtype in ("fp8e4m3", "f8e8m0", "f4e2m1"):
    case(
        f"move-{dtype}",
        lambda x, i: (tf.transpose(x, (1, 0)), tf.concat(x, x[::-1], axis=1), tf.gather(x, i, 1), tf.cast(x, "bf16")),
        ((37, 18), dtype), ((21,), "i32"), tolerance=0,
    )  # fmt: skip
case("matmul-fp8e4m3", lambda a, b: (tf.matmul(a, b, "f32"), a + a), ((7, 33), "fp8e4m3"), ((33, 17), "fp8e4m3"))

# Sizes as values.
case("shapes", lambda x: (tf.rank(x), tf.shape_of(x), tf.shape_of(x[:, 0][:0])), (N, 3), sizes=lengths(0, 4))
