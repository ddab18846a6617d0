"""One evaluation from its cases to its files, for the command line and for Python alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import claim
from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation import outputs
from napari_pbnn.evaluation.cluster import Progress
from napari_pbnn.evaluation.evaluation import Evaluation, evaluate_cohort
from napari_pbnn.evaluation.groups import Split
from napari_pbnn.evaluation.saved_scores import PAGE_FILE, CaseLocations
from napari_pbnn.evaluation.summary import summarise
from napari_pbnn.io.case_names import safe_name, unique_names
from napari_pbnn.io.options import ReadOptions, options_record
from napari_pbnn.progress import silent
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.inputs import Member, Skipped, find_members, with_absolute_paths
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.sampling.starting import sampler_for
from napari_pbnn.user_folders import without_paths


@dataclass(frozen=True)
class _InMemory(Member):
    """A case or a result that the caller holds. Its `source` is only its name."""

    held: Case | Result = field(kw_only=True)

    @property
    def saved(self) -> bool:
        return isinstance(self.held, Result)

    def read(self, *, find_images: bool = True) -> tuple[Case, Result | None]:
        if isinstance(self.held, Case):
            return self.held, None
        return self.held.case, self.held.for_region(WHOLE)


@dataclass(frozen=True)
class Cohort:
    """The cases to score, with other programs' predictions of them.

    Attributes
    ----------
    skipped, unmatched
        The paths that hold no case, and sentences on predictions that fit no case.
    """

    members: Sequence[Member]
    skipped: Sequence[Skipped]
    imports: Sequence[Predictions]
    unmatched: Sequence[str]
    searched: CaseLocations

    @classmethod
    def find(
        cls,
        given: Sequence[Path | Case | Result],
        options: ReadOptions,
        predictions: Sequence[Path] = (),
    ) -> "Cohort":
        """Search the paths among `given`, and take its cases and results as they are."""
        paths = [each for each in given if isinstance(each, Path)]
        members, skipped = find_members(paths, options) if paths else ([], [])
        for each in given:
            if not isinstance(each, Path):
                name = safe_name((each if isinstance(each, Case) else each.case).name)
                members.append(_InMemory(name, Path(name), held=each))
        names = unique_names(member.name for member in members)
        members = [replace(each, name=name) for each, name in zip(members, names, strict=True)]
        imports = [Predictions(folder) for folder in predictions]
        unmatched = [
            f"{each.name}: {sentence}"
            for each in imports
            for sentence in each.match(members, paths, options)
        ]
        searched = CaseLocations(
            cohort=[str(path.expanduser().absolute()) for path in paths],
            options=options_record(with_absolute_paths(options)),
        )
        return cls(members, skipped, imports, unmatched, searched)

    @property
    def scans(self) -> list[str]:
        """The names of the cases that have no result yet."""
        return [member.name for member in self.members if not member.saved]

    def evaluate(
        self,
        runs: Sequence[Run],
        out: Path,
        *,
        device: str,
        splits: Sequence[Split] = (),
        plots: str | None = "svg",
        progress: Progress = silent,
        **options: Any,
    ) -> tuple[Evaluation, dict[str, Any]]:
        """Score the cohort into `out`, and give the scores with their summary.

        `plots` is the format of the report's plots, or None for no report. `options` are those of
        `evaluate_cohort`.
        """
        if out.exists() and not out.is_dir():
            raise PbnnError(f"{out} is a file. Give --out a folder.")
        with claim(out / PAGE_FILE):
            evaluation = evaluate_cohort(
                self.members,
                [(run, sampler_for(run, device)) for run in runs],
                out,
                imports=self.imports,
                searched=self.searched,
                progress=progress,
                **options,
            )
            skipped = [*self.skipped, *evaluation.skipped]
            if not evaluation.cases:
                causes = (f"  {each.case}: {each.reason}" for each in skipped)
                raise PbnnError("\n".join(("No case could be scored:", *causes, *self.unmatched)))
            stored = [replace(each, reason=without_paths(each.reason)) for each in skipped]
            notes = [without_paths(note) for note in (*self.unmatched, *evaluation.notes)]
            summary = summarise(replace(evaluation, skipped=stored, notes=notes), splits)
            if plots:
                outputs.write_outputs(summary, out, plots)
        return replace(evaluation, skipped=skipped), summary
