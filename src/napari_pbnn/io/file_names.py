"""What a file's name, or a series' description, says that it is."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

SUFFIXES_BY_READER = {
    "nifti": (".nii.gz", ".nii.bz2", ".nii"),
    "itk": (".mha", ".mhd", ".seg.nrrd", ".nrrd", ".nhdr"),
}
"""The suffixes of image files, by the module of `io.formats` that reads them.

A new format gets a row here. The modules are named, not imported, so ``--help`` loads no NumPy.
"""
SUFFIXES = tuple(suffix for own in SUFFIXES_BY_READER.values() for suffix in own)


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CONTRAST = "ce|c|gd|gad|gado|gadolinium|post|postcontrast|postgd|postgad|contrast|km"
_PATTERNS = {
    "t1ce": re.compile(rf"(3d)?(t1w?({_CONTRAST})|(c|ce|gd|post)t1w?)"),
    "t1": re.compile(r"(3d|s)?t1(w|wi|n|pre|native|weighted|se|flair)?(3d)?|mprage|f?spgr|bravo"),
    "flair": re.compile(r"(3d)?(t2w?)?flair(3d)?|t2f|fla|darkfluid"),
    "t2": re.compile(r"(3d)?t2(w|wi|weighted|tse|fse)?(3d)?"),
    "truth": re.compile(r"d?segs?|segm|segmentations?|gt|truth|groundtruth|labels?|labelstr|ot"),
}
_ENHANCED = _set(_CONTRAST.replace("|", " ")) | {"enhanced"}
_PLAIN = _set("pre precontrast pregd non no without wo native")
_TARGET = _set("to in on onto space reg coreg registered")
_PREDICTED = _set(
    "pred preds predicted prediction predictions prob probability probabilities softmax "
    "uncertainty discrepancy"
)
_MASKS = _PREDICTED | _set("mask masks brainmask")
_DERIVED = _MASKS | _set("roi labelsts entropy risk inner outer")
_NOT_IMAGE = _DERIVED | _set("warp field map star rho swi adc dwi subtraction")
NOT_TRUTH = _PREDICTED | _set(
    "auto automated automatic output result model inference unet nnunet ai tissue parenchyma"
)
_TUMOUR = _set("tumor tumour lesion glioma wt")
CERTAIN_TRUTH = _set("gt truth groundtruth manual")
# Words that a truth's name may have although the scans' names do not.
TRUTH_WORDS = _TUMOUR | CERTAIN_TRUTH | _set("whole ground final corrected mask desc label binary")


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


@lru_cache(maxsize=2**14)
def words_of(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words without accents."""
    name = re.sub(r"(?<=[a-z]{2})(?=T[12]|FLAIR|Flair|Seg|Mask)", " ", name.replace("*", " star "))
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    plain = re.sub(r"dark[\W_]fluid", "darkfluid", plain.casefold())
    plain = re.sub(r"(post|pre)[\W_](?=op|treat|surg|proc|rt)", r"\1", plain)
    return tuple(re.findall(r"[^\W_]+", plain))


def title(file: Path, folder: Path) -> str:
    """The text that names a file of a case in `folder`: ``T1/scan.nii`` is named by its folder."""
    own = stem(file.name) or ""
    return own if role_of(own) or file.parent == folder else f"{own} {file.parent.name}"


def is_derived(name: str) -> bool:
    """Whether a name is that of a mask, a segmentation or a result, and so not of a scan."""
    return any(w in _DERIVED or _PATTERNS["truth"].fullmatch(w) for w in words_of(name))


@lru_cache(maxsize=2**14)
def role_of(name: str) -> str | None:
    """The sequence that a name stands for, or "truth", or None."""
    return parse(words_of(name)).role


def parse_together(names: Sequence[str]) -> list[Name]:
    """Parse the names of one case, whose shared beginning is the case's and tells no role."""
    split = [words_of(name) for name in names]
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
    role, at = None, 0
    for index in range(start, len(words)):
        word = words[index]
        found = _role_of_word(word)
        if word in ("mask", "roi") and _TUMOUR.intersection(words[start:]):
            found = "truth"
        if found is None or (role and _is_aside(words, at, index, role, found)):
            continue
        role, at = found, index
    if role is None:
        return Name(None, words)
    if role == "truth":
        if NOT_TRUTH.intersection(words[start:]):
            return Name(None, words)
        if "brain" in words[max(at - 1, start) : at + 2] and not _TUMOUR.intersection(words):
            return Name(None, words)
    elif _NOT_IMAGE.intersection(words[at:]) or _MASKS.intersection(words[start:at]):
        return Name(None, words)
    if role == "t1" and words[at] != "t1n" and _has_contrast(words[start:], at - start):
        role = "t1ce"
    kept = [
        (index, word)
        for index, word in enumerate(words)
        if index < start or not (_role_of_word(word) or (index > at and word in _ENHANCED | _PLAIN))
    ]
    return Name(role, tuple(w for _, w in kept), tuple(w for index, w in kept if index < at))


@lru_cache(maxsize=2**12)
def _role_of_word(word: str) -> str | None:
    return next((role for role, pattern in _PATTERNS.items() if pattern.fullmatch(word)), None)


def _is_aside(words: tuple[str, ...], at: int, index: int, role: str, found: str) -> bool:
    """Whether a later mention only qualifies the earlier one."""
    between = words[at + 1 : index]
    if found == "truth":
        return False
    if role == "truth" or words[index - 1] in _TARGET or "space" in words[index + 1 : index + 2]:
        return True  # seg_flair, t2_to_t1, flair_t1_space
    if role in ("t1", "t1ce") and words[index] == "flair":
        return all(word in _ENHANCED | _PLAIN | {"ax", "sag", "cor"} for word in between)
    if role == "t1ce" and words[index] in ("mprage", "spgr", "fspgr", "bravo"):
        return True
    return role == "flair" and found == "t2" and not between  # FLAIR_T2


def _has_contrast(words: tuple[str, ...], at: int) -> bool:
    if _PLAIN.intersection(words[max(at - 2, 0) :]) and "post" not in words[at:]:
        return False
    # A lone "c" before the sequence is more often a patient's initial.
    return bool(_ENHANCED.intersection(words[at:]) or (_ENHANCED - {"c"}).intersection(words[:at]))
