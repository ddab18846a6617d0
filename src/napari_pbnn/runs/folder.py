"""A result as a folder: maps for other tools, and a state file that napari-pbnn reopens."""

import json
import zipfile
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_folder, check_writable, is_vacant
from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.io.case_record import case_from_record, case_to_record
from napari_pbnn.io.writer import SEG_FILE, pseudonymised, write_exports, write_stored_nifti
from napari_pbnn.metrics.overlap import discrepancy
from napari_pbnn.runs.result import FORMAT_VERSION, Result
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward

SUMMARY_FILE = "summary.json"
STATE_FILE = "state.npz"


class ResultExists(PbnnError):
    """An earlier result lies where a new one was to go, and replacing it was not asked for."""

    other_scans = False
    """The earlier result is of different images, and so perhaps of another patient."""


def is_result(path: str | Path) -> bool:
    """Whether `path` is a saved result's folder, or its summary or state file."""
    return (_folder_of(Path(path)) / STATE_FILE).is_file()


def check_destination(folder: Path, *, overwrite: bool, case: Case | None = None) -> None:
    """Refuse a folder that `save_result` would refuse, before time is spent on sampling."""
    if is_result(folder):
        if not overwrite:
            earlier = _summary_in(folder).get("case_fingerprint")
            other = case is not None and earlier not in (None, case.fingerprint)
            error = ResultExists(
                f"{folder} holds an earlier result{', of other scans' * other}. Pass --overwrite "
                "to replace it, or choose another folder."
            )
            error.other_scans = other
            raise error
    elif not is_vacant(folder):
        raise PbnnError(f"{folder} exists and is not a saved result. Choose a new or empty folder.")
    check_writable(folder)


def save_result(result: Result, folder: Path, *, overwrite: bool, pseudonym: bool) -> Path:
    if not result.finished:
        raise PbnnError("The run is unfinished, and its files would look final. Finish it first.")
    check_destination(folder, overwrite=overwrite, case=result.case)
    if pseudonym:
        # The calibration knows its cases by name, so the warning must be kept in words.
        seen = {w.code: w.message for w in result.warnings if w.code == "calibration-case"}
        model = replace(result.model, notes=result.model.notes | seen)
        result = replace(result, case=pseudonymised(result.case), model=model)
    with atomic_folder(folder, replaces=_files_of(folder)) as partial:
        mask_ml = _write_maps(result, partial)
        write_state(result, partial / STATE_FILE)
        summary = result.summary()
        if result.case.geometry.resampled:
            summary["saved_mask_ml"] = round(mask_ml, 3)
        summary["files"] = sorted([SUMMARY_FILE, *(file.name for file in partial.iterdir())])
        text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
        (partial / SUMMARY_FILE).write_text(text + "\n", encoding="utf-8", errors="replace")
    return folder


def open_result(path: str | Path) -> Result:
    """Reopen a saved result. It needs neither the scans, nor the model, nor torch."""
    file = _folder_of(Path(path)) / STATE_FILE
    if not file.is_file():
        raise PbnnError(f"{path} is not a saved result: it has no {STATE_FILE}.")
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            fields = json.loads(stored["fields"].tobytes())
            refuse_newer(path, fields["format_version"], FORMAT_VERSION)
            case_arrays, sample_arrays = (
                {name.removeprefix(part): stored[name] for name in stored if name.startswith(part)}
                for part in ("case.", "samples.")
            )
        case = case_from_record(fields["case"], case_arrays)
        return Result(
            case,
            PushForward.from_record(case.brain, fields["samples"], sample_arrays),
            ModelRecord(**fields["model"]),
            Settings(**fields["settings"]),
            **fields["view"],
        )
    except PermissionError as error:
        raise PbnnError(f"{file} cannot be read: {error.strerror}.") from error
    except (
        OSError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise PbnnError(
            f"{file} is damaged or cut short ({error}). Sample the case again."
        ) from error


def _folder_of(path: Path) -> Path:
    return path.parent if path.name in (SUMMARY_FILE, STATE_FILE) else path


def _summary_in(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / SUMMARY_FILE).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _files_of(folder: Path) -> list[str]:
    """The files that an earlier result wrote, as against those that its user added."""
    try:
        return [str(name) for name in _summary_in(folder)["files"]]
    except (KeyError, TypeError):
        optional = ("discrepancy.nii.gz", "error_risk.nii.gz", "inner.nii.gz", "outer.nii.gz")
        return [*optional, *(f"prediction_on_{name}.nii.gz" for name in SEQUENCES), SEG_FILE]


def _write_maps(result: Result, folder: Path) -> float:
    """Write the NIfTI files and the case's own exports; give the written mask's volume in mL."""
    case, geometry = result.case, result.case.geometry

    def write(name: str, stored: NDArray) -> None:
        write_stored_nifti(folder / f"{name}.nii.gz", stored, geometry)

    # Thresholding after resampling keeps the files true to one another on the input's grid.
    probability = geometry.to_stored(result.probability)
    prediction = probability > result.threshold
    write("probability", probability)
    write("prediction", prediction)
    if result.has_spread:  # Elsewhere, a file of zeros would be read as certainty.
        write("uncertainty", geometry.to_stored(result.uncertainty))
    if case.truth is not None:
        write("discrepancy", discrepancy(prediction, geometry.to_stored(case.truth)))
    trust = result.assessment()
    if trust.error_risk is not None:
        write("error_risk", geometry.to_stored(trust.error_risk))
    if trust.inner is not None and trust.outer is not None:
        write("inner", geometry.to_stored(trust.inner) & prediction)
        write("outer", geometry.to_stored(trust.outer) | prediction)
    write_exports(folder, case, result.probability, result.threshold)
    return int(np.count_nonzero(prediction)) * geometry.stored_voxel_ml


def write_state(result: Result, file: Path) -> None:
    """Write all that `open_result` needs."""
    case_fields, case_arrays = case_to_record(result.case)
    sample_fields, sample_arrays = result.push_forward.to_record()
    view = ("device", "threshold", "uncertainty_threshold", "sampler_version")
    fields = {
        "format_version": FORMAT_VERSION,
        "case": case_fields,
        "samples": sample_fields,
        "model": asdict(result.model),
        "settings": asdict(result.settings),
        "view": {name: getattr(result, name) for name in view},
    }
    arrays = {
        "fields": np.frombuffer(json.dumps(fields).encode(), np.uint8),
        **{f"case.{name}": array for name, array in case_arrays.items()},
        **{f"samples.{name}": array for name, array in sample_arrays.items()},
    }
    # np.savez_compressed has no level to set, and its own takes several times as long.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.ascontiguousarray(array), allow_pickle=False)
