"""Matrix products. Everyone allocates the result, and gets both operands at the call unless they are prepacked."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

import tilefoundry
from benchmarks.harness import OURS, THREADS, race, report
from tilefoundry.dsl import ConstTensor, Tensor
from tilefoundry.evaluator import to_torch_dtype
from tilefoundry.runtime import DictResource

SHAPES = ((1024, 1024, 1024), (2048, 2048, 2048), (128, 1536, 576), (333, 777, 555), (1, 4096, 4096))  # M, N, K


def ours(m: int, n: int, k: int, dtype: str) -> Any:
    @tilefoundry.func
    def product(a: Tensor[(m, k), dtype], b: ConstTensor[(k, n), dtype]):
        return a @ b

    return tilefoundry.compile(product, target="cpu")


def onnx_runtime(a: np.ndarray, b: np.ndarray, *, prepacked: bool) -> Callable[[], object]:
    feeds, constants = ({"a": a}, [onnx.numpy_helper.from_array(b, "b")]) if prepacked else ({"a": a, "b": b}, [])
    inputs = [
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, each.shape) for name, each in feeds.items()
    ]
    output = onnx.helper.make_tensor_value_info("c", onnx.TensorProto.FLOAT, None)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMul", ["a", "b"], ["c"])], "product", inputs, [output], constants
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def measure(m: int, n: int, k: int, dtype: str, *, prepacked: bool = False) -> dict[str, float]:
    a, b = (torch.randn(shape).to(to_torch_dtype(dtype)) for shape in ((m, k), (k, n)))
    kernel = ours(m, n, k, dtype)
    kernel, args = (kernel.load(DictResource({"b": b})), (a,)) if prepacked else (kernel, (a, b))
    expected = a.float() @ b.float()
    assert (kernel(*args) - expected).norm() < {"f32": 1e-5, "bf16": 5e-3}[dtype] * expected.norm()
    if dtype == "bf16":
        stored = b.T.contiguous()  # as a linear layer keeps it, which on some CPUs is far faster
        return race(
            {OURS: lambda: kernel(*args), "torch": lambda: a @ b, "torch, B stored transposed": lambda: a @ stored.T}
        )
    x, y, arrays = a.numpy(), b.numpy(), [each.numpy() for each in args]
    peers = {} if prepacked else {"numpy": lambda: x @ y, "torch": lambda: a @ b}
    return race({OURS: lambda: kernel(*arrays), **peers, "onnxruntime": onnx_runtime(x, y, prepacked=prepacked)})


def run() -> None:
    for dtype, prepacked, reach in (("f32", False, 0.9), ("f32", True, 0.9), ("bf16", False, 0.85)):
        print(f"\n{dtype} matmul{', prepacked' * prepacked}, M x N x K, GFLOP/s")
        for m, n, k in SHAPES:
            flops = 2 * m * n * k
            report(
                f"{m} x {n} x {k}",
                measure(m, n, k, dtype, prepacked=prepacked),
                reach,
                lambda s, flops=flops: f"{flops / s / 1e9:.1f}",
            )
