"""Convolutions, scans, rankings and the other ops beyond products and rows, against torch."""

import importlib.util
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

import tilefoundry
from benchmarks.harness import OURS, milliseconds, race, report
from tilefoundry import DType
from tilefoundry.dsl import Tensor, tf

# (batch, channels, filters, size, taps, stride, groups): what ResNet-50 on one image does not have.
CONVOLUTIONS = ((8, 128, 128, 28, 3, 1, 1), *((1, 144, 144, 56, taps, 1, 144) for taps in (3, 7, 9)))


def compiled(body: Callable[..., Any], *args: torch.Tensor) -> Callable[[], Any]:
    names = {getattr(torch, each.numpy.name, None): each for each in DType}
    X, Y, Z = (Tensor[tuple(arg.shape), names[arg.dtype]] for arg in (*args, *args, *args)[:3])

    @tilefoundry.func
    def program(x: X, y: Y, z: Z):
        return body(*(x, y, z)[: len(args)])

    kernel, padded = tilefoundry.compile(program, target="cpu"), (*args, *args, *args)[:3]
    return lambda: kernel(*padded)


def measure(
    work: str, ours: Callable[..., Any], peer: Callable[..., Any], *args: torch.Tensor, error: float = 1e-3
) -> None:
    call = compiled(ours, *args)
    found, expected = (each[0] if isinstance(each, tuple) else each for each in (call(), peer(*args)))
    assert (found.double() - expected.double()).norm() <= error * expected.double().norm()
    report(work, race({OURS: call, "torch": lambda: peer(*args)}), None, milliseconds)


def convolutions() -> None:
    print("\nconv2d, NCHW f32, ms")
    for batch, channels, filters, size, taps, stride, groups in CONVOLUTIONS:
        settings = {"stride": stride, "padding": taps // 2, "groups": groups}
        measure(
            f"{batch}x{channels}x{size}² {taps}x{taps}/{stride} to {filters}" + " dw" * (groups > 1),
            lambda *args, settings=settings: tf.conv2d(*args, **settings),
            lambda *args, settings=settings: functional.conv2d(*args, **settings),
            torch.randn(batch, channels, size, size),
            torch.randn(filters, channels // groups, taps, taps),
            torch.randn(filters),
        )


def torch_quant(x: torch.Tensor) -> torch.Tensor:
    groups = x.view(len(x), -1, 128)
    return (groups / (groups.abs().amax(-1, keepdim=True) / 448)).to(torch.float8_e4m3fn).view(x.shape)


def primitives() -> None:
    print("\nOther ops, f32, ms")
    x, ids = torch.randn(1024, 4096), torch.randint(0, 1024, (1024,))
    measure("cumsum, rows", lambda x: tf.cumsum(x, 1), lambda x: x.cumsum(1), x)
    measure("cumsum, columns", lambda x: tf.cumsum(x, 0), lambda x: x.cumsum(0), x)
    measure("cumsum, one row", lambda x: tf.cumsum(x, 0), lambda x: x.cumsum(0), x.view(-1))
    measure("top 8 of 128, 4096 rows", lambda x: tf.topk(x, 8), lambda x: x.topk(8), torch.randn(4096, 128))
    measure("top 50 of 150,000", lambda x: tf.topk(x, 50), lambda x: x.topk(50), torch.randn(1, 150_000))
    measure("top 1024 of 4096, 64 rows", lambda x: tf.topk(x, 1024), lambda x: x.topk(1024), x[:64])
    measure("index_add, rows", lambda x, i: tf.index_add(x, i, x * 2), lambda x, i: x.index_add(0, i, x * 2), x, ids)
    bins, many = torch.zeros(1000), torch.randint(0, 1000, (1 << 20,))
    measure(
        "index_add, elements",
        tf.index_add,
        lambda *args: args[0].index_add(0, *args[1:]),
        bins,
        many,
        torch.rand(1 << 20),
    )
    measure("gather of columns", lambda x, i: tf.gather(x, i, 1), lambda x, i: x.index_select(1, i), x, ids)
    measure("quant to fp8", tf.quant, torch_quant, x)
    measure("pow", tf.pow, torch.pow, x.abs() + 1e-3, torch.randn_like(x))  # a base of 0 could give infinity
    measure("%", tf.mod, torch.remainder, x, torch.rand_like(x) + 0.1)
    whole, divisors = torch.randint(-9999, 9999, x.shape).int(), torch.randint(1, 99, x.shape).int()
    measure("//, i32", tf.floor_div, torch.floor_divide, whole, divisors)
    measure("exp, f64", tf.exp, torch.exp, x.double())
    measure("tanh, f64", tf.tanh, torch.tanh, x.double())
    measure("sum of rows, f64", lambda x: tf.reduce(x, 1, False, "sum"), lambda x: x.sum(1), x.double())
    measure("512³ product, f64", tf.matmul, torch.matmul, *torch.randn(2, 512, 512).double())


def images() -> None:
    print("\nTwo images of 64 x 56 x 56 in f32, under torch.compile, ms")
    x, weight, grid = torch.randn(2, 64, 56, 56), torch.randn(64, 32, 4, 4), torch.rand(2, 56, 56, 2) * 2 - 1
    works = {
        "transposed convolution": lambda x: functional.conv_transpose2d(x, weight, stride=2, padding=1),
        "nearest, doubled": lambda x: functional.interpolate(x, scale_factor=2.0),
        "bilinear, doubled": lambda x: functional.interpolate(x, scale_factor=2.0, mode="bilinear"),
        "reflecting pad": lambda x: functional.pad(x, (1, 1, 1, 1), mode="reflect"),
        "unfold, 3 x 3": lambda x: functional.unfold(x, 3, padding=1),
        "grid_sample": lambda x: functional.grid_sample(x, grid, align_corners=False),
    }
    for work, peer in works.items():
        ours = torch.compile(peer, backend=OURS, fullgraph=True, options={"strict": True})
        torch.testing.assert_close(ours(x), peer(x), rtol=1e-3, atol=1e-3)
        report(work, race({OURS: partial(ours, x), "torch": partial(peer, x)}), None, milliseconds)


def spelled_out() -> None:
    print("\nSpelled out in plain ops, f32, ms")

    def attend(q: Any, keys: Any, values: Any) -> Any:
        keys, values = (tf.repeat_interleave(each, 4, 2) for each in (keys, values))
        weights = tf.softmax(tf.reduce(q * keys, -1, kind="sum") * 128**-0.5, 1)
        return tf.reduce(weights * values, 1, kind="sum")

    def sdpa(*args: torch.Tensor) -> torch.Tensor:
        return functional.scaled_dot_product_attention(
            *(each.transpose(1, 2) for each in args), enable_gqa=True
        ).transpose(1, 2)

    measure("decode, 32 on 8, 4096 keys", attend, sdpa, torch.randn(1, 1, 32, 128), *torch.randn(2, 1, 4096, 8, 128))
    measure(
        "8 of 64 experts, 1 token",
        lambda x, w, ids: x @ tf.gather(w, ids, 0),
        lambda x, w, ids: torch.stack([x @ w[each] for each in ids.tolist()]),
        torch.randn(1, 1024),
        torch.randn(64, 1024, 768),
        torch.randperm(64)[:8],
    )


def by_hand() -> None:
    print("\nexamples/handwritten_gemm.py, ms")
    spec = importlib.util.spec_from_file_location("example", Path(__file__).parents[1] / "examples/handwritten_gemm.py")
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    a, b, c = torch.randn(3, 1024, 1024)
    contenders = {OURS: lambda: example.gemm(a, b, c), "compiler": compiled(tf.matmul, a, b)}
    report("1024 x 1024 x 1024", race(contenders), None, milliseconds)


def run() -> None:
    convolutions()
    primitives()
    images()
    spelled_out()
    by_hand()
