"""Throwaway plugins, for a test to register with its own manager."""

from types import SimpleNamespace

from tilefoundry.plugins import API_VERSION, hookimpl


def plugin(api=API_VERSION, **hooks):
    """Each keyword is a hook without its prefix: `facts=` gives `tilefoundry_register_facts`."""
    marked = {f"tilefoundry_register_{name}": hookimpl(hook) for name, hook in hooks.items()}
    return SimpleNamespace(tilefoundry_api_version=api, **marked)


def constant_facts(target_type, *facts):
    """A facts hook that gives every target of a type these facts."""

    def hook(registry):
        for each in facts:
            registry.facts(target_type, type(each), lambda target, each=each: each)

    return hook
