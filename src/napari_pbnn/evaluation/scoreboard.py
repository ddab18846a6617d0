"""An evaluation read back, and the way from one of its rows to that case's result."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.evaluation.saved_scores import (
    FORMAT_VERSION,
    JSON_FILE,
    CaseLocations,
    ScoreFolder,
)
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.inputs import Member, find_members
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import IMPORTED, Settings

_SAME_DICE = 0.002  # Another device rounds in another way.
_RELEASE_1 = (
    "Release 0.1 made this evaluation, so its HD95 and lesion-wise Dice are not the official ones "
    "of BraTS. Run evaluate again for those."
)


@dataclass(frozen=True)
class Scoreboard:
    """One entry of an evaluation: its figures by case, and how to get each case's result again.

    A figure is None where it is undefined, as Dice is for two empty masks. `note` is a sentence to
    show with the figures, or empty.
    """

    label: str
    model: str
    fingerprint: str
    settings: Settings
    threshold: float
    cases: Mapping[str, Mapping[str, Any]]
    locations: CaseLocations
    note: str = ""

    def found_in(self, folder: Path) -> "Scoreboard":
        """The same, with the scans or saved results now in `folder`."""
        return replace(self, locations=replace(self.locations, cohort=[str(folder)]))

    def worst(self, case: str) -> Sequence[int] | None:
        return self.locations.worst.get(case)

    def member(self, case: str) -> Member:
        advice = "Say where the scans or saved results are now, with Locate cases."
        paths = [path for path in map(Path, self.locations.cohort) if path.exists()]
        if not paths:
            raise PbnnError(f"The cases of this evaluation cannot be found. {advice}")
        # Saved results are not read again, so the options that they were found with do not matter.
        members, _ = find_members(paths, ReadOptions())
        if self.locations.options and not all(member.saved for member in members):
            members, _ = find_members(paths, ReadOptions(**self.locations.options))
        by_name = {member.name: member for member in members}
        if not (found := by_name.get(self.locations.members.get(case, case)) or by_name.get(case)):
            raise PbnnError(f"{case} is not in {paths[0]}. {advice}")
        return found

    def read(self, case: str) -> Case | Result:
        """The case's result, or only the case if its samples must be fetched or drawn again."""
        read, saved = self.member(case).read()
        if self.settings.method == IMPORTED and self.locations.model:
            theirs = Predictions(self.locations.model)
            theirs.share_among(self.cases)
            return theirs.result(read).at(self.threshold)
        if self.settings.method == IMPORTED and not (saved and saved.imported):
            raise PbnnError(f"This evaluation does not say where {self.model} lies. Run it again.")
        return saved.at(self.threshold) if saved else read

    def differs(self, case: str, result: Result) -> str:
        """A warning, if a finished result is not the one that was scored."""
        scored, metrics = self.cases[case]["dice"], result.at(self.threshold).metrics
        scored = 1.0 if scored is None else scored  # A result's own Dice of two empty masks.
        if not result.imported and result.model.fingerprint != self.fingerprint:
            return f"These are other weights than those that scored Dice {scored:.3f} here."
        if metrics is None or abs(metrics.dice - scored) > _SAME_DICE:
            return f"The case or its prediction has changed since it scored Dice {scored:.3f}."
        return ""


def is_evaluation(path: Path) -> bool:
    """Whether `path` is an evaluation's folder, or its JSON file."""
    return (path if path.name == JSON_FILE else path / JSON_FILE).is_file()


def evaluation_folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def read_evaluation(path: Path) -> list[Scoreboard]:
    """Read the folder that `evaluate` wrote."""
    folder = evaluation_folder(path)
    if not (file := folder / JSON_FILE).is_file():
        raise PbnnError(f"{folder} has no {JSON_FILE}. Choose the --out folder of `evaluate`.")
    locations = ScoreFolder(folder).locations()
    try:
        summary = json.loads(file.read_bytes())
        refuse_newer(folder, summary["format_version"], FORMAT_VERSION)
        return [
            Scoreboard(
                each["label"],
                each["model"],
                each["fingerprint"],
                Settings(**{name: each[name] for name in ("samples", "seed", "exact", "method")}),
                each["threshold"],
                {case: dict(values) for case, values in each["per_case"].items()},
                locations.get(each["label"], CaseLocations()),
                _RELEASE_1 if summary["format_version"] == 1 else "",
            )
            for each in summary["models"]
        ]
    except (OSError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise PbnnError(f"{file} is damaged ({error}). Run `evaluate` again.") from error
