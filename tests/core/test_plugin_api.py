"""The plugin API is what its page says, and is enough for every backend that we ship."""

import importlib
import inspect
import re

import pytest

from tests.support.programs import ROOT
from tests.support.public_api import PAGE, PUBLIC, imports_from_core
from tilefoundry.plugins import API_VERSION, Registrar, hooks


def is_exported(module, name):
    parent, _, last = module.rpartition(".")
    if parent in PUBLIC and last in PUBLIC[parent].__all__ and inspect.ismodule(getattr(PUBLIC[parent], last)):
        return not name.startswith("_")
    value = getattr(importlib.import_module(module), name)
    return any(name in each.__all__ and getattr(each, name) is value for each in PUBLIC.values())


@pytest.mark.parametrize("backend", ["cpu", "cuda", "trn"])
def test_all_that_a_shipped_backend_imports_is_exported_by_a_public_module(backend):
    files = (ROOT / f"tilefoundry-{backend}" / "src").rglob("*.py")
    used = {each for path in files for each in imports_from_core(path.read_text(encoding="utf-8"))}
    assert len(used) > 100
    assert sorted(each for each in used if not is_exported(*each)) == []


def test_the_page_has_each_hook_and_each_call_with_its_arguments():
    assert re.findall(r"^### `(\w+)`", PAGE, re.MULTILINE) == [
        name for name in vars(hooks) if name.startswith("tilefoundry_register_")
    ]
    for name, method in vars(Registrar).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            assert f"| `{name}({', '.join(list(inspect.signature(method).parameters)[1:])})` |" in PAGE
    assert f"`API_VERSION = {API_VERSION}`" in PAGE
