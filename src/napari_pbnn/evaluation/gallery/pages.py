"""The gallery and the paired view as pages, which hold their pictures and need no window."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.evaluation.scoreboard import Scoreboard
from napari_pbnn.evaluation.warnings import warnings_of
from napari_pbnn.plotting.error_colours import KIND_SWATCHES, PAIRED_SWATCHES, PAIRED_TRUTH
from napari_pbnn.plotting.export import paper_style
from napari_pbnn.plotting.slices import data_url
from napari_pbnn.plotting.template import page_template
from napari_pbnn.plotting.thumbnails import OUTLINES, Thumbnail
from napari_pbnn.runs.notices import INTENDED_USE

if TYPE_CHECKING:
    from napari_pbnn.evaluation.gallery.cohort import Gallery
    from napari_pbnn.evaluation.gallery.paired import Paired

GALLERY_FILES = ("gallery.html", "errors.csv", "kinds.csv")
PAIRED_FILES = ("paired.html", "paired.csv", "paired.pdf", "paired.svg")
_PIXELS = 240


def write_gallery_page(gallery: "Gallery", file: Path, most: int) -> None:
    groups = defaultdict(list)
    for each in gallery.errors:
        groups[each.model, each.error.kind].append(each)
    keys = {"tints": KIND_SWATCHES.values(), "outlines": OUTLINES}
    _write(file, gallery.boards, gallery=gallery, groups=groups, most=most, **keys)


def write_paired_page(paired: "Paired", file: Path, most: int) -> None:
    with paper_style(9):
        paired.plot()(figure := Figure(figsize=(8, 2.6)))
        figure.savefig(svg := io.BytesIO(), format="svg")
    plot = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    differing = [case for case in paired.cases if case.voxel]
    pictured = sorted(differing, key=lambda case: -abs(case.difference or 0))[:most]
    keys = {"tints": PAIRED_SWATCHES.values(), "outlines": [PAIRED_TRUTH]}
    _write(file, (paired.a, paired.b), paired=paired, plot=plot, pictured=pictured, **keys)


def _write(file: Path, boards: Sequence[Scoreboard], **content: Any) -> None:
    warned: dict[str, dict[str, None]] = defaultdict(dict)
    for board in boards:
        for case, values in board.cases.items():
            for sentence in warnings_of(values).values():
                warned[sentence][case] = None
    page = page_template(__package__).render(
        notice=INTENDED_USE, warned=warned, picture=_picture, sequences=SEQUENCE_LABELS, **content
    )
    with atomic_file(file) as partial:
        partial.write_bytes(page.encode(errors="replace"))


def _picture(thumbnail: Thumbnail) -> str:
    with paper_style():
        return data_url(thumbnail.figure(_PIXELS))
