import re

import pytest

from tests.support.programs import blocks, run_script
from tilefoundry.target import CpuTarget


@pytest.mark.parametrize(
    "page", ["../README", "tutorial", "language", "layouts", "tir", "custom-ops", "partition", "packages", "profiling"]
)
def test_a_pages_code_runs_and_prints_what_the_page_says(tmp_path, page):
    name = f"docs/{page}.md"
    printed = run_script(tmp_path / "example.py", blocks(name, "python") + "print('done')").removesuffix("done")
    printed = re.sub(r"\S*example\.py:\d+", "example.py:LINE", printed)
    assert printed.split() == re.sub(r"\.py:\d+", ".py:LINE", blocks(name, "text") if printed else "").split()


def test_the_hardware_document_in_the_docs_loads(tmp_path):
    (tmp_path / "my.toml").write_text(blocks("docs/cpu.md", "toml"))
    assert CpuTarget(device=tmp_path / "my.toml").device["cores"] == 16
