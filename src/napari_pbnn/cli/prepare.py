"""`napari-pbnn prepare`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import case_paths, with_read_options
from napari_pbnn.cli.printing import say, with_progress
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions

if TYPE_CHECKING:
    from napari_pbnn.io.source import CaseSource


@with_read_options
def prepare(
    out: options.OutDir,
    read_options: ReadOptions,
    cases: options.ScansArgument = None,
    overwrite: options.Overwrite = False,
    pseudonyms: options.Pseudonyms = False,
) -> None:
    """Co-register raw scans and strip the skull. Look at preview.png before going on.

    Each case gets a folder of its own. Results of a prepared case are also written onto its raw
    scans.

    \b
    Examples:
      napari-pbnn prepare dicom_export --out prepared
      napari-pbnn prepare raw_case --brain-mask raw_case/mask.nii.gz --out prepared
    """
    from napari_pbnn.io.discovery import find_cases

    sources = find_cases(case_paths(cases, read_options), read_options)
    failed = 0
    for source in sources:
        try:
            _prepare(source, out, overwrite=overwrite, pseudonyms=pseudonyms)
        except PbnnError as error:
            if len(sources) == 1:
                raise
            failed += 1
            say(f"{source.name}: skipped. {error}")
    if failed:
        raise PbnnError(f"{failed} of {len(sources)} cases were not prepared.")


def _prepare(source: "CaseSource", out: Path, *, overwrite: bool, pseudonyms: bool) -> None:
    from napari_pbnn.atomic import check_writable, claim
    from napari_pbnn.io.writer import pseudonymised
    from napari_pbnn.plotting.preview import draw_preview
    from napari_pbnn.preprocess.preparation import PREVIEW_FILE, check_destination, prepare_steps

    if source.problem:
        raise PbnnError(source.problem)
    with ExitStack() as claims:

        def reserve(name: str) -> Path:
            claims.enter_context(claim(out / name))
            check_destination(out / name, source, overwrite=overwrite)
            return out / name

        if pseudonyms:  # The folder's name comes only with the voxels.
            check_writable(out / source.name)
        else:
            folder = reserve(source.name)
        preparation = with_progress("Preparing", prepare_steps(source))
        if pseudonyms:
            preparation = replace(preparation, case=pseudonymised(preparation.case))
            folder = reserve(preparation.case.name)
        preparation.save(folder, draw_preview(preparation))
    lines = [
        f"{source.name} -> {folder}",
        preparation.describe(),
        *(f"Warning: {warning.message}" for warning in preparation.case.warnings),
        f"Look at {folder / PREVIEW_FILE}: the outline must hold brain and tumour in all.",
    ]
    print("\n  ".join(lines), flush=True)
