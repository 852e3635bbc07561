"""The HTML report as text, and from the command line."""

import ast
import html
import os
import re
import shutil
from importlib import resources
from pathlib import Path

import pytest

import tilefoundry
from tests.integration.view.shown_programs import HOSTILE, N, content_of, decayed_sum, mlp
from tests.support.command_line import MLP, command
from tests.support.programs import ROOT, blocks, run_script
from tilefoundry import TileFoundryError, func, module
from tilefoundry.dsl import Tensor
from tilefoundry.inspection.view.excerpts import definitions
from tilefoundry.schedule import schedule


def test_the_page_is_a_string_with_a_short_repr(planned):
    assert isinstance(planned, str) and planned.startswith("<!doctype html>")
    assert planned.html == planned and type(planned.html) is str
    assert len(repr(planned)) < 100


def test_the_manuals_code_runs(tmp_path):
    printed = run_script(tmp_path / "example.py", blocks("docs/view.md", "python") + "print(repr(page))")
    assert printed.startswith("<HTML")


def test_the_page_refers_to_nothing_outside(planned):
    assert "default-src 'none'" in planned and "unsafe" not in planned
    assert not re.search(r"https?:|\b(src|href)=|url\(|@import", planned)
    assert str(ROOT) not in planned


def test_every_asset_is_inlined_and_none_parses_markup(planned):
    for asset in (resources.files("tilefoundry.inspection.view") / "assets").iterdir():
        text = asset.read_text(encoding="utf-8")
        assert asset.name == "page.html" or text in planned, asset.name
        assert not re.search(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(", text), asset.name


def test_user_text_is_escaped(hostile):
    assert hostile.count("</script>") == 2 and "<!--" not in hostile and "<img" not in hostile
    assert any(HOSTILE.strip() in each["text"] for each in content_of(hostile)["sources"])


def test_a_notebook_gets_a_sandboxed_frame(hostile):
    frame = re.fullmatch(r'<iframe sandbox="allow-scripts" [^<>]* srcdoc="([^"<>]*)"></iframe>', hostile._repr_html_())
    assert html.unescape(frame[1]) == hostile


def test_the_target_is_the_given_one_or_the_plans_or_the_modules_or_the_host(planned):
    @module(target="trn")
    class Declared:
        @func
        def f(x: Tensor[(8, 8), "f32"]):
            return x + 1

    pages = [tilefoundry.view(Declared, target="cuda"), planned, tilefoundry.view(Declared, "f")]
    backends = [content_of(each)["report"]["target"]["backend"] for each in (*pages, tilefoundry.view(decayed_sum))]
    assert backends == ["cuda", "cuda", "trn", "cpu"]


def test_an_open_size_is_the_plans_or_a_sample(planned):
    pages = [tilefoundry.view(mlp, target="cuda", dims={N: 3}), planned, tilefoundry.view(mlp, target="cuda")]
    found = [(each["report"]["dims"]["tokens"], each["sampled"]) for each in map(content_of, pages)]
    assert found == [(3, []), (64, []), (128, ["tokens"])]


def test_a_size_that_a_plan_leaves_open_is_the_typical_one_unless_it_is_given(divided):
    pages = [tilefoundry.view(mlp, plan=divided), tilefoundry.view(mlp, plan=divided, dims={"tokens": 3})]
    found = [(each["report"]["dims"]["tokens"], each["typical"], each["sampled"]) for each in map(content_of, pages)]
    assert found == [(16, ["tokens"], []), (3, [], [])]
    assert str(ROOT) not in pages[0]


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"target": "abacus"}, "abacus"),
        ({"dims": {"token": 3}}, "no DimVar 'token'"),
        ({"dims": {"tokens": 0}}, "its range is"),
        ({"plan": "fast"}, "must be a SchedulePlan"),
        ({"function": "absent"}, "absent"),
    ],
)
def test_a_wrong_request_is_refused(settings, message):
    with pytest.raises(TileFoundryError, match=message):
        tilefoundry.view(mlp, **settings)


def test_a_plan_for_other_sizes_is_refused():
    plan = schedule(mlp, topology="thread", target="cuda", dims={"tokens": 64}).plan
    with pytest.raises(TileFoundryError, match="the plan is for the sizes"):
        tilefoundry.view(mlp, dims={"tokens": 32}, plan=plan)


@pytest.mark.parametrize("target", ["cpu", "cuda", "trn"])
def test_each_function_is_cut_out_whole_and_alone(target):
    content = content_of(tilefoundry.view(mlp, target=target))
    names = {name for kernel in content["report"]["kernels"] for name in kernel["functions"]}
    assert len(names) >= 3 and content["code"].keys() == names
    for name, code in content["code"].items():
        assert {each for each in names if each in code} == {name}
        if target == "trn":
            assert [each.name for each in ast.parse(code).body] == [name]
        else:
            assert code.endswith("\n}") and code.count("{") == code.count("}")


def test_a_definition_is_told_from_what_surrounds_it():
    c = "void a(int x) {\n#pragma unroll\n  b(x);\n\ndone:\n  return;\n}"
    python = "@jit\ndef b(\n    x,\n):\n    a(x)\n\n    return f(x)"
    source = f"// a(x)\nvoid a(int x);\n\n{c}\n\n// next\n{python}\n\n\ndef ab(x):\n    pass\n"
    assert definitions(source, {"a", "b", "absent"}) == {"a": c, "b": python}


def test_saving_writes_through_a_link_and_keeps_the_mode(planned, tmp_path):
    (real := tmp_path / "real.html").write_text("old")
    real.chmod(0o640)
    (link := tmp_path / "link.html").symlink_to(real)
    assert planned.save(str(link)) == link
    assert link.is_symlink() and real.read_text(encoding="utf-8") == planned and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("path", ["absent/page.html", ".", "", "a\0b", None])
def test_saving_to_a_wrong_path_is_a_clear_error(planned, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TileFoundryError, match=r"cannot write the page|saved to a path"):
        planned.save(path)
    assert not list(tmp_path.iterdir())


def test_a_failed_save_loses_nothing(planned, tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "page.html").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(TileFoundryError, match="No space left"):
        planned.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_the_command_names_the_page_after_the_function(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("view", MLP, "--dim", "tokens=5") == "gated_mlp.html\n"
    assert content_of(Path("gated_mlp.html").read_text(encoding="utf-8"))["report"]["dims"] == {"tokens": 5}


def test_the_command_schedules_first(tmp_path):
    path = tmp_path / "out.html"
    command("view", MLP, "--target", "trn", "--topology", "engine", "-o", path)
    content = content_of(path.read_text(encoding="utf-8"))
    assert [each["topology"]["name"] for each in content["plans"]] == ["engine"]


@pytest.mark.parametrize("target, levels", [("cpu", ["rank=4"]), ("cuda", ["node=2", "gpu=8"])])
def test_the_command_partitions(tmp_path, target, levels):
    path = tmp_path / "out.html"
    command("view", MLP, "--target", target, *(f"--topology={each}" for each in levels), "-o", path)
    (plan,) = content_of(path.read_text(encoding="utf-8"))["plans"]
    assert [f"{each['name']}={each['size']}" for each in plan["levels"]] == levels


@pytest.mark.parametrize(
    "args, status, message",
    [
        (["mlp.py", "-o", "./mlp.py"], 2, "is SOURCE itself"),
        (["mlp.py:gated_mlp", "-o", "link.html"], 2, "is SOURCE itself"),
        (["mlp.py", "-o", "absent/page.html"], 1, "cannot write the page"),
        (["mlp.py", "--topology", "thread=0"], 2, "LEVEL=SIZE"),
        (["mlp.py", "--target", "cuda", "--topology", "galaxy"], 1, "galaxy"),
        (["absent.py"], 2, "there is no file"),
    ],
)
def test_the_command_refuses_a_mistake_and_touches_no_file(tmp_path, monkeypatch, args, status, message):
    monkeypatch.chdir(tmp_path)
    Path("link.html").symlink_to(shutil.copy(MLP, "mlp.py"))
    assert message in command("view", *args, status=status)
    assert Path("mlp.py").read_bytes() == Path(MLP).read_bytes() and sorted(os.listdir()) == ["link.html", "mlp.py"]
