"""The pictures of one case's report."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from napari_pbnn.data.regions import CORE, ENHANCING, WHOLE
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.plotting import palette, slices
from napari_pbnn.plotting.slice_names import describe_slice
from napari_pbnn.plotting.windowing import IMAGE_LABELS, SUBTRACTION, subtraction
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.review.report.blocks import Block
from napari_pbnn.runs.result import Result

Picture = tuple[str, str]
"""A data URL and its caption."""

_IN_A_ROW = 4


class Pictures:
    """Slices of a result that has its images, with its outlines and the reader's rulers."""

    def __init__(self, record: CaseRecord, result: Result) -> None:
        self._record, self._case = record, result.case
        self._masks = {name: result.for_region(name).prediction for name in result.regions}
        self._outlines = palette.outlines_of(self._masks)
        self._pairs = [] if record.rejected else [focus.rano for focus in result.measures.foci]
        self._later: list[Picture] = []
        self._scans: dict[str, slices.Scan] = {}

    def key_images(self, new_lesions: Sequence[Sequence[int]] = ()) -> list[Block]:
        """Three planes through the tumour, then any new lesion, then the reader's own choice.

        Those that the first page has no room for are among the `measured_slices`.
        """
        case, grid = self._case, self._case.geometry.working
        inner = [self._masks.get(name) for name in (CORE, ENHANCING, WHOLE)]
        middle = [slices.fullest_slice(axis, *inner, case.brain) for axis in range(3)]
        fluid = self._first("flair", "t2")
        contrast = self._first("t1ce", "t1")
        main = contrast if self._pairs else fluid
        measured = [self._pairs[0].slice, *middle[1:]] if self._pairs else middle
        widest = [slices.fullest_slice(0, self._masks[WHOLE], case.brain), *middle[1:]]
        planes = [(contrast, 0, measured), (fluid, 0, widest), (main, 1, middle), (main, 2, middle)]
        own = [self._picture(contrast, 0, at, "New lesion: ") for at in new_lesions[:2]]
        own += [
            self._picture(each.sequence, each.axis, each.voxel(grid), "Key image: ")
            for each in self._record.annotations.key_images
            if self._scan(each.sequence)
        ]
        own, self._later = own[:_IN_A_ROW], own[_IN_A_ROW:]
        legend = [*self._outlines, *[palette.DIAMETERS] * bool(self._pairs)]
        return [
            Block("pictures", rows=[*(self._picture(*plane) for plane in planes), *own]),
            Block("legend", rows=[*legend, *[palette.RULER] * bool(own and self._record.rulers)]),
        ]

    def measured_slices(self) -> list[Block]:
        """The slices of the rulers, and of the measurable foci after the first."""
        grid, contrast = self._case.geometry.working, self._first("t1ce", "t1")
        others = [pair for pair in self._pairs[1:3] if pair.measurable]
        shown = {(0, pair.slice): (contrast, np.mean(pair.long, axis=0)) for pair in others}
        for ruler in self._record.rulers:
            if 0 <= ruler.index(grid) < grid.shape[ruler.axis]:
                name = contrast if self._pairs else self._first("flair", "t2")
                shown[ruler.axis, ruler.index(grid)] = name, ruler.ends(grid).mean(axis=0)
        rows = [self._picture(name, axis, at) for (axis, _), (name, at) in shown.items()]
        rows += self._later
        return [Block("pictures", rows=rows)] * bool(rows)

    def against_truth(self, opened: Opened) -> list[Block]:
        """The slice that holds most of the truth, with the outline that was opened."""
        if opened.truth is None or not opened.truth.any():
            return []
        own = palette.CORRECTED if opened.source.edited else palette.PREDICTION
        outlines = {palette.TRUTH: opened.truth, own: opened.prediction}
        lines = [slices.Outline(mask, swatch) for swatch, mask in outlines.items()]
        middle = [slices.fullest_slice(axis, opened.truth) for axis in range(3)]
        rows = [self._draw(self._first("flair", "t2"), axis, middle, lines) for axis in range(3)]
        return [Block("pictures", rows=rows), Block("legend", rows=list(outlines))]

    def findings(self, opened: Opened) -> Iterator[Block]:
        """A close-up of each of the first findings."""
        rows, name = [], self._first("flair", "t2")
        for number, finding in enumerate(opened.findings[:_IN_A_ROW], 1):
            assert opened.risk is not None
            edge = slices.Outline(opened.mask_of(finding.voxels), palette.FINDING, "dashed")
            layers = [slices.HeatMap(opened.risk), *self._lines, edge]
            url, caption = self._draw(name, 0, finding.voxel, layers, close=True)
            rows.append((url, f"{number}. {caption}"))
        if rows:
            yield Block("pictures", rows=rows)
            legend = (
                "The finding has a dashed white outline. Colour is the prediction's "
                f"{opened.risk_name}, from purple (low) through orange to yellow (1)."
            )
            yield Block("small", [legend])

    @cached_property
    def _lines(self) -> list[slices.Layer]:
        return [slices.Outline(mask, swatch, width=0.45) for swatch, mask in self._outlines.items()]

    def _first(self, *names: str) -> str:
        return next(name for name in names if name in self._case.sequences)

    def _scan(self, name: str) -> slices.Scan | None:
        if name not in self._scans:
            if name in self._case.sequences:
                image = self._case.sequences[name]
                self._scans[name] = slices.Scan.windowed(image, self._case.brain)
            elif name == SUBTRACTION and (difference := subtraction(self._case)):
                self._scans[name] = slices.Scan(*difference)
        return self._scans.get(name)

    def _picture(self, name: str, axis: int, voxel: Sequence[float], lead: str = "") -> Picture:
        grid = self._case.geometry.working
        rulers = [slices.Ruler(*ruler.ends(grid).tolist()) for ruler in self._record.rulers]
        pairs = [pair for pair in self._pairs if (axis, pair.slice) == (0, round(voxel[0]))]
        pairs *= name in ("t1ce", SUBTRACTION)
        url, caption = self._draw(name, axis, voxel, [*self._lines, *rulers], pairs)
        return url, lead + "; ".join([caption, *(pair.describe() for pair in pairs)])

    def _draw(
        self,
        name: str,
        axis: int,
        voxel: Sequence[float],
        layers: Sequence[slices.Layer],
        pairs: Sequence[Diameters] = (),
        *,
        close: bool = False,
    ) -> Picture:
        scan, case = self._scan(name), self._case
        assert scan is not None
        view = slices.View.of_brain(axis, round(voxel[axis]), case.brain, voxel if close else None)
        figure = slices.picture(view, [scan, *layers])
        for line in (line for pair in pairs for line in (pair.long, pair.perpendicular)):
            x, y = zip(*map(view.in_plane, line), strict=True)
            figure.axes[0].plot(x, y, color=palette.DIAMETERS.colour, linewidth=0.7)
        caption = f"{IMAGE_LABELS[name]}, {describe_slice(case, axis, voxel, name)}"
        return slices.data_url(figure), caption
