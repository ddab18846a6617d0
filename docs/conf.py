"""Sphinx's settings for `make docs`. Its source is the repository's root, as on GitHub."""

import re
from importlib import metadata
from typing import Any

project = "napari-pbnn"
release = metadata.version(project)
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst"]
exclude_patterns = [".*", "build"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "description"
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False


def add_sidebar(app: Any, name: str, source: list[str]) -> None:
    """List each page under the first heading of the first page that links to it.

    GitHub would show a written `toctree` as code. A page that is not linked there fails the build.
    """
    if name != root_doc:
        return
    listed: set[str] = set()
    for section in source[0].split("\n## ")[1:]:
        linked = dict.fromkeys(re.findall(r"\]\(([\w./-]+)\.(?:md|rst)\)", section))
        pages = "\n".join(page for page in linked if page not in listed)
        listed.update(linked)
        heading = section.partition("\n")[0]
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {heading}\n\n{pages}\n```\n"


def setup(app: Any) -> None:
    app.connect("source-read", add_sidebar)
