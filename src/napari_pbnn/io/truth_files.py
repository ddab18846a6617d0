"""Which of the files beside a case's scans are its truth."""

import re
from collections.abc import Mapping

import numpy as np

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.data.resampling import resample
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import file_names
from napari_pbnn.io.file_names import (
    CERTAIN_TRUTH,
    NOT_TRUTH,
    STRIPPED,
    TRUTH_WORDS,
    Name,
    words_of,
)
from napari_pbnn.io.formats import count_channels, read_file
from napari_pbnn.io.label_names import OEDEMA, OTHER, TUMOUR, kind_of
from napari_pbnn.io.mask_checks import LARGEST_TUMOUR_ML
from napari_pbnn.io.scan import Scan

_SLICER = re.compile(r"Segmentation_\d+\.seg\.nrrd$")
# A tool's by-product of a FLAIR is no mask of the oedema.
_OF_A_SCAN = re.compile(
    rf"flair\b.* ({'|'.join(STRIPPED)}|roi\d+|ph|imaginary|pve)\b|^\w{{1,3}}flair$"
)
_NOTABLE = 0.02  # of the truth's volume
_UNSETTLED = CaseWarning(
    "truth-ambiguous",
    "A segmentation lies beside the scans, but the names do not settle that it, or which one, is "
    "the truth, so none is used. Name it with --truth.",
)
_PARTIAL = CaseWarning(
    "truth-ambiguous",
    "Another mask beside the truth's seems to hold more of the tumour, so neither is used. Name "
    "one with --truth, or join them in one label file.",
)


def find_truth(
    spare: Mapping[Scan, Name], case_words: set[str]
) -> tuple[Scan | None, list[CaseWarning]]:
    """Take a segmentation as the truth only if nothing in or beside it speaks against that.

    `spare` are the files without a role, and `case_words` the words that name the case.
    """
    own_words = {
        scan: [word for word in name.rest if word not in case_words]
        for scan, name in spare.items()
        if name.role not in SEQUENCES or kind_of(" ".join(name.rest)) == OEDEMA
        if name.role or not _OF_A_SCAN.search(" ".join(name.rest))
    }
    kinds = {scan: kind_of(" ".join(words)) for scan, words in own_words.items()}

    def is_part(scan: Scan) -> bool:
        return kinds[scan] not in (None, TUMOUR, WHOLE)

    offered = [scan for scan in own_words if spare[scan].role == "truth"]
    best = [
        scan
        for scan in offered
        # Slicer numbers its segmentations.
        if TRUTH_WORDS.issuperset(own_words[scan][: -1 if _SLICER.search(scan.label) else None])
        or (file_names.role_of(scan.label.rpartition("/")[0]) == "truth" and not is_part(scan))
    ]
    best = [scan for scan in best if CERTAIN_TRUTH.intersection(words_of(scan.label))] or best
    # A file that is called just "mask" is the brain's.
    masks = {
        scan: words
        for scan, words in own_words.items()
        if NOT_TRUTH.isdisjoint(words)
        and kinds[scan] != OTHER
        and (kinds[scan] or set(words) - TRUTH_WORDS)
    }
    if len(best) != 1:
        return None, [_UNSETTLED] if offered or any(map(kinds.get, masks)) else []
    truth = best[0]
    masks.pop(truth, None)
    if not masks or kinds[truth] == WHOLE:
        return truth, []
    parts = {
        scan: kind
        for scan, words in masks.items()
        if (kind := kinds[scan]) not in (None, TUMOUR)
        and all(
            word in TRUTH_WORDS or word in ("non", "roi", "rois") or kind_of(word) for word in words
        )
    }
    return _with_parts(truth, list(masks), parts)


def _with_parts(
    truth: Scan, masks: list[Scan], parts: Mapping[Scan, str | None]
) -> tuple[Scan | None, list[CaseWarning]]:
    """Join the truth with the masks that are named as its parts, if they add to it."""
    if (first := _label_volume(truth)) is None:
        return truth, []  # Reading it as the truth will name its fault.
    # Only a plain mask can be a part itself, so only then are files of unknown meaning read.
    others = masks if _is_binary(first) else parts
    volumes = {scan: volume for scan in others if (volume := _label_volume(scan))}
    adding = [scan for scan, other in volumes.items() if _adds_to(first, other, scan in parts)]
    if not adding:
        return truth, []
    joined = {
        scan: str(parts[scan])
        for scan, other in volumes.items()
        if scan in parts and other.grid.matches(first.grid) and _is_binary(other)
    }
    if not (_is_binary(first) and joined.keys() >= set(adding)):
        return None, [_PARTIAL]
    joined = {truth: TUMOUR, **joined}
    files, label = tuple(s.files[0] for s in joined), " + ".join(s.label for s in joined)
    message = (
        f"The truth is the union of {len(joined)} masks ({', '.join(joined.values())}). To use "
        "one alone, name it with --truth."
    )
    return Scan(files, label, parts=tuple(joined.values())), [CaseWarning("truth-joined", message)]


def _label_volume(scan: Scan) -> Volume | None:
    """The file, if it reads as a label map that is small enough to be a tumour's."""
    try:
        if count_channels(scan.files[0]) > 1:
            return None
        volume = read_file(scan.files[0])
    except PbnnError:
        return None
    marked_ml = np.count_nonzero(volume.array > 0.5) * volume.grid.voxel_ml
    return volume if marked_ml < LARGEST_TUMOUR_ML else None


def _is_binary(volume: Volume) -> bool:
    return len(np.unique(np.rint(volume.array[volume.array > 0.5]))) <= 1


def _adds_to(truth: Volume, other: Volume, named_as_part: bool) -> bool:
    """Whether another mask shows tumour that the truth lacks.

    A second opinion overlaps the truth in part. A missing part lies beside it, or all round it.
    """
    mask, drawn = other.array > 0.5, truth.array > 0.5
    shared_ml = resample(drawn, truth.grid, other.grid)[mask].sum() * other.grid.voxel_ml
    truth_ml, other_ml = drawn.sum() * truth.grid.voxel_ml, mask.sum() * other.grid.voxel_ml
    if other_ml - shared_ml <= _NOTABLE * truth_ml:
        return False
    beside = shared_ml < 0.1 * min(truth_ml, other_ml)
    around = shared_ml > 0.98 * truth_ml and other_ml > 1.2 * truth_ml
    return named_as_part or bool(beside or around)
