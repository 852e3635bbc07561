"""The manual's code and links."""

import re

import pytest

from tests.support.programs import ROOT, blocks, run_script
from tilefoundry.target import CpuTarget


@pytest.mark.parametrize(
    "page", ["../README", "tutorial", "language", "layouts", "tir", "custom-ops", "partition", "packages", "profiling"]
)
def test_a_pages_code_runs_and_prints_what_the_page_says(tmp_path, page):
    name = f"docs/{page}.md"
    printed = run_script(tmp_path / "example.py", blocks(name, "python") + "print('done')").removesuffix("done")
    shown = blocks(name, "text") if "```text" in (ROOT / name).read_text(encoding="utf-8") else ""
    printed = re.sub(r"\S*example\.py:\d+", "example.py:LINE", printed)
    assert printed.split() == re.sub(r"\w+\.py:\d+", "example.py:LINE", shown).split()


def test_the_hardware_document_in_the_docs_loads(tmp_path):
    (tmp_path / "my.toml").write_text(blocks("docs/cpu.md", "toml"))
    assert CpuTarget(device=tmp_path / "my.toml").device["cores"] == 16


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")):
        for link in re.findall(r"\]\((?!https?:)(.*?)\)", re.sub(r"`.*?`", "", prose(page))):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
