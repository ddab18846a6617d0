"""The panel that lists the findings, and holds the tools for correcting."""

from functools import partial

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt

from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.correcting import Correcting
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.strokes import ADD, BRUSHES_MM, REMOVE, TOOLS
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice, small_button, tooltip


class CorrectPanel(Column):
    def __init__(self, state: State, correcting: Correcting, camera: Camera) -> None:
        super().__init__()
        self.state, self._camera = state, camera
        self.findings = choice(
            "The places where one click is expected to mend most. Choose one to see its other "
            "outline, dashed."
        )
        self.findings.setStyleSheet("font-size: 8pt;")
        self.findings.activated.connect(self._choose)
        self.take = small_button(
            "Take", "Take the finding's dashed outline into the mask.", correcting.take_finding
        )
        self.tools = {
            tool: small_button(label, tip, partial(correcting.choose_tool, tool), lit=True)
            for tool, (label, tip) in TOOLS.items()
        }
        self.width_mm = choice("The width of the brush.", *(f"{mm} mm" for mm in BRUSHES_MM))
        self.width_mm.activated.connect(lambda place: state.update(brush_mm=BRUSHES_MM[place]))
        self.undo = small_button("Undo", "Take the last correction back.", correcting.undo)
        self.redo = small_button("Redo", "Make that correction again.", correcting.redo)
        self.discard = small_button(
            "Discard", "Go back to the model's outline. Undo takes that back.", correcting.discard
        )
        self.restore = button(
            "Restore unsaved corrections",
            "These scans were corrected on this computer, and the corrections were not saved.",
            correcting.restore,
        )
        self.change = Text("small")
        self.width_mm.setStyleSheet("font-size: 8pt;")
        self.width_mm.setMinimumWidth(70)
        self.add_row(self.findings, self.take, wide=self.findings)
        self.add_row(*self.tools.values(), self.width_mm, wide=self.width_mm)
        self.add_row(self.change, self.undo, self.redo, self.discard, wide=self.change)
        self.add(self.restore)
        state.watch(self._show_findings, "findings", "finding", "result", "sampling")
        shown = ("tool", "brush_mm", "change", "earlier", "later", "draft", "redrawing")
        state.watch(self._show, "maps", "result", "sampling", *shown)

    def _choose(self, place: int) -> None:
        self.state.update(finding=place - 1 if place else None)
        if (finding := self.state.current_finding) and (case := self.state.case):
            places = np.unravel_index(finding.voxels, case.geometry.shape)
            self._camera.zoom_to(finding.voxel, [slice(at.min(), at.max() + 1) for at in places])

    def _show_findings(self) -> None:
        state, box, findings = self.state, self.findings, self.state.findings
        if findings is not None:
            heading = f"{len(findings) or 'No'} finding{'s' * (len(findings) != 1)} to look at"
        elif state.result is not None and not state.result.has_probability:
            heading = "A plain mask has no findings"
        else:
            heading = "Looking for findings…" if state.sampled else "Findings come after sampling"
        with QSignalBlocker(box):
            box.clear()
            box.addItem(heading)
            for number, each in enumerate(findings or (), 1):
                decision = state.corrections.decision(each.voxels, each.region)
                box.addItem(text := f"{number}. {decision and f'({decision}) '}{each.describe()}")
                box.setItemData(number, tooltip(text), Qt.ItemDataRole.ToolTipRole)
            box.setCurrentIndex(0 if state.finding is None else state.finding + 1)
        if view := box.view():
            view.setMinimumWidth(view.sizeHintForColumn(0) + 12)
        box.setEnabled(bool(findings))
        self.take.setEnabled(state.finding is not None)

    def _show(self) -> None:
        state = self.state
        for tool, each in self.tools.items():
            each.setChecked(tool == state.tool)
            each.setEnabled(state.sampled)
        self.width_mm.setCurrentIndex(BRUSHES_MM.index(state.brush_mm))
        self.width_mm.setEnabled(state.tool in (ADD, REMOVE))
        corrected = bool(state.corrections.regions)
        undoable = state.earlier or state.redrawing
        for each, able in ((self.undo, undoable), (self.redo, state.later)):
            each.setEnabled(bool(able) and state.sampled)
        self.discard.setEnabled(corrected and state.sampled)
        for each in (self.undo, self.redo, self.discard):
            each.setVisible(corrected or bool(undoable or state.later))
        self.restore.setVisible(state.draft is not None and state.sampled)
        if state.redrawing:
            self.change.say("Redrawing…")
        elif corrected and not state.sampled:
            self.change.say("Your corrections return when the run has finished.")
        else:
            self.change.say(state.change.text if state.change else "")
