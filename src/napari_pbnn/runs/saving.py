"""Saving a result as a folder: maps for other tools, and a state file that has no images.

These are the files of version 2. The NIfTI files lie on the FLAIR file's grid, and follow a
reader's corrections. The names mean the whole tumour, and each further region has its like, such as
`prediction_core.nii.gz`. `--overwrite` replaces a result's own files and keeps any others.

`probability.nii.gz`, `uncertainty.nii.gz`
    The samples' mean and, with two or more, their standard deviation (n - 1), in float32.
`prediction.nii.gz`
    The mask, in uint8.
`labels.nii.gz`
    With several regions: 1 is non-enhancing core, 2 oedema and 3 enhancing tumour.
`left_out.nii.gz`
    Any fragments that the mask leaves out as probably false.
`discrepancy.nii.gz`
    With truth: +1 is missed and -1 over-called, in int8.
`error_risk.nii.gz`, `inner.nii.gz`, `outer.nii.gz`
    The calibrated read-outs, unless they are withheld.
`prediction.seg.dcm`
    For DICOM input, a SEG that refers to the FLAIR series.
`prediction_on_<sequence>.nii.gz`, `labels_on_<sequence>.nii.gz`
    For a prepared case, the masks on each raw scan.
`summary.json`
    The figures, which `runs.summary` describes.
`state.npz`
    The statistics, calibration, corrections, truth and brain mask. It has no images, paths or
    pickles.
"""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_folder, check_writable, claim, is_vacant
from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.regions import WHOLE, nested, to_labels
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_record import case_to_record
from napari_pbnn.io.writer import SEG_FILE, export_regions, pseudonymised, write_stored_nifti
from napari_pbnn.metrics.overlap import discrepancy
from napari_pbnn.runs.cache import Arrays, Fields, write_record
from napari_pbnn.runs.images import keep_images, without_files
from napari_pbnn.runs.trust import chances_to_store
from napari_pbnn.user_folders import without_paths

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

FORMAT_VERSION = 2
SUMMARY_FILE = "summary.json"
STATE_FILE = "state.npz"


class ResultExists(PbnnError):
    """An earlier result lies where a new one was to go, and replacing it was not asked for."""

    other_scans = False
    """The earlier result is of different images, and so perhaps of another patient."""


def check_destination(folder: Path, *, overwrite: bool, case: Case | None = None) -> None:
    """Refuse a folder that `save_result` would refuse, before any time is spent on sampling."""
    if (folder / STATE_FILE).is_file():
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


def save_result(result: "Result", folder: Path, *, overwrite: bool, pseudonym: bool) -> Path:
    """Do the work of `Result.save`."""
    if not result.finished:
        raise PbnnError("The run is unfinished, and its files would look final. Finish it first.")
    with claim(folder):
        check_destination(folder, overwrite=overwrite, case=result.case)
        notes = {code: without_paths(note) for code, note in result.model.notes.items()}
        if pseudonym:
            # The calibration knows its cases by name, so the warning must be kept in words.
            notes |= {w.code: w.message for w in result.warnings if w.code == "calibration-case"}
            result = replace(result, case=pseudonymised(result.case))
        if notes != result.model.notes:
            result = replace(result, model=replace(result.model, notes=notes))
        with atomic_folder(folder, replaces=_files_of(folder)) as partial:
            mask_ml = _write_maps(result, partial)
            write_state(result, partial / STATE_FILE)
            summary = result.summary()
            if result.case.geometry.resampled:
                summary["saved_mask_ml"] = round(mask_ml, 3)
            summary["files"] = sorted([SUMMARY_FILE, *(file.name for file in partial.iterdir())])
            text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
            (partial / SUMMARY_FILE).write_text(text + "\n", encoding="utf-8", errors="replace")
    keep_images(result.case)
    return folder


def write_state(result: "Result", file: Path) -> None:
    """Write all that `open_result` needs. That is neither the images nor any path."""
    case, case_arrays = case_to_record(without_files(result.case).without_images())
    samples, sample_arrays = statistics_record(result)
    view, view_arrays = view_record(result)
    fields = {"format_version": FORMAT_VERSION, "case": case, **samples, **view}
    arrays = {f"case.{name}": array for name, array in case_arrays.items()} | sample_arrays
    arrays |= {f"chances.{name}": chance for name, chance in chances_to_store(result).items()}
    write_record(file, fields, view_arrays | arrays)


def statistics_record(result: "Result") -> tuple[Fields, Arrays]:
    """What the sampling gave, which tells nothing of the case's name or truth."""
    regions: Fields = {}
    arrays: Arrays = {}
    for region, statistics in result.statistics.items():
        regions[region], own = statistics.to_record()
        arrays |= {f"samples.{region}.{name}": array for name, array in own.items()}
    return {"samples": regions, "device": result.device}, arrays


def view_record(result: "Result") -> tuple[Fields, Arrays]:
    """All of a result but its case and its statistics."""
    fields = {
        "model": asdict(result.model),
        "settings": asdict(result.settings),
        "sampler_version": result.sampler_version,
        "thresholds": result.thresholds,
        "descriptors": result.descriptors,
        "diameters": [pair.to_json() for pair in result.diameters],
    }
    if result.placement.to_atlas:  # Finding it again would need the images, and half a second.
        fields["placement"] = result.placement.to_json()
    chances = {} if result.case.has_images else result.stored_chances
    arrays = {f"chances.{name}": chance for name, chance in chances.items()}
    return fields, arrays | result.corrections.to_arrays()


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


def mask_source(view: "Result") -> tuple[NDArray[np.float32], float]:
    """A map and a threshold that give the region's mask, on any grid that the map is moved to."""
    if view.corrections:
        return view.prediction.astype(np.float32), 0.5
    if (left_out := view.left_out).any():
        return np.where(left_out, 0, view.probability), view.threshold
    return view.probability, view.threshold


def _write_maps(result: "Result", folder: Path) -> float:
    """Write the NIfTI files and the case's exports, and give the whole tumour's volume in mL."""
    geometry = result.case.geometry
    views = {region: result.for_region(region) for region in result.regions}

    def write(name: str, region: str, stored: NDArray) -> None:
        name += f"_{region}" * (region != WHOLE)
        write_stored_nifti(folder / f"{name}.nii.gz", stored, geometry)

    # Thresholding after resampling keeps the files true to one another on the input's grid.
    masks, kept = {}, {}
    for region, view in views.items():
        write("probability", region, probability := geometry.to_stored(view.probability))
        if (left_out := view.left_out).any():
            write("left_out", region, geometry.to_stored(left_out))
        kept[region] = values, threshold = mask_source(view)
        if values is not view.probability:
            probability = geometry.to_stored(values)
        masks[region] = probability > threshold
    for region, prediction in nested(masks).items():
        view = views[region]
        write("prediction", region, prediction)
        if view.has_spread:  # Otherwise, a file of zeros would be read as certainty.
            write("uncertainty", region, geometry.to_stored(view.uncertainty))
        if (truth := view.truth) is not None:
            write("discrepancy", region, discrepancy(prediction, geometry.to_stored(truth)))
        assessment = view.assessment()
        if assessment.error_risk is not None:
            write("error_risk", region, geometry.to_stored(assessment.error_risk))
        if assessment.inner is not None and assessment.outer is not None:
            write("inner", region, geometry.to_stored(assessment.inner) & prediction)
            write("outer", region, geometry.to_stored(assessment.outer) | prediction)
    if len(views) > 1:
        write("labels", WHOLE, to_labels(masks))
    export_regions(folder, result.case, kept, edited=result.edited)
    return int(np.count_nonzero(masks[WHOLE])) * geometry.stored_voxel_ml
