"""A figure of slices for a paper, by default the pBNN paper's Figure 10. It needs no display."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.overlap import overlap
from napari_pbnn.plotting.export import MM_PER_INCH, Numbers, check_format, columns_of, save_plot
from napari_pbnn.plotting.figure_options import FigureOptions
from napari_pbnn.plotting.figure_panels import BRAIN, Panel, PanelMaker
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.slices import Fill, HeatMap, Outline, View, draw_slice, fullest_slice
from napari_pbnn.runs import notices
from napari_pbnn.runs.comparison import maker_of, on_same_case
from napari_pbnn.runs.result import Result

_GAP_MM = 1.0
_LEAST_PANEL_MM = 8
_LINE, _LETTER = 1.3, 0.58  # The height of a line of text and the width of a letter, in font sizes.


def save_figure(
    result: Result, file: str | Path, *, versus: Result | None = None, **options: Any
) -> list[tuple[str, int]]:
    """Write a figure of slices, replacing `file`, and return the plane and number of each.

    Parameters
    ----------
    file
        PDF and SVG keep text and outlines as vectors. A name that ends in .csv gets each slice's
        areas, Dice and uncertainty in the place of the picture.
    versus
        A second result of the same scans, B, which is drawn beside the first at its own thresholds.
    **options
        The fields of `FigureOptions`, such as `planes`, `slices`, `panels`, `regions`, `colours`
        and `width_mm`.
    """
    chosen, file = FigureOptions(**options), Path(file)
    check_format(file)
    results = [result] if versus is None else [result, on_same_case(result, versus)]
    make = _table if file.suffix.lower() == ".csv" else draw_figure
    draw = partial(make, results=results, options=chosen)
    save_plot(draw, file, font_size=chosen.font_size, dpi=chosen.dpi)
    return [(PLANES[axis], index) for axis, index in _cuts(result, chosen)]


def check_slices(case: Case, options: FigureOptions) -> None:
    for axis, index in options.cuts:
        count = case.brain.shape[axis]
        if index is not None and not 0 <= index < count:
            raise PbnnError(
                f"There is no {PLANES[axis]} slice {index}: they run from 0 to {count - 1}."
            )


def draw_figure(figure: Figure, results: Sequence[Result], options: FigureOptions) -> None:
    """Lay the panels out for each slice, and give the figure its size."""
    shown, views = _content(results, options)
    panels = list(PanelMaker(results, options))
    heading, notes = _heading(shown, views, options), _notes(results, options)
    page, most_mm = _Page(figure, options), options.height_mm or np.inf
    width = options.width_mm - 2 * _GAP_MM
    # Text keeps its size, so only the panels can give way to a height that is asked for.
    while page.fill(heading, views, panels, notes, width, draw=False) > most_mm:
        width -= 0.5
    figure.set_size_inches(options.width_mm / MM_PER_INCH, page.height_mm / MM_PER_INCH)
    page.fill(heading, views, panels, notes, width, draw=True)


def _table(_: Figure, results: Sequence[Result], options: FigureOptions) -> Numbers:
    shown, views = _content(results, options)
    return columns_of([_numbers(result, view) for view in views for result in shown])


def _content(results: Sequence[Result], options: FigureOptions) -> tuple[list[Result], list[View]]:
    """Each result in each of the chosen regions, and the slices."""
    if "paired" in options.panels and len(results) < 2:
        raise PbnnError("The paired panel needs a second model. Give one with --versus.")
    shown = [each.for_region(r) for each in results for r in options.regions or [results[0].region]]
    cuts = _cuts(results[0], options)
    for result in shown:
        for axis, index in cuts:
            alone = axis == 0 and "errors" not in options.panels
            lacking = result.push_forward.missing(index, result.settings.samples) if alone else None
            if lacking or not (alone or result.finished):
                raise PbnnError("This slice is not fully sampled, and its figure would look final.")
    return shown, _views(shown, cuts, options.zoom)


def _cuts(result: Result, options: FigureOptions) -> list[tuple[int, int]]:
    check_slices(result.case, options)
    result = result.for_region(options.regions[0]) if options.regions else result
    masks = result.prediction, result.truth, result.case.brain
    return [(axis, fullest_slice(axis, *masks) if at is None else at) for axis, at in options.cuts]


def _views(results: Sequence[Result], cuts: Sequence[tuple[int, int]], zoom: bool) -> list[View]:
    """They are equally wide, so that all panels have one scale."""
    case = results[0].case
    tumour = np.zeros_like(case.brain) if case.truth is None else case.truth.copy()
    for result in results:
        tumour |= result.prediction
    box = nonzero_box(case.brain | tumour, margin=12)
    if zoom:
        cut = np.zeros_like(tumour)
        for axis, index in cuts:
            np.moveaxis(cut, axis, 0)[index] = True
        box = nonzero_box(tumour & cut, margin=20) if (tumour & cut).any() else box
    views = [View.of_box(axis, index, box) for axis, index in cuts]
    width = max(view.in_plane(view.size)[0] for view in views)
    across = [1 if view.axis == 2 else 2 for view in views]
    return [
        replace(view, size=[width if axis == wide else each for axis, each in enumerate(view.size)])
        for view, wide in zip(views, across, strict=True)
    ]


def _heading(shown: Sequence[Result], views: Sequence[View], options: FigureOptions) -> str:
    regions = len(options.regions) or 1
    models = [shown[at : at + regions] for at in range(0, len(shown), regions)]
    parts = []
    for side, own in zip(("A", "B") if models[1:] else ("Model",), models, strict=True):
        thresholds = ", ".join(dict.fromkeys(f"{each.threshold:g}" for each in own))
        over = f", threshold {thresholds}" * own[0].has_probability
        parts.append(f"{side}: {maker_of(own[0])}{over}.")
    if not options.caption:
        return " ".join(parts) if models[1:] else ""
    where = f", {PLANES[views[0].axis]} slice {views[0].index}" * (len(views) == 1)
    return " ".join([f"{shown[0].case.name}{where}.", *parts])


def _notes(results: Sequence[Result], options: FigureOptions) -> str:
    """The figure travels alone, and a warning may be about its letters R and L."""
    case = results[0].case
    notes = [notices.INTENDED_USE] * options.caption + [notices.SYNTHETIC] * case.synthetic
    notes += [warning.message for warning in case.warnings]
    notes += [note for result in results for note in result.model.notes.values()]
    return " ".join(dict.fromkeys(notes))


def _numbers(result: Result, view: View) -> dict[str, Any]:
    predicted, truth = view.cut(result.prediction), result.truth
    scores = None if truth is None else overlap(predicted, view.cut(truth), 1)
    values = result.uncertainty_score
    return {
        "case": result.case.name,
        "model": maker_of(result),
        "region": result.region,
        "threshold": result.threshold,
        "plane": PLANES[view.axis],
        "slice": view.index,
        "predicted_mm2": int(predicted.sum()),
        "truth_mm2": scores and scores.truth_ml,
        "missed_mm2": scores and scores.missed_ml,
        "overcalled_mm2": scores and scores.overcalled_ml,
        "slice_dice": scores and scores.dice,
        "highest_uncertainty": None if values is None else view.cut(values).max(),
        "uncertainty_measure": result.uncertainty_score_name,
    }


class _Page:
    """Places things from the top down, in mm, so that the page has exactly the size asked for."""

    def __init__(self, figure: Figure, options: FigureOptions) -> None:
        self.figure, self.options = figure, options
        self.font_mm = options.font_size * MM_PER_INCH / 72
        self.height_mm = self._top = 0.0
        self._drawing = False

    def fill(
        self,
        heading: str,
        views: Sequence[View],
        panels: Sequence[Panel],
        notes: str,
        width: float,
        *,
        draw: bool,
    ) -> float:
        """Return the height that the content takes when a row of panels is `width` mm wide."""
        options, count = self.options, len(panels)
        most = options.columns or (8 if views[1:] else 5)
        columns = (
            min(options.columns, count) if options.columns else ceil(count / ceil(count / most))
        )
        each = (width + _GAP_MM) / columns - _GAP_MM
        if each < _LEAST_PANEL_MM:
            raise PbnnError(
                f"The panels would be under {_LEAST_PANEL_MM} mm wide. Make the figure larger, or "
                "choose fewer panels or slices."
            )
        self._top, self._drawing = _GAP_MM, draw
        self._paragraph(heading, 1)
        for view in views:
            for start in range(0, count, columns):
                wrapped, row = count > columns, panels[start : start + columns]
                titled = wrapped or view is views[0]
                scaled = wrapped or view is views[-1] or options.per_image
                left = (options.width_mm - width) / 2
                axes = self._row(view, row, left, each, titled=titled, scaled=scaled)
                if axes and not start and (views[1:] or not options.caption):
                    label = f"{PLANES[view.axis]}\n{view.index}"
                    corner: dict[str, Any] = {"va": "top", "size": "x-small", "color": "white"}
                    axes[0].text(0.02, 0.98, label, transform=axes[0].transAxes, **corner)
        self._legend(panels, views)
        self._paragraph(notes, 0.85)
        self.height_mm = options.height_mm or self._top + _GAP_MM
        return self._top + _GAP_MM

    def _wrap(self, text: str, width: float, scale: float = 1) -> list[str]:
        return textwrap.wrap(text, max(int(width / (_LETTER * scale * self.font_mm)), 1))

    def _paragraph(self, text: str, scale: float) -> None:
        if lines := self._wrap(text, self.options.width_mm - 2 * _GAP_MM, scale):
            if self._drawing:
                style: dict[str, Any] = {"ha": "center", "va": "top", "parse_math": False}
                size = scale * self.options.font_size
                self.figure.text(0.5, self._up(self._top), "\n".join(lines), size=size, **style)
            self._top += len(lines) * _LINE * scale * self.font_mm + _GAP_MM

    def _up(self, from_top: float) -> float:
        return 1 - from_top / self.height_mm

    def _axes(self, left: float, top: float, width: float, height: float) -> Axes:
        across, down = self.options.width_mm, self.height_mm
        return self.figure.add_axes(
            (left / across, self._up(top + height), width / across, height / down)
        )

    def _row(
        self,
        view: View,
        panels: Sequence[Panel],
        left: float,
        width: float,
        *,
        titled: bool,
        scaled: bool,
    ) -> list[Axes]:
        line, stretch = _LINE * self.font_mm, self.options.per_image
        titles = [self._wrap(panel.title * titled, width) for panel in panels]
        names = [p.scale + ", scaled to this image" * _stretched(p, stretch) for p in panels]
        scales = [self._wrap(name * scaled, width, 0.85) for name in names]
        across, down = view.in_plane(view.size)
        top, height = self._top + line * max(map(len, titles)) + 0.5 * titled, width * down / across
        below = max(map(len, scales))
        self._top = top + height + _GAP_MM + bool(below) * (3 + line * (1 + 0.85 * below))
        made = []
        for place, panel in enumerate(panels if self._drawing else ()):
            at = left + place * (width + _GAP_MM)
            made.append(axes := self._axes(at, top, width, height))
            axes.set_title("\n".join(titles[place]), pad=2.5)
            layers = list(panel.layers)
            if _stretched(panel, stretch) and isinstance(heat := layers[0], HeatMap):
                layers = [replace(heat, top=max(float(view.cut(heat.values).max()), 0.001))]
            size = min(self.options.font_size, width / 4)
            draw_slice(axes, view, layers, scale_bar=not place, font_size=size)
            if panel.lack:
                style: dict[str, Any] = {"ha": "center", "va": "center", "color": "white"}
                lack = "\n".join(self._wrap(panel.lack, 0.75 * width))
                axes.text(0.5, 0.5, lack, transform=axes.transAxes, **style)
            if scales[place]:
                beneath = self._axes(at + 0.08 * width, top + height + 0.8, 0.84 * width, 1.3)
                bar = self.figure.colorbar(axes.images[0], beneath, location="bottom")
                bar.set_label("\n".join(scales[place]), size="small", labelpad=1)
                bar.ax.tick_params(labelsize="small", length=1.5, pad=1)
                bar.ax.locator_params(nbins=2)
        return made

    def _legend(self, panels: Sequence[Panel], views: Sequence[View]) -> None:
        """It names only what is to be seen."""
        masks = (
            each for panel in panels for each in panel.layers if isinstance(each, Fill | Outline)
        )
        keys = dict(each.swatch for each in masks if any(v.cut(each.mask).any() for v in views))
        keys.pop(BRAIN, None)
        if not keys:
            return
        widest = (max(map(len, keys)) * _LETTER + 3) * self.font_mm
        rows = ceil(len(keys) / max(int(self.options.width_mm / widest), 1))
        if self._drawing:
            self.figure.legend(
                handles=[Patch(fc=fc, ec="black", lw=0.3, label=key) for key, fc in keys.items()],
                loc="upper center",
                bbox_to_anchor=(0.5, self._up(self._top)),
                ncols=ceil(len(keys) / rows),
                handlelength=1,
                handletextpad=0.4,
                columnspacing=1.2,
                labelspacing=0.3,
                borderpad=0,
                borderaxespad=0.1,
            )
        self._top += rows * 1.4 * self.font_mm + _GAP_MM


def _stretched(panel: Panel, per_image: bool) -> bool:
    return per_image and panel.scale not in ("", "probability")
