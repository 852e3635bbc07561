"""The exact-key table behind every extension point."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from tilefoundry.utils.errors import PluginError

_V = TypeVar("_V")


def _describe_key(key: object) -> str:
    """A key as a person would write it."""
    if isinstance(key, tuple):
        return f"({', '.join(map(_describe_key, key))})"
    return key.__name__ if isinstance(key, type) else str(key)


class Registry(Generic[_V]):
    """Values by exact key: no subclass match and no default.

    A key that is claimed twice belongs to neither claimant, so the order of registration never matters.
    """

    def __init__(self, what: str) -> None:
        self.what = what
        self._claims: dict[object, list[tuple[str, _V]]] = {}

    def add(self, key: object, value: _V, owner: str) -> None:
        self._claims.setdefault(key, []).append((owner, value))

    def withdraw(self, owner: str, only: object = None) -> None:
        """Forget everything that `owner` registered, or `only` one key."""
        kept = {
            key: [claim for claim in claims if claim[0] != owner or only not in (None, key)]
            for key, claims in self._claims.items()
        }
        self._claims = {key: claims for key, claims in kept.items() if claims}

    def find(self, key: object) -> _V | None:
        """The value under `key`, if there is one. A contested key raises."""
        claims = self._claims.get(key)
        if not claims:
            return None
        if len(claims) > 1:
            raise self._clash(key)
        return claims[0][1]

    def __getitem__(self, key: object) -> _V:
        value = self.find(key)
        if value is None:
            raise PluginError(
                f"no {self.what} is registered for {_describe_key(key)}",
                fix="the backend must register one under exactly this key",
            )
        return value

    def claims(self, key: object) -> list[tuple[str, _V]]:
        """Every (owner, value) registered under `key`, contested or not."""
        return list(self._claims.get(key, ()))

    def names(self, owner: str | None = None) -> list[Any]:
        """Every key, or those of one owner, in an order that does not depend on who registered first."""
        keys = (key for key, claims in self._claims.items() if owner is None or owner in dict(claims))
        return sorted(keys, key=_describe_key)

    def clashes(self) -> list[PluginError]:
        return [self._clash(key) for key in self.names() if len(self._claims[key]) > 1]

    def _clash(self, key: object) -> PluginError:
        owners = " and by ".join(sorted(repr(owner) for owner, _ in self._claims[key]))
        return PluginError(
            f"the {self.what} {_describe_key(key)} is registered by {owners}",
            fix="rename one of them, or uninstall one",
        )
