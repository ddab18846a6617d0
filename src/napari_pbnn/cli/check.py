"""`napari-pbnn check`."""

import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import case_paths, with_read_options
from napari_pbnn.data.sequences import ROLE_LABELS
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions

if TYPE_CHECKING:
    from napari_pbnn.io.source import CaseSource


@with_read_options
def check(
    read_options: ReadOptions,
    cases: options.ScansArgument = None,
    as_json: options.Json = False,
) -> None:
    """Say which file becomes which sequence, and what looks wrong. No model is run.

    \b
    Examples:
      napari-pbnn check BraTS2021_00000
      napari-pbnn check Task01/imagesTr --order flair,t1,t1ce,t2 --json
      napari-pbnn check dicom_export --t1ce 9 --confirm-roles
    """
    from napari_pbnn.io.discovery import find_cases

    sources = find_cases(case_paths(cases, read_options), read_options)
    reports = []
    for source in sources:
        try:
            report, display_id = _report(source)
        except PbnnError as error:
            if len(sources) == 1:
                raise
            report, display_id = {"case": source.name, "error": str(error)}, source.display_id
        reports.append(report)
        if not as_json:
            print("\n  ".join(_lines(report, display_id)), flush=True)
    if as_json:
        whole = reports[0] if len(sources) == 1 else {"cases": reports}
        print(json.dumps({"format_version": 1, **whole}, indent=2))
    if failed := sum("error" in report for report in reports):
        raise PbnnError(f"{failed} of {len(sources)} cases cannot be read.")


def _report(source: "CaseSource") -> tuple[dict[str, Any], str]:
    """What `--json` prints of a case; and the patient's ID, which it does not."""
    import nibabel as nib

    from napari_pbnn.io.reader import read_assigned
    from napari_pbnn.io.roles import assign

    assignment = assign(source)
    case = read_assigned(source, assignment)
    stored, voxel_ml = case.geometry.stored, case.geometry.voxel_ml
    report = {
        "case": case.name,
        "files": {role: scan.label for role, scan in assignment.roles.items()},
        "unused": [scan.label for scan in assignment.unused],
        "shape": list(stored.shape),
        "spacing_mm": stored.spacing_mm.round(4).tolist(),
        "orientation": "".join(nib.aff2axcodes(stored.affine)),
        "resampled": case.geometry.resampled,
        "brain_ml": round(float(case.brain.sum()) * voxel_ml, 3),
        "truth_ml": None if case.truth is None else round(float(case.truth.sum()) * voxel_ml, 3),
        "warnings": [warning.message for warning in case.warnings],
        "warning_codes": [warning.code for warning in case.warnings],
    }
    return report, case.display_id


def _lines(report: dict[str, Any], display_id: str) -> Iterator[str]:
    # Only a terminal is a screen; redirected output is a log.
    yield (
        f"{report['case']} ({display_id})" if display_id and sys.stdout.isatty() else report["case"]
    )
    if "error" in report:
        yield f"Error: {report['error']}"
        return
    for role, label in {**ROLE_LABELS, "brain_mask": "Mask"}.items():
        if role in report["files"]:
            yield f"{label:<7}{report['files'][role]}"
    for label in report["unused"]:
        yield f"{'Unused':<7}{label}"
    shape = " x ".join(map(str, report["shape"]))
    spacing = " x ".join(f"{step:g}" for step in report["spacing_mm"])
    resampled = ", resampled to 1 mm" if report["resampled"] else ""
    yield f"{'Grid':<7}{shape} voxels of {spacing} mm, {report['orientation']}{resampled}"
    truth = "" if report["truth_ml"] is None else f", true tumour {report['truth_ml']:.1f} mL"
    yield f"{'Brain':<7}{report['brain_ml']:.0f} mL{truth}"
    yield from [f"Warning: {warning}" for warning in report["warnings"]] or ["No warnings."]
