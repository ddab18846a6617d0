"""A review or some results as one HTML file, with its pictures inside it and no script."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.plotting import palette, slices
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.template import page_template
from napari_pbnn.review import wording
from napari_pbnn.review.agreement import agreements
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.record import CHOICES, CaseRecord
from napari_pbnn.review.tags import TagBook
from napari_pbnn.runs.folder import NO_IMAGES
from napari_pbnn.runs.notices import INTENDED_USE

_PICTURED_FINDINGS = 4


def write_report(
    review: EventLog, file: Path, keys: Sequence[str] | None = None, on_screen: Opened | None = None
) -> None:
    """Write a table of all cases and a sheet for each that was read, or the sheets of `keys`.

    Given `on_screen`, the one sheet is of that result and of the review's own reader.
    """
    review.refresh()
    title, overview = f"Review of {review.folder.name}" if review.folder else "Review", None
    if on_screen:
        records = [review.record(on_screen.key, on_screen=on_screen)]
    elif keys:
        records = [record for key in keys for record in review.records(key)]
    else:
        every = list(review.records())
        records = [record for record in every if record.reader]
        counts = Counter(record.choice for record in records)
        overview = {
            "cases": len({record.key for record in every}),
            "read": len({record.key for record in records}),
            "verdicts": {label: counts[each] for each, label in CHOICES.items() if counts[each]},
            "records": every,
            "note": review.blinding_note(),
            "agreements": [each.describe() for each in agreements(review)],
            # Tags are made with the truth in view.
            "tags": {} if any(each.hidden for each in every) else TagBook(review.store).counts(),
        }

    def sheet(record: CaseRecord) -> dict[str, Any]:
        opened = review.opened_for(record, on_screen)
        corrections = review.corrections_on(opened, record.reader) if opened else Corrections()
        return _sheet(record, opened, corrections)

    one_case = not overview and len({record.key for record in records}) == 1
    title = records[0].name if one_case else title
    _write(file, title=title, overview=overview, sheets=map(sheet, records))


def write_results_report(
    results: Iterable[tuple[CaseRecord, Opened]], file: Path, title: str
) -> None:
    """Write a sheet for each result, of which only one is in memory at a time."""
    sheets = (_sheet(record, opened, Corrections()) for record, opened in results)
    _write(file, title=title, overview=None, sheets=sheets)


def _sheet(record: CaseRecord, opened: Opened | None, corrections: Corrections) -> dict[str, Any]:
    sheet: dict[str, Any] = {"record": record, "pictures": None, "decisions": [], "note": ""}
    if opened:
        sheet["decisions"] = list(wording.decisions(opened, corrections))
        sheet["note"] = wording.findings_note(opened)
        if opened.result.case.has_images:
            sheet["pictures"] = _pictures(record, opened, corrections)
    return sheet


def _pictures(record: CaseRecord, opened: Opened, corrections: Corrections) -> dict[str, Any]:
    """Key slices, the slices of the rulers, and the findings, each as (data URL, caption)."""
    case, outlines = opened.result.case, opened.outlines(corrections)
    grid, masks = case.geometry.working, list(outlines.values())
    if opened.truth is not None:
        outlines = {palette.TRUTH: opened.truth} | outlines
    lines: list[slices.Layer] = [slices.Outline(mask, swatch) for swatch, mask in outlines.items()]
    rulers = [slices.Ruler(*ruler.ends(grid).tolist()) for ruler in record.rulers]
    shown = [name for name in ("flair", "t1ce", "t2", "t1") if name in case.sequences][:2]
    scans = {name: slices.Scan.windowed(case.sequences[name], case.brain) for name in shown}

    def picture(
        name: str, axis: int, index: int, layers: list[slices.Layer], close_to: Any = None
    ) -> tuple[str, str]:
        view = slices.View.of_brain(axis, index, case.brain, close_to)
        url = slices.data_url(slices.picture(view, [scans[name], *layers]))
        return url, f"{SEQUENCE_LABELS[name]}, {PLANES[axis]} slice {index}"

    fullest = [slices.fullest_slice(axis, *masks, opened.truth, case.brain) for axis in range(3)]
    places = [(name, 0, fullest[0]) for name in shown]
    places += [(shown[0], axis, fullest[axis]) for axis in (1, 2)]
    for ruler in record.rulers:
        if 0 <= (index := ruler.index(grid)) < grid.shape[ruler.axis]:
            places.append((shown[0], ruler.axis, index))
    close_ups = []
    for number, finding in enumerate(opened.findings[:_PICTURED_FINDINGS], 1):
        assert opened.risk is not None
        edge = slices.Outline(opened.mask_of(finding.voxels), palette.FINDING, "dashed")
        layers = [slices.HeatMap(opened.risk), *lines[opened.truth is not None :], edge]
        url, caption = picture(shown[0], 0, finding.voxel[0], layers, finding.voxel)
        close_ups.append((url, f"{number}. {caption}"))
    return {
        "slices": [picture(*place, [*lines, *rulers]) for place in dict.fromkeys(places)],
        "legend": [*outlines, *[palette.RULER] * bool(rulers)],
        "close_ups": close_ups,
        "risk_name": opened.risk_name,
    }


def _write(file: Path, **content: Any) -> None:
    made = f"napari-pbnn {version('napari-pbnn')}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    parts = page_template(__package__).generate(
        **content, wording=wording, notice=INTENDED_USE, no_images=NO_IMAGES, made=made
    )
    with atomic_file(file) as partial, partial.open("w", encoding="utf-8", errors="replace") as out:
        out.writelines(parts)
