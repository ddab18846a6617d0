import nibabel as nib
import numpy as np
import pytest
from scan_files import LPS, SEQUENCES, miniature, rigid, save

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import ReadOptions, read_case


@pytest.fixture
def labels(tmp_path):
    miniature().write(tmp_path, "{}.nii", roles=SEQUENCES)
    return miniature().arrays["seg"]


def codes(case):
    return [warning.code for warning in case.warnings]


def test_the_real_conflict_withholds_the_truth_until_the_user_chooses(real_data):
    case = read_case(real_data / "shifted")
    assert (case.truth, codes(case)) == (None, ["truth-conflict"])
    stored = nib.load(next(real_data.glob("shifted/*/*seg*"))).get_fdata()
    np.testing.assert_array_equal(
        case.geometry.to_stored(case.truth_placings["images"]), stored > 0
    )


@pytest.mark.parametrize(
    "wrong", [rigid(shift=(3, 0, 0)) @ LPS, LPS @ [[-1, 0, 0, 37], *np.eye(4)[1:]]], ids=str
)
def test_a_shifted_or_mirrored_header_is_a_conflict(tmp_path, labels, wrong):
    save(tmp_path / "seg.nii", labels, wrong)
    case = read_case(tmp_path)
    assert (case.truth, codes(case)) == (None, ["truth-conflict"])
    miniature().assert_read_as(read_case(tmp_path, ReadOptions(trust_header="images")))
    moved = read_case(tmp_path, ReadOptions(trust_header="truth")).truth
    expected = labels[::-1] if wrong[0, 0] > 0 else np.roll(labels, -3, 0)
    np.testing.assert_array_equal(moved, expected.T > 0)


def test_a_truth_cropped_to_the_tumour_goes_by_its_header(tmp_path, labels):
    save(tmp_path / "seg.nii", labels[3:, 2:, 5:], LPS @ rigid(shift=(3, 2, 5)))
    miniature().assert_read_as(read_case(tmp_path))
    save(tmp_path / "seg.nii", labels[3:, 2:, 5:], rigid(shift=(200, 0, 0)) @ LPS)
    assert codes(read_case(tmp_path)) == ["truth-conflict"]
    with pytest.raises(PbnnError, match="cannot take their header"):
        read_case(tmp_path, ReadOptions(trust_header="images"))


def test_float_labels_are_rounded(tmp_path, labels):
    save(tmp_path / "seg.nii", labels * np.float32(0.9882) + np.float32(1e-4))
    case = read_case(tmp_path)
    miniature().assert_read_as(case)
    np.testing.assert_array_equal(case.truth_labels, labels.T)
    save(tmp_path / "seg.nii", (labels > 0) * np.float32(0.7))
    assert codes(read_case(tmp_path)) == ["truth-fractional"]


def test_a_resection_cavity_is_not_tumour(tmp_path, labels):
    labels = np.choose(labels, [0, 4, 2, 0, 3]).astype(np.uint8)
    tumour = np.isin(labels, (2, 3)).T
    file = save(tmp_path / "seg.nii", labels)
    assert codes(read_case(tmp_path)) == ["truth-labels"]
    for scheme in ("brats2024", "2, 3"):
        np.testing.assert_array_equal(read_case(tmp_path, ReadOptions(labels=scheme)).truth, tumour)
    assert codes(read_case(tmp_path, ReadOptions(labels="9"))) == ["truth-labels"]
    file = file.rename(tmp_path / "BraTS-GLI-02063-105-seg.nii")
    np.testing.assert_array_equal(read_case(tmp_path, ReadOptions(truth=file)).truth, tumour)
    with pytest.raises(PbnnError, match="brats2024"):
        ReadOptions(labels="brats")


def test_what_is_no_truth_of_this_case(tmp_path, labels):
    save(tmp_path / "seg.nii", np.roll(labels, 20, 2))
    assert codes(read_case(tmp_path)) == ["truth-outside-brain"]
    with pytest.raises(PbnnError, match="too many different values"):
        read_case(tmp_path, ReadOptions(truth=save(tmp_path / "x.nii", miniature().arrays["t1"])))


def test_labels_of_another_scheme_are_not_dropped_in_silence(tmp_path, labels):
    save(tmp_path / "seg.nii", labels)
    assert np.unique(labels).tolist() == [0, 1, 2, 4]
    (warning,) = read_case(tmp_path, ReadOptions(labels="brats2023")).warnings
    assert (warning.code, "(4) are not counted" in warning.message) == ("truth-labels", True)
    assert codes(read_case(tmp_path, ReadOptions(labels="1,2"))) == []
    for last, expected in (('"enhancing": 3', ["truth-labels"]), ('"cavity": 4', [])):
        (tmp_path / "dataset.json").write_text(f'{{"labels": {{"core": 1, "oedema": 2, {last}}}}}')
        assert codes(read_case(tmp_path)) == expected
