"""The plugin as a whole: its README, its documents, and what it imports."""

import ast
import importlib
import re
import runpy
import sys
from pathlib import Path

import tilefoundry_fabric
from tilefoundry.target.hardware import load_document

PACKAGE = Path(tilefoundry_fabric.__file__).parent
API_PAGE = Path(__file__).parents[3] / "docs" / "backend-api.md"
PUBLIC = set(re.findall(r"`(tilefoundry(?:\.\w+)*)`", API_PAGE.read_text("utf-8").partition("## Stability")[2]))


def test_the_readmes_script_prints_the_totals_that_it_shows(tmp_path, monkeypatch, capsys):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text("utf-8"), re.S))
    monkeypatch.chdir(tmp_path)
    Path("mlp.py").write_text(blocks["python"], encoding="utf-8")
    runpy.run_path("mlp.py")
    totals = re.compile(r"^(?:mlp on|compute|unit 0:) .*", re.M)
    assert totals.findall(capsys.readouterr().out) == totals.findall(blocks["text"]) != []
    assert Path("mlp.trace.json").exists()


def test_every_figure_says_that_it_is_invented():
    facts = [fact for path in PACKAGE.glob("hardware/*.toml") for fact in load_document(path).facts.values()]
    assert {(each.origin, each.conditions.partition(":")[0]) for each in facts} == {("estimated", "Invented")}


def test_it_imports_only_what_cores_public_modules_export():
    nodes = [node for path in PACKAGE.glob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    others = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    from_core = set()
    for node in (each for each in nodes if isinstance(each, ast.ImportFrom) and not each.level):
        if node.module in PUBLIC:
            from_core |= {(node.module, alias.name) for alias in node.names}
        else:
            others.add(node.module)
    assert {name.partition(".")[0] for name in others} - sys.stdlib_module_names == {"attrs", "numpy"}
    assert from_core and [each for each in from_core if each[1] not in importlib.import_module(each[0]).__all__] == []


def test_it_touches_no_private_member_of_another_object():
    nodes = (node for path in PACKAGE.glob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    members = (each for each in nodes if isinstance(each, ast.Attribute) and getattr(each.value, "id", "") != "self")
    assert {each.attr for each in members if each.attr.startswith("_")} == {"__init__", "_fields", "_replace"}
