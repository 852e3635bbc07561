"""Records to JSON data and back, by their annotations. Nothing that is read is ever run, or names a class."""

from __future__ import annotations

import enum
import hashlib
import types
import typing
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Atom, Dim, DimExpr, DimVar, FloorDiv, Min, Symbol, from_terms, minimum, terms_of
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.package.code import Table
from tilefoundry.utils.errors import InternalError, Span

_DIMS = (int | DimExpr, Atom, DimVar)
_PLAIN = {int: (int,), float: (int, float), str: (str,), bool: (bool,)}


def binary_member(content: bytes) -> str:
    """Where a package keeps a binary, or emitted source. Equal ones are kept once."""
    return f"code/{hashlib.sha256(content).hexdigest()[:24]}"


def table_member(table: Table) -> str:
    """Where a package keeps a constant of the program."""
    return f"tables/{hashlib.sha256(table.data.tobytes()).hexdigest()[:24]}"


@cache
def _stored_fields(kind: type) -> dict[str, tuple[Any, Any]]:
    """Each with its annotation and its default."""
    hints = typing.get_type_hints(kind, localns={"DimExpr": DimExpr})
    return {
        each.name: (
            hints[each.name],
            each.default.factory() if isinstance(each.default, attrs.Factory) else each.default,  # type: ignore[arg-type]
        )
        for each in attrs.fields(kind)
        if each.metadata.get("stored", True)
    }


def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    origin = typing.get_origin(kind)
    return types.UnionType if origin is typing.Union else origin, typing.get_args(kind)


def _item_types(arguments: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    return arguments[:1] * count if arguments[-1] is Ellipsis else arguments


class Encoder:
    """`members` is given the bytes that the data refers to, and `works` the number of each load call's work.

    A field that has its default is left out.
    """

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}
        self.works: dict[Hashable, int] = {}
        self._special: dict[Any, Callable[[Any], Any]] = {
            **dict.fromkeys(_DIMS, _dim_data),
            Any: lambda value: value,
            bytes: lambda content: self._member(binary_member(content), content),
            Table: lambda table: self._member(table_member(table), table.data.tobytes()),
            Hashable: lambda work: self.works.setdefault(work, len(self.works)),
            DType: str,
            StorageKind: str,
            Buffer: lambda buffer: [buffer.name, str(buffer.dtype), str(buffer.storage)],
            Span: lambda span: [span.file_name, span.line],  # its folder is the author's own business
        }

    def encode(self, value: Any, kind: Any) -> Any:
        origin, arguments = _parts(kind)
        if kind in self._special:
            return self._special[kind](value)
        if origin is types.UnionType:
            return None if value is None else self.encode(value, arguments[0])
        if origin is tuple:
            return [self.encode(*each) for each in zip(value, _item_types(arguments, len(value)), strict=True)]
        if origin is Mapping:
            return {self.encode(key, arguments[0]): self.encode(each, arguments[1]) for key, each in value.items()}
        if kind in _PLAIN:
            return kind(value)
        if issubclass(kind, enum.Enum):
            return value.value
        return {
            name: self.encode(own, hint)
            for name, (hint, default) in _stored_fields(kind).items()
            if (own := getattr(value, name)) != default
        }

    def _member(self, name: str, content: bytes) -> str:
        self.members[name] = content
        return name


class Decoder:
    """It raises ValueError, TypeError or LookupError for data that is not of the type that is asked for."""

    def __init__(self, read: Callable[[str], bytes], work: Callable[[int], Hashable] = int) -> None:
        read = cache(read)
        self._special: dict[Any, Callable[[Any], Any]] = {
            **dict.fromkeys(_DIMS, _dim_from),
            Any: lambda data: data,
            bytes: read,
            Table: cache(lambda name: Table(np.frombuffer(read(name), np.uint8))),
            Hashable: work,
            DType: lambda name: DType[name],
            StorageKind: StorageKind,
            Buffer: lambda data: Buffer(data[0], DType[data[1]], StorageKind(data[2])),
            Span: lambda data: Span(f"<{data[0]}>", int(data[1])),  # which no file on this machine is taken for
        }

    def decode(self, data: Any, kind: Any) -> Any:
        origin, arguments = _parts(kind)
        if kind in self._special:
            return self._special[kind](data)
        if origin is types.UnionType:
            return None if data is None else self.decode(data, arguments[0])
        if origin is tuple:
            items = _expect(data, (list,))
            return tuple(self.decode(*each) for each in zip(items, _item_types(arguments, len(items)), strict=True))
        if origin is Mapping:
            pairs = _expect(data, (dict,)).items()
            return {self.decode(key, arguments[0]): self.decode(each, arguments[1]) for key, each in pairs}
        if kind in _PLAIN:
            return _expect(data, _PLAIN[kind])
        if issubclass(kind, enum.Enum):
            return kind(data)
        fields = _stored_fields(kind)
        return kind(**{name: self.decode(each, fields[name][0]) for name, each in _expect(data, (dict,)).items()})


def _expect(data: Any, kinds: tuple[type, ...]) -> Any:
    if type(data) not in kinds:
        raise TypeError(f"{data!r:.60} is no {kinds[-1].__name__}")
    return data


def _dim_data(dim: Dim) -> Any:
    match dim:
        case int():
            return int(dim)
        case DimVar():
            return ["size", dim.name, dim.lo, dim.hi]
        case Symbol():
            return ["flag", dim.name, dim.lowest, dim.highest]
        case FloorDiv() | Min():
            return ["//" if isinstance(dim, FloorDiv) else "min", *map(_dim_data, dim.operands)]
        case Atom():
            raise InternalError(f"a package cannot hold {dim}, which no call determines")
    return ["+", *([coefficient, *map(_dim_data, monomial)] for monomial, coefficient in terms_of(dim))]


def _dim_from(data: Any) -> Dim:
    match data:
        case int():
            return data
        case ["size", str(name), int(low), int(high)]:
            return DimVar(name, low, high)
        case ["flag", str(name), int(low), int(high)]:
            return Symbol(name, low, high)
        case ["//", numerator, denominator]:
            return _dim_from(numerator) // _dim_from(denominator)
        case ["min", first, second]:
            return minimum(_dim_from(first), _dim_from(second))
        case ["+", *terms]:
            return from_terms(term for each in terms for term in terms_of(_term_from(each)))
    raise ValueError(f"{data!r:.60} is no size")


def _term_from(data: Any) -> Dim:
    term: Dim = _expect(data[0], (int,))
    for factor in data[1:]:
        term = term * _dim_from(factor)
    return term
