"""What the archive's dialogs share: its address, and work on it that can be cancelled."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

from qtpy.QtWidgets import QDialogButtonBox, QLabel, QLineEdit, QPushButton, QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.pacs.server import EXAMPLE, NO_KEYRING, Server, usual_address
from napari_pbnn.progress import relay
from napari_pbnn.viewer.jobs import JobRunner, Progress
from napari_pbnn.viewer.widgets.parts import Column, Text, button, tooltip
from napari_pbnn.viewer.widgets.question import Answer, Question
from napari_pbnn.viewer.widgets.work import WorkStatus

if TYPE_CHECKING:
    from napari_pbnn.pacs.archive import Archive

T = TypeVar("T")
Steps = Generator[tuple[str, float], None, T]

# A cancelled job may wait long on a silent server, and the next must not wait for it.
_runners: list[JobRunner] = []


def line_edit(hint: str, tip: str, text: str = "") -> QLineEdit:
    field = QLineEdit(text)
    field.setPlaceholderText(hint)
    field.setToolTip(tooltip(tip))
    return field


class ArchiveDialog(Question[Answer]):
    """Subclasses add their fields to `form`, which is disabled while there is work."""

    def __init__(self, title: str, text: str, accept: str, parent: QWidget) -> None:
        super().__init__(title, text, accept, parent)
        url, user = usual_address()
        self.busy = False
        self.address = line_edit(EXAMPLE, "The archive's DICOMweb address. It is remembered.", url)
        self.user = line_edit("none", "Leave it empty for a token, or an open archive.", user)
        self.secret = line_edit(
            "as last time, if any",
            "The user's password or, without a user, a token. It goes into the system's keyring, "
            "and never into a file. Left empty, it comes from there or from the environment.",
        )
        self.secret.setEchoMode(QLineEdit.EchoMode.Password)
        self.form, self.note, self.work = Column(6), Text("small"), WorkStatus(self.stopped)
        self.form.add_row(QLabel("Archive"), self.address, wide=self.address)
        self.form.add_row(QLabel("User"), self.user, QLabel("Password or token"), self.secret)
        self.body.addWidget(self.form, 1)
        self.body.addWidget(self.note)
        self.body.addWidget(self.work)
        self.work.follow(None)
        self.work.cancel.setText("Stop")
        for field in (self.address, self.user):
            field.textChanged.connect(self.forget)
        self.address.textChanged.connect(self.secret.clear)  # It was meant for another server.
        if close := self.buttons.button(QDialogButtonBox.StandardButton.Cancel):
            close.setText("Close")
            close.setToolTip("Stop any work, and close this window.")

    def add_action(self, label: str, tip: str, action: Callable[[], object]) -> QPushButton:
        added = button(label, tip, action)
        self.buttons.addButton(added, QDialogButtonBox.ButtonRole.ActionRole)
        return added

    def default_to(self, chosen: QPushButton) -> None:
        """Let Return press this button and no other, so that it never fetches or sends."""
        for each in self.findChildren(QPushButton):
            each.setAutoDefault(False)
        chosen.setDefault(True)

    def forget(self) -> None:
        """Drop what the archive has said, since another has been named."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Enable the buttons that apply."""
        raise NotImplementedError

    def on_archive(
        self, work: "Callable[[Archive], Steps[T]]", done: Callable[[T], object]
    ) -> None:
        """Connect to the archive that is named and do `work`, both in a worker."""
        fields = self.address.text(), self.user.text(), self.secret.text()

        def finish(outcome: tuple[T, bool]) -> None:
            self.note.say("" if outcome[1] else NO_KEYRING)
            done(outcome[0])

        self.start(_connected(fields, work), finish)

    def start(self, steps: Steps[T], done: Callable[[T], object]) -> None:
        def finish(value: T) -> None:
            self._show(None)
            done(value)

        self.runner.cancel()
        if all(runner.busy for runner in _runners):
            _runners.append(JobRunner())
        self.runner = next(runner for runner in _runners if not runner.busy)
        self.work.error.say("")
        self._show(Progress("Starting…"))
        self.runner.start(_as_progress(steps), step=self.work.follow, done=finish, failed=self.fail)

    def stop(self) -> None:
        self.runner.cancel()
        self._show(None)

    def stopped(self) -> None:
        """The user has stopped the work."""
        self.stop()

    def fail(self, error: PbnnError) -> None:
        self.stop()
        self.work.error.say(str(error))

    def _show(self, progress: Progress | None) -> None:
        self.busy = progress is not None
        self.work.follow(progress)
        self.form.setEnabled(not self.busy)
        self.refresh()


def _connected(
    fields: tuple[str, str, str], work: "Callable[[Archive], Steps[T]]"
) -> Steps[tuple[T, bool]]:
    """Give what `work` gives, and whether a secret that was typed could be kept."""
    server = Server(*fields)
    yield f"Asking {server.host}…", 0.0
    from napari_pbnn.pacs.archive import Archive

    with Archive(server) as archive:
        value = yield from work(archive)
    return value, server.remember()


def _as_progress(steps: Steps[T]) -> Generator[Any, None, T]:
    with closing(steps):
        return (yield from relay(steps, lambda step: Progress(step[0], round(step[1], 2))))
