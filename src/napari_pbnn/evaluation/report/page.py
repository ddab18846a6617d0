"""An evaluation's page."""

from napari_pbnn.data.regions import region_title
from napari_pbnn.evaluation.catalogue import FAMILIES, named
from napari_pbnn.evaluation.report import plots, tables
from napari_pbnn.plotting.template import page_template


def render_page(summary: tables.Summary) -> str:
    """The page, with its plots inside it and no script."""
    return page_template(__package__).render(
        summary=summary,
        families=FAMILIES,
        images=plots.images(summary),
        tables=tables,
        colour=plots.colour,
        named=named,
        region_title=region_title,
    )
