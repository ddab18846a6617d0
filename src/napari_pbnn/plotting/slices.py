"""The one renderer of slices, for reports, figures, thumbnails and previews.

Arrays are (slice, row, column) on the 1 mm working grid, and every plane is turned as a radiologist
turns it. Slices are drawn on matplotlib axes, so outlines, rulers and text stay vectors in a PDF or
an SVG file.
"""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure
from numpy.typing import NDArray

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.palette import Swatch
from napari_pbnn.plotting.planes import SIDES
from napari_pbnn.plotting.windowing import first_window

Mask = NDArray[np.bool_]

_SCALE_MM = 20
_LETTER_POSITIONS: tuple[tuple[tuple[float, float], dict[str, Any]], ...] = (
    ((0.02, 0.5), {"ha": "left"}),
    ((0.98, 0.5), {"ha": "right"}),
    ((0.5, 0.98), {"ha": "center", "va": "top"}),
    ((0.5, 0.015), {"ha": "center", "va": "bottom"}),
)
_BACKING = {"facecolor": "black", "edgecolor": "none", "pad": 0.8}


@dataclass(frozen=True)
class View:
    """One slice, and the part of it that is shown.

    Attributes
    ----------
    axis, index
        The axis that the slice is cut across (0 axial, 1 coronal, 2 sagittal), and its number.
    centre, size
        The voxel in the middle of the picture, and the picture's extent in mm along each axis.
    """

    axis: int
    index: int
    centre: Sequence[float]
    size: Sequence[float]

    @classmethod
    def of_box(cls, axis: int, index: int, box: Sequence[slice]) -> "View":
        centre = [(each.start + each.stop - 1) / 2 for each in box]
        return cls(axis, index, centre, [each.stop - each.start for each in box])

    @classmethod
    def of_brain(
        cls, axis: int, index: int, brain: Mask, close_to: Sequence[float] | None = None
    ) -> "View":
        """A square that holds the brain, at one scale in every plane; or half of it, at a voxel."""
        whole = cls.of_box(axis, index, nonzero_box(brain))
        side = 1.16 * max(whole.size)
        if close_to is None:
            return cls(axis, index, whole.centre, [side] * 3)
        return cls(axis, index, close_to, [side / 2] * 3)

    def cut(self, volume: NDArray[Any]) -> NDArray[Any]:
        return volume.take(self.index, self.axis)

    def in_plane(self, point: Sequence[float]) -> tuple[float, float]:
        """The (x, y) of a voxel on the axes."""
        y, x = np.delete(point, self.axis)
        return float(x), float(y)


@dataclass(frozen=True, eq=False)
class Scan:
    """A sequence in grey. `window` gives the intensities that are black and white."""

    image: NDArray[np.floating]
    window: tuple[float, float]

    @classmethod
    def windowed(cls, image: NDArray[np.floating], tissue: Mask) -> "Scan":
        """Choose the window that suits the voxels of `tissue`."""
        return cls(image, first_window(image, tissue))

    def draw(self, axes: Axes, view: View) -> None:
        low, high = self.window
        axes.imshow(view.cut(self.image), "gray", vmin=low, vmax=high, interpolation="bilinear")


@dataclass(frozen=True, eq=False)
class Outline:
    """The edge of a mask. `style` is "solid", "dashed", "dotted" or "dashdot"; `width` is in pt."""

    mask: Mask
    swatch: Swatch
    style: Any = "solid"
    width: float = 0.55

    def draw(self, axes: Axes, view: View) -> None:
        if (plane := view.cut(self.mask)).any():
            # The padding closes an outline that meets the edge of the grid.
            rows, columns = (np.arange(-1, size + 1) for size in plane.shape)
            pen = {"colors": self.swatch.colour, "linewidths": self.width, "linestyles": self.style}
            axes.contour(columns, rows, np.pad(plane, 1), [0.5], **pen)


@dataclass(frozen=True, eq=False)
class Fill:
    """A mask in colour, voxel by voxel."""

    mask: Mask
    swatch: Swatch
    opacity: float = 1.0

    def draw(self, axes: Axes, view: View) -> None:
        shown = np.ma.masked_equal(view.cut(self.mask).astype(np.uint8), 0)
        # A PDF reader blends in the colour of transparent pixels, which would darken the edge.
        inside, outside = (to_rgba(self.swatch.colour, each) for each in (self.opacity, 0))
        colours = ListedColormap([inside]).with_extremes(bad=outside)
        axes.imshow(shown, colours, interpolation="none")


@dataclass(frozen=True, eq=False)
class HeatMap:
    """A map of uncertainty, on a scale from 0 to `top`.

    It fades in over the scan as it does in the window. With `opaque_in` it covers that mask and
    whatever is above zero, on the linear scale that a colour bar needs.
    """

    values: NDArray[np.floating]
    top: float = 1.0
    opaque_in: Mask | None = None
    colormap: str = palette.UNCERTAINTY_COLORMAP

    def draw(self, axes: Axes, view: View) -> None:
        values, colormap = view.cut(self.values), colormaps[self.colormap]
        if self.opaque_in is None:
            levels, opacity = palette.fade_in(values / self.top)
            axes.imshow(colormap(levels, alpha=opacity), interpolation="bilinear")
        else:
            shown = np.ma.masked_where(~view.cut(self.opaque_in) & (values == 0), values)
            axes.imshow(shown, colormap, vmin=0, vmax=self.top, interpolation="none")


@dataclass(frozen=True)
class Ruler:
    """A line between two voxels, with its length in mm. It shows only in a slice that holds it."""

    start: Sequence[float]
    end: Sequence[float]

    def draw(self, axes: Axes, view: View) -> None:
        if any(abs(point[view.axis] - view.index) > 0.5 for point in (self.start, self.end)):
            return
        x, y = zip(view.in_plane(self.start), view.in_plane(self.end), strict=True)
        colour = palette.RULER.colour
        edged = [patheffects.withStroke(linewidth=1.4, foreground="black")]
        axes.plot(x, y, color=colour, linewidth=0.6, marker="o", markersize=1, path_effects=edged)
        length = f"{np.linalg.norm(np.subtract(self.end, self.start)):.1f} mm"
        beside: dict[str, Any] = {"xytext": (0, 4), "textcoords": "offset points", "ha": "center"}
        top = int(np.argmin(y) if view.axis == 0 else np.argmax(y))
        beside["zorder"] = 4  # Under the letter of a side, "50.0 mm" could read as "0.0 mm".
        axes.annotate(length, (x[top], y[top]), color=colour, size=5, bbox=_BACKING, **beside)


Layer = Scan | Outline | Fill | HeatMap | Ruler


def draw_slice(
    axes: Axes, view: View, layers: Iterable[Layer], *, scale_bar: bool = True, font_size: float = 7
) -> None:
    """Draw the layers on black, the first lowest, under the letters of the patient's sides."""
    for layer in layers:
        layer.draw(axes, view)
    (x, y), (width, height) = view.in_plane(view.centre), view.in_plane(view.size)
    down = height / 2 if view.axis == 0 else -height / 2  # Slices are numbered upwards.
    axes.set(xlim=(x - width / 2, x + width / 2), ylim=(y + down, y - down), aspect=1)
    axes.set(xticks=[], yticks=[], facecolor="black")
    text: dict[str, Any] = {"color": "white", "va": "center", "transform": axes.transAxes}
    for letter, (position, alignment) in zip(SIDES[view.axis], _LETTER_POSITIONS, strict=True):
        axes.text(
            position[0], position[1], letter, size=font_size, bbox=_BACKING, **text | alignment
        )
    if scale_bar and (length := _SCALE_MM / width) < 0.9:
        axes.plot((0.04, 0.04 + length), (0.03, 0.03), "w", lw=1, transform=axes.transAxes)
        above: dict[str, Any] = text | {"va": "bottom", "size": font_size * 5 / 7}
        axes.text(0.04, 0.055, f"{_SCALE_MM} mm", bbox=_BACKING, **above)


def fullest_slice(axis: int, *masks: Mask | None) -> int:
    """The slice that holds most of the first mask that is not empty."""
    mask = next(mask for mask in masks if mask is not None and mask.any())
    return int(np.count_nonzero(mask, tuple({0, 1, 2} - {axis})).argmax())


def picture(view: View, layers: Iterable[Layer], *, scale_bar: bool = True) -> Figure:
    """A figure two inches square that holds one slice and nothing else."""
    figure = Figure(figsize=(2, 2), dpi=220, facecolor="black")
    draw_slice(figure.add_axes((0, 0, 1, 1)), view, layers, scale_bar=scale_bar)
    return figure


def data_url(figure: Figure) -> str:
    """The figure as a JPEG that a page can hold within itself."""
    content = io.BytesIO()
    figure.savefig(content, format="jpeg", pil_kwargs={"quality": 85, "subsampling": 0})
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def pixels(figure: Figure) -> NDArray[np.uint8]:
    """The figure as (row, column, RGB)."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
