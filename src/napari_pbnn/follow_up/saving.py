"""A comparison as a folder: `comparison.json`, the change maps, and a page for people.

`comparison.html`
    The findings, with both studies pictured. With three studies or more, the latest is compared
    with each of the others, and volume is plotted over time.
`comparison.json`
    `regions.<name>` has `change_ml`, `change_interval_ml` and `exceeds_uncertainty`, which is null
    if no verdict is given. There are also `headline`, `days_between`, `new_enhancing_lesions`,
    `lesions`, `rano`, `studies`, `older`, `registration` and `notes`. Each of the `studies` has
    `draft`, `draft_regions` and `regions_by_reader`.
`change.nii.gz`, `change_<region>.nii.gz`
    On the later scan, 1 is new, 2 stable and 3 resolved.
"""

import json
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from napari_pbnn.atomic import atomic_folder, check_writable, claim, is_vacant
from napari_pbnn.data.regions import REGIONS, WHOLE, region_title
from napari_pbnn.errors import PbnnError
from napari_pbnn.follow_up import pictures, wording
from napari_pbnn.follow_up.comparison import Comparison
from napari_pbnn.io.writer import pseudonymised, write_nifti
from napari_pbnn.plotting.slices import data_url
from napari_pbnn.plotting.template import page_template
from napari_pbnn.runs.notices import INTENDED_USE

SUMMARY_FILE, PAGE_FILE, PLOT_FILE = "comparison.json", "comparison.html", "volumes.png"
_MAPS = {name: f"change{f'_{name}' * (name != WHOLE)}.nii.gz" for name in REGIONS}


class ComparisonExists(PbnnError):
    """An earlier comparison lies where a new one was to go."""


def check_destination(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder that `save_comparison` would refuse, before any time is spent."""
    if (folder / SUMMARY_FILE).is_file():
        if not overwrite:
            raise ComparisonExists(
                f"{folder} holds an earlier comparison. Pass --overwrite to replace it, or choose "
                "another folder."
            )
    elif not is_vacant(folder):
        raise PbnnError(f"{folder} exists and is not a comparison. Choose a new or empty folder.")
    check_writable(folder)


def save_comparison(
    comparison: Comparison, folder: Path, *, overwrite: bool, pseudonym: bool
) -> Path:
    """Do the work of `Comparison.save`."""
    if pseudonym:
        comparison = _pseudonymised(comparison)
    with claim(folder):
        check_destination(folder, overwrite=overwrite)
        with atomic_folder(folder, replaces=[PLOT_FILE, *_MAPS.values()]) as partial:
            for name in comparison.regions:
                geometry = comparison.after.case.geometry
                write_nifti(partial / _MAPS[name], comparison.change_map(name), geometry)
            plot = None
            if comparison.older:
                pictures.draw_volumes(plot := Figure((7, 3.2), dpi=150), comparison)
                plot.savefig(partial / PLOT_FILE)
            summary = json.dumps(comparison.summary(), indent=2, ensure_ascii=False)
            for name, text in ((SUMMARY_FILE, summary), (PAGE_FILE, _page(comparison, plot))):
                (partial / name).write_text(text + "\n", encoding="utf-8", errors="replace")
    return folder


def _pseudonymised(comparison: Comparison) -> Comparison:
    before, after = (
        replace(each, case=pseudonymised(each.case))
        for each in (comparison.before, comparison.after)
    )
    older = tuple(map(_pseudonymised, comparison.older))
    return replace(comparison, before=before, after=after, older=older)


def _page(comparison: Comparison, plot: Figure | None) -> str:
    images = [
        (title, [(caption, data_url(figure)) for caption, figure in row])
        for title, row in pictures.key_images(comparison)
    ]
    return page_template(__package__).render(
        comparison=comparison,
        claims=list(wording.claims(comparison)),
        images=images,
        legend=pictures.CHANGES.values(),
        plot=plot and data_url(plot),
        notice=INTENDED_USE,
        region_title=region_title,
        wording=wording,
    )
