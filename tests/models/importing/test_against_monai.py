"""An imported bundle gives what MONAI gives when it runs that bundle on the files as stored."""

import nibabel as nib
import numpy as np
import pytest
import torch
from bundle_files import (
    CLASSES,
    REGIONS,
    Z_SCORE,
    bundle_config,
    network_entry,
    plain_network,
    write_bundle,
)
from nibabel.orientations import axcodes2ornt, ornt_transform

from napari_pbnn.api import predict
from napari_pbnn.io.reader import read_case
from napari_pbnn.models.importing.wrapping import Given, import_model
from napari_pbnn.models.model import load_model

ORDER = ("t1ce", "t1", "t2", "flair")


def spatial(name, **arguments):
    return {"_target_": name, "keys": ["image", "label"], **arguments}


def scaled(name, **arguments):
    return {"_target_": name, "keys": "image", **arguments}


def sliding(roi, name="SlidingWindowInferer", **arguments):
    return {"_target_": name, "roi_size": roi, **arguments}


def turned(axes):
    return spatial("Orientationd", axcodes=axes, labels=None)


@pytest.fixture(scope="module")
def stored(small_case, tmp_path_factory):
    """The phantom stored two ways. Its sides are odd, so that padding cannot be symmetric."""
    folders = {}
    for axes in ("LPS", "AIR"):
        folder = folders[axes] = tmp_path_factory.mktemp(axes) / "case"
        folder.mkdir()
        for name, image in small_case.sequences.items():
            padded = np.pad(image.T, ((5, 0), (0, 3), (1, 2)))
            nifti = nib.Nifti1Image(padded, np.diag([-1.0, -1.0, 1.0, 1.0]))
            nifti = nifti.as_reoriented(ornt_transform(axcodes2ornt("LPS"), axcodes2ornt(axes)))
            nib.save(nifti, folder / f"case_{name}.nii")
        places = np.arange(1, padded.size + 1, dtype=np.float32).reshape(nifti.shape)
        nib.save(nib.Nifti1Image(places, nifti.affine), folder.parent / "places.nii")
    return {axes: (folder, read_case(folder)) for axes, folder in folders.items()}


def by_monai(config, network, folder):
    """(output, ...) on the file's grid. Each voxel's number goes through the transforms with it."""
    from monai.bundle import ConfigParser

    parser = ConfigParser({part: config[part] for part in ("preprocessing", "inferer")})
    files = {"image": [folder / f"case_{name}.nii" for name in ORDER]}
    files["label"] = folder.parent / "places.nii"
    data = parser.get_parsed_content("preprocessing")(files)
    with torch.no_grad():
        outputs = parser.get_parsed_content("inferer")(data["image"].as_tensor()[None], network)[0]
    shape = nib.load(files["label"]).shape
    back = torch.full((len(outputs), np.prod(shape) + 1), torch.nan)
    back[:, data["label"].as_tensor().long().flatten()] = outputs.flatten(1)
    return back[:, 1:].reshape(-1, *shape)


CROP = spatial("CropForegroundd", source_key="image", margin=6)
PERCENTILES = {"lower": 1, "upper": 99, "b_min": -1, "b_max": 1, "clip": True}
ANISOTROPIC = {"strides": [1, [2, 2, 1], 2], "upsample_kernel_size": [[2, 2, 1], 2]}
BUNDLES = {
    "as the zoo's: one window, larger than the image": (
        "LPS",
        network_entry("SegResNet"),
        [Z_SCORE],
        sliding([64, 72, 32], overlap=0.5),
    ),
    "windows that overlap, in RAS": (
        "AIR",
        network_entry(norm="batch"),
        [turned("RAS"), spatial("Spacingd", pixdim=[1, 1, 1]), Z_SCORE],
        sliding([32, 48, 16], overlap=0.4, mode="gaussian"),
    ),
    "cropped, with all axes moved": (
        "LPS",
        network_entry("DynUNet", deep_supervision=True, res_block=True, **ANISOTROPIC),
        [turned("IRP"), CROP | {"allow_smaller": False, "k_divisible": 5}, Z_SCORE],
        sliding([40, 32, 48]),
    ),
    "cropped within the image": (
        "AIR",
        network_entry("BasicUNet"),
        [CROP | {"allow_smaller": True}, turned("RAS")],
        {"_target_": "SimpleInferer"},
    ),
    "flipped, transposed and padded": (
        "LPS",
        network_entry(num_res_units=0),
        [
            spatial("Flipd", spatial_axis=[0, 2]),
            spatial("Transposed", indices=[0, 3, 1, 2]),
            scaled("NormalizeIntensityd"),
            spatial("DivisiblePadd", k=8),
        ],
        {"_target_": "SimpleInferer"},
    ),
    "2-D": (
        "AIR",
        network_entry(dims=2),
        [
            turned("RAS"),
            scaled("ScaleIntensityRangePercentilesd", channel_wise=True, **PERCENTILES),
        ],
        sliding([32, 48], "SliceInferer", spatial_dim=2, mode="gaussian"),
    ),
    "2-D, slices first": (
        "LPS",
        network_entry("SegResNet", dims=2),
        [turned("SAL"), scaled("ScaleIntensityd")],
        sliding([72, 64], "SliceInferer", spatial_dim=0),
    ),
    "2-D, a fixed range": (
        "LPS",
        network_entry("BasicUNet", dims=2),
        [scaled("ScaleIntensityRanged", a_min=10, a_max=500, b_min=0, b_max=1, clip=True)],
        sliding([-1, -1], "SliceInferer", spatial_dim=2),
    ),
}


@pytest.mark.parametrize("name", BUNDLES)
def test_the_probabilities_are_monais(name, stored, tmp_path):
    axes, entry, steps, inferer = BUNDLES[name]
    softmax = list(BUNDLES).index(name) % 2
    config = bundle_config(entry, steps, inferer, "softmax" if softmax else "sigmoid")
    network, (folder, case) = plain_network(entry), stored[axes]
    write_bundle(tmp_path, config, network, outputs=CLASSES if softmax else REGIONS)
    import_model(tmp_path)[0].save(tmp_path / "m.safetensors")
    model = load_model(tmp_path / "m.safetensors")

    outputs = by_monai(config, network, folder)
    expected = (outputs.softmax(0)[1:].sum(0) if softmax else outputs[1].sigmoid()).numpy()
    found = predict(case, model, device="cpu").probability
    brain = case.geometry.to_stored(case.brain)
    assert expected[brain].std() > 0.005
    np.testing.assert_allclose(case.geometry.to_stored(found)[brain], expected[brain], atol=1e-4)
    # The network still sees the head its own way round, however another file is stored.
    other = stored["AIR" if axes == "LPS" else "LPS"][1]
    np.testing.assert_allclose(predict(other, model, device="cpu").probability, found, atol=1e-6)


def test_slices_normalised_one_by_one_with_regions_joined(stored, tmp_path):
    from monai.transforms import NormalizeIntensity

    network, (folder, case) = (
        plain_network(network_entry("DynUNet", 2, in_channels=2)),
        stored["LPS"],
    )
    torch.save(network.state_dict(), tmp_path / "net.pt")
    given = Given(
        network="monai.networks.nets.DynUNet(spatial_dims=2, in_channels=2, out_channels=3, "
        "kernel_size=[3, 3, 3], strides=(1, 2, 2), upsample_kernel_size=(2, 2), filters=(2, 4, 4), "
        "norm_name=(Norm.INSTANCE, {'affine': True}))",
        sequences="FLAIR, t1gd",
        normalisation="NormalizeIntensityd(keys='image', nonzero=True, channel_wise=True)",
        per_slice=True,
        activation="sigmoid",
        tumour="0,2",
        regions="cavity=1, Core=0,2,enhancing=2",
    )
    found = predict(case, import_model(tmp_path / "net.pt", given)[0], device="cpu")
    assert found.regions == ("whole", "core", "enhancing", "cavity")
    images = np.stack([nib.load(folder / f"case_{n}.nii").get_fdata() for n in ("flair", "t1ce")])
    x = NormalizeIntensity(nonzero=True, channel_wise=True)(images[..., 12]).as_tensor()
    with torch.no_grad():  # 61 x 67 goes to 64 x 68.
        outputs = network(torch.nn.functional.pad(x, (0, 1, 1, 2))[None])[0, :, 1:-2, :-1].sigmoid()
    for region, own in zip(found.regions, ([0, 2], [0, 2], [2], [1]), strict=True):
        expected = outputs[own].amax(0).numpy().T * case.brain[12]
        np.testing.assert_allclose(found.for_region(region).probability[12], expected, atol=1e-4)
