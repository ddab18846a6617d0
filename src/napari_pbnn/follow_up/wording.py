"""A comparison in words, which are the same on the terminal, in the window and on the page."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from napari_pbnn.checks.input_warnings import withholds
from napari_pbnn.data.regions import ENHANCING, WHOLE, region_title
from napari_pbnn.follow_up.change import (
    Change,
    Drafts,
    by_reader,
    is_checked,
    is_treated,
    reader_regions,
)
from napari_pbnn.follow_up.matching import MATCHED, NEW, POSSIBLY_NEW, UNCOVERED, Match
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.runs.result import Result

if TYPE_CHECKING:
    from napari_pbnn.follow_up.comparison import Comparison

NO_CATEGORY = (
    "A response category also needs the treatment, the steroid dose, the clinical state and the "
    "right baseline, so none is given."
)
_MOST_NAMED = 3


def headline(comparison: "Comparison") -> str:
    """Whatever is new comes before any volume, since a tumour can recur while its total falls."""
    draft = comparison.is_draft(ENHANCING)
    for region, status, kind, advice in (
        (ENHANCING, NEW, "new enhancing lesion", ", by a draft outline" * draft),
        (ENHANCING, POSSIBLY_NEW, "possibly new enhancing lesion", ", to be checked on T1ce"),
        (WHOLE, NEW, "new lesion", ", by a draft outline" * comparison.is_draft(WHOLE)),
    ):
        if found := [m for m in comparison.lesions if (m.region, m.status) == (region, status)]:
            named = "; ".join(f"{m.place}, {_size(m)}" for m in found[:_MOST_NAMED])
            count = f"{len(found)} {kind}s" if found[1:] else kind.capitalize()
            return f"{count}{advice}: {named}{'; and more' * (len(found) > _MOST_NAMED)}."
    told = [name for name in (ENHANCING, WHOLE) if name in comparison.regions]
    changes = "; ".join(
        f"{region_title(name).lower()} {change.amount}, {change.verdict}"
        for name in told
        if (change := comparison.regions[name]).before_ml or change.after_ml or name == WHOLE
    )
    if ENHANCING not in told:
        return f"{changes[0].upper()}{changes[1:]}."
    return (
        f"No new enhancing lesion is {'in the draft outline' if draft else 'outlined'}: {changes}."
    )


def _size(match: Match) -> str:
    diameters = "".join(f" ({each.describe()})" for each in match.diameters[1][:1])
    return millilitres(match.after_ml) + diameters


def change_line(title: str, change: Change) -> str:
    interval = f", interval {change.full_range}" * bool(change.range)
    return f"{title}: {change.volumes}, {change.amount}{interval}: {change.verdict}."


def lesion_title(match: Match) -> str:
    """Such as "New enhancing lesion, left frontal"."""
    kind = "enhancing lesion" if match.region == ENHANCING else "lesion"
    named = f"{kind} {match.status}" if match.status == UNCOVERED else f"{match.status} {kind}"
    counts = len(match.earlier), len(match.later)
    pieces = " ({} before, {} now)".format(*counts) * (match.status == MATCHED and counts != (1, 1))
    return f"{named.capitalize()}, {match.place}{pieces}"


def lesion_diameters(match: Match) -> str:
    """Of its largest piece, such as "12 x 10 mm to 19 x 16 mm"."""
    return " to ".join(each[0].describe() for each in match.diameters if each)


def rano_lines(comparison: "Comparison") -> tuple[str, ...]:
    if comparison.rano is None:
        return ()
    draft = "Draft outline. " * comparison.is_draft(ENHANCING)
    said = list(comparison.rano.lines)
    if comparison.new_enhancing and "new_measurable_lesion" not in comparison.rano.crossed:
        said.append("The new enhancement is not measurable, which does not make it unimportant.")
    return tuple(draft + line for line in said)


def outlined_by(result: Result) -> str:
    """Who stands behind a study's outline."""
    if is_checked(result):
        return "made or confirmed by a reader"
    if regions := reader_regions(result):
        return f"{_listed(regions)} corrected by a reader"
    return f"outlined by the model {result.model.name}"


def _listed(regions: Sequence[str]) -> str:
    *others, last = (region_title(name).lower() for name in regions)
    return f"{', '.join(others)} and {last}" if others else last


def drafts(studies: Sequence[Result], found: Sequence[Drafts], region: str) -> Iterator[str]:
    """Why the earlier and the later outline of a region give no verdict, and what to do."""
    for which, result, own in zip(("earlier", "later"), studies, found, strict=True):
        if not (reasons := own.get(region)):
            continue
        why = " ".join(reasons)
        if by_reader(result.for_region(region)):
            yield f"No change is judged, because of the {which} study. {why}"
            continue
        left = [name for name in own if name not in reader_regions(result)]
        part = f" of the {_listed(left)}" * (len(left) < len(result.regions))
        yield (
            f"The {which} study's outline{part} is a draft: no change is judged until it is "
            f"corrected or confirmed. {why}"
        )


def cautions(comparison: "Comparison") -> Iterator[str]:
    before, after = comparison.before, comparison.after
    for name, change in comparison.regions.items():
        if comparison.is_draft(name):
            yield from drafts((before, after), comparison.drafts, name)
        elif change.withheld:
            yield change.withheld
    if ENHANCING not in comparison.regions:
        yield (
            "The enhancing tumour is not outlined in both studies, so a new enhancing lesion would "
            "go unnoticed, and RANO's thresholds are not applied. Compare the T1ce scans by eye."
        )
    if any(change.biased for change in comparison.regions.values()):
        yield (
            "The two outlines were not made or corrected alike, so the intervals also allow for "
            "the model's error. Correct or confirm both."
        )
    warnings = {"earlier": before.warnings, "later": after.warnings}
    treated = list(map(is_treated, warnings.values()))
    if before.case.fingerprint == after.case.fingerprint:
        yield "Both studies are the very same scans. Check that the right prior was chosen."
    elif treated == [True, False] and not comparison.days:
        yield "Only the earlier study seems to be after treatment. Check the studies' order."
    for which, own in warnings.items():
        for warning in own:
            if not (withholds(warning) or warning.code.startswith(_OF_NO_CONCERN)):
                yield f"Of the {which} study: {warning.message}"


_OF_NO_CONCERN = ("truth-", "checked", "plain-mask", "one-sample", "empty")


def claims(comparison: "Comparison") -> Iterator[str]:
    if not comparison.days:
        yield "No dates tell the studies' order, so they are taken in the order given."
    if any(change.interval_ml for change in comparison.regions.values()):
        yield (
            "An interval allows for what another scan of the same tumour would change: position, "
            "slices of 5 mm, shading and noise. It aims at 95%, and does not allow for another "
            "scanner, another contrast dose, or differences between readers."
        )
    if comparison.rano:
        yield NO_CATEGORY


def lines(comparison: "Comparison") -> Iterator[str]:
    """All of it, for the terminal and the clipboard."""
    yield comparison.headline
    days = f", {comparison.days} days later" * bool(comparison.days)
    yield f"Earlier: {comparison.before.case.name}. Later: {comparison.after.case.name}{days}."
    for name, change in comparison.regions.items():
        yield change_line(region_title(name), change)
    for match in comparison.lesions:
        yield change_line(lesion_title(match), match.change)
    yield from (f"RANO: {line}" for line in comparison.rano_lines)
    for pair in comparison.older:
        yield f"Against {pair.before.case.name}: {pair.headline}"
        yield from (f"RANO: {line}" for line in pair.rano_lines)
    yield from comparison.notes
