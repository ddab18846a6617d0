"""The panels that open a case, say what is known about it, and save its result."""

from functools import partial

from qtpy.QtWidgets import QCheckBox

from napari_pbnn.checks.input_warnings import missing_warnings
from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.io import sample_case
from napari_pbnn.runs import notices
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.dialogs import Dialogs
from napari_pbnn.viewer.follow_up.button import FollowUp
from napari_pbnn.viewer.naming import title_of
from napari_pbnn.viewer.widgets.parts import Column, Menu, Text, button, small_button, tooltip

_FIRST_HINT = "Open or drop a case with T1, T1ce, T2 and FLAIR. A truth is optional."
_NO_SCANS = (
    "The scans of this result were not found, so its maps are shown alone, on the shape of the "
    "brain. The outline cannot be judged without them, so use Locate the scans…"
)


class CasePanel(Column):
    def __init__(self, controller: Controller, dialogs: Dialogs) -> None:
        super().__init__()
        self.state = controller.state
        self.open = button(
            "Open folder…",
            "Open a folder of scans, a DICOM export, or a saved result. Dropping it on the window "
            "does the same.",
            dialogs.open_folder,
        )
        self.pacs = button(
            "Open from PACS…",
            "Search the archive, and fetch a study or a worklist.",
            dialogs.open_from_pacs,
        )
        self.more = button("More…", "Other ways to open a case, and the developer's docks.")
        self.menu = Menu(
            self.more,
            {
                "Open files…": dialogs.open_files,
                "Use layers already in napari…": dialogs.choose_layers,
                "Prepare raw scans…": dialogs.prepare,
                "Sample case": controller.open_sample,
                "Synthetic phantom": controller.open_phantom,
                "Close case": controller.close,
                "Error analysis": partial(dialogs.open_dock, "Error analysis"),
                "Make a model": partial(dialogs.open_dock, "Make a model"),
            },
        )
        self.more.clicked.connect(lambda: self.menu.drop())
        self.prepare = button(
            "Prepare raw scans…",
            "Co-register the four sequences and strip the skull, which the model needs.",
            dialogs.prepare,
        )
        self.try_phantom = button(
            "Try the phantom", "A synthetic case, made on this computer.", controller.open_phantom
        )
        self.download = button(
            f"Get real sample ({sample_case.SIZE_MB} MB)",
            f"Download one real case from GitHub, once, and open it. {sample_case.CREDIT}.",
            lambda: controller.open_sample(download=True),
        )
        self.review = button(
            "Review a folder…",
            "Work through a folder of cases in a window of its own: findings, corrections and "
            "verdicts.",
            dialogs.review_folder,
        )
        self.name, self.hint = Text("strong"), Text()
        self.warnings = Text("warning")
        self.settle_truth = button(
            "Choose which header to trust…",
            "Dice and the discrepancy are withheld until the truth's place is settled.",
            dialogs.settle_truth,
        )
        self.choose_segments = button(
            "Choose the tumour's segments…",
            "Dice and the discrepancy are withheld until you say which segments are tumour.",
            dialogs.choose_segments,
        )
        self.locate = button(
            "Locate the scans…",
            "Choose the folder of the scans that this result was made from. Others are refused.",
            dialogs.locate_scans,
        )
        self.add_row(self.open, self.pacs, self.more)
        self.add_row(self.name, self.review, wide=self.name)
        self.add(self.hint)
        self.add_row(self.try_phantom, self.download)
        self.add(self.warnings, self.prepare, self.settle_truth, self.choose_segments, self.locate)
        self.state.watch(self._show, "maps", "displaced", "readouts", "result_request", "sampling")

    def _show(self) -> None:
        case, readouts = self.state.case, self.state.readouts
        self.try_phantom.setVisible(case is None)
        self.download.setVisible(case is None or case.synthetic)
        self.prepare.setVisible(case is None or self.state.looks_raw)
        self.locate.setVisible(case is not None and not case.has_images)
        others = ", ".join(self.state.displaced)
        displaced = f"A window shows one case, so this took the place of {others}." * bool(others)
        self.hint.say(displaced if case else _FIRST_HINT)
        if case is None:
            self.name.say("")
            self.warnings.say("")
            self.settle_truth.hide()
            self.choose_segments.hide()
            return
        origins = "\n".join(f"{SEQUENCE_LABELS[s]}: {o.label}" for s, o in case.origins.items())
        self.name.say(title_of(case) if self.state.shows_patient else case.name, origins)
        found = [] if case.has_images else [_NO_SCANS]
        found += [warning.message for warning in (*case.warnings, *missing_warnings(case))]
        if case.synthetic:
            found.append(notices.SYNTHETIC)
        if self.state.result:  # From the first slice on, not only once the run has finished.
            found += self.state.result.model.notes.values()
        if readouts:
            found += [warning.message for warning in readouts.warnings if warning.code != "empty"]
        self.warnings.say("\n".join(dict.fromkeys(found)))
        codes = [warning.code for warning in case.warnings if self.state.source]
        self.settle_truth.setVisible("truth-conflict" in codes)
        self.choose_segments.setVisible("truth-segments" in codes and not case.prepared)


class SavePanel(Column):
    """Where a finished result goes: into a folder, beside a prior, or back to the archive."""

    def __init__(self, controller: Controller, dialogs: Dialogs, follow_up: FollowUp) -> None:
        super().__init__()
        self.state = controller.state
        self.pseudonym = QCheckBox("Pseudonym")
        self.pseudonym.setStyleSheet("QCheckBox { font-size: 8pt; spacing: 2px; }")
        self.pseudonym.setToolTip(
            tooltip("Keep the case's name and its files' names out of what is saved.")
        )
        self.save = small_button(
            "Save…",
            "Write the maps and summary.json into a folder named after the case, inside the one "
            "you choose. It reopens without sampling.",
            lambda: dialogs.save(pseudonym=self.pseudonym.isChecked()),
        )
        follow_up.button.setStyleSheet(self.save.styleSheet())
        self.send = small_button(
            "Send…",
            "Send the mask and its measures to the archive, or save them as DICOM. It asks first, "
            "and needs scans that were read from DICOM.",
            dialogs.send,
        )
        self.saved = Text("small")
        self.add_row(self.save, self.pseudonym, follow_up.button, self.send, wide=self.save)
        self.add(follow_up, self.saved)
        self.state.watch(self._show, "maps", "sampling", "redrawing", "saving", "saved_to")

    def _show(self) -> None:
        state = self.state
        from_dicom = state.case and any(each.series for each in state.case.origins.values())
        self.send.setEnabled(state.final and bool(from_dicom))
        self.save.setEnabled(state.final and not state.saving)
        self.saved.say(f"Saved in {state.saved_to}" if state.saved_to else "")
