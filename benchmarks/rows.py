"""Kernels that memory bounds. Their limit is torch's plain copy of as many bytes into touched memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from benchmarks.harness import OURS, milliseconds, race, report
from benchmarks.ops import compiled
from tilefoundry.dsl import tf

# Results stay under 32 MiB, up to which the C library reuses freed memory, so torch does not pay for fresh pages.
ROWS, COLUMNS = 1024, 4096


def measure(work: str, ours: Callable[..., Any], eager: Callable[..., torch.Tensor], *args: torch.Tensor) -> None:
    torch.compiler.reset()
    call, peer, expected = compiled(ours, *args), torch.compile(eager), eager(*args)
    assert (call().float() - expected.float()).norm() <= 1e-2 * expected.float().norm()
    peer(*args)  # which compiles it
    source, target = torch.ones(2, sum(each.nbytes for each in (*args, expected)) // 8)
    contenders = {OURS: call, "eager": lambda: eager(*args), "torch.compile": lambda: peer(*args)}
    seconds = race(contenders | {"copy": lambda: target.copy_(source)})
    copy = seconds.pop("copy")
    report(work, seconds, None if seconds[OURS] <= 1.3 * copy else 1.2, milliseconds, copy)


def run() -> None:
    print(f"\nRows of {ROWS} x {COLUMNS}, f32 unless they say otherwise, ms")
    x, y, w, b = torch.randn(ROWS, COLUMNS), torch.randn(ROWS, COLUMNS), torch.randn(COLUMNS), torch.randn(COLUMNS)
    for suffix, (own, other, weight) in (("", (x, y, w)), (", bf16", (each.bfloat16() for each in (x, y, w)))):
        measure(f"rms_norm{suffix}", tf.rms_norm, lambda x, w: torch.rms_norm(x, (COLUMNS,), w, 1e-6), own, weight)
        measure(f"softmax{suffix}", lambda x: tf.softmax(x, -1), lambda x: torch.softmax(x, -1), own)
        measure(f"silu(x) * y{suffix}", lambda x, y: tf.silu(x) * y, lambda x, y: functional.silu(x) * y, own, other)
        measure(f"transpose{suffix}", lambda x: tf.transpose(x, (1, 0)), lambda x: x.T.contiguous(), own)
    measure(
        "layer_norm", lambda *a: tf.layer_norm(*a, -1, 1e-5), lambda x, *a: torch.layer_norm(x, (COLUMNS,), *a), x, w, b
    )
    measure("gelu(x) * y", lambda x, y: tf.gelu(x, "none") * y, lambda x, y: functional.gelu(x) * y, x, y)
    measure("softmax of columns", lambda x: tf.softmax(x, 0), lambda x: torch.softmax(x, 0), x)
    for axis in (0, 1):
        for kind, peer in (("sum", torch.sum), ("max", torch.amax)):
            ours = lambda x, axis=axis, kind=kind: tf.reduce(x, axis, False, kind)  # noqa: E731
            measure(f"{kind} over axis {axis}", ours, lambda x, axis=axis, peer=peer: peer(x, axis), x)
