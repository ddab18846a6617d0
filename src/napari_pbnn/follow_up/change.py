"""A change in volume, and how much of it a second scan of the same tumour could have given.

A single volume's calibrated interval is wide because it holds the model's bias against raters.
That bias mostly cancels between two studies that one model has outlined, which leaves the
repeatability. It is added back where it does not cancel. docs/quality.md gives the figures.

If only one outline is corrected, the interval allows for the model's error in the other.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_pbnn.checks.input_warnings import withholds
from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.corrections import IN, OUT, among, enclosing
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import WHOLE, Mask
from napari_pbnn.measures.tumour import slice_thickness_mm
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.runs import notices
from napari_pbnn.runs.result import Result

LARGER, SAME, NOT_JUDGED = (
    "larger than the uncertainty",
    "cannot be told from no change",
    "not judged",
)

# One study's repeatability has a part that grows with the surface, a share of the volume about
# which the probabilities waver, and a floor. They were chosen on rescans of training cases.
PER_SURFACE, WAVERING_SHARE, FLOOR_ML = 0.39, 0.1, 0.1
_MEASURED_SLICE_MM = 5.0
_CHECKED = "checked"
_BEYOND_CORRECTION = ("tumour-at-edge", "small-brain")
_AFTER_TREATED = (
    "It follows a study that is after treatment, and the model knows only untreated glioma."
)

Range = tuple[float, float]
Drafts = dict[str, list[str]]
"""The regions of a study of whose outline nothing can be promised, each with the reasons."""


@dataclass(frozen=True)
class Change:
    """Two volumes in mL, and the interval of their difference or the reason why it has none.

    `biased` says that the interval also allows for an error that only one of the outlines has.
    """

    before_ml: float
    after_ml: float
    interval_ml: Range | None = None
    withheld: str = ""
    biased: bool = False

    @property
    def change_ml(self) -> float:
        return round(self.after_ml - self.before_ml, 3)

    @property
    def change_percent(self) -> float | None:
        """Of the earlier volume, if there was any."""
        return self._percent(self.change_ml) if self.before_ml else None

    @property
    def interval_percent(self) -> Range | None:
        if not (self.interval_ml and self.before_ml):
            return None
        return self._percent(self.interval_ml[0]), self._percent(self.interval_ml[1])

    def _percent(self, ml: float) -> float:
        return round(max(100 * ml / self.before_ml, -100.0), 1)

    @property
    def exceeds_uncertainty(self) -> bool | None:
        """Whether the interval leaves zero out. It is None without an interval."""
        return not self.interval_ml[0] <= 0 <= self.interval_ml[1] if self.interval_ml else None

    @property
    def verdict(self) -> str:
        return {True: LARGER, False: SAME, None: NOT_JUDGED}[self.exceeds_uncertainty]

    @property
    def volumes(self) -> str:
        return f"{millilitres(self.before_ml)} to {millilitres(self.after_ml)}"

    @property
    def amount(self) -> str:
        """Such as "-29.2 mL (-42%)"."""
        percent = "" if self.change_percent is None else f" ({self.change_percent:+z.0f}%)"
        return f"{_signed(self.change_ml)} mL{percent}"

    @property
    def range(self) -> str:
        """Such as "-35.0 to -23.4 mL", or an empty string."""
        return "{} to {} mL".format(*map(_signed, self.interval_ml)) if self.interval_ml else ""

    @property
    def full_range(self) -> str:
        """`range`, with the per cent where there is one."""
        ends = self.interval_percent
        return self.range + (" ({:+z.0f} to {:+z.0f}%)".format(*ends) if ends else "")

    def to_json(self) -> dict[str, Any]:
        return {
            "before_ml": self.before_ml,
            "after_ml": self.after_ml,
            "change_ml": self.change_ml,
            "change_interval_ml": self.interval_ml and list(self.interval_ml),
            "change_percent": self.change_percent,
            "change_interval_percent": self.interval_percent and list(self.interval_percent),
            "exceeds_uncertainty": self.exceeds_uncertainty,
            "verdict": self.verdict,
            "withheld": self.withheld or None,
        }


def _signed(ml: float) -> str:
    return f"{ml:+z.{2 if 0 < abs(ml) < 1 else 1}f}"


def checked(result: Result) -> Result:
    """The result with a reader's word that its outline is right as it stands."""
    notes = {**result.model.notes, _CHECKED: "A reader has made or checked this outline."}
    return replace(result, model=replace(result.model, notes=notes))


def is_checked(result: Result) -> bool:
    return _CHECKED in result.model.notes


def by_reader(view: Result) -> bool:
    """Whether a reader has `checked` the outline, or corrected this very region.

    What the nesting carries over from another region does not count. Whoever paints a nodule, and
    so enlarges the whole tumour, may not have looked at the oedema.
    """
    if is_checked(view) or not view.corrections.regions:
        return is_checked(view)
    own = view.corrections[view.region].having(*IN, *OUT)
    for name in view.regions:
        if view.region in enclosing(name):
            own = own[~among(own, view.corrections[name].having(*IN))]
    at = np.unravel_index(own, view.case.geometry.shape)
    if (view.prediction_in(at) != view.uncorrected.prediction_in(at)).any():
        return True
    outer = (view.for_region(name) for name in enclosing(view.region) if name in view.regions)
    return any(by_reader(each) and not each.volume_ml for each in outer)


def reader_regions(result: Result) -> list[str]:
    """The regions whose outline is `by_reader`."""
    return [name for name in result.regions if by_reader(result.for_region(name))]


def is_treated(warnings: Iterable[CaseWarning]) -> bool:
    return any(each.code == "post-treatment" for each in warnings)


def drafts_of(results: Iterable[Result]) -> Iterator[Drafts]:
    """Those of a patient's studies, from the earliest on.

    A study that follows a treated one is after treatment too, whether or not its images show it.
    """
    treated = False
    for result in results:
        own = is_treated(warnings := result.warnings)
        yield _drafts(result, warnings, after_treated=treated and not own)
        treated |= own


def _drafts(result: Result, warnings: Sequence[CaseWarning], *, after_treated: bool) -> Drafts:
    """A reader can mend all but a cut scan, one region at a time or by confirming them all."""
    mended = reader_regions(result)
    lasting = [each.message for each in warnings if each.code in _BEYOND_CORRECTION]
    reasons = [each.message for each in warnings if withholds(each)]
    reasons += [notices.EMPTY] * (not result.uncorrected.for_region(WHOLE).volume_ml)
    reasons += [_AFTER_TREATED] * after_treated
    found = {name: lasting if name in mended else reasons for name in result.regions}
    return {name: why for name, why in found.items() if why}


def draft_reasons(result: Result) -> list[str]:
    """Why any of a study's regions is a draft."""
    return max(next(drafts_of([result])).values(), key=len, default=[])


def repeatability_ml(view: Result, within: Mask | None = None) -> float:
    """How far another scan might move the volume of a region, or of its part `within` a mask."""
    box = view.push_forward.box if within is None else nonzero_box(within)
    mask, probability = view.prediction_in(box), view.probability[box]
    notable = probability > 0.05
    if within is not None:
        mask, notable = mask & within[box], notable & within[box]
    wavering = 4 * probability[notable] * (1 - probability[notable])
    ml, wavering_ml = np.array([mask.sum(), wavering.sum()]) * view.case.geometry.voxel_ml
    return float(PER_SURFACE * ml ** (2 / 3) + WAVERING_SHARE * wavering_ml + FLOOR_ML)


class Uncertainty:
    """Gives the changes of one region between two studies their intervals.

    Parameters
    ----------
    before, after
        The two results, seen for that region.
    withheld
        Why there is to be no interval, if that is known already.
    """

    def __init__(self, before: Result, after: Result, withheld: str = "") -> None:
        self._views, self.withheld, self._bias = (before, after), withheld, (0.0, 0.0)
        self._ml = before.volume_ml, after.volume_ml
        thickest = max(slice_thickness_mm(view.case) for view in self._views)
        self._scale = max(thickest / _MEASURED_SLICE_MM, 1.0)
        if withheld:
            return
        earlier, later = _unshared_bias(before, after), _unshared_bias(after, before)
        if earlier and later:
            self._bias = later[0] - earlier[1], later[1] - earlier[0]
        else:
            self.withheld = (
                "The two outlines were not made alike, and the model's error in the "
                f"{'later' if earlier else 'earlier'} study is not known. Outline both with one "
                "model and one threshold, or correct or confirm both."
            )

    def of_all(self) -> Change:
        return self._change(*self._ml, (None, None), 1.0)

    def of_part(self, before_ml: float, after_ml: float, within: tuple[Mask, Mask]) -> Change:
        """Of one lesion, which lies `within` a mask on each study's own grid."""
        share = ((before_ml + after_ml) / sum(self._ml)) ** (2 / 3)
        return self._change(before_ml, after_ml, within, share)

    def _change(
        self, before_ml: float, after_ml: float, within: tuple[Mask | None, ...], share: float
    ) -> Change:
        change = Change(round(before_ml, 3), round(after_ml, 3), withheld=self.withheld)
        if self.withheld:
            return change
        noise = self._scale * math.hypot(*map(repeatability_ml, self._views, within))
        down, up = (math.hypot(noise, share * each) for each in self._bias)
        ends = round(change.change_ml - down, 3), round(change.change_ml + up, 3)
        return replace(change, interval_ml=ends, biased=any(self._bias))


def _unshared_bias(view: Result, other: Result) -> Range | None:
    """The mL by which a volume may be off in a way that the other study's is not, if known."""
    if by_reader(view):
        return 0.0, 0.0
    alike = _maker(view) == _maker(other)
    net = other.volume_ml - other.uncorrected.volume_ml if other.corrections else 0.0
    if alike and not (net or by_reader(other)):
        return 0.0, 0.0
    volume, interval = view.volume_ml, view.assessment().volume_interval_ml
    low, high = (interval[0] - volume, interval[1] - volume) if interval else (-volume, math.inf)
    if alike and not any(map(withholds, other.warnings)):
        # This outline may need the correction that the other has had, as far as its range allows.
        return max(min(net, 0.0), low), min(max(net, 0.0), high)
    return (low, high) if interval else None


def _maker(view: Result) -> tuple:
    """Imported predictions have the fingerprint of their own file, so they count as one maker."""
    return view.imported or view.model.fingerprint, view.deciding_thresholds
