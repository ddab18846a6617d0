"""Two or more studies of one patient, compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.regions import ENHANCING, REGIONS, WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.follow_up import wording
from napari_pbnn.follow_up.alignment import Alignment, align
from napari_pbnn.follow_up.change import (
    Change,
    Drafts,
    Uncertainty,
    drafts_of,
    reader_regions,
)
from napari_pbnn.follow_up.identity import check_ids, id_and_date, order_of
from napari_pbnn.follow_up.matching import NEW, Match, match_lesions
from napari_pbnn.follow_up.rano import Rano, size_thresholds
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.runs.result import Result

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Comparison:
    """A study against an earlier one. Maps and voxels are on the later study's working grid.

    Attributes
    ----------
    regions
        The change of each region that both studies give. Volumes are measured on each study's own
        grid, so the registration does not enter them.
    lesions
        The matched enhancing foci and then the matched lesions, each with the new ones first.
    rano
        It is None unless both studies give the enhancing tumour.
    drafts
        Those of the earlier study, and those of the later.
    days
        From one study to the other, if their dates are known.
    older
        The same later study against each study that is older still, the oldest first.
    """

    before: Result = field(repr=False)
    after: Result = field(repr=False)
    alignment: Alignment = field(repr=False)
    regions: Mapping[str, Change]
    lesions: tuple[Match, ...] = field(repr=False)
    rano: Rano | None = field(repr=False)
    drafts: tuple[Drafts, Drafts] = field(repr=False)
    days: int | None = None
    older: tuple["Comparison", ...] = field(default=(), repr=False)

    @property
    def new_enhancing(self) -> tuple[Match, ...]:
        return tuple(m for m in self.lesions if (m.region, m.status) == (ENHANCING, NEW))

    @cached_property
    def headline(self) -> str:
        """One sentence: any new enhancing lesion, and otherwise the change in volume."""
        return wording.headline(self)

    def is_draft(self, region: str) -> bool:
        """Whether either study's outline of a region is only a draft."""
        return any(region in each for each in self.drafts)

    @property
    def drafts_by_study(self) -> list[Drafts]:
        """Those of each of the `studies`."""
        return [*(pair.drafts[0] for pair in self.pairs), self.drafts[1]]

    @property
    def rano_lines(self) -> tuple[str, ...]:
        """Which of RANO's size thresholds are crossed."""
        return wording.rano_lines(self)

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        """What is withheld or doubtful in these two studies, and what to do about it."""
        return tuple(dict.fromkeys(wording.cautions(self)))

    @property
    def notes(self) -> tuple[str, ...]:
        """The `cautions`, and what the intervals claim."""
        return (*self.cautions, *wording.claims(self))

    @property
    def pairs(self) -> tuple["Comparison", ...]:
        """The later study against each earlier one, the oldest first."""
        return (*self.older, self)

    @property
    def studies(self) -> list[tuple[Result, int | None]]:
        """Every study from the first, with its day. The days are known for all or for none."""
        results = [*(pair.before for pair in self.pairs), self.after]
        ago = [pair.days for pair in self.pairs if pair.days is not None]
        if len(ago) < len(self.pairs):
            return [(result, None) for result in results]
        return [(result, ago[0] - days) for result, days in zip(results, [*ago, 0], strict=True)]

    def change_map(self, region: str = WHOLE) -> NDArray[np.uint8]:
        """1 where a region is new, 2 where it is stable, and 3 where it has resolved.

        What only one study covers is left at 0.
        """
        was = self.alignment.carry(self.before.for_region(region).prediction)
        now = self.after.for_region(region).prediction
        changes = np.zeros(now.shape, np.uint8)
        changes[was] = 3 * self.after.case.covered[was]
        covered = self.alignment.carry_point(np.argwhere(now), back=True).round().astype(int)
        within = np.asarray(((covered >= 0) & (covered < self.before.case.covered.shape)).all(1))
        within[within] = self.before.case.covered[tuple(covered[within].T)]
        changes[now] = np.where(was[now], 2, within)
        return changes

    def summary(self) -> dict[str, Any]:
        """The content of `comparison.json`. It holds no date and no patient ID."""
        studies = [
            {
                "case": result.case.name,
                "case_fingerprint": result.case.fingerprint,
                "day": day,
                "model": result.model.name,
                "regions_by_reader": reader_regions(result),
                "draft": bool(drafts),
                "draft_regions": list(drafts),
                "volumes_ml": {n: result.measures.volumes[n].ml for n in _known(result)},
            }
            for (result, day), drafts in zip(self.studies, self.drafts_by_study, strict=True)
        ]
        return {
            "format_version": FORMAT_VERSION,
            **self._figures(),
            "studies": studies,
            "older": [pair._figures() for pair in self.older],
            "notice": INTENDED_USE,
        }

    def _figures(self) -> dict[str, Any]:
        return {
            "headline": self.headline,
            "before": self.before.case.name,
            "after": self.after.case.name,
            "days_between": self.days,
            "new_enhancing_lesions": len(self.new_enhancing) if self.rano else None,
            "regions": {name: change.to_json() for name, change in self.regions.items()},
            "lesions": [match.to_json(self.alignment) for match in self.lesions],
            "rano": self.rano and self.rano.to_json(),
            "registration": {
                "similarity": round(self.alignment.similarity, 3),
                "before_to_after_ras_mm": self.alignment.transform.round(6).tolist(),
            },
            "notes": list(self.notes),
        }

    def save(self, folder: str | Path, *, overwrite: bool = False, pseudonym: bool = False) -> Path:
        """Write `comparison.json`, the change maps and a page, whole or not at all.

        The arguments are those of `Result.save`.
        """
        from napari_pbnn.follow_up.saving import save_comparison

        return save_comparison(self, Path(folder), overwrite=overwrite, pseudonym=pseudonym)


def compare(
    before: Result,
    after: Result,
    *later: Result,
    dates: Sequence[date] | None = None,
    same_patient: bool = False,
) -> Comparison:
    """Compare a patient's latest study with the one before it, and with each that is older.

    Parameters
    ----------
    before, after, later
        Finished results with their images, from the earliest to the latest.
    dates
        One for each study, in the place of DICOM's.
    same_patient
        Accept different DICOM patient IDs. The anatomy must match all the same.

    Raises
    ------
    PbnnError
        For two different patients, or for studies whose dates are in another order.
    """
    results = [each.for_region(WHOLE) for each in (before, after, *later)]
    cases = [each.case for each in results]
    if not same_patient:
        check_ids(cases)
    days = [id_and_date(case)[1] for case in cases] if dates is None else list(dates)
    if len(days) != len(cases):
        raise PbnnError(f"There are {len(days)} dates for {len(cases)} studies. Give one for each.")
    if (order := order_of(days)) != sorted(order):
        names = ", ".join(cases[place].name for place in order)
        raise PbnnError(f"By their dates, the studies' order is {names}. Give the earliest first.")
    for result in results:
        if not result.finished:
            raise PbnnError(f"The run of {result.case.name} is unfinished. Finish it first.")
    drafts = list(drafts_of(results))
    ago = [(days[-1] - day).days if day and days[-1] else None for day in days]
    *older, last = (
        _compare(result, results[-1], (own, drafts[-1]), between)
        for result, own, between in zip(results[:-1], drafts, ago, strict=False)
    )
    return replace(last, older=tuple(older))


def _compare(
    before: Result, after: Result, drafts: tuple[Drafts, Drafts], days: int | None
) -> Comparison:
    alignment = align(before.case, after.case)
    regions, matches = {}, {}
    for name in filter(before.regions.__contains__, _known(after)):
        views = before.for_region(name), after.for_region(name)
        uncertainty = Uncertainty(*views, " ".join(wording.drafts(views, drafts, name)))
        regions[name] = uncertainty.of_all()
        if name in (WHOLE, ENHANCING):
            matches[name] = match_lesions(*views, alignment, uncertainty)
    foci, rano = matches.get(ENHANCING, []), None
    if ENHANCING in regions:
        rano = size_thresholds(before.measures, foci, regions[ENHANCING])
    lesions = (*foci, *matches[WHOLE])
    return Comparison(before, after, alignment, regions, lesions, rano, drafts, days)


def _known(result: Result) -> list[str]:
    return [name for name in REGIONS if name in result.regions]
