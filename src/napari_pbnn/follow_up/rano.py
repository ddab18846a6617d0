"""RANO 2.0's size thresholds (Wen et al. 2023). No response category follows from size alone.

They are applied to enhancing tumour, and are crossed in these cases:

- The sum of products of the earlier study's targets rises by 25% or falls by 50%.
- The volume rises by 40% or falls by 65%, if the earlier study had a measurable lesion.
- A new lesion is measurable, or one grows by 5 x 5 mm and becomes so.

The percentages agree with those of the program RANO 2.0-assist. We could not check the paper
itself, and found no source for the limit of three targets or for the rule of 5 x 5 mm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from napari_pbnn.follow_up.change import Change
from napari_pbnn.follow_up.matching import NEW, Match
from napari_pbnn.measures.tumour import Measurements

PRODUCTS_PERCENT = (-50, 25)
VOLUME_PERCENT = (-65, 40)
GROWTH_MM = 5


@dataclass(frozen=True)
class Rano:
    """The sizes that RANO compares, and the thresholds that they cross.

    Attributes
    ----------
    products_mm2
        The sum of products of the earlier study's target lesions, before and after.
    crossed
        By a key that programs can rely on, a sentence for each threshold that is crossed.
    """

    products_mm2: tuple[float, float]
    crossed: dict[str, str]

    @property
    def lines(self) -> tuple[str, ...]:
        """What is crossed, or that nothing is."""
        if self.crossed:
            return tuple(self.crossed.values())
        if not self.products_mm2[0]:
            return ("No size threshold applies: the earlier study has no measurable lesion.",)
        return (f"No size threshold is crossed. {_products(*self.products_mm2)}.",)

    def to_json(self) -> dict[str, Any]:
        return {
            "sum_of_products_before_mm2": self.products_mm2[0],
            "sum_of_products_after_mm2": self.products_mm2[1],
            "thresholds_crossed": list(self.crossed),
            "statements": list(self.lines),
        }


def size_thresholds(before: Measurements, foci: Sequence[Match], volume: Change) -> Rano:
    """Follow the earlier study's targets, even where they are no longer measurable.

    `foci` are the matched enhancing foci, and `volume` is the change of all that enhances.
    """
    targets, earlier = {each.centre for each in before.targets}, before.sum_of_products_mm2 or 0.0
    later = 0.0
    crossed: dict[str, str] = {}
    for match in foci:
        was, now = match.diameters
        if count := sum(each.centre in targets for each in match.earlier):
            # A target that has split counts by its measurable parts, or else by its largest.
            count = max(count, sum(bool(each.measurable) for each in now) - len(was) + count)
            later += sum(each.product_mm2 for each in now[:count])
        elif now and now[0].measurable and match.status == NEW:
            crossed.setdefault(
                "new_measurable_lesion", f"A new lesion is measurable: {now[0].describe()}."
            )
        elif now and now[0].measurable and was and not was[0].measurable:
            gains = now[0].long_mm - was[0].long_mm
            if min(gains, now[0].perpendicular_mm - was[0].perpendicular_mm) >= GROWTH_MM:
                crossed["became_measurable"] = (
                    f"A lesion has become measurable, and grown by {GROWTH_MM} x {GROWTH_MM} mm "
                    f"or more: from {was[0].describe()} to {now[0].describe()}."
                )
    if earlier:
        said = f"The enhancing volume has changed by {volume.amount}"
        sizes = {
            "products": (100 * (later / earlier - 1), PRODUCTS_PERCENT, _products(earlier, later)),
            "volume": (volume.change_percent or 0, VOLUME_PERCENT, said),
        }
        for name, (percent, (fall, rise), text) in sizes.items():
            if percent <= fall or percent >= rise:
                way, limit = ("down", fall) if percent < 0 else ("up", rise)
                doubt = ", though the volume's change cannot be told from none"
                crossed[f"{name}_{way}_{abs(limit)}"] = (
                    f"{text}, which crosses the threshold of {limit:+}%"
                    f"{doubt * (volume.exceeds_uncertainty is False)}."
                )
    return Rano((earlier, round(later, 1)), crossed)


def _products(before: float, after: float) -> str:
    return (
        f"The targets' sum of products has gone from {before:.0f} to {after:.0f} mm² "
        f"({after / before - 1:+.0%})"
    )
