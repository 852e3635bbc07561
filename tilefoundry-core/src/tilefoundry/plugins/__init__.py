"""Discovery of backends, and the registries that they fill."""

from tilefoundry.plugins.hooks import API_VERSION, hookimpl
from tilefoundry.plugins.manager import PluginManager, current_manager, using
from tilefoundry.plugins.registrar import Backend, Registrar

__all__ = ["API_VERSION", "Backend", "PluginManager", "Registrar", "current_manager", "hookimpl", "using"]
