"""What the tabs share: the finished result on screen, and the way to the canvas."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from napari import Viewer
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.diagnosis import truth_of
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.dock import Dock
from napari_pbnn.viewer.overlays import Overlay
from napari_pbnn.viewer.watched import Watched


@dataclass(eq=False)
class AnalysisState(Watched):
    """Follows the main dock's state.

    Attributes
    ----------
    result
        None unless it is finished, so that nothing is worked out from part of a run.
    sequence
        The one that lies under the overlays.
    evaluation
        The folder of the evaluation that is open.
    """

    viewer: Viewer
    main: Dock
    case: Case | None = None
    result: Result | None = None
    sequence: str = "flair"
    evaluation: Path | None = None

    def __post_init__(self) -> None:
        self.controller, self.state = self.main.controller, self.main.state
        self._following: list[Callable[[], object]] = []
        self._shown: set[str] = set()
        self._maps = self.state.maps
        self.follow(self._take, "maps", "result", "sampling")

    def follow(self, callback: Callable[[], object], *names: str) -> None:
        """Watch the main dock's state, until `unfollow`."""
        self._following.append(callback)
        self.state.watch(callback, *names)

    def unfollow(self) -> None:
        for callback in self._following:
            self.state.unwatch(callback)
        self.forget_watchers()

    def detach(self) -> None:
        """Stop following, and take the overlays off the case."""
        self.unfollow()
        self.hide(*self._shown)
        self.case = self.result = self._maps = None

    @property
    def no_result(self) -> str:
        """Why there is no result, if there is none."""
        if self.case is None:
            return "Open a case in Tumour and uncertainty, or an evaluation under Cohort."
        if self.state.sampling:
            return "This waits for the run to finish."
        return "" if self.result else "Sample the case, or open another program's predictions."

    @property
    def no_truth(self) -> str:
        """Why there is no truth to judge by, if there is none."""
        try:
            if self.case is not None:
                truth_of(self.case)
        except PbnnError as error:
            return f"This needs the case's truth. {error}"
        return ""

    @property
    def models(self) -> list[str]:
        """Where the result's weights may be."""
        return [each.model for each in (self.state.result_request, self.state.request) if each]

    def array(self, name: str) -> NDArray | None:
        """An overlay's array, which the layers share."""
        return self.state.maps.arrays.get(name) if self.state.maps else None

    def show(self, name: str, overlay: Overlay, values: NDArray) -> None:
        """Put an overlay on the case. One that is there is rewritten, which is far quicker."""
        if self.state.maps is not self._maps:
            return  # The canvas hears of a new case first, and a tab may answer it with the old.
        if (array := self.array(name)) is None:
            array = np.array(values, np.int8 if overlay.colours else np.float32)
        elif array is not values:
            array[...] = values
        self._shown.add(name)
        self.controller.put_overlay(name, overlay, array)

    def hide(self, *names: str) -> None:
        for name in names:
            self._shown.discard(name)
            self.controller.drop_overlay(name)

    def _take(self) -> None:
        state = self.state
        if state.maps is not self._maps:  # The overlays have gone, even if the case is the same.
            self._maps = state.maps
            self.update(case=None, result=None)
        self.update(case=state.case, result=state.result if state.final else None)
