"""A folder of labelled cases, made ready for fitting."""

import tempfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_pbnn.cases.case import Case
from napari_pbnn.cases.reading import CaseSource, read_case
from napari_pbnn.errors import PbnnError
from napari_pbnn.training.crops import StoredCase
from napari_pbnn.training.loop import Progress, Report


def choose_held_out(names: Collection[str], count: int) -> tuple[str, ...]:
    """Pick cases by a hash of their names, so that every model of one data set shares them."""
    if not 0 <= count < len(names):
        raise PbnnError(f"{count} of {len(names)} cases cannot be held out: none would be left.")
    return tuple(sorted(sorted(names, key=lambda name: zlib.crc32(name.encode()))[:count]))


def read_labelled(source: CaseSource) -> Case:
    case = read_case(source)
    if case.truth is None:
        why = "".join(f" {w.message}" for w in case.warnings if w.code.startswith("truth-"))
        raise PbnnError(f"{case.name} has no usable truth, which fitting needs.{why}")
    return case


@contextmanager
def stored_cases(
    sources: Sequence[CaseSource], report: Report, *, labelled: bool = True
) -> Iterator[list[StoredCase]]:
    """Read each case once into a temporary folder, about 40 MB a case."""
    with tempfile.TemporaryDirectory(prefix="napari-pbnn-", ignore_cleanup_errors=True) as folder:
        stored = []
        for number, source in enumerate(sources):
            report(Progress("Reading cases", number / len(sources)))
            case = read_labelled(source) if labelled else read_case(source)
            try:
                stored.append(StoredCase.store(case, Path(folder, f"{number}.npy")))
            except OSError as error:
                raise PbnnError(
                    f"The training data does not fit in {folder}: {error.strerror or error}. "
                    "Point the TMPDIR variable at a disk with 40 MB free for each case."
                ) from error
        yield stored
