"""Cases from arrays, and from what MONAI's own transforms give, against the same files read."""

import nibabel as nib
import numpy as np
import pytest
import torch
from monai import transforms
from monai.data import list_data_collate

from napari_pbnn import PbnnError, case_from_arrays, case_from_monai
from napari_pbnn.data.regions import REGIONS, to_labels

ORDER = ("flair", "t1", "t1ce", "t2")
KEYS = ("image", "label")


@pytest.fixture(scope="module")
def stored(small_case):
    """The phantom's sequences and labels of BraTS 2021 as files hold them, and their affine."""
    to_stored = small_case.geometry.to_stored
    labels = to_labels({region: small_case.truth_of(region) for region in REGIONS})
    arrays = {name: to_stored(small_case.sequences[name]) for name in ORDER}
    return arrays, to_stored(np.where(labels == 3, 4, labels)), small_case.geometry.stored.affine


@pytest.fixture(scope="module")
def files(stored, tmp_path_factory):
    folder, (arrays, labels, affine) = tmp_path_factory.mktemp("monai"), stored
    every = arrays | {"image": np.stack(list(arrays.values()), -1), "label": labels}
    for name, array in every.items():
        nib.save(nib.Nifti1Image(array, affine), folder / f"{name}.nii")
    return {name: str(folder / f"{name}.nii") for name in every}


def assert_same(case, expected):
    np.testing.assert_equal(case.sequences, expected.sequences)
    assert case.geometry.working.matches(expected.geometry.working)
    for region in REGIONS:
        np.testing.assert_array_equal(case.truth_of(region), expected.truth_of(region))


def test_tensors_with_labels_or_masks_give_the_case(stored, small_case):
    arrays, labels, affine = stored
    tensors = {name: torch.tensor(each, requires_grad=True) for name, each in arrays.items()}
    masks = {"whole": labels > 0, "core": np.isin(labels, (1, 4)), "enhancing": labels == 4}
    assert_same(case_from_arrays("a", tensors, torch.tensor(affine), masks), small_case)
    decathlon = np.choose(labels, [0, 2, 1, 0, 3])
    assert_same(case_from_arrays("a", arrays, affine, decathlon, labels="decathlon"), small_case)
    for truth, words in (
        (masks | {"core": labels > 0, "whole": masks["core"]}, "within the larger"),
        ({"tumour": labels > 0}, "'whole'"),
        (arrays["t1"] * 1000, "cannot be the truth"),
    ):
        with pytest.raises(PbnnError, match=words):
            case_from_arrays("a", arrays, affine, truth)


def test_monais_dictionaries_give_the_case_however_they_were_turned(files, small_case):
    as_loaded = transforms.LoadImaged(KEYS)({key: files[key] for key in KEYS})
    assert_same(case_from_monai(as_loaded | {"pred_label": as_loaded["label"]}, ORDER), small_case)

    turned = transforms.Compose(
        [
            transforms.EnsureChannelFirstd("image"),
            transforms.ConvertToMultiChannelBasedOnBratsClassesd("label"),
            transforms.Flipd(KEYS, 0),
            transforms.Rotate90d(KEYS, spatial_axes=(1, 2)),
        ]
    )(as_loaded)
    regions = ("core", "whole", "enhancing")
    assert_same(case_from_monai(list_data_collate([turned]), ORDER, regions=regions), small_case)

    apart = {"t2f": "flair", "t1n": "t1", "t1c": "t1ce", "T2": "t2", "seg": "label"}
    load = transforms.LoadImaged(list(apart), image_only=False, ensure_channel_first=True)
    assert_same(case_from_monai(load({key: files[apart[key]] for key in apart})), small_case)

    for data, order, words in (
        (as_loaded, (), "order="),
        (as_loaded, ORDER[:3], "not 3 volumes"),
        (turned, ORDER, "`regions`"),
        (list_data_collate([turned, turned]), ORDER, "one case at a time"),
        ({"image": as_loaded["image"].numpy()}, ORDER, "no affine"),
    ):
        with pytest.raises(PbnnError, match=words):
            case_from_monai(data, order)
