"""From one study's files to the result that is compared."""

from collections.abc import Generator
from pathlib import Path

import numpy as np

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import REGIONS, WHOLE, nested
from napari_pbnn.errors import PbnnError
from napari_pbnn.follow_up.change import checked
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.predictions.reader import PredictionReader
from napari_pbnn.io.source import CaseSource, SeveralCases
from napari_pbnn.progress import relay
from napari_pbnn.runs import store
from napari_pbnn.runs.cache import file_digest
from napari_pbnn.runs.inputs import Member, find_members
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import IMPORTED, ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward

Step = tuple[str, float]
"""What is being done, and the share of it that is finished."""


def find_study(path: Path, options: ReadOptions) -> Member:
    """The one study at a path: scans, DICOM or a saved result."""
    members, skipped = find_members([path], options)
    if skipped:
        raise PbnnError(skipped[0].reason)
    if len(members) > 1:
        raise SeveralCases(
            f"{path} holds {len(members)} studies. Give each study's own folder.",
            [each.source for each in members if isinstance(each.source, CaseSource)],
        )
    return members[0]


def read_study(
    path: Path, options: ReadOptions, run: Run, start: store.StartSampling
) -> Generator[Step, None, Result]:
    """A saved result as it is, or the run's result of the scans at `path`."""
    study = yield from open_study(find_study(path, options))
    return (yield from outlined(study, run, start))


def open_study(member: Member) -> Generator[Step, None, Case | Result]:
    """Read a study. Raw scans, as an archive holds them, are co-registered and stripped."""
    yield "Reading", 0.0
    case, saved = member.read()
    raw = not case.prepared and any(each.code in ("skull", "misaligned") for each in case.warnings)
    if isinstance(member.source, Path) or not raw:
        return saved or case
    from napari_pbnn.preprocess.preparation import prepare_steps

    return (yield from prepare_steps(member.source)).case


def outlined(
    study: Case | Result, run: Run, start: store.StartSampling
) -> Generator[Step, None, Result]:
    """The study's result, sampled if it has none."""
    if isinstance(study, Result):
        return study
    return (yield from relay(store.sample(study, run, start), lambda done: ("Sampling", done)))


def with_mask(case: Case, file: Path) -> Result:
    """A reader's mask or label map of a case, as a result. No model runs."""
    if not file.is_file():
        raise PbnnError(f"The mask {file} is no file.")
    reader = PredictionReader(case, file.parent)
    first, *others = reader.read(file)
    if others or not reader.only_masks:
        raise PbnnError(f"{file.name} holds probabilities or several masks. Give one label map.")
    masks = nested({name: first[name] > 0.5 for name in REGIONS if name in first})
    if not masks[WHOLE].any():  # Where there is no tumour, none enhances.
        masks = dict.fromkeys(REGIONS, masks[WHOLE])
    statistics = {
        name: PushForward.of_samples(case.brain | masks[WHOLE], mask[None].astype(np.float32))
        for name, mask in masks.items()
    }
    record = ModelRecord("a reader's mask", file_digest(file), masks_only=True, notes=reader.notes)
    settings = Settings(samples=1, exact=True, method=IMPORTED)
    return checked(Result(case, statistics, record, settings, "cpu"))
