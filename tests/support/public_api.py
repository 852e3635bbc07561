"""The modules that a backend may import, as their page lists them, and what some source does import."""

import ast
import importlib
import inspect
import pkgutil
import re

from tests.support.programs import ROOT

PAGE = (ROOT / "docs" / "backend-api.md").read_text(encoding="utf-8")
# The modules in the table under "Stability", by name.
PUBLIC = {
    name: importlib.import_module(name)
    for row in re.findall(r"^\| (`tilefoundry.*?) \|", PAGE.partition("## Stability")[2], re.MULTILINE)
    for name in re.findall(r"`(.*?)`", row)
}


def imports_from_core(source):
    """(module, name) for each import from core. Of a module imported whole, the names are the attributes read."""
    nodes = list(ast.walk(ast.parse(source)))
    for node in nodes:
        if not isinstance(node, ast.ImportFrom) or node.level or node.module.partition(".")[0] != "tilefoundry":
            continue
        for alias in node.names:
            if not inspect.ismodule(pkgutil.resolve_name(f"{node.module}.{alias.name}")):
                yield node.module, alias.name
                continue
            for use in nodes:
                if isinstance(use, ast.Attribute) and getattr(use.value, "id", None) == (alias.asname or alias.name):
                    yield f"{node.module}.{alias.name}", use.attr
