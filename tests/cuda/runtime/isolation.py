"""Running a test in a process of its own, since a driver is loaded once and for good."""

import faulthandler
import functools
import gc
import importlib
import inspect
import multiprocessing
import sys
import traceback
from types import SimpleNamespace

import pytest

from tests.cuda.runtime.mock_driver import MockDriver
from tests.cuda.runtime.mock_libraries import CuPy, DLPackTensor, InterfaceTensor, Library, OldDLPackTensor, Torch
from tilefoundry_cuda.runtime.executable import CudaExecutable

_TIMEOUT = 300  # seconds; only a hang takes this long
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "tests.cuda.runtime.call_programs", "tilefoundry_cuda.runtime.gpu"])


def mocked(test=None, **machine):
    """The test's first argument has the mock `driver` and the libraries. It fails if it broke a rule of the driver's.

    Its other arguments must be picklable.
    """
    if test is None:
        return functools.partial(mocked, **machine)

    @functools.wraps(test)
    def run(mock_library, **arguments):
        in_new_process(_run_by_name, test.__module__, test.__name__, mock_library, machine, arguments)

    first, *others = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature([first.replace(name="mock_library"), *others])
    return run


def in_new_process(function, *args):
    ours, theirs = _processes.Pipe()
    process = _processes.Process(target=_report, args=(theirs, function, args))
    process.start()
    theirs.close()
    try:
        problem, result = ours.recv() if ours.poll(_TIMEOUT) else ("it hung", None)
    except EOFError:
        problem, result = "the process crashed", None
    finally:
        process.kill()
        process.join()
    if problem:
        pytest.fail(problem, pytrace=False)
    return result


def _report(pipe, function, args):
    faulthandler.enable()
    try:
        pipe.send((None, function(*args)))
    except BaseException:
        pipe.send((traceback.format_exc(), None))


def start(library, **machine):
    driver, load = MockDriver(library, **machine), CudaExecutable.__init__

    def load_and_tell(executable, linked):  # the mock runs PTX, so it has to know each cubin's
        load(executable, linked)
        driver.cubins[executable.binaries.cubin] = executable.binaries.ptx

    CudaExecutable.__init__ = load_and_tell
    sys.unraisablehook = lambda failure: driver.refusals.append(f"a finaliser raised {failure.exc_value}")
    producers = {"interface": InterfaceTensor, "dlpack": DLPackTensor, "old_dlpack": OldDLPackTensor}
    libraries = {name: Library(driver, kind) for name, kind in producers.items()}
    return SimpleNamespace(driver=driver, torch=Torch(driver), cupy=CuPy(driver), **libraries)


def _run_by_name(module, name, library, machine, arguments):
    world = start(library, **machine)
    try:
        getattr(importlib.import_module(module), name).__wrapped__(world, **arguments)
        gc.collect()
    finally:
        assert not world.driver.refusals, "\n".join(world.driver.refusals)
    assert (world.driver.thread.contexts, world.driver.thread.mode) == ([], 0), "the thread's state has changed"
