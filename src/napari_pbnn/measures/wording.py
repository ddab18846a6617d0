"""Measurements in the words of a report: the same in the window, the text and the page."""

from collections.abc import Iterator
from typing import NamedTuple

from napari_pbnn.data.regions import CORE, ENHANCING, WHOLE, region_title
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.measures.lesions import LEAST_ML, NON_ENHANCING, OEDEMA, Lesion, Volume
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
LESIONS, PRODUCTS = "lesions", "products"


class Row(NamedTuple):
    """A line of the table. `key` is the same for the same measure in another study."""

    key: str
    title: str
    value: str
    interval: str = ""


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
    place = f"{first.location.describe()} " if first.location else ""
    total = millilitres(measures.volumes[WHOLE].ml)
    if count == 1:
        said = f"One {place}lesion measures {first.size.describe()} and {total} with its oedema"
    else:
        said = (
            f"{count} lesions measure {total} with their oedema; the largest"
            f"{f', {place.strip()},' if place else ''} is {first.size.describe()}"
        )
    whole, core = measures.location, measures.core_location
    extent = []
    if first.location and first.location.deep:
        extent.append(f"reaches the {spell_out(list(first.location.deep))}")
    if first.location and first.location.crosses_midline:
        only = whole and core and not core.crosses_midline
        extent.append("crosses the midline" + " with its oedema only" * bool(only))
    return said + (f", and {' and '.join(extent)}." if extent else ".")


def _enhancement(measures: Measurements) -> str:
    if ENHANCING not in measures.volumes:
        return "Its enhancing part is not outlined, so there are no RANO diameters."
    if not (foci := measures.foci):
        return "No enhancing tumour is outlined."
    said = f"Enhancing tumour is {millilitres(measures.volumes[ENHANCING].ml)}"
    rano = foci[0].rano
    if len(foci) > 1:
        said += f" in {len(foci)} foci"
    if not rano.measurable:
        return f"{said}, and is not measurable by RANO ({rano.note})."
    whose = "the largest measures" if len(foci) > 1 else "it measures"
    return f"{said}; {whose} {rano.describe()} by RANO."


def rows(measures: Measurements) -> list[Row]:
    """The table of totals and diameters."""
    table = [
        Row(name, title, millilitres(volume.ml), interval_of(volume))
        for name, title in TITLES.items()
        if (volume := measures.volumes.get(name))
    ]
    table.append(Row(LESIONS, "Lesions", str(len(measures.lesions))))
    shown = measures.targets or measures.foci[:1]
    for number, focus in enumerate(shown, 1):
        title = "RANO diameters" + f", focus {number}" * (len(measures.foci) > 1)
        table.append(Row(f"rano {number}", title, diameters(focus.rano), _range(focus.rano)))
    if products := measures.sum_of_products_mm2:
        title = "Sum of products" if len(shown) > 1 else "Product of diameters"
        table.append(Row(PRODUCTS, title, f"{products:.0f} mm²", _products_range(measures)))
    return table


def interval_of(volume: Volume) -> str:
    return "{:.1f} to {:.1f} mL".format(*volume.interval_ml) if volume.interval_ml else ""


def diameters(rano: Diameters) -> str:
    """Such as "8.1 x 6.0 mm, not measurable"."""
    return rano.describe() + ", not measurable" * (not rano.measurable)


def _range(rano: Diameters) -> str:
    if not (rano.long_range_mm and rano.perpendicular_range_mm):
        return "placed by the reader" * rano.by_reader
    ends = (*rano.long_range_mm, *rano.perpendicular_range_mm)
    return "{:.0f} to {:.0f} x {:.0f} to {:.0f} mm".format(*ends)


def _products_range(measures: Measurements) -> str:
    low = high = 0.0
    for focus in measures.targets:
        long, across = focus.rano.long_range_mm, focus.rano.perpendicular_range_mm
        if not (long and across):
            return ""
        low, high = low + long[0] * across[0], high + long[1] * across[1]
    return f"{low:.0f} to {high:.0f} mm²"


def location_lines(measures: Measurements) -> list[str]:
    """The whole tumour's location and its core's, or why there is none."""
    if measures.no_location and measures.lesions:
        return [f"No location is given. {measures.no_location}"]
    found = {"Location": measures.location, "Core": measures.core_location}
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

    place = f", {lesion.location.describe()}" if lesion.location else ""
    parts = [f"{amount(lesion.volumes[WHOLE])}, {lesion.size.describe()}"]
    for name in (ENHANCING, NON_ENHANCING, OEDEMA):
        if (volume := lesion.volumes.get(name)) and volume.ml:
            parts.append(f"{TITLES[name].lower()} {amount(volume)}")
    if lesion.core_size:
        parts.append(f"core with any necrosis {lesion.core_size.describe()}")
    parts += [f"RANO {diameters(focus.rano)}" for focus in lesion.foci[:MOST_TARGETS]]
    return f"Lesion {number}{place}: {'; '.join(parts)}."


def notes(measures: Measurements) -> Iterator[str]:
    """What the intervals are or why there are none, and what else has no uncertainty."""
    if measures.no_interval:
        yield f"There are no intervals. {measures.no_interval}"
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
            f"to count as lesions, such as those under {LEAST_ML:g} mL."
        )
