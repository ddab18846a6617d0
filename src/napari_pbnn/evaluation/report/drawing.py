"""A plot as plain numbers, from which both its picture and its table are made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

COLUMNS = ("panel", "series", "case", "x_label", "x", "y_label", "y", "low", "high")

_WIDTH_MM, _PANEL_MM, _GAP_MM, _LEGEND_ROW_MM = 180, 38, 17, 3.8
_LEGEND_LETTERS = 125  # About as many fit across the figure.
_GUIDE: dict[str, Any] = {"color": "grey", "linewidth": 0.8, "linestyle": ":"}

Values = Sequence[float | None]


@dataclass(frozen=True)
class Series:
    """Points, with the ends of any intervals. A point whose `x` or `y` is None is left out.

    Attributes
    ----------
    style
        Arguments of matplotlib's `plot`. Intervals are bars on dots, and shading round a line.
    cases
        The case of each point, where it has one.
    at
        Where the points are drawn, if `x` holds the names of categories.
    """

    label: str
    x: Sequence[Any]
    y: Values
    style: Mapping[str, Any]
    low: Values = ()
    high: Values = ()
    cases: Sequence[str] = ()
    at: Sequence[float] = ()

    def points(self) -> Iterator[tuple[Any, ...]]:
        """Each point's case, x, y, low and high, and where it is drawn."""
        blank = [None] * len(self.x)
        columns = (self.cases, self.x, self.y, self.low, self.high, self.at or self.x)
        for point in zip(*(column or blank for column in columns), strict=True):
            if None not in point[1:3]:
                yield point


@dataclass(frozen=True)
class Panel:
    """One pair of axes.

    Attributes
    ----------
    guide
        The label and the slope of a dotted line through the origin.
    settings
        Further arguments of `Axes.set`.
    shares
        Whether `x` is a share, which is shown in per cent.
    """

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    guide: tuple[str, float] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    shares: bool = False


@dataclass(frozen=True)
class Plot:
    """Rows of panels under one legend."""

    rows: Sequence[Sequence[Panel]]

    def table(self) -> list[list[Any]]:
        """A row of `COLUMNS` for each point that is drawn."""
        return [
            [panel.title, series.label, case, panel.x_label, x, panel.y_label, y, low, high]
            for row in self.rows
            for panel in row
            for series in panel.series
            for case, x, y, low, high, _ in series.points()
        ]

    def figure(self) -> Figure:
        """Draw it as wide as a journal's page. Margins are fixed, since fitting them is slow."""
        figure = Figure()
        grid = figure.subplots(len(self.rows), len(self.rows[0]), squeeze=False)
        legend: dict[str, Any] = {}
        for axes, panel in zip(grid.flat, (p for row in self.rows for p in row), strict=True):
            _draw(axes, panel)
            lines, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, lines, strict=True))
        columns = max(_LEGEND_LETTERS // (max(map(len, legend), default=0) + 7), 1)
        top_mm = 8 + _LEGEND_ROW_MM * -(-len(legend) // columns)
        height_mm = top_mm + len(self.rows) * (_PANEL_MM + _GAP_MM) - 6
        figure.set_size_inches(_WIDTH_MM / 25.4, height_mm / 25.4)
        figure.subplots_adjust(
            left=0.085,
            right=0.98,
            top=1 - top_mm / height_mm,
            bottom=(_GAP_MM - 6) / height_mm,
            wspace=0.033 * len(self.rows[0]) ** 2 + 0.13,
            hspace=_GAP_MM / _PANEL_MM,
        )
        if legend:
            figure.legend(list(legend.values()), list(legend), loc="upper center", ncols=columns)
        return figure


def _draw(axes: Axes, panel: Panel) -> None:
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    # Left to place these itself, matplotlib measures every tick several times over.
    axes.set_title(panel.title, y=1)
    axes.xaxis.set_label_coords(0.5, -0.16)
    for series in panel.series:
        if points := [point[2:] for point in series.points()]:
            y, low, high, at = np.array(points, float).T
            label = "".join(filter(str.isprintable, series.label))  # SVG can hold nothing else.
            axes.plot(at, y, label=label, **{"markersize": 3, "linewidth": 1, **series.style})
            colour = series.style["color"]
            if series.low and series.style.get("linestyle") == "":
                axes.vlines(at, low, high, color=colour, linewidth=0.8)
            elif series.low:
                axes.fill_between(at, low, high, color=colour, alpha=0.1, linewidth=0)
    if not axes.lines:
        axes.text(0.5, 0.5, "Given for no case", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    for axis, ticks in ((axes.xaxis, 3 if panel.shares else 5), (axes.yaxis, 5)):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
    if panel.shares:
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    if panel.guide and panel.guide[1]:
        axes.axline((1, 1), slope=panel.guide[1], label=panel.guide[0], **_GUIDE)
    elif panel.guide:
        axes.axhline(0, label=panel.guide[0], **_GUIDE)
    axes.grid(color="#e8e8e8", linewidth=0.5)
    axes.set(axisbelow=True, **panel.settings)
