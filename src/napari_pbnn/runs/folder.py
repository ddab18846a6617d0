"""Opening the folder of a saved result. It needs neither the scans, nor the model, nor torch."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_pbnn.data.case import Case
from napari_pbnn.data.corrections import Corrections
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.io.case_record import case_from_record
from napari_pbnn.io.options import DEFAULT_OPTIONS, ReadOptions, options_record
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.measures.location import Placement
from napari_pbnn.runs.cache import DAMAGE, Arrays, Fields, open_record
from napari_pbnn.runs.images import with_images
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.saving import FORMAT_VERSION, STATE_FILE, SUMMARY_FILE
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward

NO_IMAGES = (
    "The scans of this result were not found, so it has its maps alone. Say where they are with "
    "--scans."
)
_TRUTH_OPTIONS = ("truth", "labels", "trust_header")


def is_result(path: str | Path) -> bool:
    """Whether `path` is a saved result's folder, or its summary or state file."""
    return (result_folder(Path(path)) / STATE_FILE).is_file()


def result_folder(path: Path) -> Path:
    """The folder that `path` stands for, if it is a result's summary or state file."""
    return path.parent if path.name in (SUMMARY_FILE, STATE_FILE) else path


def single_result(paths: Sequence[Path]) -> Path | None:
    """The saved result that `paths` name, or None for scans. Anything more is refused."""
    if not any(map(is_result, paths)):
        return None
    if len({result_folder(path).resolve() for path in paths}) > 1:
        raise PbnnError(
            f"These are {len(paths)} inputs, and a window shows one case. Open one result, and "
            "compare it with another in the error analysis; or go through a folder with `review`."
        )
    return result_folder(paths[0])


def open_result(path: str | Path, options: ReadOptions = DEFAULT_OPTIONS) -> Result:
    """Open a saved result, with its images if they can be found.

    A result holds no images. They are looked for by their fingerprint: where they were when it
    was saved on this computer, in the folder `options.scans`, and beside the result. If they are
    not found, `result.case.has_images` is False and every map and figure is there all the same.
    """
    check_reading_options(options)
    result = read_state(path)
    return replace(result, case=with_images(result.case, result_folder(Path(path)), options))


def check_reading_options(options: ReadOptions) -> None:
    """Refuse the options that cannot apply to a saved result, so that none is ignored."""
    for name in options_record(replace(options, only=None, scans=None)):
        if name in _TRUTH_OPTIONS or not options.scans:
            raise PbnnError(
                f"A saved result keeps the case as it was read, so --{name.replace('_', '-')} "
                "cannot apply. Leave it out, or give the scans: their samples are still cached."
            )


def read_state(path: str | Path) -> Result:
    """Open a saved result without looking for its images."""
    file = result_folder(Path(path)) / STATE_FILE
    if not file.is_file():
        raise PbnnError(f"{path} is not a saved result: it has no {STATE_FILE}.")
    try:
        with open_record(file) as (fields, arrays):
            refuse_newer(path, fields["format_version"], FORMAT_VERSION)
            if fields["format_version"] == 1:
                fields, arrays = _from_version_1(fields, arrays)
            case = case_from_record(fields["case"], _part(arrays, "case."))
            return result_from_record(case, fields, arrays)
    except PermissionError as error:
        raise PbnnError(f"{file} cannot be read: {error.strerror}.") from error
    except DAMAGE as error:
        raise PbnnError(
            f"{file} is damaged or cut short ({error}). Sample the case again."
        ) from error


def statistics_from_record(case: Case, fields: Fields, arrays: Arrays) -> dict[str, PushForward]:
    """The inverse of `statistics_record`."""
    return {
        region: PushForward.from_record(case.brain, own, _part(arrays, f"samples.{region}."))
        for region, own in fields["samples"].items()
    }


class _LazyStatistics(Mapping[str, PushForward]):
    """Unpacks each region when any thread first asks for it, since one takes over 100 MB."""

    def __init__(self, case: Case, fields: Fields, arrays: Arrays) -> None:
        self._brain, self._lock = case.brain, threading.Lock()
        self._regions: dict[str, Any] = {
            region: (own, _part(arrays, f"samples.{region}."))
            for region, own in fields["samples"].items()
        }

    def __getitem__(self, region: str) -> PushForward:
        if not isinstance(self._regions[region], PushForward):
            with self._lock:
                if isinstance(packed := self._regions[region], tuple):
                    self._regions[region] = PushForward.from_record(self._brain, *packed)
        return self._regions[region]

    def __iter__(self) -> Iterator[str]:
        return iter(self._regions)

    def __len__(self) -> int:
        return len(self._regions)


def result_from_record(case: Case, fields: Fields, arrays: Arrays, *, lazy: bool = False) -> Result:
    """The inverse of `statistics_record` and `view_record` together.

    If `lazy`, a region's maps are unpacked only once they are needed, so that a case shows sooner.
    """
    return Result(
        case,
        (_LazyStatistics if lazy else statistics_from_record)(case, fields, arrays),
        ModelRecord(**fields["model"]),
        Settings(**fields["settings"]),
        fields["device"],
        sampler_version=fields["sampler_version"],
        stored_descriptors=fields["descriptors"],
        corrections=Corrections.from_arrays(arrays),
        stored_chances=_part(arrays, "chances."),
        stored_placement=Placement(**fields["placement"]) if "placement" in fields else None,
        diameters=tuple(map(Diameters.from_json, fields.get("diameters", ()))),
    ).with_thresholds(fields["thresholds"])


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _from_version_1(fields: Fields, arrays: Arrays) -> tuple[Fields, Arrays]:
    """Version 1 held the images, and the whole tumour alone."""
    view = fields["view"]
    changes = {
        "samples": {WHOLE: fields["samples"]},
        "thresholds": {WHOLE: (view["threshold"], view["uncertainty_threshold"])},
        "descriptors": None,
    }
    renamed = {name.replace("samples.", f"samples.{WHOLE}."): arrays[name] for name in arrays}
    return fields | view | changes, renamed
