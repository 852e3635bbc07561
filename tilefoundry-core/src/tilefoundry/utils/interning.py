"""Hash-consing, so that structural equality of expression graphs is a pointer comparison."""

from __future__ import annotations

import threading
import weakref
from typing import Any, TypeVar

_T = TypeVar("_T")
_instances: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class Interned(type):
    """A metaclass: calling the class with equal positional arguments gives the same object."""

    def __call__(cls: type[_T], *args: Any) -> _T:
        key = (cls, *args)
        found: _T | None = _instances.get(key)
        if found is None:
            with _lock:
                found = _instances.setdefault(key, type.__call__(cls, *args))
        return found
