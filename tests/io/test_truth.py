import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scan_files import LPS, SEQUENCES, miniature, rigid, save
from scipy import ndimage

from napari_pbnn.data.regions import LabelScheme
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dataset_json import write_label_names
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
        case.geometry.to_stored(case.truth_by_header["images"]), stored > 0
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
    assert codes(read_case(tmp_path, ReadOptions(labels="9"))) == ["truth-labels", "truth-empty"]
    file = file.rename(tmp_path / "BraTS-GLI-02063-105-seg.nii")
    np.testing.assert_array_equal(read_case(tmp_path, ReadOptions(truth=file)).truth, tumour)
    with pytest.raises(PbnnError, match="brats2024"):
        ReadOptions(labels="brats")


def test_what_is_no_truth_of_this_case(tmp_path, labels):
    save(tmp_path / "seg.nii", np.roll(labels, 20, 2))
    case = read_case(tmp_path)
    assert (case.truth, codes(case)) == (None, ["truth-outside-brain"])
    assert read_case(tmp_path, ReadOptions(trust_header="truth")).truth.any()
    with pytest.raises(PbnnError, match="too many different values"):
        read_case(tmp_path, ReadOptions(truth=save(tmp_path / "x.nii", miniature().arrays["t1"])))


def test_labels_of_another_scheme_are_not_dropped_in_silence(tmp_path, labels):
    save(tmp_path / "seg.nii", labels)
    assert np.unique(labels).tolist() == [0, 1, 2, 4]
    (warning,) = read_case(tmp_path, ReadOptions(labels="brats2023")).warnings
    assert (warning.code, "(4) are not counted" in warning.message) == ("truth-labels", True)
    assert codes(read_case(tmp_path, ReadOptions(labels="1,2"))) == []
    for last, why in (('"enhancing": 3', "does not know"), ('"cavity": 4', "as other things")):
        (tmp_path / "dataset.json").write_text(f'{{"labels": {{"core": 1, "oedema": 2, {last}}}}}')
        (warning,) = read_case(tmp_path).warnings
        assert "(4) are not counted" in warning.message and why in warning.message


def test_an_empty_truth_is_said(tmp_path, labels):
    save(tmp_path / "seg.nii", 0 * labels)
    case = read_case(tmp_path)
    assert (case.truth.any(), codes(case)) == (False, ["truth-empty"])
    assert codes(case.with_truth({"whole": labels.T > 0})) == []


@pytest.mark.parametrize("kind", ["three tissues", "brain", "one tissue", "atlas"])
def test_a_map_of_the_brain_is_no_truth_whatever_it_is_called(tmp_path, labels, kind):
    t1 = miniature().arrays["t1"]
    tissues = np.digitize(t1, [1, *np.percentile(t1[t1 > 0], [15, 55])])
    maps = {"three tissues": tissues, "brain": t1 > 0, "one tissue": tissues == 1, "atlas": t1 % 99}
    file = save(tmp_path / "seg.nii", maps[kind].astype(np.uint8))
    case = read_case(tmp_path)
    assert (case.truth, codes(case)) == (None, ["truth-not-tumour"])
    with pytest.raises(PbnnError, match=r"seg\.nii cannot be the truth"):
        read_case(tmp_path, ReadOptions(truth=file))


def test_the_tumour_can_be_chosen_from_a_map_of_tissues(tmp_path, labels):
    save(tmp_path / "seg.nii", np.where(labels, 7, miniature().arrays["t1"] > 0).astype(np.uint8))
    miniature().assert_read_as(read_case(tmp_path, ReadOptions(labels="7")))


@pytest.mark.parametrize(
    "oedema", ["edema_mask", "Ödem", "mask_œdème", "ED_mask", "T2_hyperintensity"]
)
def test_masks_of_the_parts_are_joined(tmp_path, labels, oedema):
    core = np.isin(labels, (1, 4))
    save(tmp_path / "tumor_mask.nii", core.astype(np.uint8))
    save(tmp_path / f"{oedema}.nii", (labels == 2).astype(np.uint8))
    case = read_case(tmp_path)
    assert (codes(case), case.truth_regions) == (["truth-joined"], ("whole", "core"))
    np.testing.assert_array_equal(case.truth, labels.T > 0)
    np.testing.assert_array_equal(case.truth_of("core"), core.T)
    alone = read_case(tmp_path, ReadOptions(truth="tumor_mask.nii"))
    np.testing.assert_array_equal(alone.truth, core.T)


@pytest.mark.parametrize(
    ("other", "shows", "used"),
    [
        ("obrzek_mask", (2,), False),
        ("obrzek", (2,), False),
        ("roi2_mask", (1, 2, 4), False),
        ("necrosis_mask", (1,), True),
        ("ventricle_mask", (2,), True),
        ("edema_pred", (2,), True),
    ],
)
def test_a_mask_of_unknown_meaning_that_adds_tumour_is_asked_about(
    tmp_path, labels, other, shows, used
):
    save(tmp_path / "tumor_mask.nii", np.isin(labels, (1, 4)).astype(np.uint8))
    save(tmp_path / f"{other}.nii", np.isin(labels, shows).astype(np.uint8))
    case = read_case(tmp_path)
    assert (case.truth is not None, codes(case)) == (used, [] if used else ["truth-ambiguous"])


def write_segments(file, layers, segments):
    """Write what 3D Slicer does. `segments` are (name, layer, label)."""
    stack = np.stack([layer.T for layer in layers], axis=-1).astype(np.uint8)
    image = sitk.GetImageFromArray(stack.squeeze(), isVector=len(layers) > 1)
    image.SetOrigin((-30, -40, -20))
    for number, fields in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), fields, strict=True):
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    sitk.WriteImage(image, file)


@pytest.mark.parametrize("other", ["background", "Hintergrund", "Normal brain", "not tumor"])
def test_segments_count_by_their_names(tmp_path, labels, other):
    drawn = np.where(labels, 2, ndimage.binary_dilation(labels, iterations=2))
    write_segments(tmp_path / "Segmentation.seg.nrrd", [drawn], [(other, 0, 1), ("tumor", 0, 2)])
    case = read_case(tmp_path)
    np.testing.assert_array_equal(case.truth, labels.T > 0)
    assert "(1) are not counted" in case.warnings[0].message


def test_segments_that_overlap_give_regions(tmp_path, labels):
    layers = [miniature().arrays["t1"] > 0, labels > 0, np.where(labels == 2, 0, labels)]
    segments = [("Brain", 0, 1), ("Edema", 1, 1), ("Necrosis", 2, 1), ("Enhancing", 2, 4)]
    write_segments(tmp_path / "Segmentation.seg.nrrd", layers, segments)
    assert_regions(read_case(tmp_path), labels)


def assert_regions(case, labels):
    for region, numbers in {"whole": (1, 2, 4), "core": (1, 4), "enhancing": (4,)}.items():
        np.testing.assert_array_equal(case.truth_of(region), np.isin(labels.T, numbers), region)


def test_slicer_s_own_header_with_layers_a_crop_and_coded_types(tmp_path, labels):
    part = labels[3:, 2:, 5:]
    layers = np.stack([part > 0, np.isin(part, (1, 4)), part == 4]).astype(np.uint8)
    header = [
        "NRRD0004\ntype: unsigned char\ndimension: 4\nspace: left-posterior-superior",
        "sizes: {} {} {} {}".format(*layers.shape),
        "space directions: none (1,0,0) (0,1,0) (0,0,1)\nkinds: list domain domain domain",
        "encoding: raw\nspace origin: (-27,-38,-15)",
    ]
    for at, (name, coded) in enumerate([("Segment_1", "Edema"), ("TC", "Tissue"), ("ET", "Mass")]):
        header += [f"Segment{at}_{field}" for field in (f"Name:={name}", f"Layer:={at}")]
        header += [
            f"Segment{at}_LabelValue:=1",
            f"Segment{at}_Tags:=TerminologyEntry:General~SCT^1^Tissue~SCT^2^{coded}~^^~List~^^~^^|",
        ]
    content = "\n".join([*header, "", ""]).encode() + layers.tobytes("F")
    (tmp_path / "Segmentation_1.seg.nrrd").write_bytes(content)
    assert_regions(read_case(tmp_path), labels)


@pytest.mark.parametrize("form", ["regions", "MONAI's order, first", "one-hot"])
def test_a_truth_in_channels_gives_its_regions(tmp_path, labels, form):
    whole, core, enhancing = labels > 0, np.isin(labels, (1, 4)), labels == 4
    channels = {
        "regions": np.stack([whole, core, enhancing], -1),
        "MONAI's order, first": np.stack([core, whole, enhancing]),
        "one-hot": labels[..., None] == np.arange(5),
    }
    save(tmp_path / "seg.nii", channels[form].astype(np.uint8))
    case = read_case(tmp_path)
    assert codes(case) == []
    assert_regions(case, labels)


def test_channels_of_several_raters_are_refused(tmp_path, labels):
    raters = np.stack([np.roll(labels > 0, step, 0) for step in range(3)], -1)
    save(tmp_path / "seg.nii", raters.astype(np.uint8))
    with pytest.raises(PbnnError, match="not as the tumour's regions do"):
        read_case(tmp_path)


@pytest.mark.parametrize(
    ("tumour", "oedema"),
    [
        ("tumor_mask", "edema/mask"),
        ("tumor_mask", "rois/drawn/edema"),
        ("seg/tumor", "more/Ödem"),
        ("masks/tumor", "masks/edema"),
        ("tumor/seg", "edema/seg"),
    ],
)
def test_parts_in_subfolders_are_joined(tmp_path, labels, tumour, oedema):
    save(tmp_path / f"{tumour}.nii", np.isin(labels, (1, 4)).astype(np.uint8))
    save(tmp_path / f"{oedema}.nii", (labels == 2).astype(np.uint8))
    save(tmp_path / "predictions" / "necrosis.nii", np.ones_like(labels))
    case = read_case(tmp_path)
    assert codes(case) == ["truth-joined"]
    np.testing.assert_array_equal(case.truth, labels.T > 0)


def test_several_unnamed_segments_are_asked_about_and_one_is_the_tumour(tmp_path, labels):
    file, segments = tmp_path / "Segmentation.seg.nrrd", [("Segment_1", 0, 1), ("Segment_2", 0, 2)]
    write_segments(file, [np.minimum(labels, 2)], segments)
    case = read_case(tmp_path)
    assert (case.truth, codes(case)) == (None, ["truth-segments"])
    assert "--labels (segment 1 has 1; segment 2 has 2)" in case.warnings[0].message
    np.testing.assert_array_equal(read_case(tmp_path, ReadOptions(labels="1")).truth, labels.T == 1)
    write_segments(file, [labels > 0], segments)
    miniature().assert_read_as(read_case(tmp_path))


def test_a_segment_of_unknown_meaning_beside_the_tumour_is_asked_about(tmp_path, labels):
    segments = [("tumor", 0, 1), ("Segment_2", 0, 2), ("tumor", 0, 4)]
    write_segments(tmp_path / "Segmentation.seg.nrrd", [labels], segments)
    case = read_case(tmp_path)
    assert (case.truth, codes(case)) == (None, ["truth-segments"])
    miniature().assert_read_as(read_case(tmp_path, ReadOptions(labels="1,2,4")))


@pytest.mark.parametrize("affine", [LPS, np.eye(4)], ids=["the scan's header", "no header"])
def test_a_truth_with_reversed_axes_is_not_used(tmp_path, labels, affine):
    save(tmp_path / "seg.nii", labels.T, affine)
    case = read_case(tmp_path)
    assert (case.truth, codes(case)) == (None, ["truth-misplaced"])
    assert "axes are reversed" in case.warnings[0].message


def test_a_description_of_regions_reads_back(tmp_path, labels):
    save(tmp_path / "truth.nii", np.choose(labels, [0, 9, 5, 0, 6]).astype(np.uint8))
    scheme = LabelScheme({"whole": (5, 6, 9), "core": (6, 9), "enhancing": (6,)})
    write_label_names(tmp_path / "truth.json", scheme)
    case = read_case(tmp_path)
    assert (case.truth_scheme, case.warnings) == (scheme, ())
