"""What `nki.jit` makes of a function: NumPy arrays in, NumPy arrays out."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.core import RUNNING
from tilefoundry_trn.simulator.dtypes import Array
from tilefoundry_trn.simulator.enums import MemoryRegion
from tilefoundry_trn.simulator.errors import SOURCE_LINES, SimulatorError, Site
from tilefoundry_trn.simulator.language.creation import in_hbm
from tilefoundry_trn.simulator.launch import Launch
from tilefoundry_trn.simulator.machine import Machine
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.timeline import Timeline

ACTIVE: ContextVar[Session | None] = ContextVar("nki session", default=None)


class Session:
    """What `activate` gives: the target, and a Timeline for each call of a kernel."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.target = machine.target
        self.timelines: list[Timeline] = []

    @property
    def timeline(self) -> Timeline:
        if not self.timelines:
            raise SimulatorError("no kernel has run yet", fix="call one first")
        return self.timelines[-1]


class Kernel:
    """A kernel from `activate` follows the block that it is called in, since a module is imported only once.

    One from `load` has no `session`, and keeps its machine.
    """

    def __init__(self, function: Callable[..., Any], machine: Machine, session: Session | None) -> None:
        functools.update_wrapper(self, function)
        self.func = function
        self._machine = machine
        self._session = session
        self._last = threading.local()

    @property
    def timeline(self) -> Timeline:
        """Of this thread's last call."""
        timeline: Timeline | None = getattr(self._last, "timeline", None)
        if timeline is None:
            raise SimulatorError("this thread has not run the kernel", fix="call it first")
        return timeline

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._launch(None, *args, **kwargs)

    def __getitem__(self, cores: Any) -> Callable[..., Any]:
        count = cores[0] if isinstance(cores, tuple) and len(cores) == 1 else cores
        if count not in (1, 2):
            raise SimulatorError(f"a kernel runs on 1 or 2 cores, not {cores!r}", fix="loop over tiles in the kernel")
        return functools.partial(self._launch, int(count))

    def _launch(self, grid: int | None, /, *args: Any, **kwargs: Any) -> Any:
        if RUNNING.get() is not None:
            return self.func(*args, **kwargs)
        session = self._session and (ACTIVE.get() or self._session)
        machine = session._machine if session else self._machine
        self._last.timeline = None
        try:
            self._check_source()
            arguments = _Arguments(self._parameters, args, kwargs)
            result, cores = Launch(machine, grid).run(lambda: self.func(*arguments.args, **arguments.kwargs))
            arguments.write_back()
            result = arguments.returned(result)
        except SimulatorError as error:
            if error.span is None and self._code:
                error.span = self._site(self._code.co_firstlineno).span
            raise
        timeline = Timeline(getattr(self.func, "__name__", "kernel"), machine, [core.trace for core in cores])
        self._last.timeline = timeline
        if recorder := session or ACTIVE.get():
            recorder.timelines.append(timeline)
        return result

    @property
    def _code(self) -> CodeType | None:
        return getattr(self.func, "__code__", None)

    @property
    def _parameters(self) -> tuple[str, ...]:
        return self._code.co_varnames[: self._code.co_argcount] if self._code else ()

    def _site(self, line: int) -> Site:
        assert inspect.isfunction(self.func)
        return Site(self.func.__code__.co_filename, line, self.func.__globals__.get(SOURCE_LINES))

    def _check_source(self) -> None:
        """Refuse the Python that this release's compiler does."""
        if self._code is None:
            return
        if self._code.co_kwonlyargcount:
            raise SimulatorError("a kernel cannot have keyword-only parameters", fix="remove the * from its signature")
        if line := _identity_test(self._code):
            raise SimulatorError("a kernel cannot use `is`", fix="write == or !=", span=self._site(line).span)


def _identity_test(code: CodeType) -> int | None:
    """The line of an `is` with anything but None, which AWS's own kernels compare with."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and (line := _identity_test(constant)):
            return line
    if dis.opmap["IS_OP"] not in code.co_code[::2]:
        return None
    for before, operation in itertools.pairwise(dis.get_instructions(code)):
        if operation.opname == "IS_OP" and not (before.opname == "LOAD_CONST" and before.argval is None):
            return operation.positions and operation.positions.lineno
    return None


class _Passed(NamedTuple):
    """The caller's `array`; its values in C order, which may be a copy; and the tensor over those."""

    array: Array
    packed: Array
    tensor: NkiTensor


class _Arguments:
    """A call's arguments, with each array as a tensor in HBM."""

    def __init__(self, names: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._arrays: dict[int, _Passed] = {}
        self.args = [self._passed(each, names[n] if n < len(names) else str(n)) for n, each in enumerate(args)]
        self.kwargs = {name: self._passed(each, name) for name, each in kwargs.items()}

    def _passed(self, value: Any, name: str) -> Any:
        if isinstance(value, list):
            raise SimulatorError(f"the argument {name} is a list, which a kernel cannot take", fix="pass a tuple")
        if type(value) is tuple:
            return tuple(self._passed(each, name) for each in value)
        if not isinstance(value, np.ndarray):
            if hasattr(value, "__dlpack__"):
                raise SimulatorError(f"the argument {name} is a {type(value).__name__}", fix="pass a NumPy array")
            return value
        if id(value) not in self._arrays:
            packed = np.asarray(value, value.dtype.newbyteorder("=") if not value.dtype.isnative else None, order="C")
            if not value.flags.writeable:
                packed = packed.view()
                packed.flags.writeable = False
            try:
                self._arrays[id(value)] = _Passed(value, packed, in_hbm(packed, name))
            except SimulatorError as error:
                raise SimulatorError(f"the argument {name}: {error.message}", fix=error.fix) from None
        return self._arrays[id(value)].tensor

    def write_back(self) -> None:
        for array, packed, tensor in self._arrays.values():
            if tensor.storage.modified and not np.may_share_memory(array, packed):
                array[...] = packed

    def returned(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            results = [self.returned(each) for each in value]
            return results if isinstance(value, list) else tuple(results)
        if isinstance(value, dict):
            return {key: self.returned(each) for key, each in value.items()}
        if not isinstance(value, NkiTensor):
            return value
        for array, _, tensor in self._arrays.values():
            if value is tensor:
                return array
        allocation = value.storage.allocation
        try:
            if value.buffer is not MemoryRegion.shared_hbm or value.indirection:
                raise SimulatorError(
                    f"an output must be a tensor in shared_hbm, and the kernel returns {value!r}",
                    fix="allocate it with buffer=nl.shared_hbm, and fill it with nisa.dma_copy",
                )
            result = value.storage.read(value.region, "the output")
        except SimulatorError as error:
            error.span = allocation.site.span if allocation.site else None
            raise
        return result != 0 if value.dtype is dtypes.bool_ else result
