"""Our kernels beside cuBLAS, SDPA and Triton on this machine's GPU. It fails if a result is wrong."""

import functools
import statistics

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilefoundry
from benchmarks.harness import OURS, report
from tests.support.programs import program
from tests.triton import launches
from tilefoundry import DType
from tilefoundry.dsl import tf
from tilefoundry.target import CudaTarget

GEMM_AIM, ATTENTION_AIM = 0.95, 1.0
ROUNDS, CALLS = 9, 8
DTYPES = {torch.bfloat16: DType.bf16, torch.float32: DType.f32}
# M, N, K, whether the right operand is transposed, and the dtype.
PRODUCTS = (
    *((size, size, size, False, torch.bfloat16) for size in (1024, 4096, 8192)),
    *((m, n, k, True, torch.bfloat16) for m, n, k in ((4096, 4096, 4096), (4000, 11008, 4096), (64, 4096, 4096))),
    (1, 14336, 4096, True, torch.bfloat16),
    (4096, 4096, 4096, False, torch.float32),
)
# Batch, heads, heads of keys, queries, keys, head size, and whether it is causal.
ATTENTIONS = (
    *((4, 16, 16, 4096, 4096, size, causal) for size in (64, 128) for causal in (False, True)),
    (2, 32, 8, 2048, 2048, 128, True),
    (8, 32, 8, 1, 8192, 128, False),
)


@functools.cache
def target():
    """The installed device with this GPU's name, or else the first of its architecture."""
    name = torch.cuda.get_device_name().lower()
    found = [
        CudaTarget(f"nvidia.{each}_sxm")
        for each in sorted(("b200", "h100", "h200", "a100"), key=lambda each: each not in name)
    ]
    return next(each for each in found if not each.why_not_runnable())


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="cuda")


def ours(body, *tensors):
    specs = [(tuple(each.shape), DTYPES[each.dtype].name) for each in tensors]
    return functools.partial(tilefoundry.compile(program(body, *specs), target=target()), *tensors)


def race(contenders):
    """The median seconds of a call. They take turns, replayed from graphs so that no Python is timed."""
    graphs, samples = {}, {name: [] for name in contenders}
    for name, call in contenders.items():
        call()
        graphs[name] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graphs[name]):
            for _ in range(CALLS):
                call()
    for _ in range(ROUNDS):
        for name, graph in graphs.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            graph.replay()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            samples[name].append(start.elapsed_time(end) / 1e3 / CALLS)
    return {name: statistics.median(times) for name, times in samples.items()}


def measure(label, contenders, aim, others):
    """Give what is wrong, if anything. The ratio is to the aim's peer, and `others` are shown beside it."""
    found, expected = (call().float() for call in contenders.values())
    error = float((found - expected).norm() / expected.norm())
    seconds = race(contenders | working(others))
    report(label, {name: seconds.pop(name) for name in contenders}, aim, microseconds)
    if seconds:
        print(f"{'':>69}{', '.join(f'{name} {microseconds(value)}' for name, value in seconds.items())}")
    return [] if error < 1e-2 else [f"{label}: the result is {error:.2g} of its norm from the peer's"]


def working(calls):
    """Those that can take this shape on this GPU."""
    kept = {}
    for name, call in calls.items():
        try:
            call()
            kept[name] = call
        except Exception as error:
            print(f"  ({name} is left out: {str(error).splitlines()[0][:80]})")
    return kept


def microseconds(seconds):
    return f"{seconds * 1e6:.1f}"


def product(m, n, k, transposed, dtype):
    a, stored = normal(m, k, dtype=dtype), normal(*((n, k) if transposed else (k, n)), dtype=dtype)
    b, c, capability = stored.T if transposed else stored, normal(m, n, dtype=dtype), target().capability
    mine = ours(lambda a, b: a @ (tf.transpose(b, (1, 0)) if transposed else b), a, stored)
    others = {}
    if dtype is torch.bfloat16 and m >= 1024:
        tile = (128, 256, 64) if m > 1024 else (128, 64, 64)
        others["triton"] = launches.matmul(a, b, c, capability, tma=capability >= 90, tile=tile).run
    label = f"{DTYPES[dtype]} {m}x{n}x{k}{' nt' * transposed}"
    return measure(label, {OURS: mine, "cuBLAS": lambda: a @ b}, GEMM_AIM, others)


def attention(batch, heads, kv_heads, queries, keys, size, causal):
    q, k, v = normal(batch, heads, queries, size), *(normal(batch, kv_heads, keys, size) for _ in range(2))
    sdpa = functools.partial(
        functional.scaled_dot_product_attention, q, k, v, is_causal=causal, enable_gqa=heads != kv_heads
    )

    def through(backend):
        with sdpa_kernel(backend):
            return sdpa()

    others = {
        name: functools.partial(through, backend)
        for name, backend in (("flash", SDPBackend.FLASH_ATTENTION), ("cuDNN", SDPBackend.CUDNN_ATTENTION))
    }
    if queries == keys:
        tensors, capability = (each.flatten(0, 1) for each in (q, k, v, torch.empty_like(q))), target().capability
        others["triton"] = launches.attention(*tensors, capability, causal=causal, tma=capability >= 90).run
    mine = ours(lambda *each: tf.attention(*each, causal=causal), q, k, v)
    label = f"{batch}x{heads}/{kv_heads}x{queries}x{keys}x{size}{' causal' * causal}"
    return measure(label, {OURS: mine, "SDPA": sdpa}, ATTENTION_AIM, others)


def rows():
    x, weight = normal(16384, 4096), normal(4096)
    works = {
        "softmax": (lambda x, w: tf.softmax(x, -1), lambda: x.softmax(-1)),
        "rms_norm": (tf.rms_norm, lambda: functional.rms_norm(x, (4096,), weight, 1e-6)),
        "gelu": (lambda x, w: tf.gelu(x), lambda: functional.gelu(x, approximate="tanh")),
        "transpose": (lambda x, w: tf.transpose(x, (1, 0)), lambda: x.T.contiguous()),
        "column sums": (lambda x, w: tf.reduce(x, 0, False, "sum"), lambda: x.sum(0)),
    }
    for name, (body, peer) in works.items():
        yield from measure(f"{name} 16384x4096", {OURS: ours(body, x, weight), "torch": peer}, None, {})


def run():
    if not torch.cuda.is_available():
        return "torch finds no GPU; `python -m benchmarks.cuda offline` needs none"
    print(f"{torch.cuda.get_device_name()} as {target()}, torch {torch.__version__}.")
    print("In microseconds. A ratio is the first peer's median time over ours.")
    wrong = [problem for each in PRODUCTS for problem in product(*each)]
    wrong += [problem for each in ATTENTIONS for problem in attention(*each)]
    return "\n".join([*wrong, *rows()]) or None
