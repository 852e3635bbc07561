import re

from tests.support.programs import ROOT, run_script
from tilefoundry.dsl import tf
from tilefoundry.target import CpuTarget


def blocks(name, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return "\n".join(found)


def test_the_examples_in_the_docs_run(tmp_path):
    for name in ("README.md", "docs/language.md"):
        assert run_script(tmp_path / "example.py", blocks(name, "python") + "print('done')") == "done"
    (tmp_path / "my.toml").write_text(blocks("docs/cpu.md", "toml"))
    assert CpuTarget(device=tmp_path / "my.toml").device["cores"] == 16


def test_every_op_is_documented():
    table = (ROOT / "docs/language.md").read_text(encoding="utf-8").split("## Ops")[1].split("## ")[0]
    assert set(tf.__all__) <= set(re.findall(r"\w+", table))
