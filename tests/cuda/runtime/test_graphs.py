"""Calls while a stream is captured into a CUDA graph, on the mock driver."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefoundry
from tests.cuda.runtime import call_programs as programs
from tests.cuda.runtime.call_programs import W, X, staged_reference
from tests.cuda.runtime.isolation import mocked
from tilefoundry.utils.errors import ArgumentError, IndexRangeError


@pytest.mark.parametrize("name", ["torch", "cupy"])
@mocked
def test_a_first_call_may_be_captured_and_the_graph_outlives_all_else(world, name):
    driver, library = world.driver, getattr(world, name)
    with library.using(driver.new_stream()) as stream:
        transposed = library.empty((4, 5), "f4").viewed(np.transpose)
        with driver.capture(stream) as graph:
            staged, layer, update = (
                tilefoundry.compile(each, target="cuda")
                for each in (programs.staged, programs.loaded_layer(), programs.update)
            )
            first = staged(transposed)
            result = layer(first)
            row = result.viewed(lambda rows: rows[4:])
            update(first, row, 2, out=first)
        staged(library.tensor(np.ones((300, 4), "f4")))  # which needs larger temporaries
        del staged, layer, update
        gc.collect()
        for x in (X, X * X):
            transposed.write(x)
            stream.replay(graph)
            expected = staged_reference(x) * W + W * W + 1
            assert_array_equal(result.read(), expected)
            assert_array_equal(first.read()[2], expected[4] + staged_reference(x)[0])
    assert not driver.memory.live("pool")


@mocked
def test_what_cannot_be_captured_is_refused_and_the_capture_goes_on(world):
    driver, torch = world.driver, world.torch
    pair, repeat = (tilefoundry.compile(each, target="cuda") for each in (programs.pair, programs.repeat))
    with torch.using(driver.new_stream()) as stream, world.interface.using(stream):
        x, times = torch.tensor(X), torch.tensor(np.int32(2))
        other, foreign = world.cupy.tensor(X), world.interface.tensor(X)
        with driver.capture(stream) as graph:
            for attempt, message in [
                (lambda: pair(x, X), "cannot copy an array from the host while its stream is captured"),
                (lambda: pair(x, x, out=(X.copy(), None)), "cannot copy a result to the host"),
                (lambda: repeat(x, times), "cannot read a loop's count"),
                (lambda: pair(x, other), "b is in use on a stream other than"),
                (lambda: pair(foreign, foreign), "cannot be allocated in a CUDA graph"),
            ]:
                with pytest.raises(ArgumentError, match=message):
                    attempt()
            assert_array_equal(pair(X, X)[1], X * X)  # with nothing on the GPU, it is no part of the graph
            result = pair(x, foreign)[1]
        stream.replay(graph)
        assert_array_equal(result.read(), X * X)


@mocked
def test_a_replay_reports_an_index_out_of_range(world):
    layer, torch = tilefoundry.compile(programs.loaded_layer(), target="cuda"), world.torch
    with torch.using(world.driver.new_stream()) as stream:
        rows = torch.tensor(np.array([1, 2], np.int32))
        with world.driver.capture(stream) as graph:
            result = layer.pick(rows)
        rows.write(np.array([1, 77], np.int32))
        stream.replay(graph)
        with pytest.raises(IndexRangeError, match="77 is out of range"):
            layer.synchronize()
        rows.write(np.array([3, 2], np.int32))
        stream.replay(graph)
        layer.synchronize()
        assert_array_equal(result.read(), W[[3, 2]])


@pytest.mark.parametrize("name", ["torch", "cupy"])
@mocked
def test_a_module_that_is_collected_during_a_capture_is_freed_after_it(world, name):
    driver, layer = world.driver, tilefoundry.compile(programs.loaded_layer(), target="cuda")
    layer.pick(np.array([1], np.int32))
    driver.thread.contexts.append(next(iter(driver.contexts)))  # as either library leaves it
    with getattr(world, name).using(driver.new_stream()) as stream, driver.capture(stream), driver.no_waiting():
        del layer
        gc.collect()
    driver.thread.contexts.pop()
    tilefoundry.compile(programs.pair, target="cuda")(X, X)
    assert [module.is_loaded for module in driver.modules[:2]] == [False, False]
