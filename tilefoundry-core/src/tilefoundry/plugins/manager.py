"""The plugin manager: it finds plugins, runs their hooks on demand, and keeps a broken one from harming the rest."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import pluggy

from tilefoundry.plugins import hooks
from tilefoundry.plugins.registrar import HOOK_OF, Registrar
from tilefoundry.registry import Registry
from tilefoundry.utils.errors import PluginError


class PluginManager:
    """Owns every registry. With `discover=False` it holds only what `register` is given."""

    def __init__(self, *, discover: bool = True) -> None:
        self._pluggy = pluggy.PluginManager(hooks.PROJECT)
        self._pluggy.add_hookspecs(hooks)
        self._registries: dict[str, Registry[Any]] = {what: Registry(what) for what in HOOK_OF}
        self._undiscovered = discover
        self._hooks_run: set[str] = set()
        self._versions: dict[str, str] = {}
        self._packages: dict[str, str] = {}
        self._failures: dict[str, str] = {}
        self._lock = threading.RLock()

    def registry(self, what: str) -> Registry[Any]:
        """One registry, filled by every working plugin."""
        hook = HOOK_OF[what]
        if hook is not None:
            with self._lock:
                self._discover()
                if hook not in self._hooks_run:
                    self._hooks_run.add(hook)
                    for name in sorted(self._versions):
                        self._run_guarded(name, hook)
        return self._registries[what]

    def register(self, plugin: object, name: str, version: str = "0") -> None:
        """Add a plugin by hand. Unlike discovery this raises at once, and leaves the manager as it was."""
        with self._lock:
            known = {error.message for error in self.clashes()}
            self._admit(plugin, name, version)
            try:
                for hook in sorted(self._hooks_run):
                    self._run(name, hook)
                for clash in self.clashes():
                    if clash.message not in known:
                        raise clash
            except Exception:
                self._expel(name)
                raise

    def versions(self) -> dict[str, str]:
        """The version of each working plugin, by name."""
        with self._lock:
            self._discover()
            return dict(sorted(self._versions.items()))

    def installed_packages(self) -> list[str] | None:
        """The import packages of the plugins. None if one was added by hand, since no file need hold all its code."""
        packages = [self._packages.get(name) for name in self.versions()]
        return None if None in packages else sorted(set(filter(None, packages)))

    def failures(self) -> dict[str, str]:
        """Why each plugin found to be broken so far is, by name."""
        with self._lock:
            self._discover()
            return dict(sorted(self._failures.items()))

    def clashes(self) -> list[PluginError]:
        """Run every hook, and list the keys that more than one plugin claims."""
        return [clash for what in HOOK_OF for clash in self.registry(what).clashes()]

    def _discover(self) -> None:
        if not self._undiscovered:
            return
        self._undiscovered = False
        import importlib_metadata

        found = sorted(
            importlib_metadata.entry_points(group=hooks.PROJECT), key=lambda point: (point.name, point.value)
        )
        for point in found:
            # Namesakes are both admitted, so that their keys clash and neither wins by being first.
            shared = sum(other.name == point.name for other in found) > 1
            name = f"{point.name} ({point.value})" if shared else point.name
            try:
                self._admit(point.load(), name, point.dist.version if point.dist else "0")
                self._packages[name] = point.module.partition(".")[0]
            except Exception as error:
                self._failures[name] = _explain(error)

    def _admit(self, plugin: object, name: str, version: str) -> None:
        stated = getattr(plugin, "tilefoundry_api_version", None)
        if stated != hooks.API_VERSION:
            raise PluginError(
                f"the plugin {name!r} states plugin API version {stated}, and this core has {hooks.API_VERSION}",
                fix="install matching releases of the plugin and of tilefoundry-core",
            )
        if name in self._versions:
            raise PluginError(f"a plugin named {name!r} is already registered", fix="give this one another name")
        try:
            self._pluggy.register(plugin, name)
            self._pluggy.check_pending()
        except pluggy.PluginValidationError as error:
            self._expel(name)
            raise PluginError(f"the plugin {name!r} does not fit the hooks: {error}") from None
        self._versions[name] = version

    def _run(self, name: str, hook: str) -> None:
        for implementation in getattr(self._pluggy.hook, f"tilefoundry_register_{hook}").get_hookimpls():
            if implementation.plugin_name == name:
                implementation.function(Registrar(self._registries, name))

    def _run_guarded(self, name: str, hook: str) -> None:
        try:
            self._run(name, hook)
        except Exception as error:
            self._expel(name)
            self._failures[name] = f"its {hook} hook raised {_explain(error)}"

    def _expel(self, name: str) -> None:
        self._pluggy.unregister(name=name)
        self._versions.pop(name, None)
        self._packages.pop(name, None)
        for registry in self._registries.values():
            registry.withdraw(name)


def _explain(error: Exception) -> str:
    return error.message if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"


_current: ContextVar[PluginManager] = ContextVar("plugin_manager")
_installed = PluginManager()


def current_manager() -> PluginManager:
    """The manager in force: that of the installed plugins, unless `using` says otherwise."""
    return _current.get(_installed)


@contextmanager
def using(manager: PluginManager) -> Iterator[PluginManager]:
    """Make `manager` the current one inside the block."""
    token = _current.set(manager)
    try:
        yield manager
    finally:
        _current.reset(token)
