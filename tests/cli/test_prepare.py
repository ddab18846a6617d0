import numpy as np
import pydicom
import pytest
from dicom_files import write_study
from matplotlib.image import imread
from scan_files import half_size, miniature, save

from napari_pbnn.io.reader import read_case
from napari_pbnn.io.writer import export_regions
from napari_pbnn.preprocess import preparation


@pytest.mark.usefixtures("life_size")
def test_dicom_with_the_users_mask_under_a_pseudonym(command, tmp_path, monkeypatch):
    # These scans are aligned already. tests/preprocess has those that are not.
    monkeypatch.setattr(preparation, "register_roughly", lambda *_: np.eye(4))
    scans = half_size()
    files = write_study(tmp_path / "Zoe", scans)
    mask = scans.arrays["t1"] > 0
    mask[:20] = False
    mask_file = save(tmp_path / "mask.nii", mask.astype(np.uint8))
    flags = ("--brain-mask", mask_file, "--out", tmp_path / "out", "--pseudonyms")
    status, out, _ = command("prepare", tmp_path / "Zoe", *flags)
    assert (status, "Look at" in out) == (0, True)
    (folder,) = (tmp_path / "out").iterdir()
    assert "Zoe" not in folder.name + (folder / "prepared.json").read_text()
    outline = np.abs(imread(folder / "preview.png")[..., :3] - (1, 0.69, 0)).max(axis=-1) < 0.2
    assert outline.sum() > 1000

    case = read_case(folder)
    assert abs(case.brain.sum() - mask.sum()) < 0.02 * mask.sum()
    (small,) = (warning.message for warning in case.warnings if warning.code == "small-brain")
    assert "--brain-mask" in small
    assert out.count("The brain measures only") == 1
    regions = {"whole": (case.brain, 0.5)}
    assert "prediction.seg.dcm" in export_regions(tmp_path / "result", case, regions)
    seg = pydicom.dcmread(tmp_path / "result" / "prediction.seg.dcm")
    source = pydicom.dcmread(files["flair"][0])
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == source.SeriesInstanceUID
    assert seg.pixel_array.sum() == case.brain.sum()


def test_nothing_is_replaced_unasked(command, tmp_path):
    raw = miniature().write(tmp_path / "raw" / "p")
    status, _, err = command("prepare", raw, "--out", raw.parent, "--overwrite")
    assert (status, "never replaced" in err) == (2, True)
    (other := tmp_path / "out" / "p").mkdir(parents=True)
    (other / "notes.txt").write_text("mine")
    status, _, err = command("prepare", raw, "--out", other.parent, "--overwrite")
    assert (status, "other than a prepared case" in err) == (2, True)
    (other / "prepared.json").touch()
    status, _, err = command("prepare", raw, "--out", other.parent)
    assert (status, "--overwrite" in err) == (2, True)
    status, _, err = command("prepare", raw, "--out", other / "notes.txt")
    assert (status, "cannot be written" in err) == (2, True)
    assert (other / "notes.txt").read_text() == "mine"
