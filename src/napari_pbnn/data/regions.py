"""The named regions of a tumour, and the schemes that say which labels of a file form them.

No other module knows what a label's number means. To add a region, add it to `_REGIONS` and to
those `SCHEMES` that can tell it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.errors import PbnnError

Mask = NDArray[np.bool_]
Labels = NDArray[np.integer]

WHOLE, CORE, ENHANCING = "whole", "core", "enhancing"


class _Region(NamedTuple):
    title: str
    tissue: str  # The part of the region that lies in no smaller one.
    label: int  # That tissue's number in the label maps that we write.
    colour: str  # Of its outline, wherever several regions are drawn.
    mixed: bool = False  # Whether the smaller regions are of other tissues.


# Green, red and blue are how ITK-SNAP shows the oedema, core and enhancing tumour of BraTS.
_REGIONS = {
    WHOLE: _Region("Whole tumour", "oedema", 2, "#35e08a", mixed=True),
    CORE: _Region("Tumour core", "non-enhancing core", 1, "#e8202a", mixed=True),
    ENHANCING: _Region("Enhancing tumour", "enhancing", 3, "#2b59ff"),
}
REGIONS = tuple(_REGIONS)
"""From the outside in: each region lies within the one before it."""
REGION_COLOURS = {name: region.colour for name, region in _REGIONS.items()}


def region_title(region: str) -> str:
    """A region's name for people, such as "Tumour core". Other regions keep their own names."""
    return _REGIONS[region].title if region in _REGIONS else region


@dataclass(frozen=True)
class LabelScheme:
    """What the numbers in a label map mean.

    Attributes
    ----------
    regions
        The labels that form each region. `WHOLE` is always there. A region is absent if the
        labels do not tell it, and has no labels if they tell that it is empty.
    other
        The labels that are known to show something else, such as a resection cavity.
    """

    regions: Mapping[str, Collection[int]]
    other: Collection[int] = ()

    def __post_init__(self) -> None:
        if WHOLE not in self.regions or not set(self.regions) <= set(REGIONS):
            raise PbnnError(f"A label scheme has {WHOLE!r} and may have {', '.join(REGIONS[1:])}.")
        regions: dict[str, tuple[int, ...]] = {}
        for name in filter(self.regions.__contains__, REGIONS):
            labels = {int(label) for label in self.regions[name]}
            if not all(labels.issubset(outer) for outer in regions.values()):
                raise PbnnError(f"The labels of {name!r} must be among those of larger regions.")
            regions[name] = tuple(sorted(labels))
        object.__setattr__(self, "regions", regions)
        object.__setattr__(self, "other", tuple(sorted(self.other)))

    @classmethod
    def plain(cls, labels: Iterable[int], other: Collection[int] = ()) -> "LabelScheme":
        """The scheme in which these labels are tumour, and nothing is known of its parts."""
        return cls({WHOLE: tuple(labels)}, other)

    @classmethod
    def ours(cls, regions: Collection[str] = REGIONS) -> "LabelScheme":
        """The scheme of the map that `to_labels` makes of these regions."""
        known = [name for name in REGIONS if name in regions]
        if len(known) == 1:
            return cls.plain([1])
        return cls(
            {name: [_REGIONS[n].label for n in known[at:]] for at, name in enumerate(known)},
        )

    @property
    def tumour(self) -> Collection[int]:
        """The labels of the whole tumour."""
        return self.regions[WHOLE]

    @property
    def known(self) -> frozenset[int]:
        """Every label that has a meaning here."""
        return frozenset((*self.tumour, *self.other))

    def masks(self, labels: NDArray[Any]) -> dict[str, Mask]:
        """A label map's regions, by name."""
        masks = {name: np.zeros_like(labels, bool) for name in self.regions}
        for name, mask in masks.items():
            for label in self.regions[name]:  # For so few, `np.isin` takes many times as long.
                mask |= labels == label
        return masks

    def only(self, labels: Collection[int]) -> "LabelScheme":
        """The scheme that counts just these labels as tumour.

        The smaller regions are kept only if this scheme knows every one of the labels.
        """
        counted, other = set(labels), self.known.difference(labels)
        if not counted.issubset(self.tumour):
            return self.plain(counted, other)
        return LabelScheme({name: counted & set(own) for name, own in self.regions.items()}, other)

    def tissue(self, label: int) -> str | None:
        """What a label shows, such as "oedema", or None if the scheme does not tell."""
        holding = [name for name, members in self.regions.items() if label in members]
        if not holding:
            return None
        region, at = _REGIONS[holding[-1]], REGIONS.index(holding[-1])
        return None if region.mixed and REGIONS[at + 1] not in self.regions else region.tissue


SCHEMES = {
    "brats2021": LabelScheme({WHOLE: (1, 2, 4), CORE: (1, 4), ENHANCING: (4,)}),
    "brats2023": LabelScheme({WHOLE: (1, 2, 3), CORE: (1, 3), ENHANCING: (3,)}),
    # After treatment, 4 is the resection cavity.
    "brats2024": LabelScheme({WHOLE: (1, 2, 3), CORE: (1, 3), ENHANCING: (3,)}, other=(4,)),
    # In children's tumours since 2024: 1 enhances, 2 does not, 3 is cyst and 4 oedema.
    "brats-ped": LabelScheme({WHOLE: (1, 2, 3, 4), CORE: (1, 2, 3), ENHANCING: (1,)}),
    "decathlon": LabelScheme({WHOLE: (1, 2, 3), CORE: (2, 3), ENHANCING: (3,)}),
}
"""The published schemes, by the name that ``--labels`` takes."""


def nested(masks: Mapping[str, Mask]) -> dict[str, Mask]:
    """Cut each region's mask down to the regions that hold it. The whole tumour is unchanged."""
    result, outer = dict(masks), None
    for name in filter(masks.__contains__, REGIONS):
        outer = result[name] = masks[name] if outer is None else masks[name] & outer
    return result


def to_labels(masks: Mapping[str, Mask]) -> NDArray[np.uint8]:
    """Make our label map of regions: 1 is non-enhancing core, 2 oedema and 3 enhancing tumour.

    The masks are `nested` first. The whole tumour alone gives a plain mask of 1, and a region
    that is not among `REGIONS` is left out.
    """
    inside, scheme = nested(masks), LabelScheme.ours(masks)
    labels = np.zeros(masks[WHOLE].shape, np.uint8)
    for name in scheme.regions:
        labels[inside[name]] = _REGIONS[name].label if len(scheme.regions) > 1 else 1
    return labels
