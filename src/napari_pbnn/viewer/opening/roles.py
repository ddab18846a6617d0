"""Saying, by thumbnails, which scan is which."""

from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QGridLayout, QScrollArea, QWidget

from napari_pbnn.data.sequences import ROLE_LABELS, ROLES, SEQUENCES, spell
from napari_pbnn.io.options import ABSENT, ReadOptions
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CLOSE_CALL, CaseSource, MissingSequence, UnsettledRoles
from napari_pbnn.viewer.naming import title_of
from napari_pbnn.viewer.opening import pictures
from napari_pbnn.viewer.widgets.question import Question, plain_label

_SIDE = 160
_COLUMNS = 5
_HINT = (
    "Fluid is dark on T1 and FLAIR, and bright on T2. Oedema is bright on FLAIR. "
    "Vessels are bright on T1ce."
)


class RolesDialog(Question[ReadOptions]):
    """A thumbnail and a choice of role for each scan. A role can be held by one scan only."""

    def __init__(self, error: UnsettledRoles, source: CaseSource, parent: QWidget) -> None:
        if error.by_contrast:
            guessed = spell(role for role in SEQUENCES if role in error.by_contrast)
            ask = f"The images' contrast proposes the {guessed}. "
            ask += CLOSE_CALL if error.close_call else "Confirm or correct that."
        elif isinstance(error, MissingSequence):
            lacking = spell(role for role in SEQUENCES if role not in error.proposed)
            ask = f"No {lacking} was found. If it is among these scans, say which it is."
        elif source.dicom:
            ask = "These roles are proposed from the headers. Confirm or correct them."
        else:
            ask = "The names do not settle which scan is which. Check or choose each role."
        text = f"{title_of(source)}\n{ask}\n{_HINT}"
        super().__init__("Which scan is which?", text, "Open", parent)
        self._options = source.options
        self._roles = SEQUENCES if source.dicom else ROLES
        # Files given by hand may lie outside the case.
        proposed = {scan: role for role, scan in error.proposed.items() if role in self._roles}
        scans = list(dict.fromkeys([*error.scans, *proposed]))
        self.thumbnails = {scan: plain_label("Reading…") for scan in scans}
        self.choices = {scan: self._choice(proposed.get(scan)) for scan in scans}
        self.status = plain_label()
        self.remember = QCheckBox("Remember for studies with the same series")
        self.remember.setToolTip("Studies of this protocol will then open without this question.")
        self.remember.setChecked(error.protocol is not None)
        self._lay_out(scans)
        self.remember.setVisible(error.protocol is not None)
        self._follow()
        self.runner.start(
            pictures.thumbnails(scans),
            step=self._show,
            done=lambda _: None,
            failed=lambda failure: self.status.setText(str(failure)),
        )

    def answer(self) -> ReadOptions:
        chosen: dict[str, Any] = dict.fromkeys(self._roles, ABSENT) | self._chosen()
        return replace(
            self._options,
            **chosen,
            allow_missing=any(chosen[role] == ABSENT for role in SEQUENCES),
            confirm_roles=self.remember.isChecked(),
        )

    def _choice(self, role: str | None) -> QComboBox:
        choice = QComboBox()
        choice.setToolTip("What this scan is.")
        choice.addItem("Not used", "")
        for each in self._roles:
            choice.addItem(ROLE_LABELS[each], each)
        choice.setCurrentIndex(choice.findData(role or ""))
        choice.currentIndexChanged.connect(partial(self._take, choice))
        return choice

    def _lay_out(self, scans: list[Scan]) -> None:
        sheet = QWidget()
        grid = QGridLayout(sheet)
        for number, scan in enumerate(scans):
            row, column = divmod(number, _COLUMNS)
            self.thumbnails[scan].setFixedSize(_SIDE, _SIDE)
            self.thumbnails[scan].setAlignment(Qt.AlignmentFlag.AlignCenter)
            # A zero-width space lets a long file name wrap.
            caption = plain_label(scan.label.replace("_", "_\u200b"))
            caption.setFixedWidth(_SIDE)
            caption.setAlignment(Qt.AlignmentFlag.AlignTop)
            for line, widget in enumerate((self.thumbnails[scan], self.choices[scan], caption)):
                grid.addWidget(widget, 3 * row + line, column)
        grid.setRowStretch(grid.rowCount(), 1)
        scroller = QScrollArea()
        scroller.setWidgetResizable(True)
        scroller.setWidget(sheet)
        self.body.addWidget(scroller, 1)
        self.body.addWidget(self.remember)
        self.body.addWidget(self.status)
        columns = min(max(len(scans), 4), _COLUMNS)
        self.resize(columns * (_SIDE + 10) + 60, 460 if len(scans) <= _COLUMNS else 700)

    def _chosen(self) -> dict[str, Scan]:
        return {c.currentData(): scan for scan, c in self.choices.items() if c.currentData()}

    def _take(self, taker: QComboBox, *_: object) -> None:
        for choice in self.choices.values():
            if choice is not taker and taker.currentData() == choice.currentData():
                choice.setCurrentIndex(0)
        self._follow()

    def _follow(self) -> None:
        missing = [role for role in SEQUENCES if role not in self._chosen()]
        self.accept_button.setEnabled(len(missing) <= 1)
        self.accept_button.setText(
            f"Open without {spell(missing)}" if len(missing) == 1 else "Open"
        )
        if len(missing) == 1:
            self.status.setText(f"Without {spell(missing)} the result is less reliable.")
        else:
            self.status.setText(f"Still needed: {spell(missing)}." if missing else "")

    def _show(self, drawn: tuple[Scan, pictures.Picture | str]) -> None:
        scan, picture = drawn
        if isinstance(picture, str):
            self.thumbnails[scan].setText(picture)
        else:
            self.thumbnails[scan].setPixmap(pictures.pixmap(picture, _SIDE))
