"""Matrix products. Everyone allocates the result, and gets both operands at the call unless they are prepacked."""

import math
from typing import NamedTuple

import torch

import tilefoundry
from benchmarks.harness import OURS, report, summarize
from benchmarks.limits import race_with_peak
from benchmarks.peers import onnx_runtime
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.evaluator import to_torch_dtype
from tilefoundry.runtime import DictResource


class Shape(NamedTuple):
    """`transposed` names the operand that is stored so, if one is."""

    m: int
    n: int
    k: int
    batch: tuple[int, ...] = ()
    transposed: str = ""

    def __str__(self) -> str:
        batch = "".join(f"{each} of " for each in self.batch)
        return f"{batch}{self.m} x {self.n} x {self.k}" + f", {self.transposed}ᵀ" * bool(self.transposed)


SHAPES = (
    *(Shape(size, size, size) for size in (256, 512, 1024, 2048)),
    *(
        Shape(*each)
        for each in ((128, 1536, 576), (4096, 64, 1024), (64, 4096, 1024), (64, 64, 16384), (2048, 2048, 64))
    ),
    Shape(333, 777, 555),
    Shape(1001, 999, 1003),
    Shape(128, 128, 128, (32,)),
    Shape(512, 64, 512, (12,)),
    Shape(1024, 1024, 1024, transposed="A"),
    Shape(1024, 1024, 1024, transposed="B"),
    Shape(1, 4096, 4096),
    Shape(1, 4096, 4096, transposed="B"),
    Shape(4, 4096, 1024),
    Shape(8, 4096, 1024, transposed="B"),
    Shape(16, 4096, 1024),
)
PREPACKED = (SHAPES[2], SHAPES[4], SHAPES[9], SHAPES[15], SHAPES[19])


def measure(shape: Shape, dtype: str, *, prepacked: bool = False) -> tuple[dict[str, float], float]:
    flips = {name: -1 if shape.transposed == name else 1 for name in "AB"}
    sizes = (shape.m, shape.k)[:: flips["A"]], (shape.k, shape.n)[:: flips["B"]]
    a, b = (torch.randn(shape.batch + each).to(to_torch_dtype(dtype)) for each in sizes)
    A, B = tuple(a.shape), tuple(b.shape)

    @tilefoundry.func
    def product(a: Tensor[A, dtype], b: ConstTensor[B, dtype]):
        return (tf.transpose(a, (1, 0)) if flips["A"] < 0 else a) @ (tf.transpose(b, (1, 0)) if flips["B"] < 0 else b)

    kernel = tilefoundry.compile(product, target="cpu")
    kernel, args = (kernel.load(DictResource({"b": b})), (a,)) if prepacked else (kernel, (a, b))
    left, right = (each.mT if flips[name] < 0 else each for name, each in zip("AB", (a, b), strict=True))
    expected = left.float() @ right.float()
    assert (kernel(*args) - expected).norm() < {"f32": 1e-5, "bf16": 5e-3}[dtype] * expected.norm()
    if dtype == "bf16":  # which only torch has
        return race_with_peak({OURS: lambda: kernel(*args), "torch": lambda: left @ right}, dtype)
    x, y, arrays = left.numpy(), right.numpy(), [each.numpy() for each in args]
    operands = dict(zip("ab", arrays, strict=False)), {"b": b.numpy()} if prepacked else {}
    transposes = {f"trans{shape.transposed}": 1} if shape.transposed else {}
    peers = {} if prepacked else {"numpy": lambda: x @ y, "torch": lambda: left @ right}
    peers["onnxruntime"] = onnx_runtime("Gemm" if transposes else "MatMul", *operands, **transposes)
    return race_with_peak({OURS: lambda: kernel(*arrays), **peers}, dtype)


def run() -> None:
    for dtype, prepacked in (("f32", False), ("bf16", False), ("f32", True)):
        print(f"\n{dtype} matmul{', prepacked' * prepacked}, M x N x K, GFLOP/s")
        ratios = []
        for shape in PREPACKED if prepacked else SHAPES:
            flops = 2 * math.prod(shape.batch) * shape.m * shape.n * shape.k
            seconds, peak = measure(shape, dtype, prepacked=prepacked)
            least = flops / peak
            ratios.append(report(str(shape), seconds, 0.95, lambda s, flops=flops: f"{flops / s / 1e9:.1f}", least))
        summarize(ratios, 1.1)
