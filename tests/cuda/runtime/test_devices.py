"""Finding GPUs, loading on them, freeing, and the driver's errors."""

import functools
import gc
import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefoundry
from tests.cuda.runtime import call_programs as programs
from tests.cuda.runtime.call_programs import W, X
from tests.cuda.runtime.host_functions import fetched, run
from tests.cuda.runtime.isolation import in_new_process, mocked, start
from tests.cuda.runtime.mock_driver import MockDriver
from tests.cuda.runtime.mock_gpu import Kernel
from tilefoundry.utils.errors import ArgumentError, TargetError, TileFoundryError
from tilefoundry_cuda.runtime import binaries, why_not_runnable

A100 = "cuda:nvidia.a100_sxm"
SCALED = X * W + W * W + 1


def compiles_and_cannot_run(reason):
    layer = tilefoundry.compile(programs.loaded_layer(), target="cuda")
    assert "__global__" in layer.source and layer.kernels
    assert binaries(layer)[0].cubin.startswith(b"\x7fELF")
    assert reason in why_not_runnable(90)
    layer.synchronize()
    with pytest.raises(TargetError, match=f"(?s){reason}.*emulate=True"):
        layer(X)


def test_with_no_driver_a_program_compiles_and_its_call_is_refused():
    if "not installed" not in (why_not_runnable(80) or ""):
        pytest.skip("this machine has a driver")
    compiles_and_cannot_run("driver is not installed")


def _on_machine(library, machine, reason):
    start(library, **machine)
    compiles_and_cannot_run(reason)


@pytest.mark.parametrize(
    "machine, reason",
    [
        ({"gpus": ()}, "finds no GPU"),
        ({"version": 12080}, "supports CUDA 12.8"),
        ({"gpus": (80, 100)}, "code for sm_90a does not run on GPU 0"),
    ],
)
def test_with_no_suitable_gpu_a_program_compiles_and_its_call_is_refused(mock_library, machine, reason):
    in_new_process(_on_machine, mock_library, machine, reason)


@mocked(gpus=(86, 100, 90))
def test_code_for_sm_80_runs_as_a_cubin_or_as_ptx(world):
    kernel = tilefoundry.compile(programs.pair, target=A100)
    for ordinal in range(3):
        x = world.torch.tensor(X, ordinal)
        assert_array_equal(kernel(x, x)[1].read(), X * X)
    assert [module.is_cubin for module in world.driver.modules] == [True, False, False]
    hopper = tilefoundry.compile(programs.pair, target="cuda")
    assert_array_equal(hopper(X, X)[1], X * X)
    assert world.driver.modules[-1].ordinal == 2
    with pytest.raises(TargetError, match=r"sm_90a does not run on GPU 1 \(Mock GPU, sm_100\)"):
        hopper(world.torch.tensor(X, 1), X)


@mocked(gpus=(90, 90))
def test_constants_are_made_once_for_each_gpu_as_they_were_at_load(world):
    driver, weight = world.driver, W.copy()
    driver.thread.contexts.append(list(driver.contexts)[1])
    layer = tilefoundry.compile(programs.loaded_layer(weight), target="cuda")
    driver.thread.contexts.pop()
    assert {block.ordinal for block in driver.memory.blocks} == {1}
    weight[:] = 0
    for library, ordinal in [(world.cupy, 1), (world.torch, 0), (world.torch, 1)]:
        result = layer(library.tensor(X, ordinal))
        assert result.ordinal == ordinal
        assert_array_equal(result.read(), SCALED)
        assert_array_equal(layer.pick(library.tensor(np.array([2], np.int32), ordinal)).read(), W[[2]])
    assert (driver.calls.count("cuMemcpyHtoDAsync"), driver.calls.count("cuMemcpyAsync")) == (2, 2)
    with pytest.raises(ArgumentError, match="on both GPU 0 and GPU 1"):
        layer(world.torch.tensor(X, 0), out=world.interface.tensor(X, 1))


@mocked
def test_weights_may_be_on_the_gpu_already(world):
    layer = tilefoundry.compile(programs.loaded_layer(world.torch.tensor(W)), target="cuda")
    assert_array_equal(layer(X), SCALED)


@mocked
def test_all_is_freed_after_the_work_that_uses_it(world):
    memory, layer = world.driver.memory, tilefoundry.compile(programs.loaded_layer(), target="cuda")
    result, picked = layer(world.torch.tensor(X)), layer.pick(world.cupy.tensor(np.array([2], np.int32)))
    assert len(memory.live("cuMemAlloc")) > 1 and memory.live("cuMemHostAlloc")
    del layer
    gc.collect()
    assert len(memory.live("cuMemAlloc")) == 1 and not memory.live("cuMemHostAlloc")
    assert not any(module.is_loaded for module in world.driver.modules)
    assert_array_equal(result.read(), SCALED)
    assert_array_equal(picked.read(), W[[2]])
    x = world.torch.tensor(X)
    _, squares = tilefoundry.compile(programs.pair, target="cuda")(x, x)  # it has no constants to free first
    gc.collect()
    assert not world.driver.modules[-1].is_loaded
    assert_array_equal(squares.read(), X * X)


def forked(work):
    """What `work` returns in a child of this process, as text."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, str(work()).encode())
        except BaseException as error:
            os.write(writer, f"raised {error!r}".encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return text


@mocked
def test_a_forked_child_is_refused_unless_the_driver_had_not_started(world):
    kernels = [tilefoundry.compile(programs.pair, target="cuda")]
    assert forked(lambda: kernels[0](X, X)[1].sum()) == str((X * X).sum())
    x = world.torch.tensor(X)
    kernels[0](x, x)

    def in_child():
        before = len(world.driver.calls)
        for attempt in (lambda: kernels[0](x, x), kernels[0].synchronize):
            with pytest.raises(TargetError, match=r"forked.*spawn"):
                attempt()
        kernels.clear()
        gc.collect()
        return world.driver.calls[before:]

    assert forked(in_child) == "[]"


def _use_everything(world, kernels, lowered):
    layer = tilefoundry.build(lowered)
    layer.pick(np.array([1], np.int32))
    world.driver.thread.contexts.append(next(iter(world.driver.contexts)))
    kernels["pair"](X, X)
    world.driver.thread.contexts.pop()
    with world.interface.using(world.driver.new_stream()):
        x = world.interface.tensor(X)
        kernels["pair"](x, x, out=(x, None))
    kernels["scalars"](0, 0, 0, 0, world.cupy.tensor(X))
    kernels["pair"].synchronize()
    fetched(functools.partial(run, emulate=False), tilefoundry.DType.i64, (8,), (1,), (8,), 0)
    run([], [0], [0], 0, emulate=False)
    del layer
    gc.collect()


@mocked
def test_the_failure_of_any_call_of_the_driver_is_reported_by_name(world):
    driver = world.driver
    kernels = {name: tilefoundry.compile(getattr(programs, name), target="cuda") for name in ("pair", "scalars")}
    lowered = tilefoundry.lower(programs.loaded_layer(), target="cuda")
    tilefoundry.build(lowered, emulate=True).pick(np.array([1], np.int32))
    Kernel.run = lambda *args, **shape: None  # no result is looked at
    gc.freeze()  # so that the children's collections are quick

    def with_failing(name):
        errors = []
        sys.unraisablehook = lambda failure: errors.append(failure.exc_value)
        driver.fail(name, "ECC_UNCORRECTABLE")
        try:
            _use_everything(world, kernels, lowered)
        except TileFoundryError as error:
            errors.append(error)
        is_balanced = name in ("cuCtxPopCurrent", "cuCtxGetDevice") or not driver.thread.contexts
        return is_balanced, driver.thread.mode, driver.refusals, [str(each) for each in errors]

    entry_points = [name for name, method in vars(MockDriver).items() if hasattr(method, "entry")]
    for name in entry_points:
        outcome = forked(lambda name=name: with_failing(name))
        assert outcome.startswith("(True, 0, [], ["), (name, outcome)
        assert name in outcome and "failed with CUDA_ERROR_ECC_UNCORRECTABLE" in outcome, (name, outcome)
