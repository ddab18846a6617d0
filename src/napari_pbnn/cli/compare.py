"""`napari-pbnn compare`."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.flag_groups import RunFlags, refuse, with_run_flags
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.printing import say, with_progress
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ABSENT, ReadOptions
from napari_pbnn.runs.notices import INTENDED_USE


@with_read_options
@with_run_flags()
def compare(
    studies: Annotated[
        list[Path],
        typer.Argument(
            metavar="BEFORE AFTER [MORE...]",
            help="One patient's studies, the earliest first: scans, DICOM or saved results.",
        ),
    ],
    out: options.OutDir,
    flags: RunFlags,
    read_options: ReadOptions,
    masks: Annotated[
        list[str] | None,
        typer.Option(
            "--mask", metavar="FILE", help="A reader's mask, or none. Give it once for each study."
        ),
    ] = None,
    dates: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="The studies' dates, such as 2024-01-31,2024-05-02."),
    ] = None,
    same_patient: Annotated[
        bool, typer.Option("--same-patient", help="Accept different DICOM patient IDs.")
    ] = False,
    overwrite: options.Overwrite = False,
    pseudonyms: options.Pseudonyms = False,
) -> None:
    """Compare a patient's latest study with the earlier ones: new lesions, and each change.

    Studies that have dates are put in their order. Saved results are taken as they are, with
    their corrections.

    \b
    Examples:
      napari-pbnn compare scans/january scans/may --out change
      napari-pbnn compare scans/january scans/may --mask none --mask may.nii.gz --out change
      napari-pbnn compare dicom/patient_1/* --out change
    """
    from napari_pbnn.follow_up import comparison, identity, inputs, saving, wording
    from napari_pbnn.follow_up.alignment import align
    from napari_pbnn.runs.result import Result
    from napari_pbnn.sampling.starting import check_device, sampler_for

    if len(studies) < 2:
        raise PbnnError("Give two studies or more: BEFORE and AFTER.")
    files = masks or [ABSENT] * len(studies)
    if len(files) != len(studies):
        raise PbnnError(
            f"Give --mask once for each of the {len(studies)} studies: a file, or none."
        )
    days = _dates(dates, len(studies))
    saving.check_destination(out, overwrite=overwrite)
    members = [inputs.find_study(path, read_options) for path in studies]
    if all(member.saved or file != ABSENT for member, file in zip(members, files, strict=True)):
        refuse(flags.asked, "Saved results and masks are compared as they are")
    else:
        check_device(flags.device)

    opened = [with_progress(member.name, inputs.open_study(member)) for member in members]
    cases = [each.case if isinstance(each, Result) else each for each in opened]
    if not same_patient:
        identity.check_ids(cases)
    order = identity.order_of(days or [identity.id_and_date(case)[1] for case in cases])
    if order != sorted(order):
        say(f"By their dates, the studies' order is {', '.join(cases[n].name for n in order)}.")
    for place in order[:-1]:  # Another patient is refused before anything is sampled.
        align(cases[place], cases[order[-1]])

    results = []
    for place in order:
        if files[place] == ABSENT:
            steps = inputs.outlined(opened[place], flags.run, sampler_for(flags.run, flags.device))
            results.append(with_progress(cases[place].name, steps))
        else:
            results.append(inputs.with_mask(cases[place], Path(files[place]).expanduser()))
    found = comparison.compare(*results, dates=days and sorted(days), same_patient=same_patient)
    found.save(out, overwrite=overwrite, pseudonym=pseudonyms)
    print(*wording.lines(found), f"-> {out / saving.PAGE_FILE}", INTENDED_USE, sep="\n", flush=True)


def _dates(text: str | None, count: int) -> list[date] | None:
    if text is None:
        return None
    try:
        days = [date.fromisoformat(each.strip()) for each in text.split(",")]
    except ValueError as error:
        raise PbnnError(f"--dates takes dates such as 2024-01-31,2024-05-02: {error}.") from None
    if len(days) != count:
        raise PbnnError(f"--dates has {len(days)} dates for {count} studies. Give one for each.")
    return days
