"""The host program: the names that its text uses, and running it to find a call's launches."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs

from tilefoundry.runtime import out_of_range
from tilefoundry.utils.errors import ArgumentError, IndexRangeError

# A pointer's base is the number of one of the host function's buffers, or one of these, which follow the buffers.
ARENA, SCRATCH, FAILURES, ZEROS = range(-4, 0)
ZEROS_BYTES = 256
MOST_CTAS = 2**31 - 1
_MOST_LAUNCHES = 4096  # in a batch, so that a long loop takes no more memory than a short one
_MAP_ALIGNMENT = 16


class Pointer(NamedTuple):
    """`offset` and `end` count bytes from the base. With no `end`, it reaches to the end of the base."""

    base: int
    offset: int = 0
    end: int | None = None

    def after(self, size: int) -> Pointer:
        return Pointer(self.base, self.offset + size, self.end)


class TensorMap(NamedTuple):
    """In the tensor's axis order, with strides in bytes."""

    pointer: Pointer
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int


class Launch(NamedTuple):
    """The kernel's parameters are `maps`, `pointers`, `numbers`, the scratch and the failure records."""

    kernel: str
    ctas: int
    threads: int
    shared_bytes: int
    maps: tuple[TensorMap, ...]
    pointers: tuple[Pointer, ...]
    numbers: tuple[int, ...]
    scratch_bytes: int


class Read(NamedTuple):
    """The host program needs an integer that is in device memory."""

    pointer: Pointer
    dtype: str


_Steps: TypeAlias = Generator[Launch | Read, Any, None]


@attrs.define(eq=False)
class Batch:
    """Launches that need nothing from the host in between. A device keeps what it makes of them in `prepared`."""

    launches: Sequence[Launch]
    scratch_bytes: int = attrs.field(init=False)
    prepared: dict[Any, Any] = attrs.field(init=False, factory=dict)

    def __attrs_post_init__(self) -> None:
        self.scratch_bytes = max((each.ctas * each.scratch_bytes for each in self.launches), default=0)


def _checked(index: int, extent: int, wraps: bool, what: str) -> int:
    position = index + extent if wraps and index < 0 else index
    if not 0 <= position < extent:
        raise out_of_range(what, index, extent)
    return position


def _tensor_map(
    pointer: Pointer,
    itemsize: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    box: tuple[int, ...],
    swizzle: int,
) -> TensorMap:
    """The driver takes no empty tensor, which may also have no address; and it checks strides that are never used."""
    if min(shape) <= 0:
        pointer, shape = Pointer(ZEROS), (1,) * len(shape)
    outer = (
        _MAP_ALIGNMENT if size == 1 and (stride <= 0 or stride % _MAP_ALIGNMENT) else stride
        for size, stride in zip(shape[:-1], strides[:-1], strict=True)
    )
    return TensorMap(pointer, itemsize, shape, (*outer, itemsize), box, swizzle)


_VOCABULARY = {
    "Launch": Launch,
    "Read": Read,
    "checked": _checked,
    "divide": lambda numerator, denominator: numerator // denominator if denominator else 0,
    "temporary": lambda offset, size: Pointer(ARENA, offset, offset + size),
    "tensor_map": _tensor_map,
}


class Program:
    """What `print_hosts` wrote. `failures` has the text of each check, and `shared_bytes` is by kernel."""

    def __init__(self, text: str) -> None:
        names: dict[str, Any] = dict(_VOCABULARY)
        exec(compile(text, "<host program>", "exec"), names)
        self.failures: list[str] = names["FAILURES"]
        self.shared_bytes: dict[str, int] = names["SHARED_BYTES"]
        self._hosts = names["HOSTS"]

    def schedule(self, host: str, buffers: int, scalars: Sequence[int]) -> Schedule:
        arena, steps = self._hosts[host]
        return Schedule(arena(*scalars), lambda: steps(*map(Pointer, range(buffers)), *scalars))


class Schedule:
    """A host function at one set of sizes. `fixed` has all its launches, if they are few and known before the call."""

    def __init__(self, arena_bytes: int, start: Callable[[], _Steps]) -> None:
        self.arena_bytes, self._start = arena_bytes, start
        try:
            batch, following = _gather(start(), None)
        except IndexRangeError:  # each call raises it again
            self.fixed = None
        else:
            self.fixed = batch if following is None and len(batch.launches) < _MOST_LAUNCHES else None

    def batches(self, read: Callable[[Read], int]) -> Iterator[Batch]:
        """The caller queues each batch before it asks for the next."""
        if self.fixed is not None:
            yield self.fixed
            return
        steps, answer = self._start(), None
        while True:
            batch, following = _gather(steps, answer)
            if batch.launches:
                yield batch
            if following is None and len(batch.launches) < _MOST_LAUNCHES:
                return
            answer = None if following is None else read(following)


def _gather(steps: _Steps, answer: int | None) -> tuple[Batch, Read | None]:
    """Launches up to the next read, to the end, or until the batch is full."""
    launches: list[Launch] = []
    while len(launches) < _MOST_LAUNCHES:
        try:
            step, answer = steps.send(answer), None
        except StopIteration:
            break
        if isinstance(step, Read):
            return Batch(launches), step
        if step.ctas > MOST_CTAS:
            raise ArgumentError(
                f"{step.kernel} would need {step.ctas:,} CTAs, and a launch can have {MOST_CTAS:,}",
                fix="pass smaller tensors",
            )
        if step.ctas > 0:
            launches.append(step)
    return Batch(launches), None
