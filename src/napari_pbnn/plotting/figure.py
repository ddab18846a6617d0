"""The pBNN paper's Figure 10 for any slice. It needs no display."""

import textwrap
from pathlib import Path
from threading import RLock
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import SEQUENCE_LABELS, Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.errors import PbnnError
from napari_pbnn.plotting.planes import PLANES, SIDES
from napari_pbnn.runs import notices
from napari_pbnn.runs.comparison import maker_of
from napari_pbnn.runs.result import Result

FORMATS = (".png", ".svg", ".pdf")

STYLING = RLock()
"""matplotlib's style is global, so whoever sets it beside another thread holds this."""

_BRAIN, _TRUE, _PREDICTED, _MISSED, _OVERCALLED = (
    "#2e2e2e",
    "#f5e942",
    "#00d7ff",
    "#ff7a00",
    "#7d6bff",
)
_TOP_DOUBT = 0.5
_SCALE_MM = 20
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
    """Write the figure, replacing `file`, and give the slice drawn: by default, most tumour.

    Parameters
    ----------
    per_image
        Stretch the uncertainty's colours to this slice's highest value, as the paper does.
    """
    check_figure(file, plane)
    axis = PLANES.index(plane)
    if index is None:
        index = _fullest(result, axis)
    with STYLING, mpl.rc_context(_STYLE), atomic_file(file) as partial:
        draw_figure(result, axis, index, per_image=per_image).savefig(partial, dpi=150)
    return index


def draw_figure(result: Result, axis: int, index: int, *, per_image: bool = False) -> Figure:
    """The four sequences above truth, prediction, uncertainty and discrepancy, as a radiologist
    turns them."""
    case, stats = result.case, result.push_forward
    check_slice(case, PLANES[axis], index)
    if stats.missing(index, result.settings.samples) if axis == 0 else not result.finished:
        raise PbnnError("This slice is not fully sampled, and its figure would look final.")
    box = nonzero_box(case.brain if case.truth is None else case.brain | case.truth, margin=12)
    at = tuple(index if each == axis else box[each] for each in range(3))

    def cut(volume: NDArray) -> NDArray:
        return volume[at] if axis == 0 else volume[at][::-1]

    brain, predicted = cut(case.brain), cut(result.probability) > result.threshold
    height = 2 * 2.55 * brain.shape[0] / brain.shape[1] + 1.75
    figure = Figure(figsize=(10.5, min(height, 12)), layout="constrained")
    above, below = figure.subplots(2, 4)
    for axes, (name, label) in zip(above, SEQUENCE_LABELS.items(), strict=True):
        _frame(axes, label, brain.shape, SIDES[axis])
        if (image := case.sequences.get(name)) is None:
            _absent(axes, "Missing")
            continue
        low, high = np.percentile(image[case.brain][::7], (0.5, 99.9))
        axes.imshow(cut(image), "gray", vmin=min(low, 0), vmax=high, interpolation="none")
    titles = ("Truth", "Prediction", "Uncertainty", "Discrepancy (truth minus prediction)")
    for axes, title in zip(below, titles, strict=True):
        _frame(axes, title, brain.shape, SIDES[axis])
    over = f" (over {result.threshold:g})" * result.has_doubt
    _masks(below[1], brain, {f"tumour{over}": (predicted, _PREDICTED)})
    if (doubt := result.doubt) is None:
        _absent(below[2], "A plain mask carries no doubt,\nwhich does not mean sure")
    else:
        _doubt(below[2], cut(doubt), brain, result.doubt_name, per_image)
    if case.truth is None:
        _absent(below[0], "No truth")
        _absent(below[3], "It needs the truth")
    else:
        true = cut(case.truth)
        _masks(below[0], brain, {"whole tumour": (true, _TRUE)})
        errors = {
            "+1 missed": (true & ~predicted, _MISSED),
            "-1 over-called": (predicted & ~true, _OVERCALLED),
        }
        _masks(below[3], brain, errors)
    _scale_bar(above[0], brain.shape)
    heading = f"{case.name}, {PLANES[axis]} slice {index}. Model: {maker_of(result)}"
    # matplotlib's own wrapping reads dollar signs as mathematics, whatever `parse_math` says.
    figure.suptitle(textwrap.fill(heading, _HEADING_LETTERS), parse_math=False)
    notes = [notices.INTENDED_USE, *([notices.SYNTHETIC] if case.synthetic else [])]
    # The figure travels alone, and its letters R and L may be what a warning doubts.
    notes += [*(warning.message for warning in case.warnings), *result.model.notes.values()]
    figure.supxlabel(textwrap.fill(" ".join(notes), 3 * _HEADING_LETTERS // 2), fontsize=7)
    return figure


def _fullest(result: Result, axis: int) -> int:
    others = tuple(each for each in range(3) if each != axis)
    masks = (result.prediction, result.case.truth, result.case.brain)
    shown = next(mask for mask in masks if mask is not None and mask.any())
    return int(shown.sum(axis=others).argmax())


def _frame(axes: Axes, title: str, shape: tuple[int, ...], sides: str) -> None:
    axes.set(xticks=[], yticks=[], facecolor="black", aspect=1)
    axes.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5))
    axes.set_title(title, fontsize=9)
    places = ((0.035, 0.5), (0.965, 0.5), (0.5, 0.965), (0.5, 0.03))
    for letter, (x, y) in zip(sides, places, strict=True):
        axes.text(x, y, letter, color="white", ha="center", va="center", transform=axes.transAxes)


def _absent(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, color="white", ha="center", va="center", transform=axes.transAxes)


def _masks(axes: Axes, brain: NDArray, masks: dict[str, tuple[NDArray, str]]) -> None:
    codes = brain.astype(np.uint8)
    for code, (mask, _) in enumerate(masks.values(), 2):
        codes[mask] = code
    colours = ListedColormap(["black", _BRAIN, *(colour for _, colour in masks.values())])
    axes.imshow(codes, colours, vmin=-0.5, vmax=colours.N - 0.5, interpolation="none")
    axes.legend(
        handles=[Patch(color=colour, label=label) for label, (_, colour) in masks.items()],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=2,
        frameon=False,
        fontsize=8,
        handlelength=1,
        columnspacing=1,
    )


def _doubt(axes: Axes, doubt: NDArray, brain: NDArray, name: str, per_image: bool) -> None:
    top = max(float(doubt.max()), 0.001) if per_image else _TOP_DOUBT
    shown = np.ma.masked_where(~brain & (doubt == 0), doubt)
    image = axes.imshow(shown, "plasma", vmin=0, vmax=top, interpolation="none")
    bar = axes.figure.colorbar(image, axes.inset_axes((0.05, -0.07, 0.9, 0.04)), location="bottom")
    bar.set_label(name + ", scaled to this image" * per_image, fontsize=8)
    bar.ax.tick_params(labelsize=7)


def _scale_bar(axes: Axes, shape: tuple[int, ...]) -> None:
    row = shape[0] - 5
    axes.plot((4, 4 + _SCALE_MM), (row, row), color="white", solid_capstyle="butt")
    axes.text(4, row - 2, f"{_SCALE_MM} mm", color="white", fontsize=7)
