"""Fetching the series that a study needs into a private folder, whole or not at all."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset
from pydicom.pixels.utils import get_expected_length

from napari_pbnn.atomic import atomic_folder, claim
from napari_pbnn.data.limits import MAX_STUDY_FILES
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.headers import frames_of, quietly
from napari_pbnn.io.dicom.role_evidence import OTHER, propose, weighting, worth_reading
from napari_pbnn.io.dicom.series import Series
from napari_pbnn.pacs.archive import Archive
from napari_pbnn.pacs.connection import CUT, ArchiveError
from napari_pbnn.pacs.studies import ListedSeries, ListedStudy
from napari_pbnn.progress import relay
from napari_pbnn.runs.cache import digest
from napari_pbnn.user_folders import make_private, make_private_folder

Step = tuple[str, float]
"""What is being fetched, and the share of the work that is done."""

_SLICES = range(6, 1001)  # Fewer make a localiser, and more a time or diffusion series.


class Fetched(NamedTuple):
    """The folders of the studies that were fetched, and why each of the others was not."""

    folders: dict[ListedStudy, Path]
    skipped: dict[ListedStudy, str]


def fetch_all(
    archive: Archive, studies: Sequence[ListedStudy], parent: Path, **what: bool
) -> Generator[Step, None, Fetched]:
    """`fetch` several studies. A useless one is skipped; a failing archive ends the work."""
    fetched = Fetched({}, {})
    for number, study in enumerate(studies):

        def tell(step: Step, number: int = number) -> Step:
            which = f"Study {number + 1} of {len(studies)}: " * (len(studies) > 1)
            return which + step[0], (number + step[1]) / len(studies)

        try:
            with closing(fetch(archive, study, parent, **what)) as steps:
                fetched.folders[study] = yield from relay(steps, tell)
        except ArchiveError as error:
            kept = f" The studies that are whole ({number}) are kept." * bool(fetched.folders)
            raise ArchiveError(f"{error}{kept}") from None
        except PbnnError as error:
            fetched.skipped[study] = str(error)
    if not fetched.folders:
        raise PbnnError(" ".join(dict.fromkeys(fetched.skipped.values())))
    return fetched


def fetch(
    archive: Archive,
    study: ListedStudy,
    parent: Path,
    *,
    all_series: bool = False,
    segmentations: bool = False,
) -> Generator[Step, None, Path]:
    """Fetch what is not there yet into the study's folder in `parent`, and give that folder.

    Folders and files are named by hashes, so no name tells the patient or comes from the server.

    Parameters
    ----------
    all_series
        Every MR series, and not just those that may be the four sequences.
    segmentations
        The study's DICOM SEGs too.
    """
    yield "Choosing the series", 0.0
    listed = archive.series(study.uid)
    wanted = [series for series in listed if series.modality == "MR"]
    if not all_series:
        wanted = yield from _needed(archive, study, wanted)
    if not wanted:
        raise PbnnError(
            "The study has no series that could be a T1, T1ce, T2 or FLAIR volume. If it should "
            "have, fetch all its MR series (--all-series)."
        )
    wanted += [series for series in listed if segmentations and series.modality == "SEG"]
    if sum(series.count for series in wanted) > MAX_STUDY_FILES:
        raise PbnnError(f"The series have more files than the limit of {MAX_STUDY_FILES:,}.")
    folder = parent / study.folder
    try:
        if not parent.exists():
            make_private_folder(parent)
    except OSError as error:
        raise PbnnError(f"{parent} cannot be written: {error.strerror}.") from error
    with claim(folder):
        lacking = [s for s in wanted if len(list(folder.glob(f"{_name(s)}/*.dcm"))) != s.count]
        withdrawn = {e.name for e in folder.glob("series-*")}.difference(map(_name, listed))
        if not (lacking or withdrawn):
            with suppress(OSError):  # The cache keeps a study for as long as it is asked for.
                folder.touch()
            return folder
        with atomic_folder(folder, replaces=withdrawn) as partial:
            make_private(partial)
            done, total = 0, sum(series.count for series in lacking)
            for series in lacking:
                for _ in _download(archive, study, series, partial / _name(series)):
                    done += 1
                    yield f"Fetching {series.title}", done / max(total, done)
    return folder


def _name(series: ListedSeries) -> str:
    return f"series-{digest(series.uid)[:10]}"


def _needed(
    archive: Archive, study: ListedStudy, listed: Sequence[ListedSeries]
) -> Generator[Step, None, list[ListedSeries]]:
    """The four sequences if one header of each series settles them, and else the candidates."""
    worth = worth_reading([series.description for series in listed])
    stacks: dict[Series, ListedSeries] = {}
    for series in (each for each, kept in zip(listed, worth, strict=True) if kept):
        yield "Choosing the series", 0.0
        for uid in archive.instances(study.uid, series.uid, most=1)[:1]:
            header = archive.header(study.uid, series.uid, uid)
            with suppress(AttributeError, TypeError, ValueError), quietly():  # It has no position.
                # One instance stands for them all.
                frames = frames_of(Path(), header, is_mr=True) * min(series.count, _SLICES.stop)
                if len(frames) in _SLICES:
                    stacks[Series(tuple(frames))] = series
    proposal, ambiguous = propose(list(stacks))
    if len(proposal) < len(SEQUENCES):  # Such as a T2 that is the second echo of its series.
        return list(stacks.values())
    if ambiguous:
        return [own for stack, own in stacks.items() if weighting(stack.acquisition) != OTHER]
    return [own for stack, own in stacks.items() if stack in proposal.values()]


def _download(
    archive: Archive, study: ListedStudy, series: ListedSeries, folder: Path
) -> Generator[None, None, None]:
    """Yield after each instance. A reply that ends early can look whole, so all is checked."""
    make_private_folder(folder)
    seen: set[str] = set()
    with closing(archive.retrieve(study.uid, series.uid)) as datasets:
        for count, dataset in enumerate(datasets):
            with quietly():
                if not _is_whole(dataset):
                    raise ArchiveError(CUT.format(archive.server.host))
                uids = dataset.get("StudyInstanceUID"), dataset.get("SeriesInstanceUID")
                stray = uids != (study.uid, series.uid) or count >= MAX_STUDY_FILES
                if stray or study.id_in(dataset) != study.patient_id:
                    raise PbnnError(
                        f"The archive sent images of another patient or study for {series.title}, "
                        "so nothing is kept. Tell its administrator."
                    )
                seen.add(name := digest(str(dataset.get("SOPInstanceUID")))[:16])
                dataset.save_as(folder / f"{name}.dcm")
            make_private(folder / f"{name}.dcm")
            yield
    if len(seen) < series.count:
        raise ArchiveError(
            f"{archive.server.host} sent only {len(seen)} of the {series.count} images of "
            f"{series.title}, so the study is not kept. Try again."
        )


def _is_whole(dataset: Dataset) -> bool:
    """The pixels come last. Spectra and raw data, which have none, may be among the MR series."""
    with suppress(Exception):  # pydicom raises many kinds on a damaged file.
        if "Image" not in dataset.SOPClassUID.name and dataset.Modality != "SEG":
            return True
        compressed = dataset.file_meta.TransferSyntaxUID.is_encapsulated
        return len(dataset.PixelData) >= (1 if compressed else get_expected_length(dataset))
    return False
