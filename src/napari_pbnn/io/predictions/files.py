"""Which files of a folder are a case's prediction. Only names are read.

Another patient's prediction would pass unnoticed, so a name must hold the case's name and nothing
more than words that say what the file is.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_pbnn.data.limits import MAX_FILES
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import CERTAIN_TRUTH, role_of, stem, words_of
from napari_pbnn.io.label_names import OEDEMA, kind_of

ARRAY_SUFFIXES = (".npz", ".npy")

_FOLD = re.compile(r"\b(?:fold|f|seed|run|sample|member|model|draw) ?(\d+)\b")
_RERUN = re.compile(r"\b(run|model) ?\d+\b")
_SOFT = re.compile(r"probs?|proba|probability|probabilities|softmax|sigmoid|soft")
_STACKED = re.compile(r"folds|samples|members|draws")
_FILLER = re.compile(
    rf"{_SOFT.pattern}|{_STACKED.pattern}|preds?|predicted|predictions?|d?segs?|segm|segmentation"
    r"|masks?|labels?|out|output|result|inference|auto|nnunet|unet|ensemble|mean|final|binary|map"
    r"|wt|whole|tumou?r|desc|probseg|trans|t1|t1ce|t2|flair|t1n|t1c|t2w|t2f"
)
_OTHER_MAPS = frozenset(
    {"uncertainty", "unc", "std", "entropy", "discrepancy", "risk", "inner", "outer", "state"}
)
# These tell one examination of a patient from another, even where every file has them.
_VISIT = re.compile(
    r"(pre|post)((op|treat|surg|rt)[a-z]*)?|baseline|follow(up)?|up|fu|recur[a-z]*|re(scan|test)"
    r"|repeat|early|late|before|after|first|second|ses(sion)?|visit|(tp|ses|fu|visit|w|m)\d+"
)
_FIRST_CHANNEL = "0000"
_TRUTH_FOLDERS = CERTAIN_TRUTH | {"labelstr", "labelsts"}
_MOST_LISTED = 20

Words = tuple[str, ...]


@dataclass(frozen=True)
class _Candidate:
    """A file as one case's prediction. `family` is its folder with the fold's number left out.

    `rerun` says that its number is a run's or a model's, which may stand beside the first try.
    """

    file: Path
    fold: tuple[int, ...]
    family: tuple[str, ...]
    soft: bool
    rerun: bool


class PredictionFiles:
    """The files under a folder, by the case names that they could stand for."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        if not self.folder.is_dir():
            raise PbnnError(f"There is no folder {folder}. Give --predictions a folder of files.")
        self._files = list(_listed(self.folder))
        if not self._files:
            raise PbnnError(
                f"{folder} holds no predictions: masks or probabilities as NIfTI, MetaImage, NRRD, "
                ".npz or .npy files, each named after its case."
            )
        stems = {words_of(name_of(file)) for file in self._files}
        shared = set.intersection(*map(set, stems)) if len(stems) > 1 else set()
        self._shared = {word for word in shared if not (word.isdigit() or _VISIT.fullmatch(word))}
        self._by_name: dict[Words, list[_Candidate]] = defaultdict(list)
        for file in self._files:
            for name, candidate in dict(self._readings(file)).items():
                self._by_name[name].append(candidate)

    def share_among(self, cases: Iterable[str]) -> None:
        """Leave each file to the longest of these names that it holds.

        Otherwise ``case_1_post.nii.gz`` could be taken for ``case_1`` as well as ``case_1_post``.
        """
        names = sorted({words_of(case) for case in cases} & self._by_name.keys(), key=len)
        longest = {each.file: len(name) for name in names for each in self._by_name[name]}
        for name in names:
            if own := [each for each in self._by_name[name] if longest[each.file] == len(name)]:
                self._by_name[name] = own
            else:
                del self._by_name[name]

    def files_for(self, case: str) -> tuple[Path, ...]:
        """The case's prediction: one file, or one for each fold.

        Raises
        ------
        PbnnError
            If there is none, or several that are not folds of one run.
        """
        found = self._by_name.get(words_of(case))
        if not found:
            raise PbnnError(f"No file in {self.folder} is named after {case}.")
        found = _folds_or_plain(found)
        # nnU-Net keeps further copies in subfolders.
        depth = min(len(each.family) for each in found)
        found = [each for each in found if len(each.family) == depth]
        if len({each.family for each in found}) > 1:
            raise self._ambiguity(case, found)
        files = []
        for fold in sorted({each.fold for each in found}):
            own = [each for each in found if each.fold == fold]
            own = [each for each in own if each.soft] or own
            # A file with a header can be placed more surely than a bare array.
            own = [each for each in own if not is_array(each.file)] or own
            if len(own) > 1:
                raise self._ambiguity(case, own)
            files.append(own[0].file)
            self._refuse_part(own[0].file)
        return tuple(files)

    def unmatched(self, cases: Sequence[str], others: Sequence[str] = ()) -> list[str]:
        """Sentences on the cases without a prediction, and the files without a case.

        Files of the `others` are not missed, and nor are they themselves.
        """
        known = (*cases, *others)
        used = {each.file for case in known for each in self._by_name.get(words_of(case), ())}
        passed_over = [
            each.file
            for found in filter(None, (self._by_name.get(words_of(case)) for case in cases))
            for each in found
            if each.fold and each not in _folds_or_plain(found)
        ]
        lists = {
            "Cases without a prediction": [c for c in cases if words_of(c) not in self._by_name],
            "Predictions without a case": [self._shown(f) for f in self._files if f not in used],
            "Runs left out for the file with the case's own name": [*map(self._shown, passed_over)],
        }
        return [
            f"{what} ({len(names)}): {', '.join(names[:_MOST_LISTED])}"
            + (", ..." if len(names) > _MOST_LISTED else ".")
            for what, names in lists.items()
            if names
        ]

    def _readings(self, file: Path) -> Iterator[tuple[Words, _Candidate]]:
        """Each case name that the file's own name holds, or that of a folder it lies in."""
        folders = (self.folder.name, *file.relative_to(self.folder).parts[:-1])
        parts = [*map(words_of, folders), own := words_of(name_of(file))]
        for at, part in enumerate(parts):
            if at < len(folders) and not self._says_nothing(own):
                continue
            for name, rest in self._splits(part):
                *above, last = (" ".join(rest if p == part else p) for p in parts[1:])
                fold = tuple(int(n) for text in (*above, last) for n in _FOLD.findall(text))
                family = tuple(_FOLD.sub("", text) for text in above)
                soft = is_array(file) or any(map(_SOFT.fullmatch, " ".join((*above, last)).split()))
                rerun = any(map(_RERUN.search, (*above, last)))
                yield name, _Candidate(file, fold, family, soft, rerun)

    def _splits(self, words: Words) -> Iterator[tuple[Words, Words]]:
        starts = [at for at in range(len(words)) if self._says_nothing(words[:at])]
        stops = [at for at in range(1, len(words) + 1) if self._ends_name(words[at:])]
        for start in starts:
            for stop in (stop for stop in stops if stop > start):
                yield words[start:stop], (*words[:start], *words[stop:])

    def _ends_name(self, words: Words) -> bool:
        """MONAI names its output after its first input: ``case_0000_seg``. That alone is a scan."""
        if len(words) > 1 and words[0] == _FIRST_CHANNEL and any(map(_FILLER.fullmatch, words)):
            words = words[1:]
        return self._says_nothing(words)

    def _says_nothing(self, words: Words) -> bool:
        """Whether these words could not tell one case from another."""
        left = _FOLD.sub("", " ".join(words)).split()
        return all(word in self._shared or _FILLER.fullmatch(word) for word in left)

    def _refuse_part(self, file: Path) -> None:
        """Refuse ``case_tumor`` beside ``case_edema``: the first may be only the core."""
        words = words_of(name_of(file))
        for at in (at for at, word in enumerate(words) if word in ("tumor", "tumour")):
            for other in (each for each in self._files if each.parent == file.parent):
                theirs = list(words_of(name_of(other)))
                if len(theirs) == len(words) and kind_of(theirs[at]) == OEDEMA:
                    theirs[at] = words[at]
                    if tuple(theirs) == words:
                        raise PbnnError(
                            f"{self._shown(file)} and {self._shown(other)} are parts of one "
                            "tumour. Join them in one label file."
                        )

    def _ambiguity(self, case: str, found: Sequence[_Candidate]) -> PbnnError:
        first = found[0]
        other = next((each for each in found if each.family != first.family), found[-1])
        return PbnnError(
            f"Both {self._shown(first.file)} and {self._shown(other.file)} are named after {case}. "
            "Give --predictions the folder of one model, or name folds fold_0, fold_1 and so on."
        )

    def _shown(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()


def _folds_or_plain(found: list[_Candidate]) -> list[_Candidate]:
    """Choose between numbered files and those that have just the case's name.

    A whole set of folds says more than its average. Other numbered files are second tries.
    """
    numbered = [each for each in found if each.fold]
    plain = [each for each in found if not each.fold]
    folds = {each.fold for each in numbered if not each.rerun}
    if not plain or (len(folds) > 1 and min(folds) <= (1,) * len(min(folds))):
        return numbered
    # A fold's own folder holds the original, of which the plain file in another is a copy.
    in_subfolders = all(each.family for each in plain) and all(each.family for each in numbered)
    own_folders = {each.family[:1] for each in plain}.isdisjoint(e.family[:1] for e in numbered)
    return numbered if folds and in_subfolders and own_folders else plain


def is_array(file: Path) -> bool:
    """Whether a file is NumPy's, and so has no header."""
    return file.suffix.lower() in ARRAY_SUFFIXES


def name_of(file: Path) -> str:
    """The name without its suffix; empty for a file that is neither an image nor an array."""
    return file.stem if is_array(file) else stem(file.name) or ""


def holds_samples(file: Path) -> bool:
    """Whether a 4-D file's name says that its volumes are samples, and not classes."""
    return any(map(_STACKED.fullmatch, words_of(name_of(file))[-2:]))


def _listed(root: Path) -> Iterator[Path]:
    """Image and array files, but for scans, truths and maps of other things."""
    count, seen = 0, set()
    for folder, inside, names in os.walk(root, followlinks=True):
        if (count := count + len(inside) + len(names)) > MAX_FILES:
            raise PbnnError(f"{root} holds more than {MAX_FILES:,} files: choose a part of it.")
        if (real := os.path.realpath(folder)) in seen:  # Links can form a loop.
            inside.clear()
            continue
        seen.add(real)
        inside[:] = sorted(
            name
            for name in inside
            if not name.startswith((".", "__")) and _TRUTH_FOLDERS.isdisjoint(words_of(name))
        )
        files = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        roles = {file: role_of(name_of(file)) for file in files if name_of(file)}
        # Beside scans, a "seg" is their truth. A lone "flair" is a mask named after its input.
        scans = len(set(roles.values()).intersection(SEQUENCES)) > 1
        for file, role in roles.items():
            last = words_of(name_of(file))[-1:]
            if not (scans and role) and (_OTHER_MAPS | CERTAIN_TRUTH).isdisjoint(last):
                yield file
