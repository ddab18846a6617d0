"""Sphinx's settings for `make docs`. Its source is the repository's root, as on GitHub."""

import re
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import typer

from napari_pbnn.cli.main import app as program
from napari_pbnn.evaluation.catalogue import METRICS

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
autodoc_typehints_description_target = "documented_params"
# As fields, several names that share a description would be read as a type and a name.
napoleon_custom_sections = [("Attributes", "params_style")]

toc_object_entries = False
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


def link_modules(app: Any, name: str, source: list[str]) -> None:
    """Turn a link to a module's file, which GitHub follows, into one to its part of the reference.

    A module that the reference lacks fails the build.
    """
    source[0] = re.sub(
        r"\]\(\.\./src/([\w/]+?)(?:/__init__)?\.py\)",
        lambda link: f"](#{link[1].replace('/', '.')})",
        source[0],
    )


def describe_modules(app: Any, name: str, source: list[str]) -> None:
    """Turn each module of a `described` directive into a heading and its `automodule`."""

    def sections(directive: re.Match[str]) -> str:
        return "\n".join(
            f"{module}\n{'~' * len(module)}\n\n.. automodule:: napari_pbnn.{module}\n{directive[2]}"
            for module in directive[1].split()
        )

    source[0] = re.sub(
        r"\.\. described::([\w.\s]+?)\n((?: +:.*\n)*)$", sections, source[0], flags=re.M
    )


def help_of(parent: Any) -> Iterator[str]:
    """Give a section with the `--help` of each command under a context's own."""
    for name, command in sorted(getattr(parent.command, "commands", {}).items()):
        context = command.context_class(command, parent, name)
        title = context.command_path.partition(" ")[2]
        yield f"\n## {title}\n\n```text\n{command.get_help(context)}\n```\n"
        yield from help_of(context)


def add_commands(app: Any, name: str, source: list[str]) -> None:
    if name == "docs/commands":
        top = typer.main.get_command(program)
        context = top.context_class(top, info_name=project, terminal_width=88)
        source[0] += f"\n```text\n{top.get_help(context)}\n```\n" + "".join(help_of(context))


def add_metrics(app: Any, what: str, name: str, _: Any, options: Any, lines: list[str]) -> None:
    if name == "napari_pbnn.evaluation.catalogue":
        lines += ["", ".. list-table::", ""]
        for key, metric in METRICS.items():
            lines += [f"   * - `{key}`", f"     - {metric.label}"]


def setup(app: Any) -> None:
    for change in (add_sidebar, link_modules, describe_modules, add_commands):
        app.connect("source-read", change)
    app.connect("autodoc-process-docstring", add_metrics)
