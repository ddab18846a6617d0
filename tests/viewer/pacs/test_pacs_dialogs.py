import threading

import pytest
from archives import PASSWORD, USER, reply, serving
from model_fixtures import three_region_result
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QLineEdit, QWidget

from napari_pbnn.data.regions import REGIONS
from napari_pbnn.io.reader import find_cases, read_case
from napari_pbnn.user_folders import config_folder
from napari_pbnn.viewer.pacs.opening import OpenDialog, PriorDialog
from napari_pbnn.viewer.pacs.sending import SendDialog


@pytest.fixture
def parent(qtbot):
    widget = QWidget()
    yield widget
    widget.deleteLater()


def settled(qtbot, dialog):
    qtbot.waitUntil(lambda: not dialog.busy, timeout=120_000)
    return dialog.work.error.text()


def test_open_a_study_find_its_prior_and_send(qtbot, parent, orthanc, archive, small_case):
    dialog = OpenDialog(parent, worklist=False)
    dialog.show()
    assert not dialog.busy
    dialog.address.setText(orthanc)
    dialog.patient.setText("Phantom")
    qtbot.keyClick(dialog.patient, Qt.Key.Key_Return)
    assert "HTTP 401" in settled(qtbot, dialog)
    dialog.user.setText(USER)
    dialog.secret.setText(PASSWORD)
    dialog.search_button.click()
    assert settled(qtbot, dialog) == ""
    assert [row[3] for row in dialog.table.texts()] == ["2024-04-15", "2024-01-15"]
    assert not dialog.accept_button.isEnabled()
    dialog.table.choose(0)
    dialog.accept_button.click()
    assert (settled(qtbot, dialog), dialog.result(), dialog.answer().is_worklist) == ("", 1, False)
    case = read_case(dialog.answer().folder)
    assert case.display_id == "ID PHANTOM, 2024-04-15"
    assert not any(PASSWORD in file.read_text() for file in config_folder().glob("*.json"))
    dialog.all_button.click()
    assert (settled(qtbot, dialog), dialog.answer().is_worklist) == ("", True)
    assert len(find_cases([dialog.answer().folder])) == 2

    priors = PriorDialog(case, parent)
    assert settled(qtbot, priors) == ""
    assert [row[3] for row in priors.table.texts()] == ["2024-01-15"]

    def held():
        return len(archive.series(case.origins["flair"].series.study_uid))

    result = three_region_result(case.with_truth({r: small_case.truth_of(r) for r in REGIONS}))
    before, send = held(), SendDialog(result, parent)
    send.show()
    assert not send.accept_button.isEnabled()
    assert settled(qtbot, send) == ""
    assert "Phantom, Synthetic (ID PHANTOM), study of 2024-04-15" in send.filed.text()
    assert send.accept_button.text() == "Send as a draft"
    qtbot.keyClick(send.address, Qt.Key.Key_Return)
    assert (settled(qtbot, send), held()) == ("", before)
    send.approved.click()
    send.reader.setText(" ")
    assert not send.accept_button.isEnabled()
    send.reader.setText("Ada")
    send.accept_button.click()
    assert (settled(qtbot, send), held()) == ("", before + 2)
    assert "Mask (SEG): stored." in send.outcome.text()
    send.address.setText("https://another.invalid")
    assert not send.accept_button.isEnabled()
    for each in (dialog, priors, send):
        assert all(part.toolTip() for part in each.findChildren((QAbstractButton, QLineEdit)))


def test_a_silent_archive_does_not_hold_up_the_next_search(qtbot, parent):
    dialog, over = OpenDialog(parent, worklist=True), threading.Event()
    dialog.date.setText("today")
    with (
        serving(lambda _: over.wait(120) and None) as silent,
        serving(lambda _: reply(204)) as empty,
    ):
        dialog.address.setText(silent.url)
        dialog.search()
        qtbot.waitUntil(lambda: bool(silent.asked), timeout=60_000)
        dialog.work.cancel.click()
        dialog.address.setText(empty.url)
        dialog.search()
        qtbot.waitUntil(lambda: not dialog.busy, timeout=30_000)
        over.set()
    assert (dialog.found.text(), dialog.work.error.text()) == ("No MR study matches.", "")


def test_a_case_that_is_not_dicom_says_why_it_cannot_be_sent(parent, regions_result):
    dialog = SendDialog(regions_result, parent)
    assert "was not read from DICOM" in dialog.work.error.text()
    assert not (dialog.accept_button.isEnabled() or dialog.save_button.isEnabled())


def test_the_docks_buttons_open_a_study_and_send_its_result(
    dock, settle, qtbot, orthanc, archive, monkeypatch
):
    def choose(dialog):
        for field, text in (
            (dialog.address, orthanc),
            (dialog.user, USER),
            (dialog.secret, PASSWORD),
        ):
            field.setText(text)
        dialog.accession.setText("TRIAL0115")
        dialog.search_button.click()
        settled(qtbot, dialog)
        dialog.table.choose(0)
        return press_accept(dialog)

    def press_accept(dialog):
        assert settled(qtbot, dialog) == ""
        dialog.accept_button.click()
        assert settled(qtbot, dialog) == ""
        return dialog.result()

    monkeypatch.setattr(OpenDialog, "exec", choose)
    monkeypatch.setattr(SendDialog, "exec", press_accept)
    dock.case.pacs.click()
    settle()
    assert dock.state.case.display_id == "ID PHANTOM, 2024-01-15"
    assert not dock.saving.send.isEnabled()
    dock.controller.sample()
    settle()
    dock.saving.send.click()
    held = archive.series(dock.state.case.origins["flair"].series.study_uid)
    assert [series.description for series in held if series.modality == "SEG"] == [
        "Tumour, unedited draft: not for diagnosis"
    ]
