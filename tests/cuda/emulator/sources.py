"""Kernels for the emulator's tests, from CUDA C++ or from a few lines of PTX. The kernel is always called `k`."""

import contextlib
import functools
import math

import numpy as np
import pytest
from cuda.bindings import nvrtc

from tilefoundry_cuda.emulator import EmulationError, launch

PRELUDE = r"""
#define KERNEL extern "C" __global__ void k
#define tid ((int)threadIdx.x)
#define ALL 0xffffffffu
typedef unsigned u32;
typedef unsigned long long u64;
struct __align__(64) Map { char bytes[128]; };
__device__ inline u32 at(const volatile void *p) { return __cvta_generic_to_shared((const void *)p); }
__device__ inline void init(u64 *b, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(at(b)), "r"(count) : "memory");
}
__device__ inline void arrive(u64 *b) { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at(b)) : "memory"); }
__device__ inline void expect(u64 *b, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(at(b)), "r"(bytes) : "memory");
}
__device__ inline void wait(u64 *b, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
               :: "r"(at(b)), "r"(parity) : "memory");
}
#define PTX(text) asm volatile(text ::: "memory")
"""


@functools.cache
def cuda(source, arch="90a"):
    """The PTX of some C++. Its first line is line 1 of test.cu."""
    _, program = nvrtc.nvrtcCreateProgram(f"{PRELUDE}#line 1\n{source}".encode(), b"test.cu", 0, [], [])
    options = [f"--gpu-architecture=compute_{arch}".encode(), b"-lineinfo", b"--fmad=false"]
    (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert not failed, log.decode()
    text = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, text)
    nvrtc.nvrtcDestroyProgram(program)
    return text.decode()


def ptx(body, pointers=1, directives="", target="sm_90a"):
    """A kernel whose pointers are in %a0, %a1, ..., with threadIdx.x in %t and dynamic shared memory at `pool`."""
    parameters = ", ".join(f".param .u64 p{index}" for index in range(pointers))
    loads = " ".join(f"ld.param.u64 %a{index}, [p{index}];" for index in range(pointers))
    return f""".version 8.8
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 pool[];
.visible .entry k({parameters}) {directives} {{
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %t, %r<160>; .reg .b64 %a<8>, %d<8>;
{loads} mov.u32 %t, %tid.x;
{body}
}}"""


def through_shared(rank, size):
    """Loads a box, dumps shared memory, and stores the box at another corner of another tensor."""
    corner = "{" + ", ".join(f"%{2 + axis}" for axis in range(rank)) + "}"
    load, store = (", ".join(f'"r"(corners[{first + axis}])' for axis in reversed(range(rank))) for first in (0, rank))
    return f"""KERNEL(const __grid_constant__ Map from, const __grid_constant__ Map to, int *corners, char *dump) {{
      __shared__ __align__(1024) char s[{size}]; __shared__ u64 full;
      init(&full, 1); expect(&full, {size});
      asm volatile("cp.async.bulk.tensor.{rank}d.shared::cta.global.tile.mbarrier::complete_tx::bytes "
                   "[%0], [%1, {corner}], [%{2 + rank}];"
                   :: "r"(at(s)), "l"(&from), {load}, "r"(at(&full)) : "memory");
      wait(&full, 0);
      for (int i = 0; i < {size}; i++) dump[i] = s[i];
      asm volatile("cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group [%1, {corner}], [%0];"
                   :: "r"(at(s)), "l"(&to), {store} : "memory");
      PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
    }}"""


def run(text, *args, block=32, grid=1, shared_bytes=0):
    args = [np.int32(value) if isinstance(value, int) else value for value in args]
    return launch(text, "k", grid=grid, block=block, args=args, shared_bytes=shared_bytes)


def aligned(values, dtype=None):
    """A copy that is aligned as a device allocation is."""
    values = np.asarray(values, dtype)
    size = math.prod(values.shape) * values.itemsize
    memory = np.empty(size + 256, np.uint8)
    array = memory[-memory.ctypes.data % 256 :][:size].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def ints(count):
    return aligned(np.full(count, -1), np.int32)


@contextlib.contextmanager
def reports(kind, match=None):
    with pytest.raises(EmulationError, match=match) as caught:
        yield caught
    assert caught.value.kind == kind, str(caught.value)


def replaced(source, right, wrong):
    assert right in source
    return source.replace(right, wrong)


def without(source, text):
    return replaced(source, text, "")
