import torch

import tilefoundry
from benchmarks import limits
from benchmarks.harness import OURS, milliseconds, race, report
from tilefoundry.dsl import Tensor, tf
from tilefoundry.evaluator import to_torch_dtype

# heads, heads of keys, queries, keys, size, causal
WORK = {
    "8 x 1024 x 64": (8, 8, 1024, 1024, 64, False),
    "8 x 1024 x 64, causal": (8, 8, 1024, 1024, 64, True),
    "16:4 x 1024 x 128, causal": (16, 4, 1024, 1024, 128, True),
    "32:8 x 8192 x 128, decode": (32, 8, 1, 8192, 128, False),
}


def measure(
    dtype: str, heads: int, kv_heads: int, queries: int, keys: int, size: int, causal: bool
) -> dict[str, float]:
    Q, KV = Tensor[(1, heads, queries, size), dtype], Tensor[(1, kv_heads, keys, size), dtype]

    @tilefoundry.func
    def attend(q: Q, k: KV, v: KV):
        return tf.attention(q, k, v, causal=causal)

    kernel = tilefoundry.compile(attend, target="cpu")
    tensors = [torch.randn(each.type.shape).to(to_torch_dtype(dtype)) for each in (Q, KV, KV)]

    def peer() -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(
            *tensors, is_causal=causal, enable_gqa=heads != kv_heads
        )

    tolerance = {"f32": 1e-4, "bf16": 2e-2}[dtype]
    torch.testing.assert_close(kernel(*tensors), peer(), atol=tolerance, rtol=tolerance)
    return race({OURS: lambda: kernel(*tensors), "torch SDPA": peer})


def run() -> None:
    for dtype, width in (("f32", 4), ("bf16", 2)):
        print(f"\n{dtype} attention, heads x length x size, ms")
        for name, work in WORK.items():
            heads, kv_heads, queries, keys, size, causal = work
            computing = 4 * heads * queries * keys * size / (1 + causal) / limits.peak(dtype)
            least = max(computing, 2 * kv_heads * keys * size * width / limits.bandwidth())
            report(name, measure(dtype, *work), 1.5, milliseconds, least)
