"""The thread pool."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefoundry
from tests.support.programs import program, random_array, run_script
from tilefoundry import DimVar, TileFoundryError
from tilefoundry.dsl import tf
from tilefoundry.target import CpuTarget

PRELUDE = """
    import os, time, numpy as np, tilefoundry
    from pathlib import Path
    from tilefoundry.dsl import Tensor
    @tilefoundry.func
    def double(x: Tensor[(1 << 20,), "f32"]):
        return x * 2
    def threads():
        return set(map(int, os.listdir("/proc/self/task")))
    def compile(count):
        return tilefoundry.compile(double, target=tilefoundry.target.CpuTarget(threads=count))
    x = np.ones(1 << 20, "f4")
"""
on_linux = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="it reads /proc")


def test_many_callers_and_thread_counts_get_the_same_bits_every_time():
    N = DimVar("n", 1, 400)
    function, w = program(lambda x, w: tf.softmax(x @ w, -1), (N, 96), (96, 200)), random_array((96, 200))
    kernels = [tilefoundry.compile(function, target=CpuTarget(threads=count)) for count in (2, 7)]
    jobs = [(kernel, random_array((rows, 96), seed=rows)) for kernel in kernels for rows in (3, 150, 399)]
    expected = [kernel(x, w) for kernel, x in jobs]
    with ThreadPoolExecutor(4) as pool:
        for found, right in zip(pool.map(lambda job: job[0](job[1], w), jobs * 50), expected * 50, strict=True):
            assert_array_equal(found, right)


def test_an_error_in_a_worker_reaches_the_caller_and_the_next_call_works():
    table, indices = random_array((4, 256)), np.zeros(4000, np.int32)
    kernel = tilefoundry.compile(program(tf.gather, table, indices), target=CpuTarget(threads=4))
    with pytest.raises(TileFoundryError, match="index 9 is out of range: there are 4"):
        kernel(table, np.where(np.arange(4000) == 3999, 9, indices))
    assert_array_equal(kernel(table, indices), table[indices])


@on_linux
def test_a_forked_child_starts_threads_of_its_own(tmp_path):
    script = """
    kernel = compile(3)
    kernel(x)
    if not (child := os.fork()):
        os._exit(len(threads()) if (kernel(x) == 2).all() else 99)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), (kernel(x) == 2).all())
    """
    assert run_script(tmp_path / "fork.py", PRELUDE + script) == "3 True"


@on_linux
def test_workers_sleep_when_idle_and_follow_the_callers_affinity(tmp_path):
    script = """
    def wait_for_sleep():
        while any(Path(f"/proc/self/task/{each}/stat").read_text().split()[2] != "S" for each in workers):
            time.sleep(0.01)
    kernel, before = compile(3), threads()
    kernel(x)
    workers = threads() - before
    wait_for_sleep()
    one = {min(os.sched_getaffinity(0))}
    os.sched_setaffinity(0, one)
    kernel(x)
    followed = all(os.sched_getaffinity(each) == one for each in workers)
    print(len(workers), followed, tilefoundry.target.CpuTarget().threads)
    """
    assert run_script(tmp_path / "idle.py", PRELUDE + script) == "2 True 1"


def test_the_thread_count_is_the_argument_or_else_the_variable_and_is_checked(monkeypatch):
    monkeypatch.setenv("TILEFOUNDRY_NUM_THREADS", "5")
    assert (CpuTarget().threads, CpuTarget(threads=2).threads) == (5, 2)
    monkeypatch.setenv("TILEFOUNDRY_NUM_THREADS", "many")
    with pytest.raises(TileFoundryError, match="TILEFOUNDRY_NUM_THREADS is 'many'"):
        CpuTarget()
    with pytest.raises(TileFoundryError, match="threads is '0'"):
        CpuTarget(threads=0)
