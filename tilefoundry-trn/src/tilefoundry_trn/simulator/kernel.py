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
from typing import Any

from tilefoundry_trn.simulator.arguments import Arguments
from tilefoundry_trn.simulator.core import RUNNING
from tilefoundry_trn.simulator.errors import SOURCE_LINES, SimulatorError, Site
from tilefoundry_trn.simulator.launch import Launch
from tilefoundry_trn.simulator.machine import Machine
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
        session = (ACTIVE.get() or self._session) if self._session else None
        machine = session._machine if session else self._machine
        self._last.timeline = None
        try:
            self._check_source()
            arguments = Arguments(self._parameters, args, kwargs)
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
    if dis.opmap["IS_OP"] not in code.co_code[::2]:  # This runs at every call, and disassembling is slow.
        return None
    for before, operation in itertools.pairwise(dis.get_instructions(code)):
        if operation.opname == "IS_OP" and not (before.opname == "LOAD_CONST" and before.argval is None):
            return operation.positions and operation.positions.lineno
    return None
