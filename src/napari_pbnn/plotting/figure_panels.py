"""The panels that a figure of slices can hold, each as layers for the slice renderer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS, WHOLE, Mask, region_title
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.plotting.error_colours import KIND_SWATCHES, PAIRED_SWATCHES
from napari_pbnn.plotting.figure_options import FigureOptions
from napari_pbnn.plotting.palette import NON_ENHANCING, Swatch
from napari_pbnn.plotting.slices import Fill, HeatMap, Layer, Outline, Scan
from napari_pbnn.runs.comparison import who_is_right
from napari_pbnn.runs.diagnosis import lack_of_truth
from napari_pbnn.runs.error_kinds import classify_errors
from napari_pbnn.runs.result import Result

BRAIN = "brain"
_TOP_UNCERTAINTY = 0.5
_NEEDS_TRUTH = "It needs the truth"


@dataclass(frozen=True)
class Panel:
    """A title, with layers or with the reason for none. `scale` names a heat map's colour bar."""

    title: str
    layers: Sequence[Layer] = ()
    lack: str = ""
    scale: str = ""


class PanelMaker:
    """Makes the chosen panels of one result, or of two that are called A and B.

    A panel that depends on the model comes once for each, and a map of one region once for each
    region.
    """

    def __init__(self, results: Sequence[Result], options: FigureOptions) -> None:
        self.options, self.case = options, results[0].case
        self.sides = dict(zip(("A: ", "B: ") if results[1:] else ("",), results, strict=True))
        self.regions = list(dict.fromkeys(options.regions or [results[0].region]))
        self.regions.sort(key=results[0].regions.index)
        self.brain = Fill(self.case.brain, Swatch(BRAIN, options.colour(BRAIN)))

    def __iter__(self) -> Iterator[Panel]:
        for name in dict.fromkeys(self.options.panels):
            if name in SEQUENCE_LABELS:
                yield self._sequence(name)
            elif name == "truth":
                yield self._truth()
            elif name == "paired":
                yield from (self._named(self._paired(region), region) for region in self.regions)
            else:
                for side, result in self.sides.items():
                    for panel in self._of_model(name, result):
                        yield replace(panel, title=side + panel.title)

    def _of_model(self, name: str, result: Result) -> Iterator[Panel]:
        if name == "errors":
            yield self._errors(result)
        elif name == "prediction":
            masks = {region: result.for_region(region).prediction for region in self.regions}
            yield self._masks("prediction", masks)
        else:
            make = {
                "uncertainty": self._uncertainty,
                "discrepancy": self._discrepancy,
                "probability": self._probability,
                "outlines": self._outlines,
            }[name]
            yield from (self._named(make(result.for_region(r)), r) for r in self.regions)

    def _named(self, panel: Panel, region: str) -> Panel:
        if self.regions == [WHOLE]:
            return panel
        return replace(panel, title=f"{panel.title}, {region_title(region).lower()}")

    def _swatch(self, key: str, name: str = "") -> Swatch:
        return Swatch(name or key, self.options.colour(key))

    def _sequence(self, name: str) -> Panel:
        if (image := self.case.sequences.get(name)) is None:
            lack = "Missing" if name in self.case.missing else "The scans are not at hand"
            return Panel(SEQUENCE_LABELS[name], lack=lack)
        return Panel(SEQUENCE_LABELS[name], [Scan.windowed(image, self.case.brain)])

    def _under(self, region: str) -> Sequence[Layer]:
        name = self.options.under or ("flair" if region == WHOLE else "t1ce")
        return self._sequence(name).layers or [self.brain]

    def _masks(self, what: str, masks: Mapping[str, Mask]) -> Panel:
        (first, mask), *others = masks.items()
        if not others:
            panel = Panel(what.capitalize(), [self.brain, Fill(mask, self._swatch(what))])
            return self._named(panel, first)
        names = {region: region_title(region).lower() for region in masks}
        if ENHANCING in masks:  # It covers the rest of the core.
            names[CORE] = NON_ENHANCING.name
        fills = [
            Fill(mask, self._swatch(r if r in REGIONS else what, names[r]))
            for r, mask in masks.items()
        ]
        return Panel(what.capitalize(), [self.brain, *fills])

    def _truth(self) -> Panel:
        masks = {r: mask for r in self.regions if (mask := self.case.truth_of(r)) is not None}
        if masks:
            return self._masks("truth", masks)
        which = f" of the {region_title(self.regions[0]).lower()}"
        return Panel("Truth", lack="No truth" + which * (self.case.truth is not None))

    def _uncertainty(self, result: Result) -> Panel:
        if (values := result.uncertainty_score) is None:
            lack = "A plain mask has no uncertainty, which does not mean sure"
            return Panel("Uncertainty", lack=lack)
        heat = HeatMap(
            values, _TOP_UNCERTAINTY, self.case.brain, self.options.colormap("uncertainty")
        )
        return Panel("Uncertainty", [heat], scale=result.uncertainty_score_name)

    def _probability(self, result: Result) -> Panel:
        if not result.has_probability:
            return Panel("Probability", lack="A plain mask has no probability")
        heat = HeatMap(result.probability, 1, self.case.brain, self.options.colormap("probability"))
        return Panel("Probability", [heat], scale="probability")

    def _discrepancy(self, result: Result) -> Panel:
        if (signs := result.discrepancy) is None:
            return Panel("Discrepancy", lack=_NEEDS_TRUTH)
        missed = Fill(signs > 0, self._swatch("missed", "+1 missed"))
        overcalled = Fill(signs < 0, self._swatch("over-called", "-1 over-called"))
        return Panel("Discrepancy", [self.brain, missed, overcalled])

    def _outlines(self, result: Result) -> Panel:
        masks = {"truth": result.truth, "prediction": result.prediction}
        lines = [Outline(m, self._swatch(key)) for key, m in masks.items() if m is not None]
        return Panel("Outlines", [*self._under(result.region), *lines])

    def _errors(self, result: Result) -> Panel:
        if lack_of_truth(self.case):
            return Panel("Errors", lack=_NEEDS_TRUTH)
        found = classify_errors(result)
        codes = np.zeros(self.case.brain.shape, np.uint8)
        codes[found.box] = found.codes
        title = "Errors" if found.regions[1:] else "Errors, whole tumour"
        return self._coded(title, codes, KIND_SWATCHES, self.regions[0])

    def _paired(self, region: str) -> Panel:
        if (truth := self.case.truth_of(region)) is None:
            return Panel("Which is right", lack=_NEEDS_TRUTH)
        first, second = (each.for_region(region).prediction for each in self.sides.values())
        codes = who_is_right(first, second, truth)
        return self._coded("Which is right", codes, PAIRED_SWATCHES, region)

    def _coded(
        self, title: str, codes: NDArray[np.uint8], swatches: Mapping[str, Swatch], region: str
    ) -> Panel:
        fills = [
            Fill(codes == code, self._swatch(key, swatch.name))
            for code, (key, swatch) in enumerate(swatches.items(), 1)
        ]
        return Panel(title, [*self._under(region), *fills])
