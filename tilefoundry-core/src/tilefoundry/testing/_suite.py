"""What the suites share: a backend's claims about itself, and holding it to its refusals."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pytest

from tilefoundry import driver
from tilefoundry.fusion import fuse, prepare
from tilefoundry.fusion.regions import RegionKind, SequentialRegion, Step
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.tensor import TupleType
from tilefoundry.runtime import RuntimeModule
from tilefoundry.target import Target
from tilefoundry.testing._programs import Body, program
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import InternalError, TileFoundryError, suggest

I64_ARITHMETIC, HAND_WRITTEN, BRANCHES_ON_DATA = "i64 arithmetic", "prim_func", "branches on data"
_OF_REGIONS = {
    RegionKind.SCAN: "cumsum",
    RegionKind.TOP_K: "topk",
    RegionKind.SCATTER: "index_add",
    RegionKind.SEQUENTIAL: "loops",
}
_REQUIRED = (DType.f32, DType.i32, DType.i64, DType.bool)  # masks and indices are made of these
_OPTIONAL_DTYPES = tuple(dtype.name for dtype in DType if dtype not in _REQUIRED)
REFUSABLE = (*_OPTIONAL_DTYPES, I64_ARITHMETIC, HAND_WRITTEN, BRANCHES_ON_DATA, *_OF_REGIONS.values())


class Suite:
    """As a mapping, `refuses` also gives a pattern that each refusal's message must hold."""

    target: Any = None
    emulate: bool = False
    refuses: Collection[str] | Mapping[str, str] = ()

    def __init_subclass__(cls) -> None:
        if isinstance(cls.refuses, str):
            raise TileFoundryError(f"{cls.__name__}.refuses is one string", fix=f"write [{cls.refuses!r}]")
        for name in cls.refuses:
            if name not in REFUSABLE:
                raise TileFoundryError(f"a backend cannot refuse {name!r}", fix=suggest(str(name), REFUSABLE))

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        targets = [self.target] if isinstance(self.target, str | Target) else self.target
        if isinstance(targets, list | tuple) and "target" in metafunc.fixturenames:
            metafunc.parametrize("target", targets, ids=str)

    def _compile(self, target: Target | str, function: Any) -> RuntimeModule:
        return driver.compile(function, target=target, emulate=self.emulate)

    def _run(self, target: Target | str, body: Body, *arrays: Array, out: Array | None = None) -> Any:
        return self._compile(target, program(body, *arrays))(*arrays, out=out)

    def _needs(self, function: Function) -> set[str]:
        """Its signature's dtypes, and the features that it uses."""
        needs = {each.dtype.name for param in function.params for each in _tensors(param.type)}
        needs |= {each.dtype.name for each in _tensors(function.body.type)}
        if any(name in self.refuses for name in _OF_REGIONS.values()):
            fused = fuse(prepare(function))
            needs |= {_OF_REGIONS[kind] for kind in _kinds(fused.steps) if kind in _OF_REGIONS}
        return needs

    @contextmanager
    def _unless_refused(self, needs: Iterable[str]) -> Iterator[None]:
        """The block must pass; but if it needs what the backend says that it refuses, it must be refused clearly."""
        __tracebackhide__ = True
        refused = sorted(name for name in needs if name in self.refuses)
        if not refused:
            yield
            return
        claim = f"{type(self).__name__} refuses {' and '.join(refused)}"
        try:
            yield
        except Exception as error:
            if not isinstance(error, TileFoundryError) or isinstance(error, InternalError):
                raise AssertionError(f"{claim}, which calls for a TileFoundryError, and not for {error!r}") from error
            patterns = [self._pattern(name) for name in refused]
            if not any(re.search(pattern, error.message) for pattern in patterns):
                wanted = " or ".join(map(repr, patterns))
                raise AssertionError(f"{claim}, but the message {error.message!r} does not hold {wanted}") from error
        else:
            # A small region of such a kind may lower to maps alone, which the backend has no reason to refuse.
            if not set(refused) <= set(_OF_REGIONS.values()):
                raise AssertionError(f"{claim}, and yet this program compiled and gave the right results")

    def _pattern(self, name: str) -> str:
        if isinstance(self.refuses, Mapping):
            return str(self.refuses[name])
        return name.split()[0] if name in (*_OPTIONAL_DTYPES, I64_ARITHMETIC) else r"\w"


def _tensors(type: Any) -> list[Any]:
    return [leaf for each in type.fields for leaf in _tensors(each)] if isinstance(type, TupleType) else [type]


def _kinds(steps: Iterable[Step]) -> Iterator[RegionKind]:
    for step in steps:
        yield step.region.kind
        if isinstance(step.region, SequentialRegion):
            yield from _kinds(step.region.steps)
