"""Saying, by their pictures, which segments of a drawing are the tumour."""

from collections.abc import Collection, Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QGridLayout, QWidget

from napari_pbnn.data.resampling import resample, resample_image
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.discovery import find_one
from napari_pbnn.io.formats import read_scans
from napari_pbnn.io.label_names import OTHER, kind_of
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.roles import assign
from napari_pbnn.io.source import CaseSource
from napari_pbnn.viewer.opening import pictures
from napari_pbnn.viewer.widgets.parts import scroller
from napari_pbnn.viewer.widgets.question import Question, plain_label

_SIDE = 200
_COLUMNS = 4


class _Segment(NamedTuple):
    name: str
    labels: Collection[int]
    volume_ml: float
    picture: pictures.Picture


class SegmentsDialog(Question[tuple[CaseSource, ReadOptions]]):
    """The answer is what to read again. Only the segments named as tumour are ticked at first."""

    def __init__(
        self, paths: Sequence[Path] | CaseSource, options: ReadOptions, parent: QWidget
    ) -> None:
        text = (
            "The names of the truth's segments do not say which are tumour. Tick every part of "
            "the tumour, with its oedema. Until then no metrics are given."
        )
        super().__init__("Which segments are the tumour?", text, "Use these", parent)
        self._options = options
        self._source: CaseSource | None = None
        self.choices: dict[QCheckBox, Collection[int]] = {}
        self.pictures: list[QWidget] = []
        self.status = plain_label("Reading…")
        self._grid = QGridLayout(sheet := QWidget())
        self._grid.setAlignment(Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft)
        self.body.addWidget(scroller(sheet), 1)
        self.body.addWidget(self.status)
        self.resize(_COLUMNS * (_SIDE + 10) + 60, 460)
        self._follow()
        self.runner.start(
            _segments(paths, options),
            step=self._add,
            done=self._finish,
            failed=lambda error: self.status.setText(str(error)),
        )

    def answer(self) -> tuple[CaseSource, ReadOptions]:
        assert self._source is not None
        return self._source, replace(self._options, labels=",".join(map(str, self._labels())))

    def _labels(self) -> list[int]:
        return sorted({n for box, own in self.choices.items() if box.isChecked() for n in own})

    def _add(self, segment: _Segment) -> None:
        row, column = divmod(len(self.choices), _COLUMNS)
        picture, box = plain_label(), QCheckBox(f"Tumour, {segment.volume_ml:.1f} mL")
        picture.setFixedSize(_SIDE, _SIDE)
        picture.setPixmap(pictures.pixmap(segment.picture, _SIDE))
        box.setToolTip("Count this segment as tumour. It is drawn on its fullest slice.")
        box.setChecked(kind_of(segment.name) not in (None, OTHER))
        box.toggled.connect(self._follow)
        self.choices[box] = segment.labels
        self.pictures.append(picture)
        for line, widget in enumerate((plain_label(segment.name), picture, box)):
            widget.setFixedWidth(_SIDE)
            self._grid.addWidget(widget, 3 * row + line, column)

    def _finish(self, source: CaseSource) -> None:
        self._source = source
        self.status.setText("")
        self._follow()

    def _follow(self, *_: object) -> None:
        self.accept_button.setEnabled(bool(self._source and self._labels()))


def _segments(
    paths: Sequence[Path] | CaseSource, options: ReadOptions
) -> Generator[_Segment, None, CaseSource]:
    """Yield each segment that is not empty, outlined on the FLAIR or else the T2."""
    roles = assign(source := find_one(paths, options)).roles
    if "truth" not in roles:
        raise PbnnError("The truth is no longer beside these scans. Open the case again.")
    volumes = read_scans({"scan": roles.get("flair") or roles["t2"], "truth": roles["truth"]})
    scan, truth, grid = volumes["scan"], volumes["truth"], volumes["scan"].geometry.working
    image = resample_image(np.nan_to_num(scan.array), scan.grid, grid)
    for name, labels in truth.segments.items():
        if (drawn := np.isin(truth.array, [label for label in labels if label])).any():
            mask = resample(drawn, truth.grid, grid)
            level = int(mask.sum(axis=(1, 2)).argmax())
            picture = pictures.grey(image[level], mask[level])
            yield _Segment(name, set(labels) - {0}, drawn.sum() * truth.grid.voxel_ml, picture)
    return source
