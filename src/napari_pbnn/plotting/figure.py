"""The pBNN paper's Figure 10 for any slice. It needs no display."""

import textwrap
from pathlib import Path
from threading import RLock
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import SEQUENCE_LABELS, Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import region_title
from napari_pbnn.errors import PbnnError
from napari_pbnn.plotting.palette import MISSED, OVERCALLED, PREDICTION, TRUTH, Swatch
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.slices import Fill, HeatMap, Layer, Scan, View, draw_slice, fullest_slice
from napari_pbnn.runs import notices
from napari_pbnn.runs.comparison import maker_of
from napari_pbnn.runs.result import Result

FORMATS = (".png", ".svg", ".pdf")

STYLING = RLock()
"""matplotlib's style is global, so whoever sets it beside another thread holds this."""

_BRAIN = Swatch("brain", "#2e2e2e")
_DISCREPANCY = "Discrepancy (truth minus prediction)"
_TOP_UNCERTAINTY = 0.5
_LEGEND: dict[str, Any] = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, 0),
    "ncols": 2,
    "frameon": False,
    "fontsize": 8,
    "handlelength": 1,
}
_HEADING_LETTERS = 110
_STYLE: dict[Any, Any] = {"font.size": 9, "pdf.fonttype": 42, "svg.fonttype": "none"}


def check_figure(file: Path, plane: str) -> None:
    if file.suffix.lower() not in FORMATS:
        raise PbnnError(f"The figure's name must end in .png, .svg or .pdf, unlike {file.name}.")
    if plane not in PLANES:
        raise PbnnError(f"There is no plane {plane!r}. Choose from {', '.join(PLANES)}.")


def check_slice(case: Case, plane: str, index: int) -> None:
    if not 0 <= index < (count := case.brain.shape[PLANES.index(plane)]):
        raise PbnnError(f"There is no {plane} slice {index}: they run from 0 to {count - 1}.")


def save_figure(
    result: Result,
    file: Path,
    plane: str = "axial",
    index: int | None = None,
    *,
    per_image: bool = False,
) -> int:
    """Write the figure, replacing `file`, and give the slice drawn: by default the fullest.

    Parameters
    ----------
    per_image
        Stretch the uncertainty's colours to this slice's highest value, as the paper does.
    """
    check_figure(file, plane)
    axis = PLANES.index(plane)
    if index is None:
        index = fullest_slice(axis, result.prediction, result.truth, result.case.brain)
    with STYLING, mpl.rc_context(_STYLE), atomic_file(file) as partial:
        draw_figure(result, axis, index, per_image=per_image).savefig(partial, dpi=150)
    return index


def draw_figure(result: Result, axis: int, index: int, *, per_image: bool = False) -> Figure:
    """Draw the four sequences above truth, prediction, uncertainty and discrepancy."""
    case, stats, truth = result.case, result.push_forward, result.truth
    check_slice(case, PLANES[axis], index)
    if stats.missing(index, result.settings.samples) if axis == 0 else not result.finished:
        raise PbnnError("This slice is not fully sampled, and its figure would look final.")
    box = nonzero_box(case.brain if truth is None else case.brain | truth, margin=12)
    view = View.of_box(axis, index, box)
    width, height = view.in_plane(view.size)
    figure = Figure(figsize=(10.5, min(5.1 * height / width + 1.75, 12)), layout="constrained")
    above, below = figure.subplots(2, 4)

    def panel(axes: Axes, title: str, content: list[Layer] | str) -> None:
        """Draw the layers with their legend, or write why there are none."""
        axes.set_title(title, fontsize=9)
        layers = [] if isinstance(content, str) else content
        draw_slice(axes, view, layers, scale_bar=axes is above[0])
        if isinstance(content, str):
            axes.text(0.5, 0.5, content, c="w", ha="center", va="center", transform=axes.transAxes)
        elif filled := [layer.swatch for layer in layers[1:] if isinstance(layer, Fill)]:
            axes.legend(handles=[Patch(color=c, label=name) for name, c in filled], **_LEGEND)

    for axes, (name, label) in zip(above, SEQUENCE_LABELS.items(), strict=True):
        image = case.sequences.get(name)
        absent = "Missing" if name in case.missing else "The scans are not at hand"
        panel(axes, label, absent if image is None else [Scan.windowed(image, case.brain)])

    brain, predicted = Fill(case.brain, _BRAIN), result.prediction
    tumour = region_title(result.region).lower()
    over = f" (over {result.threshold:g})" * result.has_probability
    called = Fill(predicted, Swatch(tumour + over, PREDICTION.colour))
    panel(below[1], "Prediction", [brain, called])
    if truth is None:
        panel(below[0], "Truth", "No truth" + f" of the {tumour}" * (case.truth is not None))
        panel(below[3], _DISCREPANCY, "It needs the truth")
    else:
        panel(below[0], "Truth", [brain, Fill(truth, Swatch(tumour, TRUTH.colour))])
        missed = Fill(truth & ~predicted, Swatch(f"+1 {MISSED.name}", MISSED.colour))
        overcalled = Fill(predicted & ~truth, Swatch(f"-1 {OVERCALLED.name}", OVERCALLED.colour))
        panel(below[3], _DISCREPANCY, [brain, missed, overcalled])
    if (values := result.uncertainty_score) is None:
        panel(below[2], "Uncertainty", "A plain mask has no uncertainty,\nwhich does not mean sure")
    else:
        top = max(float(view.cut(values).max()), 0.001) if per_image else _TOP_UNCERTAINTY
        panel(below[2], "Uncertainty", [HeatMap(values, top, opaque_in=case.brain)])
        _colour_bar(below[2], result.uncertainty_score_name + ", scaled to this image" * per_image)

    heading = f"{case.name}, {PLANES[axis]} slice {index}. Model: {maker_of(result)}"
    # matplotlib's own wrapping reads dollar signs as mathematics, whatever `parse_math` says.
    figure.suptitle(textwrap.fill(heading, _HEADING_LETTERS), parse_math=False)
    notes = [notices.INTENDED_USE, *([notices.SYNTHETIC] if case.synthetic else [])]
    # The figure travels alone, and a warning may be about its letters R and L.
    notes += [*(warning.message for warning in case.warnings), *result.model.notes.values()]
    footer = textwrap.fill(" ".join(notes), 3 * _HEADING_LETTERS // 2)
    figure.supxlabel(footer, fontsize=7, parse_math=False)
    return figure


def _colour_bar(axes: Axes, label: str) -> None:
    place = axes.inset_axes((0.05, -0.07, 0.9, 0.04))
    bar = axes.figure.colorbar(axes.images[0], place, location="bottom")
    bar.set_label(label, fontsize=8)
    bar.ax.tick_params(labelsize=7)
