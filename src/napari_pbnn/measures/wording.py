"""Measurements in the words of a report: the same in the window, the text and the page."""

from collections.abc import Iterator
from typing import NamedTuple

from napari_pbnn.data.regions import CORE, ENHANCING, WHOLE, region_title
from napari_pbnn.measures.diameters import NODULE, RIM, Diameters
from napari_pbnn.measures.lesions import NON_ENHANCING, OEDEMA, Lesion, Volume
from napari_pbnn.measures.location import Location, spell_out
from napari_pbnn.measures.tumour import MOST_TARGETS, Measurements

TITLES = {
    WHOLE: region_title(WHOLE),
    CORE: region_title(CORE),
    ENHANCING: region_title(ENHANCING),
    NON_ENHANCING: "Non-enhancing core",
    OEDEMA: "Oedema",
}
"""Of the volumes, in the order of the table."""

NOTHING = "No tumour is outlined."
LESIONS, RANO, PRODUCTS = "lesions", "rano", "products"


class Row(NamedTuple):
    """A line of the table. `key` is the same in another study, and `voxel` is where to look."""

    key: str
    title: str
    value: str
    interval: str = ""
    voxel: tuple[int, ...] | None = None


def millilitres(volume: float) -> str:
    """One decimal, or two under 1 mL. A volume that is not zero never reads as zero."""
    return "under 0.01 mL" if 0 < volume < 0.005 else f"{volume:.{2 if 0 < volume < 1 else 1}f} mL"


def finding(measures: Measurements) -> tuple[str, str]:
    """Two sentences: what lies where, and how much of it enhances."""
    if not measures.lesions:
        return NOTHING, "That does not exclude tumour."
    return _where(measures), _enhancement(measures)


def _where(measures: Measurements) -> str:
    first, count = measures.lesions[0], len(measures.lesions)
    place, total = first.location, millilitres(measures.volumes[WHOLE].ml)
    named = f"{place.describe()} " if place else ""
    if count == 1:
        subject, does = (
            f"One {named}lesion",
            [f"measures {first.size.describe()} ({total} with oedema)"],
        )
    else:
        subject = f"There are {count} lesions ({total} with oedema); the largest"
        does = [f"is {named.strip()}"] * bool(place) + [f"measures {first.size.describe()}"]
    if place and place.crosses_midline:
        only = measures.core_location and not measures.core_location.crosses_midline
        does.append("crosses the midline" + " with its oedema only" * bool(only))
    if place and place.deep:
        does.append(f"reaches the {spell_out(list(place.deep))}")
    return f"{subject} {spell_out(does)}."


def _enhancement(measures: Measurements) -> str:
    if ENHANCING not in measures.volumes:
        return "Its enhancing part is not outlined, so there are no RANO diameters."
    if not (foci := measures.foci):
        return "No enhancing tumour is outlined."
    rano, several = foci[0].rano, len(foci) > 1
    said = f"Enhancing tumour is {millilitres(measures.volumes[ENHANCING].ml)}"
    said += f" in {len(foci)} foci" * several
    core = next(lesion.core_size for lesion in measures.lesions if foci[0] in lesion.foci)
    if core and rano.note in (NODULE, RIM):  # The diameters alone would understate the lesion.
        said += f", {'and the core measures' if several else 'in a core of'} {core.describe()}"
    if not rano.measurable:
        return f"{said}; it is not measurable by RANO ({rano.note})."
    part = "nodule" if rano.note == NODULE else "focus"
    whose = f"its largest {part}" if several or part == "nodule" else "it"
    return f"{said}; {whose} measures {rano.describe()} by RANO."


def rows(measures: Measurements) -> list[Row]:
    """The table of totals and diameters."""
    table = [
        Row(name, title, millilitres(volume.ml), interval_of(volume))
        for name, title in TITLES.items()
        if (volume := measures.volumes.get(name))
    ]
    largest = measures.lesions[0].centre if measures.lesions else None
    table.append(Row(LESIONS, "Lesions", str(len(measures.lesions)), "", largest))
    shown = measures.targets or measures.foci[:1]
    for number, focus in enumerate(shown, 1):
        title = f"RANO, focus {number}" if len(measures.foci) > 1 else "RANO diameters"
        middle = tuple(round((a + b) / 2) for a, b in zip(*focus.rano.long, strict=True))
        table.append(
            Row(f"{RANO} {number}", title, diameters(focus.rano), _range(focus.rano), middle)
        )
    if products := measures.sum_of_products_mm2:
        title = "Sum of products" if len(shown) > 1 else "Product of diameters"
        table.append(Row(PRODUCTS, title, f"{products:.0f} mm²", _products_range(measures)))
    return table


def lesion_row(number: int, lesion: Lesion) -> Row:
    place = f", {lesion.location.describe()}" if lesion.location else ""
    volume = lesion.volumes[WHOLE]
    cells = (f"Lesion {number}{place}", millilitres(volume.ml), interval_of(volume))
    return Row(f"lesion {number}", *cells, lesion.centre)


def interval_of(volume: Volume) -> str:
    return "{:.1f} to {:.1f} mL".format(*volume.interval_ml) if volume.interval_ml else ""


def diameters(rano: Diameters) -> str:
    """Such as "8.1 x 6.0 mm, not measurable"."""
    return rano.describe() + ", not measurable" * (not rano.measurable)


def _range(rano: Diameters) -> str:
    if not (rano.long_range_mm and rano.perpendicular_range_mm):
        return "placed by the reader" * rano.by_reader
    ends = (*rano.long_range_mm, *rano.perpendicular_range_mm)
    return "{:.0f}\u2013{:.0f} x {:.0f}\u2013{:.0f} mm".format(*ends)


def _products_range(measures: Measurements) -> str:
    low = high = 0.0
    for focus in measures.targets:
        long, across = focus.rano.long_range_mm, focus.rano.perpendicular_range_mm
        if not (long and across):
            return ""
        low, high = low + long[0] * across[0], high + long[1] * across[1]
    return f"{low:.0f} to {high:.0f} mm²"


def location_lines(measures: Measurements) -> list[str]:
    """The location of one lesion and its core, or of the first lesions; or why there is none."""
    if measures.no_location and measures.lesions:
        return [f"No location is given. {measures.no_location}"]
    found = {"Location": measures.location, "Core": measures.core_location}
    if len(measures.lesions) > 1:  # The side of most of the volume would hide one opposite.
        largest = enumerate(measures.lesions[:3], 1)
        found = {f"Location of lesion {n}": each.location for n, each in largest}
    return [f"{name}: {location_text(each)}." for name, each in found.items() if each]


def location_text(location: Location) -> str:
    """Such as "left; frontal 70%, insular 30%; reaches the thalamus; crosses the midline"."""
    lobes = ", ".join(f"{n} {share:.0%}" for n, share in location.lobes.items() if share >= 0.05)
    deep = f"reaches the {spell_out(list(location.deep))}" if location.deep else ""
    midline = "crosses the midline" if location.crosses_midline else "does not cross the midline"
    return "; ".join(filter(None, (location.side, lobes, deep, midline)))


def lesion_line(number: int, lesion: Lesion) -> str:
    """One lesion with its tissues, each with its interval."""

    def amount(volume: Volume) -> str:
        return millilitres(volume.ml) + f" ({interval_of(volume)})" * bool(volume.interval_ml)

    parts = [f"{amount(lesion.volumes[WHOLE])}, {lesion.size.describe()}"]
    for name in (ENHANCING, NON_ENHANCING, OEDEMA):
        if (volume := lesion.volumes.get(name)) and volume.ml:
            parts.append(f"{TITLES[name].lower()} {amount(volume)}")
    if lesion.core_size:
        parts.append(f"core with any necrosis {lesion.core_size.describe()}")
    parts += [f"RANO {diameters(focus.rano)}" for focus in lesion.foci[:MOST_TARGETS]]
    return f"{lesion_row(number, lesion).title}: {'; '.join(parts)}."


def notes(measures: Measurements, reason: str = "") -> Iterator[str]:
    """What the intervals are or why there are none, and what else has no uncertainty.

    A `reason` is given in the place of the measurements' own.
    """
    if measures.no_interval:
        some = any(volume.interval_ml for volume in measures.volumes.values())
        lead = "Some measures have no interval." if some else "There are no intervals."
        yield f"{lead} {reason or measures.no_interval}"
    elif len(measures.volumes) > 1:
        yield (
            "The intervals of the whole tumour, the core and the enhancing tumour aim at 90%. The "
            "others follow from those, and are not calibrated."
        )
    else:
        yield "The interval aims at 90%."
    if measures.lesions:
        yield (
            "The count and the overall size are of the outline as it stands, and have no interval"
            + "; nor has the location, which is read from an atlas of healthy brains"
            * bool(measures.location)
            + "."
        )
    if measures.unlisted_ml:
        yield (
            f"The totals include {millilitres(measures.unlisted_ml)} in pieces that are too small "
            "to count as lesions, such as specks of oedema beside one."
        )
