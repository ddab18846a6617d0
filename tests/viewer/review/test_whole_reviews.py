"""Reviews from end to end: of real scans, of DICOM, and from an archive."""

import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from archives import PASSWORD, USER, archive, orthanc, own_keyring
from dicom_files import write_study
from qtpy.QtWidgets import (
    QFileDialog,
)
from review_files import (
    ball,
    key_of,
    read_csv,
)
from scan_files import Scans

from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.viewer.opening.roles import RolesDialog
from napari_pbnn.viewer.pacs.opening import OpenDialog
from napari_pbnn.viewer.pacs.sending import SendDialog
from napari_pbnn.viewer.review import captions
from napari_pbnn.viewer.window import wait_until

__all__ = ["archive", "orthanc", "own_keyring"]


TESTS = Path(__file__).parents[2]


KILLED = """
import sys
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from reading_room import Reader
from napari_pbnn.cli.main import main
from napari_pbnn.viewer import window
from napari_pbnn.viewer.review.window import ReviewWindow

def read():
    (found,) = filter(None, (w.findChild(ReviewWindow) for w in QApplication.topLevelWidgets()))
    reader = Reader(found)
    reader.wait()
    reader.press("2 N K 4 Ctrl+4 N X Enter")
    reader.write("=half typed")
    window.wait_until(lambda: reader.state.review.draft(reader.state.key) == "=half typed")
    assert "torch" not in sys.modules
    print(reader.state.record.name, reader.state.mask.sum(), flush=True)
    QTest.qWait(600_000)

window.run = read
main()
"""


@pytest.fixture
def bright_flair(tmp_path):
    """A tiny network that calls bright FLAIR tumour."""
    import torch

    from napari_pbnn.models.card import Architecture, Card
    from napari_pbnn.models.model import Model, build_network

    card = Card(architecture=Architecture(width=2, growth=1, dropout=0))
    network = build_network(card)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.zero_()
        network.encoder_1a.weight[0, card.preprocessing.sequences.index("flair")] = 1 / 9
        network.encoder_1b.weight[0, 0] = network.decoder_1b.weight[0, 0] = 1 / 9
        network.decoder_1a.weight[0, -2] = 1 / 9
        network.output_layer.weight[0, 0], network.output_layer.bias[0] = 8, -12
    Model(card, (network,)).save(file := tmp_path / "tiny.safetensors")
    return file


def write_middle_slices(case, folder):
    """The 16 slices round a real tumour's middle: whole scans would take a minute longer."""
    folder.mkdir(parents=True)
    truth = nib.load(next(case.glob("*_seg.*")))
    middle = int(np.count_nonzero(truth.dataobj, axis=(0, 1)).argmax())
    for file in case.iterdir():
        part = nib.load(file).slicer[:, :, middle - 8 : middle + 8]
        image = nib.Nifti1Image(part.get_fdata(dtype=np.float32), part.affine)
        nib.save(image, folder / f"{file.name.split('.')[0]}.nii")


def test_three_real_cases_are_reviewed_by_keys_killed_resumed_and_exported(
    begin, command, bright_flair, real_data, tmp_path, monkeypatch
):
    scans = tmp_path / "scans"
    for name in ("BraTS2021_00000", "BraTS2021_00009", "BraTS2021_01485"):
        write_middle_slices(real_data / "test" / name, scans / name)
    assert command("predict", scans, "--cache", "--model", bright_flair).status == 0
    arguments = ["review", str(scans), "--model", str(bright_flair), "--reader", "Ann"]
    with subprocess.Popen(
        [sys.executable, "-c", KILLED, *arguments], cwd=TESTS, stdout=subprocess.PIPE, text=True
    ) as process:
        said = process.stdout.readline().split()
        process.kill()
    second, voxels = said

    reader = begin(scans.rename(tmp_path / "moved"), run=None, store=None)
    window, state = reader.window, reader.state
    assert (state.record.name, state.mask.sum()) == (second, int(voxels))
    assert state.mask.sum() < state.opened.result.prediction.sum()
    assert window.verdict.comment.text() == "=half typed"
    reader.press("Ctrl+3 Ctrl+5")
    assert [status for _, status in reader.listed()] == ["reject", "major*", "unreadable"]

    out = tmp_path / "out"
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(out / "masks"))
    monkeypatch.setattr(
        QFileDialog,
        "getSaveFileName",
        lambda *a: (str(out / ("r.csv" if "csv" in a[3] else "r.html")), ""),
    )
    for letter in "CTM":
        reader.press(f"Ctrl+E {letter}")
    rows = {row["case"]: row for row in read_csv(out / "r.csv")}
    assert sorted(row["verdict"] for row in rows.values()) == [
        "major-edits",
        "reject",
        "unreadable",
    ]
    assert rows[second]["comment"] == "'=half typed"
    assert float(rows[second]["corrected_ml"]) == int(voxels) / 1000
    assert np.count_nonzero(nib.load(next(out.glob(f"masks/{second}/*seg*"))).dataobj) == int(
        voxels
    )
    page = (out / "r.html").read_text(encoding="utf-8")
    assert state.record.name in page and "Unreadable" in page


def test_a_reader_says_which_dicom_series_is_which_once_for_a_protocol(
    begin, tmp_path, monkeypatch
):
    monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(tmp_path / "config"))
    for seed, name in enumerate("ab"):
        arrays = {
            role: np.pad(1000 * image.T[1:-1], ((1, 1), (0, 0), (0, 0))).astype(np.int16)
            for role, image in ball(seed).sequences.items()
        }
        write_study(tmp_path / "studies" / name, Scans(arrays), described=False, study=name)
    reader = begin(tmp_path / "studies")
    reader.window.controller.open(key_of(reader.state.review, "a"))
    reader.wait()
    assert "F5 shows them" in captions.why_blank(reader.state)

    monkeypatch.setattr(RolesDialog, "exec", lambda _: False)
    reader.press("F5")
    assert [row.status for row in reader.state.rows] == ["failed", "failed"]

    def swap_the_t1s(dialog):
        boxes = {box.currentData(): box for box in dialog.choices.values()}
        for role, other in (("t1", "t1ce"), ("t1ce", "t1")):
            boxes[role].setCurrentIndex(boxes[role].findData(other))
        return True

    monkeypatch.setattr(RolesDialog, "exec", swap_the_t1s)
    reader.press("F5")
    assert [row.status for row in reader.state.rows] == ["final", "final"]
    meant = read_case(tmp_path / "studies" / "a", ReadOptions(t1="9", t1ce="3"))
    assert reader.state.opened.result.case.fingerprint == meant.fingerprint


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
