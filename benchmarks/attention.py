import torch

import tilefoundry
from benchmarks.harness import OURS, milliseconds, race, report
from tilefoundry.dsl import Tensor, tf


def measure(heads: int, kv_heads: int, queries: int, keys: int, size: int, causal: bool) -> dict[str, float]:
    Q, KV = Tensor[(1, heads, queries, size), "f32"], Tensor[(1, kv_heads, keys, size), "f32"]

    @tilefoundry.func
    def attend(q: Q, k: KV, v: KV):
        return tf.attention(q, k, v, causal=causal)

    kernel = tilefoundry.compile(attend, target="cpu")
    tensors = [torch.randn(each.type.shape) for each in (Q, KV, KV)]

    def peer() -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(
            *tensors, is_causal=causal, enable_gqa=heads != kv_heads
        )

    torch.testing.assert_close(kernel(*tensors), peer(), atol=1e-4, rtol=1e-4)
    return race({OURS: lambda: kernel(*tensors), "torch SDPA": peer})


def run() -> None:
    print("\nf32 attention, heads x length x size, ms")
    report("8 x 1024 x 64", measure(8, 8, 1024, 1024, 64, False), 1.0, milliseconds)
    report("8 x 1024 x 64, causal", measure(8, 8, 1024, 1024, 64, True), 1.0, milliseconds)
    report("32:8 x 4096 x 128, decode", measure(32, 8, 1, 4096, 128, False), None, milliseconds)
