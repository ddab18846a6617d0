"""The review's own buttons for the archive, against a real Orthanc."""

from archives import PASSWORD, USER, archive, orthanc, own_keyring

from napari_pbnn.viewer.pacs.opening import OpenDialog
from napari_pbnn.viewer.pacs.sending import SendDialog
from napari_pbnn.viewer.window import wait_until

__all__ = ["archive", "orthanc", "own_keyring"]


def test_a_study_is_opened_from_the_archive_and_sent_back_once_it_is_approved(
    reader, orthanc, archive, monkeypatch
):
    def settle(dialog):
        wait_until(lambda: not dialog.busy)
        assert dialog.work.error.text() == ""

    def accept(dialog):
        settle(dialog)
        dialog.accept_button.click()
        settle(dialog)
        return dialog.result()

    def choose(dialog):
        typed = {dialog.address: orthanc, dialog.user: USER, dialog.secret: PASSWORD}
        for field, text in (typed | {dialog.accession: "TRIAL0415"}).items():
            field.setText(text)
        dialog.search_button.click()
        settle(dialog)
        dialog.table.choose(0)
        return accept(dialog)

    monkeypatch.setattr(OpenDialog, "exec", choose)
    monkeypatch.setattr(SendDialog, "exec", accept)
    window, state = reader.window, reader.state
    window.worklist.pacs.click()
    reader.wait()
    assert [(row.display_id, row.reader) for row in state.rows] == [
        ("ID PHANTOM, 2024-04-15", "Ann")
    ]
    study = state.opened.result.case.origins["flair"].series.study_uid
    before = {series.uid for series in archive.series(study)}

    window.report.send.click()
    assert "Give your verdict" in state.notice
    reader.press("N X Ctrl+2")
    window.report.send.click()
    sent = {s.modality: s.description for s in archive.series(study) if s.uid not in before}
    assert sent.keys() >= {"SEG", "SR"} and "draft" not in sent["SEG"]
    assert "edited" in sent["SEG"] and "unedited" not in sent["SEG"]
