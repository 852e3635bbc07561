"""Triton's bf16 GEMM and attention on zeros, for comparisons that do not depend on the values.

    gemm(4096, 4096, 4096, 90, tma=True).compile().asm["cubin"]
    attention(2, 256, 128, 90, causal=True).emulate().global_sectors

Further keywords go to `launches.matmul` and `launches.attention`, whose default tiles have not been tuned on a GPU.
"""

import ml_dtypes

from tests.triton import launches


def _zeros(*shape):
    return launches.zeros(shape, ml_dtypes.bfloat16)


def gemm(m, n, k, capability, *, b_transposed=False, **configuration):
    b = _zeros(n, k).T if b_transposed else _zeros(k, n)
    return launches.matmul(_zeros(m, k), b, _zeros(m, n), capability, **configuration)


def attention(heads, length, size, capability, *, kv_heads=None, **configuration):
    q, k, v, o = (_zeros(count, length, size) for count in (heads, kv_heads or heads, kv_heads or heads, heads))
    return launches.attention(q, k, v, o, capability, **configuration)
