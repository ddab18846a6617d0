"""The opening dialogs, as the dock shows them."""

from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import write_study
from napari._qt.utils import QImg2array
from qtpy.QtCore import QTimer
from qtpy.QtGui import QImage
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget
from scan_files import LPS, SEQUENCES, Scans, full_size, half_size, miniature, rigid, save

from napari_pbnn.io.reader import ReadOptions, read_case
from napari_pbnn.io.source import UnsettledRoles
from napari_pbnn.viewer.opening.ambiguous_input import CaseDialog
from napari_pbnn.viewer.opening.preparing import PrepareDialog
from napari_pbnn.viewer.opening.roles import RolesDialog
from napari_pbnn.viewer.opening.segments import SegmentsDialog
from napari_pbnn.viewer.opening.truth import TruthDialog


@pytest.fixture
def user(qtbot, dock, tmp_path, monkeypatch):
    """`user(start, (kind, act), ...)` calls `start`, then acts on each dialog as it appears."""
    monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(tmp_path / ".settings"))

    def run(start, *script):
        waiting, failures, timer = list(script), [], QTimer()

        def look():
            if (dialog := QApplication.activeModalWidget()) is None:
                return
            timer.stop()
            try:
                kind, act = waiting.pop(0)
                assert isinstance(dialog, kind)
                act(dialog)
                qtbot.waitUntil(dialog.isHidden, timeout=120_000)
            except BaseException as failure:  # a modal dialog left open would hang the run
                failures.append(failure)
                dialog.reject()
            timer.start()

        timer.timeout.connect(look)
        timer.start(20)
        start()
        qtbot.waitUntil(lambda: bool(failures) or not dock.busy, timeout=300_000)
        timer.stop()
        if failures:
            raise failures[0]
        assert not waiting, dock.state.error

    return run


def drawn(qtbot, labels):
    """The labels' pictures as (row, column, RGB) at half size, once they all have one."""
    qtbot.waitUntil(lambda: all(not each.pixmap().isNull() for each in labels), timeout=300_000)
    images = [each.grab().toImage().convertToFormat(QImage.Format.Format_RGB32) for each in labels]
    return [QImg2array(each)[::2, ::2, :3].astype(int) for each in images]


def choose(box, role):
    box.setCurrentIndex(box.findData(role))


def test_thumbnails_settle_a_4d_file(user, dock, qtbot, tmp_path):
    scans, order = miniature(), ("flair", "t1", "t1ce", "t2")
    file = save(tmp_path / "all.nii", np.stack([scans.arrays[r] for r in order], axis=-1))

    def assign(dialog):
        pictures = drawn(qtbot, dialog.thumbnails.values())
        assert all(picture.std() > 30 for picture in pictures)
        assert len({picture.tobytes() for picture in pictures}) == 4
        boxes = list(dialog.choices.values())
        assert [box.currentData() for box in boxes] == [""] * 4
        assert not dialog.accept_button.isEnabled()
        choose(boxes[3], "flair")
        choose(boxes[0], "flair")
        assert boxes[3].currentData() == ""
        for box, role in zip(boxes, order, strict=True):
            choose(box, role)
        dialog.accept_button.click()

    user(lambda: dock.controller.open([file]), (RolesDialog, assign))
    scans.assert_read_as(dock.state.case, truth=False)


def test_one_click_confirms_what_the_contrast_proposes(qtbot, tmp_path):
    whole = full_size("the window proposes roles by contrast")
    scans = Scans({role: whole.arrays[role][::2, ::2, ::4] for role in SEQUENCES})
    scans.write(tmp_path, ["d.nii", "b.nii", "a.nii", "c.nii"], LPS @ np.diag([2, 2, 4, 1]))
    with pytest.raises(UnsettledRoles) as asked:
        read_case(tmp_path)
    qtbot.addWidget(parent := QWidget())
    dialog = RolesDialog(asked.value, asked.value.source, parent)
    drawn(qtbot, dialog.thumbnails.values())
    assert "contrast proposes the T1, T1ce, T2 and FLAIR" in dialog.text.text()
    assert dialog.accept_button.isEnabled()
    assert [getattr(dialog.answer(), role).label[0] for role in SEQUENCES] == list("dbac")


def test_a_study_is_chosen_and_its_protocol_confirmed_once(user, dock, qtbot, tmp_path):
    scans = Scans({role: array[:, :, 14:22] for role, array in miniature().arrays.items()})
    write_study(tmp_path, scans, described=False)
    write_study(tmp_path, scans, described=False, study="B", StudyDate="20240601")

    def pick(date):
        def act(dialog):
            assert not dialog.accept_button.isEnabled()
            dialog.filter.setText(date)
            (row,) = [row for row in range(2) if not dialog.list.item(row).isHidden()]
            dialog.list.setCurrentRow(row)
            dialog.accept_button.click()

        return CaseDialog, act

    def confirm(dialog):
        drawn(qtbot, dialog.thumbnails.values())
        assert "ID ID4711, 2024-06-01" in dialog.text.text()
        assert [c.currentData() for c in dialog.choices.values()] == ["t1", "t2", "flair", "t1ce"]
        dialog.accept_button.click()

    user(lambda: dock.controller.open([tmp_path]), pick("2024-06-01"), (RolesDialog, confirm))
    scans.assert_read_as(dock.state.case, truth=False)
    user(lambda: dock.controller.open([tmp_path]), pick("2024-01-31"))
    assert dock.state.case.display_id == "ID ID4711, 2024-01-31"


def test_a_missing_sequence_is_refused_or_accepted(user, dock, tmp_path):
    miniature().write(tmp_path, roles=("t1", "t2", "flair", "seg"))
    before = dock.state.case
    user(lambda: dock.controller.open([tmp_path]), (RolesDialog, RolesDialog.reject))
    assert dock.state.case is before
    assert "no T1ce" in dock.state.error

    def accept(dialog):
        assert dialog.accept_button.text() == "Open without T1ce"
        dialog.accept_button.click()

    user(lambda: dock.controller.open([tmp_path]), (RolesDialog, accept))
    assert dock.state.case.missing == ("t1ce",)
    assert dock.state.case.truth.any()


def test_the_truth_is_drawn_both_ways(user, dock, qtbot, settle, tmp_path):
    scans = miniature()
    scans.write(tmp_path, roles=SEQUENCES)
    save(tmp_path / "case_seg.nii", scans.arrays["seg"], rigid(shift=(10, 0, 0)) @ LPS)
    dock.controller.open([tmp_path])
    settle()
    assert dock.state.case.truth is None

    def trust_images(dialog):
        pictures = drawn(qtbot, dialog.pictures.values())
        as_stored, by_header = (np.argwhere(p[..., 0] - p[..., 2] > 150).mean(0) for p in pictures)
        assert by_header[1] < as_stored[1] - 10  # the patient's right is the screen's left
        assert not dialog.accept_button.isEnabled()
        dialog.choices["images"].click()
        dialog.accept_button.click()

    user(dock.dialogs.settle_truth, (TruthDialog, trust_images))
    scans.assert_read_as(dock.state.case)


@pytest.mark.parametrize("named", [False, True], ids=["found", "named as the truth"])
def test_unnamed_segments_are_chosen_by_their_pictures(user, dock, qtbot, settle, tmp_path, named):
    scans = miniature()
    scans.write(tmp_path, roles=SEQUENCES)
    drawing = (scans.arrays["seg"] > 0).astype(np.uint8)
    drawing[2:12, 2:12, 2:6] = 2
    image = sitk.ReadImage(save(tmp_path / "drawing.nii", drawing))
    (tmp_path / "drawing.nii").unlink()
    for number in range(3):  # The last was left empty.
        for key, value in (
            ("Name", f"Segment_{number + 1}"),
            ("Layer", 0),
            ("LabelValue", number + 1),
        ):
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    sitk.WriteImage(image, file := tmp_path / "Segmentation.seg.nrrd")

    def tick_the_first(dialog):
        qtbot.waitUntil(lambda: not dialog.status.text(), timeout=60_000)
        tumour, other = dialog.choices
        assert (other.text(), dialog.accept_button.isEnabled()) == ("Tumour, 0.4 mL", False)
        pictures = drawn(qtbot, dialog.pictures)
        first, second = (np.argwhere(p[..., 0] - p[..., 2] > 150).mean(0) for p in pictures)
        assert (second < first - 10).all()  # It lies in the front right corner.
        tumour.click()
        dialog.accept_button.click()

    start = partial(dock.controller.open, [tmp_path], ReadOptions(truth=file if named else None))
    if not named:
        start()
        settle()
        assert (dock.state.case.truth, dock.case.choose_segments.isVisible()) == (None, True)
        start = dock.case.choose_segments.click
    user(start, (SegmentsDialog, tick_the_first))
    scans.assert_read_as(dock.state.case)
    assert not dock.case.choose_segments.isVisible()


def test_preparing_writes_only_what_the_user_keeps(user, dock, qtbot, tmp_path, monkeypatch):
    scans = half_size()
    raw = scans.write(tmp_path / "raw")
    save(raw / "case_t2.nii", scans.arrays["t2"], rigid(shift=(0, 4, 0)) @ LPS)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(raw))
    user(dock.dialogs.prepare, (PrepareDialog, PrepareDialog.reject))

    def keep(dialog):
        (picture,) = drawn(qtbot, [dialog.preview])
        assert picture.std() > 30
        assert list(tmp_path.iterdir()) == [raw]
        dialog.accept_button.click()

    user(dock.dialogs.prepare, (PrepareDialog, keep))
    case = dock.state.case
    assert (case.name, case.prepared) == ("raw_prepared", True)
    np.testing.assert_allclose(case.origins["t2"].placed.affine[:3, 3], LPS[:3, 3], atol=1)
