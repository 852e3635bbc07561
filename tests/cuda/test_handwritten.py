"""Meshes of threads and the GPU's own instructions, used by hand."""

import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilefoundry
from tests.support.programs import ROOT, assert_round_trip, compiled, imported, random_array
from tilefoundry import DType, TileFoundryError, intrinsic, prim_func
from tilefoundry.dsl import Mesh, T, Tensor, Topology, launch
from tilefoundry.ir.types.shard import ShardLayout
from tilefoundry_cuda.runtime import binaries

cuda = T.cuda.tile
Row = Tensor[(64,), "f32"]


def product(a, b):
    return a.astype("f4") @ b.astype("f4")


def test_the_example_gemm_is_right_and_needs_no_checks(target):
    gemm = runpy.run_path(str(ROOT / "examples" / "handwritten_cuda_gemm.py"))["gemm"]
    kernel = compiled(assert_round_trip(gemm), target)
    a, b, c = random_array((256, 512), "bf16"), random_array((384, 512), "bf16", 1), np.empty((256, 384), "f4")
    kernel(a, b, c)
    assert_allclose(c, product(a, b.T), atol=1e-3)
    assert "tf_fail(" not in kernel.source and " 0 bytes spill stores" in binaries(kernel)[0].log


@pytest.mark.parametrize(
    "name, dtype, depth", [("m16n8k16_bf16", "bf16", 16), ("m16n8k16_f16", "f16", 16), ("m16n8k8_tf32", "f32", 8)]
)
def test_an_atoms_layouts_are_the_hardwares_fragments(target, name, dtype, depth):
    atom = getattr(T.cuda.mma, name)
    assert all(isinstance(layout, ShardLayout) for layout in (atom.A, atom.B, atom.C))

    @prim_func
    def multiply(a: Tensor[(16, depth), dtype], b: Tensor[(depth, 8), dtype], c: Tensor[(16, 8), "f32"]):
        with atom.mesh:
            lhs = T.alloc_tensor(Tensor[(16, depth), dtype, atom.A, "rmem"])
            rhs = T.alloc_tensor(Tensor[(depth, 8), dtype, atom.B, "rmem"])
            acc = T.alloc_tensor(Tensor[(16, 8), "f32", atom.C, "rmem"])
            T.copy(T.tensor_view(a, layout=atom.A), lhs)
            T.copy(T.tensor_view(b, layout=atom.B), rhs)
            T.fill(acc, 1)
            T.mma(acc, lhs, rhs, atom=atom)
            T.copy(acc, T.tensor_view(c, layout=atom.C))

    a = random_array((16, depth), "i8").astype(DType[dtype].numpy)
    b = random_array((depth, 8), "i8", seed=1).astype(DType[dtype].numpy)
    c = np.empty((16, 8), "f4")
    compiled(assert_round_trip(multiply), target)(a, b, c)
    assert_array_equal(c, product(a, b) + 1)


WGMMA = T.cuda.mma.m64n32k16_f16


@prim_func
def by_tma(a: Tensor[(60, 64), "f16"], b: Tensor[(64, 32), "f16"], c: Tensor[(60, 32), "f32"]):
    left = T.alloc_tensor(Tensor[(64, 64), "f16", "smem"])
    right = T.alloc_tensor(Tensor[(64, 32), "f16", "smem"])
    result = T.alloc_tensor(Tensor[(64, 32), "f32", "smem"])
    barrier = T.alloc_tensor(Tensor[(1,), "i64", "smem"])
    with WGMMA.mesh as m:
        with m[0, 0, :1]:
            cuda.mbarrier_init(barrier, count=1)
            cuda.fence_async()
            cuda.mbarrier_arrive(barrier, 2 * 64 * (64 + 32))
            cuda.tma_load(left, a, barrier, 0, 0, swizzle=128)
            cuda.tma_load(right, b, barrier, swizzle=64)
        T.sync(m)
        cuda.mbarrier_wait(barrier, 0)
        acc = T.alloc_tensor(Tensor[(64, 32), "f32", WGMMA.C, "rmem"])
        T.fill(acc, 0)
        cuda.wgmma_fence(acc)
        for k in range(0, 64, 16):
            T.mma(acc, left[:, k : k + 16], right[k : k + 16], atom=WGMMA)
        cuda.wgmma_commit()
        cuda.wgmma_wait(acc)
        T.copy(acc, T.tensor_view(result, layout=WGMMA.C))
        cuda.fence_async()
        cuda.sync(scope=T.cuda.ThreadScope("warpgroup"))
        with m[0, 0, :1]:
            cuda.tma_store(c, result)
            cuda.tma_commit()
            cuda.tma_wait()


def test_tma_and_wgmma_run_only_where_they_exist(target):
    if target.capability != 90:
        with pytest.raises(TileFoundryError, match=r"has no (tma|wgmma), which nvidia\.sm_90 has"):
            compiled(by_tma, target)
        return
    a, b, c = random_array((60, 64), "f16"), random_array((64, 32), "f16"), np.empty((60, 32), "f4")
    compiled(assert_round_trip(by_tma), target)(a, b, c)
    assert_allclose(c, product(a, b), atol=1e-4)


def test_vector_accesses_an_mbarrier_and_each_shuffle_move_the_right_values(target):
    @prim_func
    def f(x: Tensor[(64, 2), "f64"], out: Tensor[(4, 64, 2), "f64"]):
        barrier, shared = T.alloc_tensor(Tensor[(1,), "i64", "smem"]), T.alloc_tensor(Tensor[(64, 2), "f64", "smem"])
        with Mesh("thread", (64,)) as m:
            own, other = T.alloc_tensor(Tensor[(2,), "f64", "rmem"]), T.alloc_tensor(Tensor[(2,), "f64", "rmem"])
            if m.x == 0:
                cuda.mbarrier_init(barrier, count=64)
            T.sync(m)
            cuda.load(own, x[m.x])
            cuda.store(shared[63 - m.x], own, swizzle=128)
            cuda.mbarrier_arrive(barrier)
            cuda.mbarrier_wait(barrier, 0)
            cuda.load(own, shared[m.x], swizzle=128)
            for number, mode in enumerate(["xor", "index", "up", "down"]):
                cuda.shuffle(other, own, 3, mode=mode)
                cuda.store(out[number, m.x], other)

    x, out, lane = random_array((64, 2), "f64"), np.empty((4, 64, 2)), np.arange(32)
    compiled(f, target)(x, out)
    sources = [lane ^ 3, lane * 0 + 3, np.where(lane < 3, lane, lane - 3), np.where(lane > 28, lane, lane + 3)]
    assert_array_equal(out, [x[::-1].reshape(2, 32, 2)[:, each].reshape(64, 2) for each in sources])


def test_a_ctas_statements_and_its_threads_take_turns(target):
    @prim_func
    def reverse(x: Tensor[(3, 50), "f32"], out: Tensor[(3, 50), "f32"]):
        held = T.alloc_tensor(Tensor[(50,), "f32", "smem"])
        T.unary(x[T.program_id(0)], held, "exp")
        with Mesh("thread", (50,)) as m:
            own = held[49 - m.x]
            T.sync(m)
            held[m.x] = own
        total = T.alloc_tensor(Tensor[(1,), "f32"])
        T.reduce(held, total, 0, "sum")
        out[T.program_id(0)] = held / total

    @prim_func
    def host(x: Tensor[(3, 50), "f32"], out: Tensor[(3, 50), "f32"]):
        launch(reverse, x, out, grid=3, block=50)

    x, out = random_array((3, 50)), np.empty((3, 50), "f4")
    kernel = compiled(host, target)
    kernel(x, out)
    assert_allclose(out, np.exp(x[:, ::-1]) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert kernel.kernels[0].launches == 1


def test_a_mesh_may_span_ctas_and_threads(target):
    @prim_func
    def rotate(x: Row):
        with Mesh((Topology("cta", 2), Topology("thread", 32)), (64,)) as m:
            own = x[(m.x + 1) % 64]
            T.sync(m)
            x[m.x] = own

    x = np.arange(64, dtype="f4")
    kernel = compiled(rotate, target)
    kernel(x)
    assert_array_equal(x, np.roll(np.arange(64), -1))
    assert kernel.kernels[0].launches == 2 and "__launch_bounds__(32)" in kernel.source


def test_a_threads_stray_index_touches_nothing_and_hangs_no_other(target):
    @prim_func
    def scatter(where: Tensor[(64,), "i32"], out: Row):
        with Mesh("thread", (64,)) as m:
            T.fill(T.tensor_view(T.ptr_of(out) + where[m.x], shape=(1,)), 1)
            T.sync(m)

    kernel, out = compiled(scatter, target), np.zeros(64, "f4")
    with pytest.raises(TileFoundryError, match="64 is out of range"):
        kernel(np.arange(1, 65, dtype="i4"), out)
    kernel(np.arange(64, dtype="i4"), out)
    assert (out == 1).all()


def test_scratch_beyond_shared_memory_is_global(target):
    @prim_func
    def flip(x: Tensor[(3, 70_000), "f32"]):
        for i in T.parallel(3):
            held = T.alloc_tensor(Tensor[(70_000,), "f32"])
            T.copy(x[i], held)
            x[i, :10] = held[-10:]

    x = random_array((3, 70_000))
    expected = np.concatenate([x[:, -10:], x[:, 10:]], 1)
    compiled(flip, target)(x)
    assert_array_equal(x, expected)


def test_an_intrinsic_may_be_cuda_text(target):
    @intrinsic(writes=["dst"])
    def add_bits(dst, src):
        assert dst.shape == src.shape == (1,)

    @add_bits.emit("cuda")
    def _(dst, src):
        return f"*{dst.address} += __popc(*{src.address});"

    @prim_func
    def count(x: Tensor[(3, 1), "i32"], out: Tensor[(3, 1), "i32"]):
        add_bits(out[0], x[0])
        with Mesh("thread", (3,)) as m:
            add_bits(out[m.x], x[m.x])

    out = np.zeros((3, 1), "i4")
    compiled(count, target)(np.array([[3], [7], [-1]], "i4"), out)
    assert out.ravel().tolist() == [4, 3, 32]


SOURCE = """
from tilefoundry import prim_func
from tilefoundry.dsl import Mesh, T, Tensor
from tilefoundry.ir.types.shard import Layout
cuda = T.cuda.tile
@prim_func
def f(x: Tensor[(64, 64), "f16"], odd: Tensor[(64, 63), "f16"]):
    shared, barrier = T.alloc_tensor(Tensor[(64, 64), "f16", "smem"]), T.alloc_tensor(Tensor[(1,), "i64", "smem"])
    {before}
    with {mesh} as m:
        own, acc = T.alloc_tensor(Tensor[(8,), "f16", "rmem"]), T.alloc_tensor(Tensor[(32,), "f32", "rmem"])
        {body}
"""


@pytest.mark.parametrize(
    "parts, message",
    [
        ({"body": "cuda.load(own, odd[m.x % 64, :8])"}, r"(?s)provably start on a multiple of 16 bytes.*cuda\.load\("),
        ({"body": "cuda.load(own, x[:8, 0])"}, "src must be contiguous"),
        ({"body": "cuda.load(own[:3], x[0, :3])"}, "1, 2, 4, 8 or 16 bytes"),
        ({"body": "cuda.copy_async(x[0, :8], x[1, :8])"}, "dst must be in smem, not in gmem"),
        ({"body": "cuda.copy_async(shared[0, :8], x[1, :8], swizzle=48)"}, "swizzle must be 0, 32, 64 or 128"),
        ({"body": "cuda.load_matrix(own, shared[0, :4])"}, "a row of 16 bytes"),
        ({"body": "cuda.mma_sync(acc[:4], own, own[1:5])"}, "rhs must provably start"),
        ({"body": "T.mma(acc[:4], own, own[:4], atom=T.cuda.mma.m16n8k16_f16)"}, "a shard of the layout A"),
        ({"body": "T.cuda.mma.m16n8k16_f16.layout('C', m)"}, r"last axes of the mesh must have the sizes \(8, 4\)"),
        ({"body": "cuda.tma_load(shared, odd, barrier)"}, "multiples of 16 bytes"),
        ({"body": "cuda.tma_load(shared, x, barrier, swizzle=64)"}, "equal to swizzle"),
        ({"body": "cuda.tma_load(shared[:8], x[m.x % 8 :], barrier)"}, "varies within the kernel"),
        ({"body": "cuda.wgmma(acc, shared[:, :16], shared[4:20], True)"}, "row whose number is a multiple of 8"),
        ({"body": "cuda.wgmma(acc, shared[:, :16], shared[:16, :32], True)"}, "64 across and 16 deep"),
        ({"body": "cuda.sync(scope='thread')"}, r"runs in cuda\.cta or"),
        ({"body": "T.alloc_tensor(Tensor[(8,), 'f16', 'smem'])[0] = 1"}, "allocate it before the mesh"),
        ({"body": "T.fill(T.alloc_tensor(Tensor[(1 << 20,), 'f16', 'rmem']), 0)"}, "the most is 65,536"),
        ({"body": "if m.x < 5: T.sync(m)"}, "may not all reach"),
        ({"before": "cuda.copy_commit()"}, "outside any mesh of threads"),
        ({"before": "with Mesh('thread', (32,)): T.fill(shared, 0)"}, "meshes of 32 and of 128 threads"),
        (
            {"before": "big = T.alloc_tensor(Tensor[(1 << 18,), 'f16', 'smem'])", "body": "cuda.load(own, big[:8])"},
            "do not fit",
        ),
        ({"mesh": "Mesh('thread', (2048,))"}, "at most 1024"),
        ({"mesh": "Mesh('thread', (48,))", "body": "cuda.shuffle(own, own, 1)"}, "a multiple of 32"),
        ({"mesh": "Mesh('thread', Layout((4, 8), (1, 4)))"}, "list them all in order"),
    ],
)
def test_mistakes_are_explained(parts, message):
    source = SOURCE.format(**{"before": "pass", "mesh": "Mesh('thread', (128,))", "body": "T.fill(own, 0)"} | parts)
    with pytest.raises(TileFoundryError, match=message):
        tilefoundry.lower(imported(source)["f"], target="cuda")
