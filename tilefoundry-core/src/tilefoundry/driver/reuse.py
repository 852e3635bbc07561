"""The cache above the passes, which spares a large function its lowering in the next process.

An entry's key is the function's whole HIR, its target and sizes, and the size and time of each file of core and of the
plugins. Where that would not determine the code, as with an op of the user's own, nothing is kept.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from tilefoundry.codegen import Linkable
from tilefoundry.codegen.cache import recall, remember
from tilefoundry.driver.fingerprint import fingerprint
from tilefoundry.driver.units import UnlinkedCode
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.package import Code
from tilefoundry.package.codec import Decoder, Encoder
from tilefoundry.plugins import current_manager
from tilefoundry.target import Target
from tilefoundry.utils.errors import CompileError

_FEWEST_OPS = 200  # a smaller function is lowered in about the time that its plugins take to import
_IMPORTED_NS = time.time_ns()
_IMPORTED_FILE = os.stat(__file__).st_ino if os.path.exists(__file__) else None  # an installer may keep files' times


def reused(
    function: Function,
    target: Target,
    sizes: Mapping[DimVar, int],
    is_bound: bool,
    lower: Callable[[], list[UnlinkedCode]],
) -> list[UnlinkedCode]:
    """What `lower` gives, from the cache if it can be."""
    key = _key(function, target, sizes, is_bound) if function._ops >= _FEWEST_OPS else None
    if key is None:
        return lower()
    if (found := recall(key)) is not None:
        return _decoded(found)
    versions = lower()
    if (content := _encoded(versions)) is not None:
        with contextlib.suppress(CompileError):  # lowering needs no cache, and linking says why it cannot be written
            remember(key, content)
    return versions


def _key(function: Function, target: Target, sizes: Mapping[DimVar, int], is_bound: bool) -> list[Any] | None:
    plugins = current_manager().installed_packages()
    if plugins is None:
        return None
    packages = ("tilefoundry", *plugins)
    ordered = sorted(sizes.items(), key=lambda item: item[0].name)
    parts = [_stamp(packages), fingerprint((function, target, ordered, is_bound), packages)]
    return None if None in parts else ["lowered", sys.version, np.__version__, *parts]


@cache
def _stamp(packages: tuple[str, ...]) -> str | None:
    """None if their files may differ from the code that this process runs."""
    folders = [list(getattr(sys.modules.get(name), "__path__", ())) for name in packages]
    if not all(own and all(map(os.path.isdir, own)) for own in folders):
        return None
    try:
        files = sorted((entry.path, entry.stat()) for own in folders for folder in own for entry in _files_in(folder))
        is_reinstalled = os.stat(__file__).st_ino != _IMPORTED_FILE
    except OSError:
        return None
    if is_reinstalled or any(status.st_mtime_ns >= _IMPORTED_NS for _, status in files):
        return None
    return fingerprint([f"{path} {status.st_size} {status.st_mtime_ns}" for path, status in files])


def _files_in(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry
            elif entry.name != "__pycache__":
                yield from _files_in(entry.path)


def _encoded(versions: list[UnlinkedCode]) -> bytes | None:
    """None if a backend's products are more than plain data."""
    encoder = Encoder()
    data = [(encoder.encode(each.code, Code), each.emitted.source, dict(each.emitted.headers)) for each in versions]
    is_plain = all(type(each.emitted) is Linkable for each in versions) and all(type(w) is str for w in encoder.works)
    return marshal.dumps((data, encoder.members, list(encoder.works))) if is_plain else None


def _decoded(content: bytes) -> list[UnlinkedCode]:
    data, members, works = marshal.loads(content)
    decoder = Decoder(members.__getitem__, works.__getitem__)
    return [UnlinkedCode(decoder.decode(code, Code), Linkable(source, headers)) for code, source, headers in data]
