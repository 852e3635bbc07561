"""Each barrier, wait and bounds guard of a generated kernel is needed, and the emulator notices when one is gone."""

import re

import pytest

import tilefoundry
from tests.cuda.machines import with_sms
from tests.support.programs import inputs_for, program
from tilefoundry.dsl import tf
from tilefoundry.target import CudaTarget
from tilefoundry_cuda.codegen import linker
from tilefoundry_cuda.emulator import EmulationError

A100, H100 = (with_sms(CudaTarget(f"nvidia.{name}_sxm"), 1) for name in ("a100", "h100"))
PRODUCT = (tf.matmul, ((56, 776), "bf16"), ((776, 120), "bf16"))
ATTENTION = (tf.attention, ((1, 1, 120, 64), "bf16"), *[((1, 1, 380, 64), "bf16")] * 2)
WORK = {
    "mma": (A100, *PRODUCT),
    "wgmma": (H100, *PRODUCT),
    "flash": (A100, *ATTENTION),
    "wgmma-flash": (H100, *ATTENTION),
    "row": (A100, lambda x: tf.reduce(x, -1), (3, 900)),
    "transpose": (A100, lambda x: tf.transpose(x, (1, 0)), (70, 70)),
    "map": (A100, tf.neg, (1000,)),
}
GUARD = r"if \([^\n]* >= [^\n]*\)(?= \{)"


def run_edited(monkeypatch, work, pattern, number, replacement=""):
    """Emulate, with the match of that number replaced in the kernel's source."""
    compile_source = linker.compile_source

    def edited(source, *rest):
        found = list(re.finditer(pattern, source))[number]
        return compile_source(source[: found.start()] + replacement + source[found.end() :], *rest)

    target, body, *specs = WORK[work]
    monkeypatch.setattr(linker, "compile_source", edited)
    with pytest.raises(EmulationError) as caught:
        tilefoundry.compile(program(body, *specs), target=target, emulate=True)(*inputs_for(specs))
    assert re.search(r"(contraction|attention|row|map)0_0.*thread.*line \d+", str(caught.value), re.DOTALL)
    return caught.value.kind


@pytest.mark.parametrize(
    "work, call, number",
    [
        *(("mma", "__syncthreads", number) for number in (0, 1)),
        *(("mma", "tf_sync_warp", number) for number in (0, 1)),
        *(("flash", "__syncthreads", number) for number in (0, 1)),
        ("wgmma", "__syncthreads", 0),
        ("wgmma-flash", "tf_sync_warpgroup", 0),
        ("row", "__syncthreads", 0),
        ("transpose", "__syncthreads", 0),
    ],
)
def test_without_a_barrier(monkeypatch, work, call, number):
    assert run_edited(monkeypatch, work, rf"{call}\(\);", number) in ("race", "unwritten", "use-before-wait")


@pytest.mark.parametrize(
    "work, call, number, kind",
    [
        *(("mma", "tf_copy_wait", number, "use-before-wait") for number in (0, 1)),
        ("flash", "tf_copy_wait", 1, "use-before-wait"),
        ("wgmma", "tf_mbarrier_wait", 0, "race"),  # the producer's
        ("wgmma", "tf_mbarrier_wait", 1, "unwritten"),
        ("wgmma", "tf_wgmma_wait", 0, "race"),
        ("wgmma", "tf_wgmma_wait", 1, "use-before-wait"),
        ("wgmma", "tf_mbarrier_arrive", 0, "deadlock"),
        ("wgmma-flash", "tf_fence_async", 2, "missing-fence"),
        *(("wgmma-flash", "tf_wgmma_wait", number, "use-before-wait") for number in range(4)),
    ],
)
def test_without_a_wait(monkeypatch, work, call, number, kind):
    assert run_edited(monkeypatch, work, rf"{call}[<(][^;]*;", number) == kind


@pytest.mark.parametrize(
    "work, pattern, number, replacement",
    [
        ("map", GUARD, 0, ""),
        ("transpose", GUARD, 0, ""),
        ("row", GUARD, 0, ""),
        ("wgmma", GUARD, -2, ""),
        ("mma", r"present\d+ \* 2\)", 0, "16)"),
    ],
)
def test_without_a_bounds_guard(monkeypatch, work, pattern, number, replacement):
    assert run_edited(monkeypatch, work, pattern, number, replacement) == "out-of-bounds"
