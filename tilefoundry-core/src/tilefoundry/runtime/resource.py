"""Stores of weights."""

from __future__ import annotations

import io
import json
import math
import os
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilefoundry.ir.core.windows import Window, check_window, cut, read_part
from tilefoundry.ir.types import DType
from tilefoundry.utils.arrays import Array, as_array, is_on_device
from tilefoundry.utils.errors import ArgumentError, ResourceError, suggest

__all__ = ["DictResource", "SafetensorsResource", "read_part"]

_STORED_DTYPES = {dtype.name.upper(): dtype for dtype in DType}
_STORED_DTYPES |= {"F8_E4M3": DType.fp8e4m3, "F8_E8M0": DType.f8e8m0, "F4": DType.f4e2m1}


class _Renaming:
    """A weight's stored name is `prefix` followed by its entry in `alias`, or by its own name."""

    def __init__(self, prefix: str, alias: Mapping[str, str] | None) -> None:
        self._prefix = prefix
        self._alias = dict(alias or {})

    def _stored_name(self, name: str, stored: Collection[str]) -> str:
        wanted = self._prefix + self._alias.get(name, name)
        if wanted not in stored:
            also = "" if wanted == name else f", stored as {wanted!r},"
            raise ResourceError(
                f"the weight {name!r}{also} is not in the resource", fix=suggest(wanted, map(str, stored))
            )
        return wanted


class DictResource(_Renaming):
    """Weights in a mapping of NumPy arrays or torch tensors. One on a device is copied to the host when it is read."""

    def __init__(self, data: Mapping[str, Any], prefix: str = "", alias: Mapping[str, str] | None = None) -> None:
        if not isinstance(data, Mapping):
            raise ResourceError(f"DictResource needs a mapping from names to tensors, not a {type(data).__name__}")
        super().__init__(prefix, alias)
        self._data = data

    def describe(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        value = self._data[self._stored_name(name, self._data)]
        if is_on_device(value):
            return tuple(value.shape), self._array(value.new_empty(0, device="cpu"), name).dtype
        array = self.read(name)
        return array.shape, array.dtype

    def read(self, name: str) -> Array:
        value = self._data[self._stored_name(name, self._data)]
        return self._array(value.cpu() if is_on_device(value) else value, name)

    def read_part(self, name: str, window: Window) -> Array:
        value = self._data[self._stored_name(name, self._data)]
        if not is_on_device(value):
            return cut(name, self._array(value, name), window)
        check_window(name, tuple(value.shape), window)
        return np.asarray(self._array(value[window].cpu(), name), order="C")

    def _array(self, value: Any, name: str) -> Array:
        try:
            return as_array(value, f"the weight {name!r}")
        except ArgumentError as error:
            raise ResourceError(error.message, fix=error.fix) from None


class SafetensorsResource(_Renaming):
    """Weights in a .safetensors file, or in a folder of shards. Each is read when it is needed, and not kept."""

    def __init__(self, path: str | os.PathLike[str], prefix: str = "", alias: Mapping[str, str] | None = None) -> None:
        super().__init__(prefix, alias)
        self._shard_of: dict[str, Path] = {}
        self._described: dict[str, _Stored] = {}
        for shard in _shards(Path(path).expanduser().absolute()):
            with _open(shard) as (_, header):
                for name in sorted(header.keys() & self._shard_of.keys())[:1]:
                    message = f"{name!r} is in both {self._shard_of[name]} and {shard}"
                    raise ResourceError(message, fix="give the path of one file")
                self._shard_of |= dict.fromkeys(header, shard)
                self._described |= header

    def stored_names(self) -> list[str]:
        return list(self._described)

    def describe(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        stored = self._described[self._stored_name(name, self._described)]
        if stored.dtype not in _STORED_DTYPES:
            fix = f"convert it to one of {', '.join(DType.__members__)}"
            raise ResourceError(f"the weight {name!r} is stored as {stored.dtype}", fix=fix)
        return stored.shape, _STORED_DTYPES[stored.dtype].numpy

    def read(self, name: str) -> Array:
        shape, dtype = self.describe(name)
        if DType.from_numpy(dtype) is DType.f4e2m1:
            return SafetensorsResource.read_part(self, name, tuple(slice(0, size) for size in shape))
        with self._file_at(name) as (file, stored):
            data = np.empty(stored.stop - stored.start, np.uint8)
            if file.readinto(data.data) < data.size:
                raise ResourceError(f"{file.name} was cut short while it was read", fix="download or save it again")
        return data.view(dtype).reshape(shape)

    def read_part(self, name: str, window: Window) -> Array:
        """Only the pages of the file that hold the window are touched."""
        shape, dtype = self.describe(name)
        check_window(name, shape, window)
        sizes = [axis.stop - axis.start for axis in window]
        if 0 in sizes:
            return np.empty(sizes, dtype)
        with self._file_at(name) as (file, stored):
            data = np.asarray(np.memmap(file, np.uint8, "r"))[stored.start : stored.stop]
        if DType.from_numpy(dtype) is DType.f4e2m1:
            return _nibbles(data, shape, window).view(dtype).reshape(sizes)
        return np.array(data.view(dtype).reshape(shape)[window], order="C")

    @contextmanager
    def _file_at(self, name: str) -> Iterator[tuple[io.BufferedReader, _Stored]]:
        """A weight's shard as it is now, open at its first byte."""
        own = self._stored_name(name, self._described)
        with _open(self._shard_of[own]) as (file, header):
            before, now = self._described[own], header.get(own)
            if now is None or (now.shape, now.dtype) != (before.shape, before.dtype):
                raise ResourceError(f"the weight {name!r} changed in {file.name}", fix="make the resource again")
            file.seek(now.start)
            yield file, now


@attrs.frozen
class _Stored:
    """A tensor, and the range of its file that holds it."""

    shape: tuple[int, ...]
    dtype: str
    start: int
    stop: int


def _nibbles(data: Array, shape: tuple[int, ...], window: Window) -> Array:
    """The window's rows, with a byte for each element. They are stored in pairs, the first low."""
    starts = np.array([window[-1].start])
    for axis, each in enumerate(window[:-1]):
        starts = np.add.outer(starts, np.arange(each.start, each.stop) * math.prod(shape[axis + 1 :])).ravel()
    width = window[-1].stop - window[-1].start
    rows = np.empty((len(starts), width), np.uint8)
    for skipped in (0, 1):  # a row may start in the middle of a byte
        if (chosen := starts % 2 == skipped).any():
            pairs = sliding_window_view(data, (skipped + width + 1) // 2)[starts[chosen] // 2]
            elements = np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(len(pairs), -1)
            rows[chosen] = elements[:, skipped : skipped + width]
    return rows


def _shards(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    for index in sorted(path.glob("*.safetensors.index.json"))[:1]:
        try:
            return [path / name for name in sorted(set(json.loads(index.read_bytes())["weight_map"].values()))]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ResourceError(f"{index} is not an index of shards: {error!r}") from None
    shards = sorted(path.glob("*.safetensors"))
    if not shards:
        raise ResourceError(f"{path} has no .safetensors files" if path.is_dir() else f"{path} does not exist")
    return shards


@contextmanager
def _open(path: Path) -> Iterator[tuple[io.BufferedReader, Mapping[str, _Stored]]]:
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            yield file, _header(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    except OSError as error:
        raise _unreadable(path, error) from None


@lru_cache(maxsize=64)
def _header(path: Path, version: Hashable) -> Mapping[str, _Stored]:
    """It is read again only for another `version` of the file."""
    import safetensors

    try:
        safetensors.safe_open(path, framework="np")  # which checks the header against the file
    except safetensors.SafetensorError as error:
        raise _unreadable(path, error) from None
    with path.open("rb") as file:
        tensors, first = json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.tell()
    return {
        name: _Stored(tuple(each["shape"]), each["dtype"], *(first + offset for offset in each["data_offsets"]))
        for name, each in sorted(tensors.items())
        if name != "__metadata__"
    }


def _unreadable(path: Path, error: Exception) -> ResourceError:
    return ResourceError(f"cannot read {path} as safetensors: {error}", fix="download or save it again")
