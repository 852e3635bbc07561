"""Calls through the real bindings, on the mock driver."""

import gc
import tempfile
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefoundry
from tests.cuda.runtime import call_programs as programs
from tests.cuda.runtime.call_programs import W, X, staged_reference
from tests.cuda.runtime.isolation import mocked
from tests.support.programs import program
from tilefoundry import DType
from tilefoundry.runtime import checkpoint_values
from tilefoundry.utils.errors import ArgumentError, IndexRangeError
from tilefoundry_cuda.runtime import CudaArray

VIEWS = [
    lambda memory: memory[:20].reshape(4, 5).T,
    lambda memory: memory[1:21].reshape(5, 4),  # dense, and not on a 16-byte boundary
    lambda memory: memory[:40].reshape(5, 8)[:, :4],
    lambda memory: memory[:40].reshape(5, 8)[::-1, ::-2],
    lambda memory: memory.view(np.uint8)[1:161].view(np.float32).reshape(5, 8)[:, 1:5],
]


def compiled(function, target="cuda"):
    return tilefoundry.compile(function, target=target)


@pytest.mark.parametrize("name", ["torch", "cupy"])
@mocked
def test_tensors_go_in_as_they_are_on_the_current_stream_with_no_wait(world, name):
    driver, library, kernel = world.driver, getattr(world, name), compiled(programs.staged)
    assert not driver.calls
    kernel(library.tensor(X))
    with library.using(driver.new_stream()) as stream, driver.no_waiting():
        x, before, launched = library.tensor(X + 1), len(driver.calls), len(driver.launches)
        result = kernel(x)
        assert type(result) is type(x)
        assert {launch.stream for launch in driver.launches[launched:]} == {stream}
        assert {x.address, result.address} <= driver.launches[-1].words
        assert not [call for call in driver.calls[before:] if call.startswith(("cuMemcpy", "cuModule"))]
        del x
        assert_array_equal(result.read(), staged_reference(X + 1))
        assert kernel(library.tensor(X[:0])).shape == (0, 4)
    assert not driver.memory.live("pool")


@mocked
def test_host_arrays_are_copied_alone_or_beside_tensors(world):
    kernel, strided = compiled(programs.pair), np.zeros((4, 5), "f4").T
    assert_array_equal(kernel(X, np.asfortranarray(X)), (X[::-1] + X, X * X))
    assert kernel(X[:0], X[:0])[0].shape == (0, 4)
    changing = X.copy()
    first, second = kernel(changing, world.torch.tensor(X))
    changing[:] = 0
    assert_array_equal((first.read(), second.read()), (X[::-1] + X, X * X))
    first, second = kernel(world.cupy.tensor(X), X, out=(None, strided))
    assert second is strided
    assert_array_equal((strided, first.read()), (X * X, X[::-1] + X))
    assert not world.driver.memory.live("pool")


@mocked
def test_scalars_of_every_width_need_no_wait(world):
    kernel, x = compiled(programs.scalars), world.torch.tensor(X)
    kernel(0, 0, 0, 0, x)
    with world.driver.no_waiting():
        total, large = kernel(200, -1.5, np.float32(0.25), -(2**40) - 3, x)
    assert_array_equal(total.read(), X + 198.75)
    assert large.read() == -(2**40) - 2


@mocked
def test_strided_and_misaligned_tensors_are_read_and_written(world):
    kernel, cupy, numbers = compiled(programs.pair), world.cupy, np.zeros(48, "f4")
    for view in VIEWS:
        source, target, expected = cupy.tensor(numbers).viewed(view).write(X), cupy.tensor(numbers), numbers.copy()
        kernel(source, source, out=(target.viewed(view), None))
        view(expected)[...] = X[::-1] + X
        assert target.read().tobytes() == expected.tobytes()
    broadcast = world.torch.tensor(W).viewed(lambda row: np.broadcast_to(row, X.shape))
    with world.driver.no_waiting():
        assert_array_equal(kernel(world.torch.tensor(X), broadcast)[1].read(), X * W)


@mocked
def test_out_follows_the_rules_of_the_host(world):
    kernel, torch = compiled(programs.pair), world.torch
    memory, x = torch.tensor(np.vstack([X, X[:1]])), torch.tensor(X)
    first, second = kernel(memory.viewed(lambda m: m[:5]), x, out=(memory.viewed(lambda m: m[1:]), x))
    assert second is x
    assert_array_equal((first.read(), second.read()), (X[::-1] + X, X * X))
    both, x = torch.empty((5, 8), "f4"), torch.tensor(X)
    kernel(x, x, out=(both.viewed(lambda m: m[:, :4]), both.viewed(lambda m: m[:, 4:])))
    assert_array_equal(both.read(), np.hstack([X[::-1] + X, X * X]))
    launched = len(world.driver.launches)
    for args, out, message in [
        ((x, x), (x, x), "overlaps an earlier"),
        ((x, x), (both.viewed(lambda m: m[:, :4]), both.viewed(lambda m: m[:, 3:7])), "overlaps an earlier"),
        ((x, x), (both, None), r"out\[0\] has shape \(5, 8\)"),
        ((x, x), (x.viewed(lambda m: np.broadcast_to(m[0], m.shape)), None), "broadcast view"),
        ((x, x), (world.dlpack.tensor(X).viewed(lambda m: np.broadcast_to(m, m.shape)), None), "read-only"),
        ((x, x), (world.interface.tensor(X).viewed(lambda m: np.broadcast_to(m, m.shape)), None), "read-only"),
        ((x, torch.tensor(X.astype("f2"))), None, "b has dtype f16"),
        ((x, X.tolist()), None, "b is a list"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            kernel(*args, out=out)
    assert len(world.driver.launches) == launched


@mocked
def test_an_update_is_in_place_only_when_asked(world):
    kernel, launches = compiled(programs.update), world.driver.launches
    cache, row = world.torch.tensor(X), world.torch.tensor(W[None])
    expected = np.vstack([X[:3], W + X[0], X[4:]])
    assert_array_equal((kernel(cache, row, 3).read(), cache.read()), (expected, X))
    copying = len(launches)
    assert kernel(cache, row, 3, out=cache) is cache
    assert len(launches) - copying == copying - 1
    assert "cuMemcpyAsync" not in world.driver.calls
    assert_array_equal(cache.read(), expected)


@mocked
def test_a_prim_func_writes_to_tensors_and_to_host_arrays(world):
    kernel, torch = compiled(programs.accumulate), world.torch
    total, strided, host = torch.tensor(X), torch.tensor(X.T.copy()).viewed(np.transpose), X.copy()
    kernel(total, total)
    kernel(torch.tensor(X), strided)
    kernel(torch.tensor(X), host)
    assert_array_equal([total.read(), strided.read(), host], [X + X[::-1]] * 3)


@pytest.mark.parametrize("name", ["interface", "dlpack", "old_dlpack"])
@mocked
def test_other_producers_are_waited_for_and_kept_alive(world, name):
    driver, library, kernel = world.driver, getattr(world, name), compiled(programs.staged)
    kernel(X)
    lasting = len(driver.memory.live("cuMemAlloc"))
    with library.using(driver.new_stream()), driver.no_waiting():
        result = kernel(library.tensor(X.T.copy()).viewed(np.transpose))
        gc.collect()
        if name == "old_dlpack":
            assert type(result) is library.tensor_type
            assert_array_equal(result.read(), staged_reference(X))
        else:
            assert type(result) is CudaArray
            interface = result.__cuda_array_interface__
            driver.stream_of(interface["stream"], 0).finish()
            found = driver.memory.view(interface["data"][0], interface["shape"], interface["typestr"])
            assert_array_equal(found, staged_reference(X))
    assert_array_equal(kernel(result, out=np.empty_like(X)), staged_reference(staged_reference(X)))
    del result
    kernel.synchronize()
    assert not driver.memory.live("Library")
    assert len(driver.memory.live("cuMemAlloc")) == lasting


@mocked
def test_libraries_on_different_streams_are_ordered_both_ways(world):
    driver, kernel = world.driver, compiled(programs.pair)
    kernel(X, X)
    with world.torch.using(driver.new_stream()), world.cupy.using(driver.new_stream()), driver.no_waiting():
        out = world.cupy.empty(X.shape, "f4")
        _, second = kernel(world.dlpack.tensor(X), world.torch.tensor(X), out=(out, None))
        assert type(second) is world.torch.tensor_type
        assert_array_equal(out.read(), X[::-1] + X)
        assert_array_equal(kernel(world.torch.tensor(X), world.cupy.tensor(X + 1))[1].read(), X * (X + 1))


@mocked
def test_threads_and_streams_share_no_temporaries(world):
    kernel, results = compiled(programs.staged), {}
    streams = [world.driver.new_stream() for _ in range(2)]

    def work(number):
        library = world.torch if number < 3 else world.cupy
        with library.using(streams[number % 2]):
            results[number] = [kernel(library.tensor(X + number * step)) for step in range(8)]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    while any(stream.pending for stream in streams):  # the two take turns, as they may on a GPU
        for stream in streams:
            stream.finish(min(stream.queued - len(stream.pending) + 1, stream.queued))
    for number in range(6):
        expected = [staged_reference(X + number * step) for step in range(8)]
        assert_array_equal([result.layout for result in results[number]], expected)
    assert len(world.driver.modules) == 1


@mocked
def test_an_index_error_comes_once_from_whatever_is_next(world):
    layer, torch = compiled(programs.loaded_layer()), world.torch
    good, bad = (torch.tensor(np.array(rows, np.int32)) for rows in ([3, 0], [1, 9]))
    message = "9 is out of range: there are 4 positions"
    layer.pick(good)
    for report in (layer.synchronize, lambda: layer.pick(good), lambda: layer(torch.tensor(X))):
        with world.driver.no_waiting():
            result = layer.pick(bad)
        if report != layer.synchronize:
            result.read()
        with pytest.raises(IndexRangeError, match=message):
            report()
        assert_array_equal(layer.pick(good).read(), W[[3, 0]])
        layer.synchronize()
    with pytest.raises(IndexRangeError, match=message):
        layer.pick(np.array([9], np.int32))
    layer.synchronize()


@mocked
def test_a_count_on_the_device_is_waited_for(world):
    kernel, torch = compiled(programs.repeat), world.torch
    with torch.using(world.driver.new_stream()):
        for times in (3, 0):
            assert_array_equal(kernel(torch.tensor(X), torch.tensor(np.int32(times))).read(), X * 2**times)


@mocked
def test_a_product_encodes_each_tensor_map_once_for_each_address(world):
    kernel, torch, driver = compiled(programs.product), world.torch, world.driver
    a, b = (np.random.default_rng(0).integers(-1, 2, (rows, 1024)).astype(DType.bf16.numpy) for rows in (130, 1024))
    lefts, right, out = [torch.tensor(a), torch.tensor(-a)], torch.tensor(b), torch.empty(a.shape, a.dtype)
    with torch.using(driver.new_stream()) as stream, driver.capture(stream):  # so that these need not run
        for left in (*lefts, lefts[0]):
            kernel(left, right, out=out)
    kernel(lefts[1], right, out=out)
    addresses = [each.address for each in driver.maps]
    assert [addresses.count(each.address) for each in (*lefts, right)] == [1, 1, 1]
    assert_array_equal(out.read(), (-a.astype("f4") @ b.astype("f4")).astype(a.dtype))


@mocked
def test_tuning_times_its_plans_on_the_device(world):
    function = program(lambda a, b: a @ b, ((48, 1024), "f16"), ((1024, 48), "f16"))
    kernel = tilefoundry.compile(
        function, target="cuda", options=tilefoundry.CompilerOptions(tune=True, tune_seconds=1)
    )
    assert len(world.driver.launches) >= 4  # two plans, each checked and then timed
    assert (kernel(np.ones((48, 1024), "f2"), np.ones((1024, 48), "f2")) == 1024).all()


@pytest.mark.parametrize("name", ["torch", "numpy"])
@mocked
def test_a_package_is_called_profiled_and_checked_on_the_gpu(world, name):
    options = tilefoundry.CompilerOptions(profiling="full", checkpoints=True)
    with tempfile.TemporaryDirectory() as folder:
        tilefoundry.compile(programs.staged, target="cuda", options=options).save(f"{folder}/p")
        kernel, x = tilefoundry.load(f"{folder}/p"), world.torch.tensor(X) if name == "torch" else X
    np.testing.assert_allclose(kernel(X), staged_reference(X), rtol=1e-5)
    launched, profile = len(world.driver.launches), kernel.profile(x, repeats=2)
    assert [(each.name, each.clock) for each in profile.steps] == [(each.name, "measured") for each in kernel.kernels]
    assert len(world.driver.launches) - launched == 3 * 2 * sum(each.launches for each in kernel.kernels)
    np.testing.assert_allclose(checkpoint_values(kernel, x)[-1][1], staged_reference(X), rtol=1e-5)
