"""A matrix product in hand-written TIR, on the instruction that the compiler itself uses.

Run this file to check it and time it; `tilefoundry compile examples/handwritten_gemm.py --emit source` shows its C.
"""

import time

import numpy as np

import tilefoundry
from tilefoundry import DimVar, prim_func
from tilefoundry.dsl import T, Tensor, ceildiv, tile

M, N, K = (DimVar(name, 1, 1 << 16) for name in "mnk")
WIDTH, PANELS, DEPTH = 64, 4, 512  # a task's panels stay in L2, and a strip of `a` in L1
STRIP = 6  # the rows of a register tile


@prim_func(target="cpu")
def gemm(a: Tensor[(M, K), "f32"], b: Tensor[(K, N), "f32"], c: Tensor[(M, N), "f32"]):
    for task in T.parallel(ceildiv(N, PANELS * WIDTH)):
        columns = slice(task * PANELS * WIDTH, (task + 1) * PANELS * WIDTH)
        own_b, own_c = b[:, columns], c[:, columns]
        packed = T.alloc_tensor(Tensor[(PANELS, DEPTH, WIDTH), "f32", "smem"])
        for k in tile(K, DEPTH):
            depth = own_b[k].shape[0]
            for j in tile(own_b.shape[1], WIDTH):
                block = own_b[k, j]
                T.copy(block, packed[j // WIDTH, :depth, : block.shape[1]])
            for i in tile(M, STRIP):
                for j in tile(own_c.shape[1], WIDTH):
                    sums = own_c[i, j]
                    T.cpu.tile.fma(sums, a[i, k], packed[j // WIDTH, :depth, : sums.shape[1]], accumulate=k > 0)


if __name__ == "__main__":
    kernel, size = tilefoundry.compile(gemm), 1024
    a, b, c = np.random.default_rng(0).standard_normal((3, size, size), np.float32)
    kernel(a, b, c)
    start = time.perf_counter()
    kernel(a, b, c)
    seconds = time.perf_counter() - start
    print(f"{2 * size**3 / seconds / 1e9:.0f} GFLOP/s, at most {np.abs(c - a @ b).max():.1e} from NumPy")
