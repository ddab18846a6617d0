"""A list of errors as thumbnails. Only those in sight are drawn, so its length costs nothing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QAbstractListModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QListView

from napari_pbnn.evaluation.gallery.cohort import CohortError
from napari_pbnn.plotting.export import paper_style
from napari_pbnn.plotting.slices import pixels
from napari_pbnn.viewer.jobs import Steps, soon
from napari_pbnn.viewer.widgets.parts import CHOSEN, tooltip
from napari_pbnn.viewer.widgets.work import Work

_PIXELS, _CAPTION_PIXELS = 110, 44
_MOST_KEPT, _REST_MS = 600, 40

Key = tuple[Path, int]


def pixmap_of(image: NDArray[np.uint8], ratio: float) -> QPixmap:
    """Of (row, column, RGB), for a screen with `ratio` pixels to a point."""
    (height, width, _), content = image.shape, image.tobytes()
    pixmap = QPixmap.fromImage(
        QImage(content, width, height, 3 * width, QImage.Format.Format_RGB888)
    )
    pixmap.setDevicePixelRatio(ratio)
    return pixmap


class _Errors(QAbstractListModel):
    def __init__(self, picture: Callable[[CohortError], QPixmap], parent: Any) -> None:
        super().__init__(parent)
        self.errors: Sequence[CohortError] = ()
        self._picture = picture

    def rowCount(self, parent: Any = None) -> int:
        return len(self.errors)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        each = self.errors[index.row()]
        error = each.error
        volume = f"{error.volume_ml:.{2 if error.volume_ml >= 0.01 else 3}f} mL"
        if role == Qt.ItemDataRole.DecorationRole:
            return self._picture(each)
        if role == Qt.ItemDataRole.DisplayRole:
            sure = "" if error.confidence == "unknown" else f", {error.confidence}"
            return f"{volume}{sure}\n{error.title}\n{'# ' * bool(each.tags)}{each.case}"
        if role == Qt.ItemDataRole.ToolTipRole:
            place = f"{each.case}, {error.side}, slice {error.voxel[0]}"
            lines = [f"{error.title}, {volume}", place, f"Confidence: {error.confidence}"]
            return tooltip("\n".join([*lines, *(f"# {tag}" for tag in each.tags)]))
        return None


class ThumbnailList(QListView):
    """A click or an arrow key calls `chosen`. `work` draws, and shows why it cannot."""

    def __init__(self, chosen: Callable[[CohortError], object]) -> None:
        super().__init__()
        self.work, self._chosen = Work(quiet=True), chosen
        self.pictures: dict[Key, QPixmap] = {}
        self._wanted: dict[Key, CohortError] = {}
        self._blank = QPixmap(_PIXELS, _PIXELS)
        self._blank.fill(Qt.GlobalColor.black)
        self._later = soon(self._draw_wanted, self, _REST_MS)
        self._model = _Errors(self._picture, self)
        self.setModel(self._model)
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setIconSize(QSize(_PIXELS, _PIXELS))
        self.setGridSize(QSize(_PIXELS + 8, _PIXELS + _CAPTION_PIXELS))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setMinimumHeight(_PIXELS + _CAPTION_PIXELS)
        self.setStyleSheet(
            f"QListView {{ font-size: 7pt; }} QListView::item:selected {{ {CHOSEN} }}"
        )
        self.setToolTip(tooltip("The largest errors first. Click one to open that place."))

    @property
    def errors(self) -> Sequence[CohortError]:
        return self._model.errors

    @property
    def current(self) -> CohortError | None:
        return next((self.errors[index.row()] for index in self.selectedIndexes()), None)

    def fill(self, errors: Sequence[CohortError]) -> None:
        """If only their tags have changed, the choice and the scrolling stay."""
        if list(map(_key, errors)) == list(map(_key, self.errors)):
            self._model.errors = errors
            self._repaint()
            return
        self._model.beginResetModel()
        self._model.errors = errors
        self._model.endResetModel()

    def forget(self) -> None:
        self.work.stop()
        self.fill(())
        self.pictures.clear()

    def choose(self, number: int) -> None:
        self.setCurrentIndex(self._model.index(number))

    def selectionChanged(self, *changes: Any) -> None:
        super().selectionChanged(*changes)
        if self.current is not None:
            self._chosen(self.current)

    def mousePressEvent(self, event: Any) -> None:
        again = self.indexAt(event.pos()) in self.selectedIndexes()
        super().mousePressEvent(event)
        if again and self.current is not None:
            self._chosen(self.current)

    def _picture(self, each: CohortError) -> QPixmap:
        if _key(each) not in self.pictures and not self.work.error.text():
            self._wanted[_key(each)] = each
            if not (self._later.isActive() or self.work.busy):
                self._later.start()
        return self.pictures.get(_key(each), self._blank)

    def _draw_wanted(self) -> None:
        """Those that were asked for last. Any other that is still in sight is asked for again."""
        lacking = [each for key, each in self._wanted.items() if key not in self.pictures]
        self._wanted.clear()
        ratio = self.devicePixelRatioF()

        def take(drawn: tuple[Key, NDArray[np.uint8]]) -> None:
            if len(self.pictures) >= _MOST_KEPT:
                del self.pictures[next(iter(self.pictures))]
            self.pictures[drawn[0]] = pixmap_of(drawn[1], ratio)
            self._repaint()

        if lacking:
            steps = _drawn(lacking[-12:], round(_PIXELS * ratio))
            self.work.start("", steps, lambda _: self._repaint(), step=take)

    def _repaint(self) -> None:
        if viewport := self.viewport():
            viewport.update()


def _key(each: CohortError) -> Key:
    return each.saved.file, each.number


def _drawn(errors: Sequence[CohortError], size: int) -> Steps:
    for each in errors:
        with paper_style():
            image = pixels(each.saved.thumbnail(each.number).figure(size))
        yield _key(each), image
