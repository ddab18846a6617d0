"""The one rule that turns a label map into regions, for truths and imported predictions alike.

`--labels auto` takes the first of these that applies:

1. A plain mask of 1 or 255 is the whole tumour.
2. The labels have names, such as `edema`, `necrosis` or `GTV`, in a Slicer `.seg.nrrd`, a DICOM
   SEG, a JSON file beside the mask, or `dataset.json`. A drawn segment whose name is not understood
   counts only if it is alone.
3. A published name, such as `BraTS2021_*`, gives the scheme. A BraTS-PED case without label 4 gives
   only the whole tumour.
4. The numbers, and which label lies outermost, fit a scheme.
5. Every label is tumour.

A 4-D truth may hold the three regions in any order, or one channel for each label.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import CORE, ENHANCING, SCHEMES, WHOLE, Labels, LabelScheme
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.label_names import LabelNames, scheme_by_names
from napari_pbnn.io.options import AUTO, NONZERO

# BraTS numbers its scans after treatment from 100.
AFTER_TREATMENT = re.compile(r"brats.gli.\d{5}.1\d\d", re.IGNORECASE)
_PUBLISHED_NAMES = {
    "brats2021": r"brats.?(20)?(1[789]|2[01])[\W_]",
    "brats2023": r"brats(20\d\d)?.(gli|ssa|men|met|goat).\d{5}",
    "decathlon": r"brats_\d{3}(?!\d)",
}
_OF_CHILDREN = re.compile(r"brats(20\d\d)?.peds?.\d{5}", re.IGNORECASE)
_MOST_OF_SURFACE = 0.65


class UnsettledSegments(PbnnError):
    """The names of a drawing's segments leave open which of them are the tumour."""


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A segmentation, with all that tells what its numbers mean.

    Attributes
    ----------
    present
        The labels above 0 that occur.
    title
        The names of its file and its case, by which a published data set is known.
    names
        What its file, or a description beside it, calls the labels.
    segments
        Whether `names` are a drawing's segments. Those can show anything, whereas a data set's
        labels are there to be learnt.
    """

    array: Labels
    present: frozenset[int]
    title: str = ""
    names: LabelNames = field(default_factory=dict)
    segments: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether this is a mask of 0 and one value, which says nothing of the tumour's parts."""
        return self.present == {255} or (self.present <= {1} and not self.names)

    @cached_property
    def outer_label(self) -> int | None:
        """The label that wraps the others, as oedema does, if one clearly does."""
        labels = self.array[nonzero_box(self.array)]
        surface = _surface(labels > 0)
        outer = _commonest(labels[surface])
        inner = _surface((labels > 0) & (labels != outer))
        # Separate lesions that are numbered one by one do not wrap each other.
        return outer if inner.any() and surface[inner].mean() < 0.75 else None


def labels_in(labels: NDArray[np.integer]) -> frozenset[int]:
    """The labels above 0 that occur in an array."""
    flat = labels.ravel(order="K")  # Masking is slow across the order in which NIfTI stores it.
    return frozenset(np.unique(flat[flat > 0]).tolist())


def scheme_of(labels: LabelMap, choice: str = AUTO, predicts: Case | None = None) -> LabelScheme:
    """Decide which labels form which region.

    Parameters
    ----------
    choice
        What ``--labels`` says.
    predicts
        The case, if the map is a prediction. One that is numbered as the truth is read as the
        truth was. In another numbering, the same tissues count.
    """
    truth_scheme = predicts.truth_scheme if predicts else None
    if predicts and truth_scheme and _numbered_as_truth(labels, predicts, truth_scheme):
        return truth_scheme
    own = _own_scheme(labels, predicted=bool(predicts))
    if choice == AUTO and labels.segments:
        _check_segments(labels)
    # A network with one output predicts whatever the user calls tumour.
    if choice == AUTO or (predicts and (labels.is_plain or own.known | labels.present == {1})):
        return own
    if choice == NONZERO:
        return own.only(labels.present)
    chosen = SCHEMES.get(choice) or own.only([int(n) for n in re.findall(r"\d+", choice)])
    if labels.is_plain and not labels.present.isdisjoint(chosen.tumour):
        return own
    return _translated(labels, own, choice, chosen, truth_scheme) if predicts else chosen


def _translated(
    labels: LabelMap,
    own: LabelScheme,
    choice: str,
    chosen: LabelScheme,
    truth_scheme: LabelScheme | None,
) -> LabelScheme:
    """Apply ``--labels``, which speaks of the truth's numbers, to a prediction that has others.

    `own` is what the prediction says of itself, and `chosen` is the choice taken literally.
    """
    if choice in SCHEMES:
        speaks_for_itself = scheme_by_names(labels.names)[0].tumour or (
            len(own.regions) > 1 and not labels.present <= chosen.known
        )
        return own if speaks_for_itself else chosen
    if truth_scheme:
        tissues = set(map(truth_scheme.tissue, truth_scheme.tumour))
        if None not in tissues and own.regions.keys() >= {CORE, ENHANCING}:
            return own.only([label for label in own.tumour if own.tissue(label) in tissues])
        if labels.present.isdisjoint(chosen.tumour) and not labels.present <= truth_scheme.known:
            raise PbnnError(
                f"The prediction's labels ({_listed(labels.present)}) are not numbered as the "
                f"truth's, so --labels {choice} cannot be applied. Name them in a dataset.json."
            )
    return chosen


def left_out(labels: LabelMap, scheme: LabelScheme, choice: str, whose: str) -> str:
    """A sentence on the labels that are not counted, unless the user asked for just that."""
    left = labels.present.difference(scheme.tumour)
    if choice in SCHEMES:
        left = left.difference(scheme.other)
    if choice != AUTO and left and left == labels.present:
        return f"None of {whose} labels ({_listed(left)}) counts as tumour. Check --labels."
    if not left or choice not in (AUTO, *SCHEMES):
        return ""
    reason = "names them as other things" if left <= set(scheme.other) else "does not know them"
    return (
        f"Some of {whose} labels ({_listed(left)}) are not counted, since its scheme or "
        f"description {reason}. If they are tumour, give --labels."
    )


def assumed(labels: LabelMap, scheme: LabelScheme, choice: str, whose: str) -> str:
    """A sentence on the labels that are counted although nothing says that they are tumour."""
    counted = labels.present.intersection(scheme.tumour)
    if choice != AUTO or len(labels.present) < 2:
        return ""
    if labels.names:
        counted &= scheme_by_names(labels.names)[1]
    elif scheme in SCHEMES.values():
        return ""
    elif _OF_CHILDREN.search(labels.title) and CORE not in scheme.regions:
        return (
            f"BraTS-PED changed the meaning of {whose} labels in 2024, so only the whole tumour is "
            "scored. Give --labels brats-ped for the later edition, or --labels brats2023."
        )
    elif any(counted <= set(SCHEMES[name].tumour) for name in _PUBLISHED_NAMES):
        return ""
    if not counted:
        return ""
    return (
        f"Nothing says what {whose} labels ({_listed(counted)}) show, and they are counted as "
        "tumour. If one is not, such as a resection cavity, choose with --labels, for example "
        "--labels brats2024."
    )


def _check_segments(labels: LabelMap) -> None:
    """Refuse a drawing whose segments' names leave open what the tumour is."""
    named, unknown = scheme_by_names(labels.names)
    drawn = [own for each in labels.names.values() if (own := labels.present.intersection(each))]
    # A drawing of one thing beside a tumour's scans is of the tumour.
    if unknown & labels.present and (named.tumour or sum(bool(own & unknown) for own in drawn) > 1):
        listed = "; ".join(f"segment {n} has {_listed(own)}" for n, own in enumerate(drawn, 1))
        raise UnsettledSegments(
            "The names of some segments do not say whether they are tumour. Rename them, such as "
            f"to tumour or oedema, or list the tumour's labels with --labels ({listed})."
        )
    if named.other and not (named.tumour or unknown):
        raise UnsettledSegments(
            "No segment is named as tumour. List the tumour's labels with --labels."
        )


def _own_scheme(labels: LabelMap, *, predicted: bool) -> LabelScheme:
    """The scheme that a map's names give, or else its title and its numbers."""
    if labels.is_plain and labels.present:
        return LabelScheme.plain(labels.present)
    by_numbers = _scheme_by_numbers(labels, predicted)
    if not labels.names:
        return by_numbers
    named, unknown = scheme_by_names(labels.names)
    other = {*named.other, *unknown.intersection(by_numbers.other)}
    unknown = (unknown - other) & labels.present
    if not named.tumour:
        return LabelScheme(by_numbers.only(unknown).regions, other)
    if unknown:
        return LabelScheme.plain({*named.tumour, *unknown}, other)
    return LabelScheme(named.regions, other)


def _scheme_by_numbers(labels: LabelMap, predicted: bool) -> LabelScheme:
    if AFTER_TREATMENT.search(labels.title):
        return SCHEMES["brats2024"]
    if _is_of_a_child(labels):
        return SCHEMES["brats-ped"]
    if _OF_CHILDREN.search(labels.title) and not predicted:
        return LabelScheme.plain(labels.present)  # 2023 and 2024 differ in what 1 to 3 mean.
    fitting = [name for name in _PUBLISHED_NAMES if labels.present <= set(SCHEMES[name].tumour)]
    titled = [name for name in fitting if re.search(_PUBLISHED_NAMES[name], labels.title, re.I)]
    if fitting == ["brats2021"] and len(labels.present) > 1:
        return SCHEMES["brats2021"]
    # A prediction is named after its case, whichever numbering its network learnt.
    by_shape = fitting == ["brats2023", "decathlon"] and (predicted or not titled)
    if by_shape and (scheme := _scheme_by_shape(labels, fitting, titled)):
        return scheme
    return SCHEMES[titled[0]] if titled else LabelScheme.plain(labels.present)


def _is_of_a_child(labels: LabelMap) -> bool:
    """Whether 4 is oedema, by BraTS-PED's name or because it hides label 2 within it."""
    if 4 not in labels.present or not labels.present <= {1, 2, 3, 4}:
        return False
    if _OF_CHILDREN.search(labels.title):
        return True
    if 2 not in labels.present or re.search(r"brats", labels.title, re.IGNORECASE):
        return False
    cropped = labels.array[nonzero_box(labels.array)]
    return labels.outer_label == 4 and _surface(cropped > 0)[_surface(cropped == 2)].mean() < 0.25


def _scheme_by_shape(labels: LabelMap, fitting: list[str], titled: list[str]) -> LabelScheme | None:
    """Of schemes that differ in the oedema's number, the one whose oedema lies outermost."""
    for name in fitting:
        scheme = SCHEMES[name]
        if labels.outer_label in set(scheme.tumour).difference(scheme.regions[CORE]):
            cropped = labels.array[nonzero_box(labels.array)]
            rim = _commonest(cropped[_surface(scheme.masks(cropped)[CORE])])
            if name in titled or rim in scheme.regions[ENHANCING]:
                return scheme
            return LabelScheme({region: scheme.regions[region] for region in (WHOLE, CORE)})
    return None


def _numbered_as_truth(labels: LabelMap, case: Case, scheme: LabelScheme) -> bool:
    if case.truth_labels is None or scheme_by_names(labels.names)[0].known:
        return False
    truth = LabelMap(case.truth_labels, labels_in(case.truth_labels))
    if labels.is_plain or truth.is_plain:
        return labels.present == truth.present
    # Whatever its shape suggests: a network that swaps core and oedema must not be put right.
    return labels.present <= scheme.known | truth.present


def _surface(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return mask & ~ndimage.binary_erosion(mask) if mask.size else mask


def _commonest(labels: Labels) -> int | None:
    """The label that most of these voxels have, if one clearly does."""
    values, counts = np.unique(labels, return_counts=True)
    return next(iter(values[counts >= _MOST_OF_SURFACE * labels.size].tolist()), None)


def _listed(labels: Collection[int]) -> str:
    return ", ".join(map(str, sorted(labels)))
