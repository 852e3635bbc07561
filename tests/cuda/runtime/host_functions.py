"""Kernels in CUDA C, and the means to build a host function over them and call it."""

from types import SimpleNamespace

import numpy as np

from tilefoundry import DimVar, DType
from tilefoundry.codegen import Linked
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction
from tilefoundry.ir.tir.stmts import Sequential
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.runtime.memory import usable_copy
from tilefoundry_cuda.codegen.host import print_hosts
from tilefoundry_cuda.codegen.interface import KernelInterface, TensorMapSpec
from tilefoundry_cuda.codegen.nvrtc import compile_source
from tilefoundry_cuda.runtime.loader import load

SOURCE = r"""
typedef long long i64;
#define KERNEL extern "C" __global__ void
#define ENDING i64 tasks, char *scratch, i64 *failures
extern __shared__ __align__(1024) i64 shared[];

KERNEL append(i64 *list, i64 value, ENDING) { list[++list[0]] = value; }

KERNEL move(i64 *to, i64 *from, i64 index, ENDING) {
  if (index < 0) failures[2] = index, failures[3] = 4 + 1;
  to[0] = from[index];
}

KERNEL spread(i64 *out, i64 words, ENDING) {
  volatile i64 *own = (i64 *)scratch + blockIdx.x * words + words - 1, *far = shared + 15000;
  for (i64 task = blockIdx.x; task < tasks; task += gridDim.x) {
    *own = task, *far = gridDim.x;
    out[task] = *own * 10 + *far;
  }
}

#if __CUDA_ARCH__ >= 900
struct __align__(64) Map { char bytes[128]; };
#define FETCH(NAME, COPY) \
  KERNEL NAME(const __grid_constant__ Map map, i64 *out, void *tensor, i64 size, ENDING) { \
    unsigned box = __cvta_generic_to_shared(shared), barrier = box + 64; \
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(barrier) : "memory"); \
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 64;" :: "r"(barrier) : "memory"); \
    asm volatile(COPY :: "r"(box), "l"(&map), "r"(barrier), "r"(0) : "memory"); \
    asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra AGAIN; }" \
                 :: "r"(barrier) : "memory"); \
    for (int i = 0; i < 8; i++) out[i] = shared[i]; \
  }
#define TMA(RANK) "cp.async.bulk.tensor." RANK ".shared::cluster.global.mbarrier::complete_tx::bytes "
FETCH(fetch1, TMA("1d") "[%0], [%1, {%3}], [%2];")
FETCH(fetch3, TMA("3d") "[%0], [%1, {%3, %3, %3}], [%2];")
#endif
"""
N = DimVar("lambda é", 0, 2**40)
OUT, GIVEN, SPARE = (Buffer(name, DType.i64, StorageKind.GMEM) for name in ("min", "2 yield", "temporary"))


def kernel(name, buffers, **settings):
    return KernelInterface(PrimFunction(name, buffers, (N,), Sequential()), 1, **{"shared_bytes": 0} | settings)


KERNELS = {
    "append": kernel("append", (OUT,)),
    "move": kernel("move", (OUT, GIVEN)),
    "spread": kernel("spread", (OUT,), shared_bytes=15001 * 8, most_ctas=3, scratch_bytes=N * 8),
}


def run(body, out, given, size, *, emulate, kernels=KERNELS, arena=0, architecture="sm_90a"):
    """Call a host function of (OUT, GIVEN) and N, and give what it leaves in `out`."""
    host = PrimFunction("entry", (OUT, GIVEN), (N,), Sequential(tuple(body)), arenas={StorageKind.GMEM: arena})
    target = SimpleNamespace(capability=int(architecture[3:5]))
    compiled = compile_source(SOURCE, {}, architecture)
    text = print_hosts([host], kernels, ["unused", "the row"])
    executable = load(
        Linked({"host": text.encode(), "ptx": compiled.ptx.encode(), "cubin": compiled.cubin}), target, emulate
    )
    with executable.open([executable], ()) as memory:
        views = [usable_copy(memory, np.asarray(each)) for each in (out, given)]
        memory.run(executable.bind(host, lambda _: ())({N: size}), views)
        return memory.deliver(views[0])


def launch(name, buffers, scalar, grid=1):
    return Launch(
        name, grid, 0, tuple(each if isinstance(each, Tile) else Tile(each, 0) for each in buffers), (scalar,)
    )


def fetched(run, dtype, shape, strides, box, size):
    """The box that TMA copies from a view of 0, 1, 2 and so on, which starts at 16."""
    buffer, name = Buffer("tensor", dtype, StorageKind.GMEM), f"fetch{len(shape)}"
    spec = TensorMapSpec(Tile(buffer, 16, shape, strides), box, 0)
    kernels = {name: kernel(name, (OUT, buffer), shared_bytes=72, tensor_maps=(spec,))}
    out = run([launch(name, [OUT, GIVEN], N)], [-1] * 8, np.arange(100, dtype=dtype.numpy), size, kernels=kernels)
    return out.view(dtype.numpy).reshape(box)
