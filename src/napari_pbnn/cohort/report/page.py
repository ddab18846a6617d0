"""Filling the template."""

import base64

import jinja2

from napari_pbnn.cohort.catalogue import FAMILIES
from napari_pbnn.cohort.report import plots, tables


def render_page(summary: tables.Summary) -> str:
    """The page, with its plots inside it and no script."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    images = {
        name: "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
        for name, svg in plots.draw_all(summary).items()
    }
    return environment.get_template("page.html.jinja").render(
        summary=summary, families=FAMILIES, images=images, tables=tables, colour=plots.colour
    )
