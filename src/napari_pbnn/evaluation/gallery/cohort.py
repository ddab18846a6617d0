"""The errors of all cases of an evaluation, to be filtered, counted and written out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_pbnn.data.regions import REGIONS
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.catalogue import named
from napari_pbnn.evaluation.gallery.saved import SavedErrors, moved
from napari_pbnn.evaluation.saved_scores import SCORES_FOLDER
from napari_pbnn.evaluation.scoreboard import Scoreboard, evaluation_folder, read_evaluation
from napari_pbnn.io.options import is_wanted
from napari_pbnn.io.tables import write_table
from napari_pbnn.metrics import bootstrap
from napari_pbnn.review.location import find_store
from napari_pbnn.review.tags import Tag, TagBook
from napari_pbnn.runs.error_kinds import CONFIDENCES, CONFUSION, KINDS, ClassifiedError

NOT_CLASSIFIED = (
    "The errors of {} cases of '{}' were not kept, so they are left out. Run `evaluate` again: "
    "it runs no network while the samples are in the cache."
)
_ERROR_COLUMNS = ("kind", "detail", "scattered", "count", "region", "volume_ml", "confident_ml")
_COUNT_COLUMNS = (
    *("model", "kind", "cases", "errors", "confident_errors", "hesitant_errors"),
    *("cases_affected", "largest_in_cases", "volume_ml", "share", "scattered_ml", "confident_ml"),
    *("ml_per_case", "ml_per_case_low", "ml_per_case_high", "main_detail", "main_detail_ml"),
    "filters",
)


@dataclass(frozen=True, eq=False)
class CohortError:
    """An error with the entry and case that it is of. `number` is its place in `saved.errors`."""

    model: str
    case: str
    saved: SavedErrors
    number: int
    tags: tuple[str, ...] = ()

    @property
    def error(self) -> ClassifiedError:
        return self.saved.errors[self.number]


@dataclass(frozen=True)
class Gallery:
    """Errors of a cohort: the connected ones by falling volume, and then the scattered ones.

    Attributes
    ----------
    saved
        By entry and case, all that was classified, whatever the filters.
    filters
        In words, what `filtered` has left.
    """

    boards: Sequence[Scoreboard]
    saved: Mapping[str, Mapping[str, SavedErrors]]
    errors: Sequence[CohortError]
    filters: tuple[str, ...] = ()

    @property
    def notes(self) -> list[str]:
        """Sentences on the cases whose errors or scans are lacking."""
        notes = []
        for board in self.boards:
            own = self.saved[board.label].values()
            if lacking := len(board.cases) - len(own):
                notes.append(NOT_CLASSIFIED.format(lacking, board.label))
            if blind := sum(not all(name for name, _ in each.crops) for each in own):
                notes.append(
                    f"The scans of {blind} results of '{board.label}' were not found, so their "
                    "thumbnails show outlines alone. Run `evaluate` again with --scans."
                )
        return notes

    def tagged(self, tags: Iterable[Tag]) -> "Gallery":
        """The same, with each tag on the error that holds its voxel, whichever model made it."""
        by_case, found = defaultdict(list), defaultdict(list)
        for tag in tags:
            by_case[tag.fingerprint].append(tag)
        for saved in (each for cases in self.saved.values() for each in cases.values()):
            if own := by_case.get(saved.fingerprint):
                numbers = saved.maps().numbers
                for tag in own:
                    there = moved(numbers, saved.box, tuple(slice(n, n + 1) for n in tag.voxel))
                    found[saved.file, there.item() - 1].append(tag.category)
        errors = [
            replace(each, tags=tuple(dict.fromkeys(found.get((each.saved.file, each.number), ()))))
            for each in self.errors
        ]
        return replace(self, errors=errors)

    def filtered(
        self,
        *,
        model: str | None = None,
        kind: str | None = None,
        min_ml: float | None = None,
        max_ml: float | None = None,
        confidence: str | None = None,
        tag: str | None = None,
        region: str | None = None,
        only: str | None = None,
    ) -> "Gallery":
        """The errors that meet every condition that is given.

        Parameters
        ----------
        model
            An entry's label, a part of it that no other has, or its number from 1.
        min_ml, max_ml
            Limits on a connected error's volume. Scattered ones have no size, and are dropped.
        confidence
            "confident", "hesitant", or "unknown" for a plain mask.
        region
            Keeps the errors that make this region's mask wrong.
        only
            A case's name, or a pattern of names.
        """
        kind = _one_of("kind", kind and kind.replace("-", " ").replace("_", " "), KINDS)
        confidence = _one_of("confidence", confidence, CONFIDENCES)
        region = _one_of("region", region, REGIONS)
        least, most = min_ml or 0, float("inf") if max_ml is None else max_ml
        if not 0 <= least <= most:
            raise PbnnError(f"No volume lies from {least:g} to {most:g} mL.")
        boards = [find_entry(self.boards, model)] if model else self.boards
        boards = [
            replace(board, cases={c: each for c, each in board.cases.items() if is_wanted(c, only)})
            for board in boards
        ]
        if not any(board.cases for board in boards):
            raise PbnnError(f"No case of this evaluation is named {only}.")
        saved = {
            b.label: {c: s for c, s in self.saved[b.label].items() if c in b.cases} for b in boards
        }
        sized, wanted = bool(least) or max_ml is not None, (tag or "").casefold().split()

        def keeps(each: CohortError) -> bool:
            error = each.error
            return (
                each.case in saved.get(each.model, ())
                and kind in (None, error.kind)
                and confidence in (None, error.confidence)
                and not (
                    sized and (error.scattered or not least <= round(error.volume_ml, 6) <= most)
                )
                and (region is None or error.wrong_ml.get(region, 0) > 0)
                and (not wanted or wanted in [name.casefold().split() for name in each.tags])
            )

        said = (
            *(kind, confidence, least and f"at least {least:g} mL"),
            max_ml is not None and f"at most {most:g} mL",
            *(tag and f"tagged '{tag}'", region and f"wrong in the region '{region}'"),
            only and f"cases named {only}",
        )
        filters = (*self.filters, *(each for each in said if isinstance(each, str) and each))
        return Gallery(boards, saved, list(filter(keeps, self.errors)), filters)

    def table(self) -> list[dict[str, Any]]:
        """A row for each error, as in `errors.csv`."""
        return [
            {"model": each.model, "case": each.case}
            | {name: getattr(each.error, name) for name in (*_ERROR_COLUMNS, "confidence", "side")}
            | dict(zip(("slice", "row", "column"), each.error.voxel, strict=True))
            | {named("wrong_ml", region): each.error.wrong_ml.get(region) for region in REGIONS}
            | {"tags": "; ".join(each.tags)}
            for each in self.errors
        ]

    def counts(self) -> list[dict[str, Any]]:
        """A row for each entry and kind, as in `kinds.csv`. What cannot be known is None."""
        rows = []
        for model, cases in self.saved.items():
            own = [each for each in self.errors if each.model == model]
            volumes: dict[str, Counter[str]] = {case: Counter() for case in cases}
            for each in own:
                volumes[each.case][each.error.kind] += each.error.volume_ml  # type: ignore[assignment]
            for kind in KINDS:
                # A confusion shows only where both prediction and truth tell several regions.
                known = [c for c in cases if kind != CONFUSION or cases[c].regions[1:]]
                row = dict.fromkeys(_COUNT_COLUMNS) | {"model": model, "kind": kind, "cases": 0}
                row["filters"] = "; ".join(self.filters)
                if known:
                    errors = [each.error for each in own if each.error.kind == kind]
                    row |= _counted(kind, errors, [volumes[case] for case in known])
                    total = sum(each.error.volume_ml for each in own)
                    row["share"] = row["volume_ml"] / total if total else None  # type: ignore[operator]
                    if any(e.confident_ml is None for s in cases.values() for e in s.errors):
                        row |= dict.fromkeys(
                            ("confident_errors", "hesitant_errors", "confident_ml")
                        )
                rows.append(row)
        return rows

    def main_kinds(self) -> list[str]:
        """For each entry, a sentence on the kind that holds most of the wrong volume."""
        said, counts = [], self.counts()
        for model, cases in self.saved.items():
            own = (row for row in counts if row["model"] == model)
            row, second, *rest = sorted(own, key=lambda row: -(row["volume_ml"] or 0))
            if not row["volume_ml"]:
                none = f"{model}: no errors{' pass the filters' * bool(self.filters)}."
                said += [none] * bool(cases)
                continue
            detail = f", of which {row['main_detail_ml']:.1f} mL is {row['main_detail']}"
            text = (
                f"{model}: the main kind of error is {row['kind']}, with {row['share']:.0%} of the "
                f"wrong volume: {row['volume_ml']:.1f} mL{detail * ('lesion' not in row['kind'])}."
            )
            if second["volume_ml"]:
                text += f" Next is {second['kind']}, with {second['share']:.0%}."
            unknown = not all(each["cases"] for each in (second, *rest))
            said.append(text + " Confusion is not known without regions." * unknown)
        return said

    def write_errors(self, file: Path) -> None:
        wrong = [named("wrong_ml", region) for region in REGIONS]
        place = ("confidence", "side", "slice", "row", "column")
        header = ["model", "case", *_ERROR_COLUMNS, *place, *wrong, "tags"]
        write_table(file, header, ([row[name] for name in header] for row in self.table()))

    def write_counts(self, file: Path) -> None:
        write_table(file, _COUNT_COLUMNS, (row.values() for row in self.counts()))

    def save(self, folder: str | Path, *, most: int = 18) -> Path:
        """Write both tables, and a page with the `most` largest errors of each kind and entry.

        Earlier files of those names are replaced.
        """
        from napari_pbnn.evaluation.gallery.pages import GALLERY_FILES, write_gallery_page

        page, errors, counts = (Path(folder) / name for name in GALLERY_FILES)
        write_gallery_page(self, page, most)
        self.write_errors(errors)
        self.write_counts(counts)
        return page


def error_gallery(evaluation: str | Path, **filters: Any) -> Gallery:
    """The errors of the folder that `evaluate` wrote, with their tags. No scan is read.

    `filters` are those of `Gallery.filtered`.
    """
    folder = evaluation_folder(Path(evaluation))
    gallery = gallery_of(folder, boards := read_evaluation(Path(evaluation)))
    if not any(gallery.saved.values()):
        raise PbnnError(gallery.notes[0])
    return gallery.tagged(tags_of(folder, boards)).filtered(**filters)


def gallery_of(folder: Path, boards: Sequence[Scoreboard]) -> Gallery:
    saved = {board.label: saved_errors(folder, board) for board in boards}
    errors = [
        CohortError(model, case, each, number)
        for model, cases in saved.items()
        for case, each in cases.items()
        for number in range(len(each.errors))
    ]
    errors.sort(key=lambda each: (each.error.scattered, -each.error.volume_ml))
    return Gallery(boards, saved, errors)


def saved_errors(folder: Path, board: Scoreboard) -> dict[str, SavedErrors]:
    """By case, those that can be read."""
    found = {}
    for case in filter(board.locations.errors.__contains__, board.cases):
        with suppress(PbnnError):
            name = Path(board.locations.errors[case]).name
            found[case] = SavedErrors.read(folder / SCORES_FOLDER / name)
    return found


def tags_of(folder: Path, boards: Sequence[Scoreboard], *others: Path) -> list[Tag]:
    """The tags that are kept with the evaluation, with its cases, or in other folders."""
    cohorts = (Path(path) for board in boards for path in board.locations.cohort)
    places = filter(Path.is_dir, dict.fromkeys((folder, *cohorts, *others)))
    return [tag for store in filter(None, map(find_store, places)) for tag in TagBook(store).tags()]


def find_entry(boards: Sequence[Scoreboard], text: str) -> Scoreboard:
    """The entry with this label, number or model, or the only one whose label holds `text`."""
    for matches in (
        [each for number, each in enumerate(boards, 1) if text in (each.label, str(number))],
        [each for each in boards if text == each.model],
        [each for each in boards if text.casefold() in each.label.casefold()],
    ):
        if len(matches) == 1:
            return matches[0]
    listed = "; ".join(f"{number}: {each.label}" for number, each in enumerate(boards, 1))
    raise PbnnError(f"{text!r} does not name one of this evaluation's entries. They are {listed}.")


def _one_of(what: str, value: str | None, known: Sequence[str]) -> str | None:
    if value and value not in known:
        raise PbnnError(f"There is no {what} {value!r}. Choose from {', '.join(known)}.")
    return value or None


def _counted(
    kind: str, errors: Sequence[ClassifiedError], cases: Sequence[Counter[str]]
) -> dict[str, Any]:
    """`cases` gives each case's volume by kind."""
    details: dict[str, float] = defaultdict(float)
    for error in errors:
        details[error.detail] += error.volume_ml
    main, mean = (
        max(details, key=details.__getitem__, default=None),
        bootstrap.mean(c[kind] for c in cases),
    )
    return {
        "cases": len(cases),
        "errors": sum(error.count for error in errors),
        "confident_errors": sum(e.count for e in errors if e.confidence == "confident"),
        "hesitant_errors": sum(e.count for e in errors if e.confidence == "hesitant"),
        "cases_affected": sum(case[kind] > 0 for case in cases),
        "largest_in_cases": sum(0 < case[kind] == max(case.values()) for case in cases),
        "volume_ml": float(sum(details.values())),
        "scattered_ml": float(sum(error.volume_ml for error in errors if error.scattered)),
        "confident_ml": float(sum(error.confident_ml or 0 for error in errors)),
        "ml_per_case": mean["value"],
        "ml_per_case_low": mean["low"],
        "ml_per_case_high": mean["high"],
        "main_detail": main,
        "main_detail_ml": main and details[main],
    }
