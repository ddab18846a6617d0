"""What a file's name, or a series' description, says that it is."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from napari_pbnn.io.sequence_words import (
    contrast_in,
    is_t1_technique,
    is_technical,
    sequence_of,
    spell_out,
    with_minus_signs,
    word_set,
)

SUFFIXES_BY_READER = {
    "nifti": (".nii.gz", ".nii.bz2", ".nii"),
    "itk": (".mha", ".mhd", ".seg.nrrd", ".nrrd", ".nhdr"),
    "analyze": (".hdr", ".hdr.gz"),
}
"""The suffixes of image files, by the module of `io.formats` that reads them.

A new format gets a row here. The modules are named, not imported, so ``--help`` loads no NumPy.
"""
SUFFIXES = tuple(suffix for own in SUFFIXES_BY_READER.values() for suffix in own)


_TRUTH = re.compile(r"d?segs?|segm|segmentations?|gt|truth|groundtruth|labels?|labelstr|ot")
_TARGET = word_set("to in on onto space reg coreg registered")
PREDICTED = word_set(
    "pred preds predicted prediction predictions prob probability probabilities softmax "
    "uncertainty discrepancy"
)
_MASKS = PREDICTED | word_set("mask masks brainmask")
_DERIVED = _MASKS | word_set("roi rois labelsts entropy risk inner outer pve pveseg probseg")
OTHER_SCANS = word_set(
    "adc dwi dti diffusion trace swi swan star perf perfusion dsc dce asl tof mra mrv mip stir "
    "scout localizer localiser survey subtraction subtraktion soustraction"
)
"""Words that name a scan which is none of the four sequences."""
_NOT_IMAGE = _DERIVED | OTHER_SCANS | word_set("warp field map rho ph phase imaginary inv1 inv2")
# With these a T2 is weighted by susceptibility, is steady-state, or may have its fluid nulled.
_NOT_T2 = word_set("gre ffe fl2d fl3d hemo medic merge ciss fiesta trufi ir tirm dir")
NOT_TRUTH = PREDICTED | word_set(
    "auto automated automatic output result model inference unet nnunet ai tissue parenchyma"
)
_TUMOUR = word_set("tumor tumour lesion glioma wt")
CERTAIN_TRUTH = word_set("gt truth groundtruth manual")
# Words that a truth's name may have although the scans' names do not.
TRUTH_WORDS = (
    _TUMOUR | CERTAIN_TRUTH | word_set("whole ground final corrected mask masks desc label binary")
)
STRIPPED = word_set("brain bet hdbet stripped skullstripped synthstrip ss masked")
REGISTERED = word_set("to reg coreg registered coregistered warped flirt aligned")
PROCESSED = (STRIPPED | REGISTERED) | word_set(
    "n4 n4bfc bias corr corrected biascorr restore denoised norm normalized resampled reoriented "
    "ras lps crop cropped defaced mpr nd inversewarped mixeltype"
)


@dataclass(frozen=True)
class Name:
    """A name's role, if it has one, and its other words, which tell the case."""

    role: str | None
    rest: tuple[str, ...]
    before: tuple[str, ...] = ()


def stem(file_name: str) -> str | None:
    """An image file's name without its suffix; None for any other file."""
    lower = file_name.lower()
    for suffix in SUFFIXES:
        if lower.endswith(suffix):
            # In Slicer's ".seg.nrrd", "seg" is worth keeping as a word.
            return file_name[: -len(suffix.removeprefix(".seg"))]
    return None


def other_of_pair(file: Path) -> Path | None:
    """The ``.img`` beside an Analyze ``.hdr``, or the other way round."""
    if pair := re.fullmatch(r"(.*\.)(hdr|img)(\.gz)?", file.name, re.IGNORECASE):
        suffix = "img" if pair[2].lower() == "hdr" else "hdr"
        other = f"{pair[1]}{suffix.upper() if pair[2].isupper() else suffix}{pair[3] or ''}"
        if file.with_name(other).is_file():
            return file.with_name(other)
    return None


def header_of(file: Path) -> Path:
    """The file by which an image is known: for an Analyze ``.img`` its header, else itself."""
    return file if stem(file.name) else other_of_pair(file) or file


@lru_cache(maxsize=2**14)
def words_of(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words without accents."""
    name = re.sub(r"(?<=[a-z]{2})(?=T[12]|FLAIR|Flair|Seg|Mask)", " ", name.replace("*", " star "))
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return tuple(re.findall(r"[^\W_]+", spell_out(plain.casefold())))


def title(file: Path, folder: Path) -> str:
    """The text that names a file of a case in `folder`: ``T1/scan.nii`` is named by its folder."""
    own = stem(file.name) or ""
    return own if role_of(own) or file.parent == folder else f"{own} {file.parent.name}"


def is_derived(name: str) -> bool:
    """Whether a name is that of a mask, a segmentation or a result, and so not of a scan."""
    return any(w in _DERIVED or _TRUTH.fullmatch(w) for w in map(_unnumbered, words_of(name)))


@lru_cache(maxsize=2**14)
def role_of(name: str) -> str | None:
    """The sequence that a name stands for, or "truth", or None."""
    return parse(words_of(name)).role


def parse_together(names: Sequence[str]) -> list[Name]:
    """Parse the names of one case, whose shared beginning is the case's and tells no role."""
    split = [words_of(name) for name in with_minus_signs(names)]
    alone = [parse(words) for words in split]
    named = [words for words, name in zip(split, alone, strict=True) if name.role] or split
    shared = 0
    if len(named) >= 3:
        while all(len(w) > shared + 1 and w[shared] == named[0][shared] for w in named):
            shared += 1
    # Three kinds of T1 also share a beginning, and that one does tell a role.
    lead = named[0][:shared] if named else ()
    together = [parse(w, shared if w[:shared] == lead else 0) for w in split]
    return max(together, alone, key=lambda parsed: len({name.role for name in parsed} - {None}))


@lru_cache(maxsize=2**14)
def parse(words: tuple[str, ...], start: int = 0) -> Name:
    """Find the role in `words[start:]`. The last mention wins, as tools append to names."""
    role, at = _last_mention(words, start)
    if role is None:
        return Name(None, words)
    if role == "truth":
        if NOT_TRUTH.intersection(words[start:]):
            return Name(None, words)
        if "brain" in words[max(at - 1, start) : at + 2] and not _TUMOUR.intersection(words):
            return Name(None, words)
    elif _is_other_image(words[start:], at - start, role):
        return Name(None, words)
    if role == "t1":
        # In "T1_to_T1_post" the contrast is the target's.
        own = takewhile(lambda word: _role_of_word(word) in (None, "flair"), words[at + 1 :])
        given = contrast_in([words[at], *own])
        leading = [word for word in words[start:at] if not _role_of_word(word)]
        if given or (given is None and contrast_in(leading, leading=True)):
            role = "t1ce"
    kept = [
        (index, word)
        for index, word in enumerate(words)
        if index < start
        or not (index == at or _role_of_word(word) or (index > at and is_technical(word)))
    ]
    return Name(role, tuple(w for _, w in kept), tuple(w for index, w in kept if index < at))


def _last_mention(words: tuple[str, ...], start: int) -> tuple[str | None, int]:
    """The role that the words name, and the index of the word that does."""
    role, at = None, 0
    for index, word in enumerate(words[start:], start):
        found = _role_of_word(word)
        if word in ("mask", "masks", "roi") and _TUMOUR.intersection(words[start:]):
            found = "truth"
        if found is None or (role and _is_aside(words, at, index, role, found)):
            continue
        role, at = found, index
    for index, word in enumerate(words[start:], start) if role is None else ():
        if is_t1_technique(word):
            return "t1", index
        if word == "fl" and set(words[index + 1 : index + 2]) <= STRIPPED | REGISTERED:  # CaPTk
            return "flair", index
    return role, at


@lru_cache(maxsize=2**12)
def _role_of_word(word: str) -> str | None:
    return "truth" if _TRUTH.fullmatch(word) else sequence_of(word)


def _unnumbered(word: str) -> str:
    return re.sub(r"^roi\d+$", "roi", word)  # dcm2niix's name for an overlay


def _is_aside(words: tuple[str, ...], at: int, index: int, role: str, found: str) -> bool:
    """Whether a later mention only qualifies the earlier one."""
    between = words[at + 1 : index]
    if found == "truth" or (words[at] in ("t1w", "t2w") and words[:at][-1:] == ("space",)):
        return False  # BIDS's space-T1w_FLAIR
    if role == "t2" and found == "flair":  # SPACE is also Siemens's 3-D spin echo.
        return words[index - 1] in _TARGET - {"space"}
    if role == "truth" or words[index - 1] in _TARGET or "space" in words[index + 1 : index + 2]:
        return True  # seg_flair, t2_to_t1, flair_t1_space
    if role in ("t1", "t1ce") and words[index] in ("flair", "darkfluid"):
        return all(map(is_technical, between))  # T1-FLAIR is T1-weighted.
    return role == "flair" and found == "t2" and all(map(is_technical, between))  # FLAIR_T2


def _is_other_image(words: tuple[str, ...], at: int, role: str) -> bool:
    """Whether the name is that of something made from a sequence, or only akin to it."""
    after = [_unnumbered(word) for word in words[at:]]
    # BIDS's "sub" is followed by the subject's name.
    subtracted = re.search(r"\bsub\b(?! \d)", " ".join(words[max(at - 1, 0) :]))
    return bool(
        _NOT_IMAGE.intersection(after)
        or _MASKS.intersection(words[:at])
        or subtracted
        or (role == "t2" and _NOT_T2.intersection(after))
    )
