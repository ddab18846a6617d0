"""Filling the template."""

import base64

from napari_pbnn.evaluation.catalogue import FAMILIES
from napari_pbnn.evaluation.report import plots, tables
from napari_pbnn.plotting.template import page_template


def render_page(summary: tables.Summary) -> str:
    """The page, with its plots inside it and no script."""
    images = {
        name: "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
        for name, svg in plots.draw_all(summary).items()
    }
    return page_template(__package__).render(
        summary=summary, families=FAMILIES, images=images, tables=tables, colour=plots.colour
    )
