"""Runs the manual: each page's `python` blocks, and the `beliefmesh` lines of blocks with no language."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import beliefmesh as bm
from beliefmesh.cli import SUMMARY_FOR_COMMAND

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def steps_of(page):
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield compile(text, str(page), "exec")
        elif not language:
            lines = text.replace("\\\n", " ").splitlines()
            yield from (
                shlex.split(line, comments=True)[1:] for line in lines if line.startswith("beliefmesh ")
            )


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps_of(page))], ids=lambda page: page.stem)
def test_the_code_runs(page, cli, cluster, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for step in steps_of(page):
        if isinstance(step, list):
            status, _, errors = cli(*step)
            assert status == 0, f"{shlex.join(step)}: {errors}"
        else:
            exec(step, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_lists_every_public_name_and_command():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in [*bm.__all__, *SUMMARY_FOR_COMMAND] if f"`{name}`" not in page] == []
