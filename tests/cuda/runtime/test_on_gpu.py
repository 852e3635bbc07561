"""The runtime's promises, on a real GPU with the real torch and CuPy."""

import contextlib
import gc
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefoundry
from tests.cuda.runtime import call_programs as programs
from tests.cuda.runtime.call_programs import W, X, staged_reference
from tilefoundry.utils.errors import ArgumentError, IndexRangeError

pytestmark = pytest.mark.gpu
DEVICES = {9: "nvidia.h100_sxm", 10: "nvidia.b200_sxm"}  # by major compute capability; the A100's code runs on the rest
BUSY_CYCLES = 2_000_000_000  # about a second, which is far longer than it takes to queue a call


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def cupy():
    import cupy

    return cupy


@pytest.fixture(scope="module")
def compiled(torch):
    device = DEVICES.get(torch.cuda.get_device_capability()[0], "nvidia.a100_sxm")
    return lambda program: tilefoundry.compile(program, target=f"cuda:{device}")


def on_host(tensor):
    return tensor.get() if hasattr(tensor, "get") else tensor.cpu().numpy()


@contextlib.contextmanager
def behind_a_long_kernel(torch, stream):
    """What is queued inside runs only after the block has ended, unless something waits or uses another stream."""
    gc.collect()  # freeing another test's module would wait
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
        yield
        assert not stream.query(), "the call waited for the stream"


def test_torch_tensors_are_queued_on_the_current_stream_with_no_wait(torch, compiled):
    kernel, stream = compiled(programs.staged), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = torch.from_numpy(X).cuda()
        kernel(x.mul(2))  # which loads the kernels, and fills the allocator's cache
        with behind_a_long_kernel(torch, stream):
            result = kernel(x.mul(2))
        assert (type(result), result.device) == (torch.Tensor, x.device)
        assert_array_equal(on_host(result), staged_reference(2 * X))


def test_cupy_arrays_are_queued_on_the_current_stream_with_no_wait(torch, cupy, compiled):
    kernel = compiled(programs.staged)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(X)
        kernel(x * 2)
        with behind_a_long_kernel(torch, torch.cuda.ExternalStream(stream.ptr)):
            result = kernel(x * 2)
        assert type(result) is cupy.ndarray
        assert_array_equal(on_host(result), staged_reference(2 * X))


def test_dense_tensors_are_not_copied(torch, compiled):
    kernel, cache, row = compiled(programs.update), torch.ones(500_000, 4).cuda(), torch.from_numpy(W[None]).cuda()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert kernel(cache, row, 7, out=cache) is cache
    assert torch.cuda.max_memory_allocated() - before < cache.nbytes / 100
    assert_array_equal(on_host(cache[6:9]), [np.ones(4), W + 1, np.ones(4)])


def test_tensors_may_be_strided_misaligned_or_overlapping(torch, cupy, compiled):
    kernel, memory = compiled(programs.pair), torch.zeros(64).cuda()
    x, out = memory[1:21].view(5, 4).copy_(torch.from_numpy(X)), memory[24:44].view(4, 5).T
    kernel(x, x, out=(x, out))
    assert_array_equal((on_host(x), on_host(out)), (X[::-1] + X, X * X))
    backwards = cupy.asarray(X)[::-1, ::-1]
    assert_array_equal(on_host(kernel(backwards, X)[1]), X[::-1, ::-1] * X)


def test_scalars_go_in_and_results_are_of_the_inputs_kind(torch, compiled):
    kernel = compiled(programs.scalars)
    for x, kind in [(X, np.ndarray), (torch.from_numpy(X), torch.Tensor), (torch.from_numpy(X).cuda(), torch.Tensor)]:
        total, large = kernel(200, -1.5, 0.25, -(2**40) - 3, x)
        assert type(total) is kind and getattr(total, "device", None) == getattr(x, "device", None)
        assert (total.tolist(), large.item()) == ((X + 198.75).tolist(), -(2**40) - 2)
    twice = compiled(programs.repeat)(torch.from_numpy(X).cuda(), torch.tensor(3, dtype=torch.int32).cuda())
    assert_array_equal(on_host(twice), X * 8)


@pytest.mark.parametrize("protocol", [("__dlpack__", "__dlpack_device__"), ("__cuda_array_interface__",)])
def test_other_producers_are_read_and_the_result_is_taken_by_either_library(torch, cupy, compiled, protocol):
    x = cupy.asarray(X)
    result = compiled(programs.staged)(SimpleNamespace(**{name: getattr(x, name) for name in protocol}))
    for taken in (torch.from_dlpack(result), cupy.from_dlpack(result), cupy.asarray(result)):
        assert_array_equal(on_host(taken), staged_reference(X))


def test_a_first_call_is_captured_by_torch(torch, compiled):
    graph, x = torch.cuda.CUDAGraph(), torch.zeros(4, 5).cuda().T
    a, b = torch.zeros(130, 1024).bfloat16().cuda(), torch.eye(1024).bfloat16().cuda()
    staged, product = compiled(programs.staged), compiled(programs.product)
    with torch.cuda.graph(graph):
        result, same = compiled(programs.loaded_layer())(staged(x)), product(a, b)
        with pytest.raises(ArgumentError, match="while its stream is captured"):
            compiled(programs.pair)(x, X)
    staged(torch.ones(100_000, 4).cuda())
    del staged, product
    gc.collect()
    for values in (X, X * X):
        x.copy_(torch.from_numpy(values))
        a.normal_()
        graph.replay()
        assert_array_equal(on_host(result), staged_reference(values) * W + W * W + 1)
        assert torch.equal(same, a)


def test_a_first_call_is_captured_by_cupy(cupy, compiled):
    kernel = compiled(programs.staged)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(X.shape, "f4")
        stream.begin_capture()
        result = kernel(x)
        graph = stream.end_capture()
        for values in (X, X * X):
            x.set(values)
            graph.launch(stream)
            assert_array_equal(on_host(result), staged_reference(values))


def test_a_module_may_be_collected_during_a_capture_or_while_it_runs(torch, compiled):
    layers, x = [compiled(programs.loaded_layer()) for _ in range(2)], torch.from_numpy(X).cuda()
    layers[0](x), layers[1](x)
    torch.cuda._sleep(BUSY_CYCLES // 10)
    result = layers.pop()(x)
    gc.collect()
    assert_array_equal(on_host(result), X * W + W * W + 1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        layers.clear()
        gc.collect()
        doubled = x * 2
    graph.replay()
    assert_array_equal(on_host(doubled), X * 2)


def test_threads_on_their_own_streams_each_get_their_own_results(torch, compiled):
    kernel, results = compiled(programs.staged), {}

    def work(number):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.from_numpy(X + number).cuda()
            results[number] = on_host(torch.stack([kernel(x) for _ in range(200)]))

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number in range(4):
        assert (results[number] == staged_reference(X + number)).all()


def test_an_index_error_comes_once_from_whatever_is_next(torch, compiled):
    layer = compiled(programs.loaded_layer(torch.from_numpy(W).cuda()))
    good, bad = (torch.tensor(rows, dtype=torch.int32).cuda() for rows in ([3, 0], [1, 9]))
    for report in (layer.synchronize, lambda: layer.pick(good)):
        layer.pick(bad)
        torch.cuda.synchronize()
        with pytest.raises(IndexRangeError, match="9 is out of range: there are 4 positions"):
            report()
        assert_array_equal(on_host(layer.pick(good)), W[[3, 0]])
        layer.synchronize()
