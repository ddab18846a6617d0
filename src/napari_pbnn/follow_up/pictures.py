"""The pictures of a comparison: both studies at one place, and volume over time."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from napari_pbnn.data.regions import ENHANCING, REGIONS, WHOLE, region_title
from napari_pbnn.follow_up.comparison import Comparison
from napari_pbnn.follow_up.matching import NEW, POSSIBLY_NEW
from napari_pbnn.follow_up.wording import lesion_title
from napari_pbnn.plotting import palette, slices
from napari_pbnn.plotting.palette import Swatch
from napari_pbnn.plotting.windowing import IMAGE_LABELS, first_window

CHANGES = {
    1: Swatch("new", "#ff7a00"),
    2: Swatch("stable", "#d8d8d8"),
    3: Swatch("resolved", "#00b4ff"),
}
"""By their labels in `Comparison.change_map`."""

_MOST_NEW = 3


def shared_sequence(comparison: Comparison, region: str) -> str:
    """The sequence of both studies that shows a region best."""
    missing = comparison.before.case.missing + comparison.after.case.missing
    best = ("flair", "t2", "t1ce") if region == WHOLE else ("t1ce", "flair", "t2")
    return next(name for name in best if name not in missing)


def key_images(comparison: Comparison) -> Iterator[tuple[str, list[tuple[str, Figure]]]]:
    """A title and three captioned pictures for each new enhancing lesion, and for each region."""
    before, after, carry = comparison.before, comparison.after, comparison.alignment.carry
    for region in filter(comparison.regions.__contains__, (ENHANCING, WHOLE)):
        if not (changes := comparison.change_map(region)).any() and region == WHOLE:
            continue
        new = [m for m in comparison.lesions if m.region == region == ENHANCING]
        places = [(lesion_title(m), m.voxel[0]) for m in new if m.status in (NEW, POSSIBLY_NEW)]
        places = places[:_MOST_NEW]
        if changes.any():
            fullest = slices.fullest_slice(0, changes % 2 == 1, changes > 0)
            places.append((f"{region_title(region)}, where it has changed most", fullest))
        name, swatch = shared_sequence(comparison, region), palette.prediction_of(region, REGIONS)
        then, now = before.case.sequences[name], after.case.sequences[name]
        window = first_window(then, before.case.brain)
        later = slices.Scan(now, first_window(now, after.case.brain))
        was, mask = before.for_region(region).prediction, after.for_region(region).prediction
        fills = [slices.Fill(changes == label, each) for label, each in CHANGES.items()]
        for title, index in places:
            panes: dict[str, list[slices.Layer]] = {
                f"Earlier {IMAGE_LABELS[name]}, registered": [
                    slices.Scan(carry(then, index), window),
                    slices.Outline(carry(was, index), swatch),
                ],
                f"Later {IMAGE_LABELS[name]}": [later, slices.Outline(mask, swatch)],
                "Change": [later, *fills],
            }
            view = slices.View.of_brain(0, index, after.case.brain)
            yield title, [(caption, slices.picture(view, each)) for caption, each in panes.items()]


def draw_volumes(figure: Figure, comparison: Comparison) -> None:
    """Each region's volume over time. A draft's point is hollow, and a bar is a 90% interval."""
    results, days = zip(*comparison.studies, strict=True)
    dated = all(day is not None for day in days) and len(set(days)) == len(days)
    times = days if dated else range(1, len(results) + 1)
    figure.set_layout_engine("constrained")
    axes = figure.subplots()
    for name, colour in zip(
        comparison.regions, (palette.GREEN, palette.ORANGE, palette.BLUE), strict=False
    ):
        volumes = [result.measures.volumes.get(name) for result in results]
        ml = [each.ml if each else float("nan") for each in volumes]
        axes.plot(times, ml, color=colour, label=region_title(name))
        for time, volume, drafts in zip(times, volumes, comparison.drafts_by_study, strict=True):
            if volume:
                draft = name in drafts
                axes.plot(time, volume.ml, "o", color=colour, mfc="none" if draft else colour)
                if volume.interval_ml and not draft:
                    axes.plot((time, time), volume.interval_ml, color=colour, linewidth=0.8)
    axes.set(xlabel="days from the first study" if dated else "study, in order", ylabel="mL")
    axes.set(xticks=list(times), ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
