"""Row kernels. Everyone allocates the result; the `out=` row shows what is left without that."""

from collections.abc import Callable
from typing import Any

import torch

import tilefoundry
from benchmarks.harness import OURS, milliseconds, race, report
from tilefoundry.dsl import Tensor, tf

ROWS, COLUMNS = 2048, 4096


@tilefoundry.func
def rms_norm(x: Tensor[(ROWS, COLUMNS), "f32"], weight: Tensor[(COLUMNS,), "f32"]):
    return tf.rms_norm(x, weight, 1e-6)


@tilefoundry.func
def softmax(x: Tensor[(ROWS, COLUMNS), "f32"]):
    return tf.softmax(x, -1)


def measure(program: Any, eager: Callable[..., torch.Tensor], *args: torch.Tensor) -> dict[str, float]:
    kernel, compiled = tilefoundry.compile(program, target="cpu"), torch.compile(eager)
    torch.testing.assert_close(kernel(*args), compiled(*args))
    return race({OURS: lambda: kernel(*args), "eager": lambda: eager(*args), "torch.compile": lambda: compiled(*args)})


def run() -> None:
    print(f"\nf32 rows, {ROWS} x {COLUMNS}, ms")
    x, weight, out = torch.randn(ROWS, COLUMNS), torch.randn(COLUMNS), torch.empty(ROWS, COLUMNS)
    report(
        "rms_norm", measure(rms_norm, lambda x, w: torch.rms_norm(x, (COLUMNS,), w, 1e-6), x, weight), 1.0, milliseconds
    )
    report("softmax", measure(softmax, lambda x: torch.softmax(x, -1), x), 1.0, milliseconds)
    kernel = tilefoundry.compile(softmax, target="cpu")
    report(
        "softmax, out=",
        race({OURS: lambda: kernel(x, out=out), "eager": lambda: torch.softmax(x, -1, out=out)}),
        None,
        milliseconds,
    )
