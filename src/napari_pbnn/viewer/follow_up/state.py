"""Everything that the follow-up window shows, kept outside any widget."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import ENHANCING
from napari_pbnn.follow_up.change import checked
from napari_pbnn.follow_up.comparison import Comparison
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.state import Observable


@dataclass(frozen=True, eq=False)
class Study:
    """One of the studies that are compared.

    Attributes
    ----------
    result
        It is None while another window is sampling or correcting the study.
    confirmed
        Whether the reader has said that this very outline is right.
    saved
        The state file of the saved result that it came from, and when that was written.
    """

    case: Case
    result: Result | None
    confirmed: bool = False
    saved: tuple[Path, int] | None = None

    @property
    def key(self) -> str:
        return self.case.fingerprint

    @property
    def standing(self) -> Result | None:
        """The result with the reader's confirmation."""
        return checked(self.result) if self.result and self.confirmed else self.result


@dataclass(frozen=True, eq=False)
class Scene:
    """What the two panes show of one pair of studies, all on the later one's working grid.

    Attributes
    ----------
    images, windows, masks
        The earlier study's, and then the later one's.
    """

    pair: Comparison
    region: str
    sequence: str
    images: tuple[NDArray[np.float32], ...] = field(repr=False)
    windows: tuple[tuple[float, float], ...]
    masks: tuple[NDArray[np.bool_], ...] = field(repr=False)
    changes: NDArray[np.uint8] = field(repr=False)


@dataclass(eq=False)
class FollowUpState(Observable):
    """The controller changes this, and the views watch it.

    Attributes
    ----------
    studies
        From the earliest to the latest.
    comparison
        Of exactly these `studies`. It is None from the moment that one of them changes.
    prior, region, sequence
        What the reader wants to see: the key of an earlier study, and an image or "" for the
        region's own. `scene` follows a moment later.
    scene
        The latest that was made. Without a `comparison`, only its images still hold.
    """

    studies: tuple[Study, ...] = ()
    comparison: Comparison | None = None
    prior: str = ""
    region: str = ENHANCING
    sequence: str = ""
    scene: Scene | None = None
    outlines_on: bool = True
    changes_on: bool = True
    error: str = ""

    @property
    def pair(self) -> Comparison | None:
        """The comparison of the two studies on screen, unless it is out of date."""
        return self.scene.pair if self.scene and self.comparison else None

    def study(self, key: str) -> Study | None:
        return next((each for each in self.studies if each.key == key), None)
