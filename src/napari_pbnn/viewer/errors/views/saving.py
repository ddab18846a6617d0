"""Asking for a file's name, and the button that saves a plot or its numbers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QVBoxLayout, QWidget

from napari_pbnn.plotting.export import FORMATS, save_plot
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.widgets.parts import button
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.work import Work


def ask_file(
    parent: QWidget, title: str, name: str, suffixes: Sequence[str] = FORMATS
) -> Path | None:
    filters = {f"{suffix[1:].upper()} (*{suffix})": suffix for suffix in suffixes}
    dialog = QFileDialog(parent, title, name, ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    # The dialog adds the suffix itself, so that it asks about the file that will be replaced.
    dialog.setDefaultSuffix(suffixes[0])
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
    file = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return file


def offer_saving(plot: Plot, name: str, work: Work) -> None:
    """Put a small Save button in the plot's corner, while it shows a plot."""

    def ask() -> None:
        drawn = plot.drawn  # It may change while the dialog is open.
        if file := ask_file(plot, "Save the plot", name):
            work.start("Saving the plot…", once(partial(save_plot, drawn, file)))

    save = button("Save…", "This plot as PDF, SVG or PNG, or its numbers as CSV.", ask)
    save.setStyleSheet("QPushButton { font-size: 7pt; padding: 0 4px; min-height: 0; }")
    save.setCursor(Qt.CursorShape.ArrowCursor)
    corner = QVBoxLayout(plot)
    corner.setContentsMargins(0, 0, 0, 0)
    corner.setSizeConstraint(QVBoxLayout.SizeConstraint.SetNoConstraint)
    corner.addWidget(save, 0, Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignRight)
    save.hide()
    plot.mpl_connect("draw_event", lambda _: save.setVisible(bool(plot.figure.axes)))
