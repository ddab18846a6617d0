"""What the numbers in a label file mean."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.limits import MAX_LABELS
from napari_pbnn.data.regions import SCHEMES, LabelScheme
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import dataset_json
from napari_pbnn.io.options import LABEL_SCHEMES

# BraTS numbers its scans after treatment from 100.
AFTER_TREATMENT = re.compile(r"brats.gli.\d{5}.1\d\d", re.IGNORECASE)
_CAVITY = 4

Labels = NDArray[np.integer]


def more_than_tumour(present: Collection[int]) -> bool:
    """Whether the labels fit no scheme in which all are tumour: 1, 2 and either 3 or 4."""
    return len(present) > 1 and ({3, 4}.issubset(present) or max(present) > 4)


def as_integers(truth: Volume) -> tuple[Labels, list[CaseWarning]]:
    """Round labels that scaling has left at values such as 0.9882."""
    marked = truth.array > 0
    marked &= np.isfinite(truth.array)
    values = truth.array[marked]
    rounded = np.rint(values)
    if len(np.unique(rounded)) > MAX_LABELS or rounded.max(initial=0) >= 2**24:
        raise PbnnError(
            f"{truth.label or 'The truth'} holds too many different values to be a segmentation. "
            "Name the right file with --truth, or give --truth none."
        )
    labels = np.zeros_like(truth.array, np.min_scalar_type(int(rounded.max(initial=0))))
    labels[marked] = rounded
    warnings = []
    if values.size and np.mean(np.abs(values - rounded) > 0.2) > 0.01:
        message = (
            "The truth holds fractions, as a probability map or an interpolated mask does. "
            "They were rounded to whole labels."
        )
        warnings.append(CaseWarning("truth-fractional", message))
    return labels, warnings


def tumour_labels(
    labels: Labels, file_name: str, scheme: str, described: Path | None
) -> tuple[Sequence[int], list[CaseWarning]]:
    """The labels that `--labels`, or else the file's name or its description, make tumour."""
    present = np.unique(labels[labels > 0]).tolist()
    listed = ", ".join(map(str, present))
    tumour, explained = _meaning(present, file_name, scheme, described)
    resected = present == [_CAVITY] and AFTER_TREATMENT.search(file_name)
    if tumour is not None:
        if present and not set(tumour).intersection(present) and not resected:
            message = f"None of the truth's labels ({listed}) counts as tumour. Check --labels."
        elif strays := [str(label) for label in present if label not in (*tumour, *explained)]:
            message = (
                f"Some of the truth's labels ({', '.join(strays)}) are not counted, since its "
                "scheme or dataset.json does not know them. If they are tumour, give --labels."
            )
        else:
            return tumour, []
    elif more_than_tumour(present):
        tumour = present
        message = (
            f"All the truth's labels ({listed}) are counted as tumour. If one is not, such as a "
            "resection cavity, choose with --labels, for example --labels brats2024."
        )
    else:
        return present, []
    return tumour, [CaseWarning("truth-labels", message)]


def _meaning(
    present: list[int], file_name: str, scheme: str, described: Path | None
) -> tuple[Sequence[int] | None, Collection[int]]:
    """The labels that are said to be tumour, if any are, and those that are said not to be."""
    if scheme == "auto" and AFTER_TREATMENT.search(file_name):
        scheme = "brats2024"
    if scheme in LABEL_SCHEMES:
        return LABEL_SCHEMES[scheme] or present, [_CAVITY] * (scheme == "brats2024")
    if scheme != "auto":
        return [int(number) for number in re.findall(r"\d+", scheme)], present
    if described:
        return dataset_json.tumour_labels(described), dataset_json.other_labels(described)
    return None, ()


def scheme_of(tumour: Sequence[int], file_name: str, chosen: str) -> LabelScheme:
    """The regions that the tumour's labels form."""
    if chosen in SCHEMES:
        return SCHEMES[chosen]
    if re.search(r"brats(20\d\d)?.[a-z]{3}.\d{5}.\d{3}", file_name, re.IGNORECASE):
        return SCHEMES["brats2023"].only(tumour)
    if 4 in tumour or re.search(r"brats(20)?(1[789]|2[01])_", file_name, re.IGNORECASE):
        return SCHEMES["brats2021"].only(tumour)
    return LabelScheme.plain(tumour)
