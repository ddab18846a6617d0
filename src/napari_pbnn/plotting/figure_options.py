"""What a figure of slices shows, and how large it is.

A colour can be given for `truth`, `prediction`, `missed`, `over-called`, a region, `missed-lesion`,
`false-lesion`, `confusion`, `a-right`, `b-right`, `both-wrong` and `brain`, and a colour map for
`uncertainty` and `probability`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from matplotlib import colormaps
from matplotlib.colors import is_color_like, to_hex

from napari_pbnn.data.regions import REGION_COLOURS
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.error_colours import KIND_SWATCHES, PAIRED_SWATCHES
from napari_pbnn.plotting.planes import PLANES

USUAL_PANELS = (*SEQUENCES, "truth", "prediction", "uncertainty", "discrepancy")
"""Those of the pBNN paper's Figure 10."""
PANELS = (*USUAL_PANELS, "probability", "outlines", "errors", "paired")

COLOURS = {
    "truth": palette.TRUTH.colour,
    "prediction": palette.PREDICTION.colour,
    "missed": palette.MISSED.colour,
    "over-called": palette.OVERCALLED.colour,
    **REGION_COLOURS,
    **{key: swatch.colour for key, swatch in (KIND_SWATCHES | PAIRED_SWATCHES).items()},
    "brain": "#2e2e2e",
}
COLORMAPS = {
    "uncertainty": palette.UNCERTAINTY_COLORMAP,
    "probability": palette.PROBABILITY_COLORMAP,
}
MOST_SLICES = 12
_RANGES = {
    "width_mm": (30, 600),
    "height_mm": (20, 600),
    "font_size": (3, 24),
    "dpi": (50, 1200),
    "columns": (1, 16),
}


@dataclass(frozen=True, kw_only=True)
class FigureOptions:
    """The choices of `save_figure`. A single name or number may stand for a list of one.

    Attributes
    ----------
    planes, slices
        One plane with any number of slices, or a slice for each plane. Without slices, each plane
        is cut where it holds most tumour.
    panels
        Some of `PANELS`, in order.
    regions
        By default, the result's own region.
    colours
        A matplotlib colour for some of `COLOURS`, or a colour map's name for those of `COLORMAPS`.
    under
        The sequence under outlines and errors. By default it is FLAIR for the whole tumour, and
        T1ce for the regions within it.
    zoom
        Show the tumour and 20 mm round it, and not the whole brain.
    per_image
        Stretch the uncertainty's colours to each slice's highest value, as the paper does.
    columns
        The most panels in a row.
    width_mm, height_mm, font_size, dpi
        The page, by default as high as its content; the text in points; the scans' resolution.
    caption
        Whether the case's name and the intended use are written. Warnings always are.
    """

    planes: Sequence[str] = ("axial",)
    slices: Sequence[int] = ()
    panels: Sequence[str] = USUAL_PANELS
    regions: Sequence[str] = ()
    colours: Mapping[str, str] = field(default_factory=dict)
    under: str | None = None
    zoom: bool = False
    per_image: bool = False
    columns: int | None = None
    width_mm: float = 180
    height_mm: float | None = None
    font_size: float = 7
    dpi: int = 300
    caption: bool = True

    def __post_init__(self) -> None:
        for name in ("planes", "slices", "panels", "regions"):
            value = getattr(self, name)
            single = isinstance(value, str) or not isinstance(value, Collection)
            object.__setattr__(self, name, (value,) if single else tuple(value))
        _check_names("plane", self.planes, PLANES)
        _check_names("panel", self.panels, PANELS)
        _check_names("sequence", [self.under or "flair"], SEQUENCES)
        planes, slices = len(self.planes), len(self.slices)
        if planes > 1 and slices not in (0, planes):
            raise PbnnError(f"{planes} planes need {planes} slices or none, and not {slices}.")
        if max(planes, slices) > MOST_SLICES:
            raise PbnnError(f"A figure holds at most {MOST_SLICES} slices.")
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                what = name.replace("_mm", " in mm").replace("_", " ")
                raise PbnnError(f"The {what} must be from {least} to {most}, and not {value:g}.")
        for name, colour in self.colours.items():
            _check_names("thing to colour", [name], [*COLOURS, *COLORMAPS])
            if name in COLORMAPS and colour not in colormaps:
                raise PbnnError(f"{name} needs a colour map, such as magma, and not {colour!r}.")
            if name in COLOURS and not is_color_like(colour):
                raise PbnnError(f"{colour!r} is no colour. Give a name such as red, or #rrggbb.")

    def colour(self, name: str) -> str:
        return to_hex(self.colours.get(name, COLOURS[name]))

    def colormap(self, name: str) -> str:
        return self.colours.get(name, COLORMAPS[name])

    @property
    def cuts(self) -> list[tuple[int, int | None]]:
        """Each slice's axis, and its number if that was chosen."""
        axes = [PLANES.index(plane) for plane in self.planes]
        numbers: Sequence[int | None] = self.slices or [None] * len(axes)
        return list(zip(axes * (len(numbers) // len(axes)), numbers, strict=True))


def _check_names(what: str, names: Sequence[str], known: Sequence[str]) -> None:
    if not names:
        raise PbnnError(f"Choose at least one {what}.")
    if unknown := [name for name in names if name not in known]:
        raise PbnnError(f"There is no {what} {unknown[0]!r}. Choose from {', '.join(known)}.")
