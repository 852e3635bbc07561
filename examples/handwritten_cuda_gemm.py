"""A tensor-core matrix product in hand-written TIR, on the instructions that the compiler itself uses.

Run this file to check it on a GPU, or with --emulate on none. `tilefoundry compile FILE:gemm --emit source` shows its
CUDA C++. With fixed sizes every index is proven in range, so the kernel has no checks.
"""

import sys

import ml_dtypes
import numpy as np

import tilefoundry
from tilefoundry import prim_func
from tilefoundry.dsl import Mesh, T, Tensor

M, N, K = 256, 384, 512
BLOCK, DEPTH, STAGES = 128, 32, 3  # a CTA makes a square of c, from a ring of blocks of a and b
SWIZZLE = 2 * DEPTH  # the bytes of a row in shared memory
Ring = Tensor[(STAGES, BLOCK, DEPTH), "bf16", "smem"]

ATOM = T.cuda.mma.m16n8k16_bf16
THREADS = Mesh("thread", (2, 2, 8, 4), ("down", "across", "g", "t"))  # four warps, each with 64 by 64 sums
cuda = T.cuda.tile


def fetch(ring, rows, step, m):
    """Start copying one block, four threads to a row. Past the last block it wraps around, which spares a branch."""
    block = rows[:, step % (K // DEPTH) * DEPTH :]
    chunk = slice(m.t * 8, m.t * 8 + 8)
    for strip in range(0, BLOCK, 32):
        row = strip + m.down * 16 + m.across * 8 + m.g
        cuda.copy_async(ring[step % STAGES, row, chunk], block[row, chunk], swizzle=SWIZZLE)


@prim_func(target="cuda")
def gemm(a: Tensor[(M, K), "bf16"], b: Tensor[(N, K), "bf16"], c: Tensor[(M, N), "f32"]):
    """`c = a @ b.T`"""
    with Mesh("cta", (M // BLOCK, N // BLOCK)) as grid:
        own_a, own_b = a[grid.x * BLOCK :], b[grid.y * BLOCK :]
        a_ring, b_ring = T.alloc_tensor(Ring), T.alloc_tensor(Ring)
        with THREADS as m:
            # This thread's shards of 4 by 8 atoms, in the layouts ATOM.A, ATOM.B and ATOM.C.
            lhs = T.alloc_tensor(Tensor[(4, 2, 2, 2), "bf16", "rmem"])
            rhs = T.alloc_tensor(Tensor[(8, 2, 2), "bf16", "rmem"])
            sums = T.alloc_tensor(Tensor[(4, 8, 2, 2), "f32", "rmem"])
            T.fill(sums, 0)
            # The row that this lane names to ldmatrix, so that its four matrices come in the order of a shard.
            row, column = m.g // 4 * 8 + m.g % 2 * 4 + m.t, m.g // 2 % 2 * 8
            for step in range(STAGES - 1):
                fetch(a_ring, own_a, step, m)
                fetch(b_ring, own_b, step, m)
                cuda.copy_commit()
            for step in range(K // DEPTH):
                cuda.copy_wait(pending=STAGES - 2)
                T.sync(m)
                fetch(a_ring, own_a, step + STAGES - 1, m)
                fetch(b_ring, own_b, step + STAGES - 1, m)
                cuda.copy_commit()
                for k in range(0, DEPTH, 16):
                    chunk = slice(k + column, k + column + 8)
                    left, right = a_ring[step % STAGES, m.down * 64 :], b_ring[step % STAGES, m.across * 64 :]
                    for x in range(4):
                        cuda.load_matrix(lhs[x], left[x * 16 + row, chunk], swizzle=SWIZZLE)
                        cuda.load_matrix(rhs[2 * x : 2 * x + 2], right[x * 16 + row, chunk], swizzle=SWIZZLE)
                    for x in range(4):
                        for y in range(8):
                            T.mma(sums[x, y], lhs[x], rhs[y], atom=ATOM)
            cuda.copy_wait()
            for x in range(4):
                for y in range(8):
                    corner = c[grid.x * BLOCK + m.down * 64 + x * 16 :, grid.y * BLOCK + m.across * 64 + y * 8 :]
                    T.copy(sums[x, y], T.tensor_view(corner, layout=ATOM.layout("C", m, c.strides)))


if __name__ == "__main__":
    a, b = (np.random.default_rng(rows).standard_normal((rows, K)).astype(ml_dtypes.bfloat16) for rows in (M, N))
    c = np.empty((M, N), np.float32)
    try:
        tilefoundry.compile(gemm, emulate="--emulate" in sys.argv)(a, b, c)
    except tilefoundry.TileFoundryError as error:
        sys.exit(f"error: {error}")
    print(f"at most {np.abs(c - a.astype(np.float32) @ b.astype(np.float32).T).max():.1e} from NumPy")
