"""The docs' links lead somewhere, and what they list exists."""

import re
from pathlib import Path

import pytest
import typer

from napari_pbnn.cli.main import app

ROOT = Path(__file__).parents[1]
DOCS = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_reference_has_every_command():
    page = (ROOT / "docs" / "commands.md").read_text("utf-8")
    rows = re.findall(r"`([\w-]+)`", "".join(re.findall(r"\[(`.*?`)\]\(", page, re.S)))
    assert sorted(rows) == sorted(typer.main.get_command(app).commands)


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    files = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", page)
    places = (ROOT, ROOT / "src" / "napari_pbnn")
    assert len(files) > 10
    assert [file for file in files if not any((place / file).exists() for place in places)] == []
