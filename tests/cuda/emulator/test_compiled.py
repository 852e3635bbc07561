"""What NVRTC makes of ordinary C++, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.cuda.emulator.sources import aligned, cuda, ints, ptx, reports, run

ARCHES = pytest.mark.parametrize("arch", ["80", "90a", "100"])
COUNT = 96


def evaluate(c_type, expressions, a, b, arch):
    stores = "".join(f"out[{row} * {COUNT} + tid] = {text};" for row, text in enumerate(expressions))
    source = f"typedef {c_type} T; KERNEL(const T *x, const T *y, T *out) {{ T a = x[tid], b = y[tid]; {stores} }}"
    out = np.zeros((len(expressions), COUNT), a.dtype)
    run(cuda(source, arch), a, b, out, block=COUNT)
    return dict(zip(expressions, out, strict=True))


@ARCHES
@pytest.mark.parametrize(
    ("c_type", "dtype"),
    [
        ("signed char", np.int8),
        ("unsigned char", np.uint8),
        ("short", np.int16),
        ("int", np.int32),
        ("long long", np.int64),
    ],
)
def test_integer_expressions(c_type, dtype, arch):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    full = rng.integers(info.min + 1, info.max, (2, COUNT), dtype, endpoint=True)
    a, b = full >> rng.integers(0, 7, (2, COUNT), dtype)
    b[b == 0] = 3
    expected = {
        "(u64)a * b + a": a * b + a,
        "a / b": (a - np.fmod(a, b)) // b,
        "a % b": np.fmod(a, b),
        "a / 7": (a - np.fmod(a, 7)) // 7,
        "a >> (b & 7)": a >> (b & 7),
        "(a >> 2 & 13) | (b ^ ~a)": (a >> 2 & 13) | (b ^ ~a),
        "a < b ? a : b": np.minimum(a, b),
        "a > 0 && !(b > 5)": (a > 0) & ~(b > 5),
        "(T)((float)a * 0.25f)": (a.astype(np.float32) * np.float32(0.25)).astype(dtype),
        "(T)((double)a / 3)": (a / 3).astype(dtype),
    }
    for text, found in evaluate(c_type, expected, a, b, arch).items():
        assert_array_equal(found, expected[text], text)


@ARCHES
@pytest.mark.parametrize(("c_type", "suffix", "dtype"), [("float", "f", np.float32), ("double", "", np.float64)])
def test_the_maths_library(c_type, suffix, dtype, arch):
    """The huge arguments take the slow paths, with their calls, tables and local arrays."""
    rng = np.random.default_rng(1)
    a, b = (rng.standard_normal((2, COUNT)) * 10 ** rng.uniform(-3, 1.3, (2, COUNT))).astype(dtype)
    a[:9] = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e30, -3e12]
    unary = ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos", "sqrt", "floor", "rint")
    x, y = a.astype(float), b.astype(float)
    with np.errstate(all="ignore"):
        expected = {f"{name}{suffix}(a)": getattr(np, name)(x) for name in unary} | {
            f"erf{suffix}(a)": np.vectorize(math.erf)(x),
            f"rsqrt{suffix}(a)": 1 / np.sqrt(x),
            f"pow{suffix}(a, b)": x**y,
            f"pow{suffix}(b, (T)3)": y**3,
            f"fmod{suffix}(a, b)": np.fmod(x, y),
            f"fmax{suffix}(a, b)": np.fmax(x, y),
            "a / b": x / y,
        }
        expected = {text: values.astype(dtype) for text, values in expected.items()}
    for text, found in evaluate(c_type, expected, a, b, arch).items():
        assert_allclose(found, expected[text], rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny, err_msg=text)


def test_approximate_instructions():
    a, b = np.random.default_rng(2).uniform(0.1, 3, (2, COUNT)).astype(np.float32)
    b[0] = 3e38  # whose reciprocal is flushed
    expected = {"__expf(a)": np.exp(a), "__logf(a)": np.log(a), "__sinf(a)": np.sin(a), "__cosf(a)": np.cos(a)}
    found = evaluate("float", [*expected, "__fdividef(a * 1e30f, b)"], a, b, "90a")
    for text, values in expected.items():
        assert_allclose(found[text], values, rtol=1e-6, atol=1e-6, err_msg=text)
    assert_allclose(found["__fdividef(a * 1e30f, b)"], [0, *(a * 1e30 / b)[1:]], rtol=1e-6)


@ARCHES
def test_divergent_loops_calls_and_local_arrays(arch):
    source = """
    struct Pair { int steps; long long peak; };
    __device__ __noinline__ Pair collatz(long long n) {
      Pair p = {0, n};
      for (; n != 1; p.steps++) { n = n & 1 ? 3 * n + 1 : n / 2; if (n > p.peak) p.peak = n; }
      return p;
    }
    __device__ __noinline__ void bump(int *place) { *place += 1; }
    __constant__ int weights[3] = {5, -7};
    KERNEL(int *out, int n) {
      int tally[8] = {};
      for (int i = 1; i <= tid; i++) {
        if (i % 5 == 0) continue;
        if (i == n) break;
        bump(&tally[collatz(i).steps % 8]);
      }
      out[tid] = tally[tid % 8] * weights[tid % 3] + collatz(tid + 1).peak;
      if (tid & 1) bump(out + tid);
    }"""

    def path(n):
        return [n] if n == 1 else [n, *path(3 * n + 1 if n % 2 else n // 2)]

    def expected(t):
        tally = sum((len(path(i)) - 1) % 8 == t % 8 for i in range(1, min(t + 1, 33)) if i % 5)
        return tally * [5, -7, 0][t % 3] + max(path(t + 1)) + t % 2

    run(cuda(source, arch), out := ints(50), 33, block=50)
    assert out.tolist() == [expected(t) for t in range(50)]


def test_one_generic_access_reaches_three_spaces():
    source = """KERNEL(int *out, int *g) {
      __shared__ int s[32]; int l[2];
      int *volatile places[3] = {g + tid, s + tid, l + (tid & 1)};
      g[tid] = s[tid] = l[0] = l[1] = 0;
      int *p = places[tid % 3];
      *p = tid;
      out[tid] = g[tid] + 100 * s[tid] + 10000 * (l[0] + l[1]) + __isShared(p) - __isGlobal(p);
    }"""
    run(cuda(source), out := ints(32), ints(32))
    assert out.tolist() == [t * 100 ** (t % 3) + [-1, 1, 0][t % 3] for t in range(32)]


def test_special_registers():
    source = """KERNEL(int4 *out) {
      int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z), lane, below, bytes;
      int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
      asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt; mov.u32 %2, %%dynamic_smem_size;"
          : "=r"(lane), "=r"(below), "=r"(bytes));
      out[block * 42 + thread] = make_int4(lane, below, bytes, blockDim.z * gridDim.z);
    }"""
    run(cuda(source), out := aligned(np.zeros((24, 42, 4), np.int32)), grid=(2, 3, 4), block=(7, 3, 2), shared_bytes=48)
    assert (out == [[t % 32, 2 ** (t % 32) - 1, 48, 8] for t in range(42)]).all()


def test_module_variables_start_afresh_at_each_launch():
    text = cuda("__device__ int next = 7; KERNEL(int *out) { out[blockIdx.x * 32 + tid] = atomicAdd(&next, 1); }")
    for _ in range(2):
        run(text, out := ints(96), grid=3)
        assert out.tolist() == list(range(7, 103))


def test_atomics():
    source = """KERNEL(int *out, float *sum, u64 *wide) {
      __shared__ int bins[4];
      if (tid < 4) bins[tid] = 0;
      __syncthreads();
      atomicAdd(bins + tid % 4, tid);
      atomicMin(out + 4, 10 - tid); atomicAnd(out + 5, ~(1 << tid % 8)); atomicInc((u32 *)out + 6, 9);
      while (atomicCAS(out + 7, -1, tid) != -1) {}  // a lock, which lanes of one warp contend for
      ++*(volatile int *)(out + 8);
      atomicExch(out + 7, -1);
      atomicAdd(sum, 0.5f); atomicAdd(wide, 1ull << 33);
      __syncthreads();
      if (tid < 4) out[tid] = bins[tid];
    }"""
    out, total, wide = ints(9), np.zeros(1, np.float32), np.zeros(1, np.uint64)
    run(cuda(source), out, total, wide, block=36)
    assert out.tolist() == [144, 153, 162, 171, -25, -256, 5, -1, 35]
    assert (total[0], wide[0]) == (18, 36 << 33)


def test_indexed_branches_and_scoped_labels():
    body = """mad.wide.u32 %a0, %t, 4, %a0; mov.u32 %r0, 0;
    { .reg .b32 i; .reg .pred p; mov.u32 i, 0;
      top: add.u32 %r0, %r0, 1; add.u32 i, i, 1; setp.le.u32 p, i, %t; @p bra top; }
    { top: .branchtargets a, b, a; brx.idx %t, top; a: add.u32 %r0, %r0, 10; b: st.u32 [%a0], %r0; }"""
    run(ptx(body), out := ints(3), block=3)
    assert out.tolist() == [11, 2, 13]
    with reports("out-of-bounds", "branch targets"):
        run(ptx(body), ints(4), block=4)


def test_warp_collectives():
    source = """KERNEL(int *out) {
      int v = tid * 3 - 40, row = 0;
      auto keep = [&](int value) { out[32 * row++ + tid] = value; };
      keep(__shfl_up_sync(ALL, v, 3, 8)); keep(__shfl_down_sync(ALL, v, 5, 16)); keep(__shfl_xor_sync(ALL, v, 9));
      keep(__shfl_sync(ALL, v, tid * 7, 4)); keep(__ballot_sync(ALL, tid % 3 == 0 && tid < 30));
      u32 half = tid < 16 ? 0xffff : 0xffff0000;
      keep(__all_sync(half, tid < 20) + 2 * __any_sync(half, tid == 20) + 4 * __uni_sync(half, tid > 17));
      keep(__reduce_add_sync(half, v)); keep(__reduce_min_sync(ALL, v)); keep(__reduce_max_sync(ALL, (u32)v));
      keep(__match_any_sync(ALL, tid / 8) >> tid / 8 * 8);
      int elected;
      asm volatile("{ .reg .pred p; elect.sync _|p, %1; selp.b32 %0, 1, 0, p; }" : "=r"(elected) : "r"(half));
      keep(elected);
      if (tid >= 4) return;
      keep(__activemask()); keep(__ballot_sync(ALL, 1));
    }"""
    run(cuda(source), out := ints(13 * 32))
    t = np.arange(32)
    v, low = t * 3 - 40, t < 16
    expected = [
        v[np.where(t % 8 >= 3, t - 3, t)], v[np.where(t % 16 < 11, t + 5, t)], v[t ^ 9], v[t // 4 * 4 + t * 7 % 4],
        sum(1 << i for i in range(0, 30, 3)), np.where(low, 5, 2), np.where(low, v[:16].sum(), v[16:].sum()), -40, -1,
        255, t % 16 == 0, np.where(t < 4, 15, -1), np.where(t < 4, 15, -1),
    ]  # fmt: skip
    assert_array_equal(out.reshape(13, 32), np.broadcast_arrays(*expected))


def test_lanes_meet_again_after_a_branch_that_is_laid_out_last():
    body = """mad.wide.u32 %a0, %t, 4, %a0; setp.lt.u32 %p0, %t, 5; @%p0 bra aside;
    back: activemask.b32 %r0; st.u32 [%a0], %r0; ret;
    aside: st.u32 [%a0], 0; bra back;"""
    run(ptx(body), out := aligned(np.zeros(32, np.uint32)))
    assert (out == 0xFFFFFFFF).all()
