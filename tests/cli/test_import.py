import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import torch
from bundle_files import bundle_config, network_entry, plain_network, write_bundle

from napari_pbnn.models.card import read_card
from napari_pbnn.models.case_names import hashed
from napari_pbnn.models.model_file import file_fingerprint

ENTRY = network_entry(channels=[2, 2], strides=[2], num_res_units=0, norm=None, act="relu")
FLAGS = (
    "--network",
    "UNet(in_channels=4, out_channels=3, channels=(2, 2), strides=(2,), norm=None, act=Act.RELU)",
    *("--normalisation", "nonzero-z-score", "--activation", "sigmoid", "--tumour", "1"),
    *("--regions", "enhancing=2,core=0"),
    *("--window", "32,48,16"),
)


@pytest.fixture(scope="module")
@torch.no_grad()
def bundle(tmp_path_factory):
    """Its network calls tumour wherever the fourth channel is bright."""
    network = plain_network(ENTRY)
    for weights in network.parameters():
        weights.zero_()
    network.model[0].conv.weight[0, 3, 1:, 1:, 1:] = 1 / 8
    network.model[2].conv.weight[0, 1, 1:, 1:, 1:] = 8
    network.model[2].conv.bias[1] = -10
    return write_bundle(tmp_path_factory.mktemp("zoo") / "bright", bundle_config(ENTRY), network)


def test_a_bundle_is_imported_checked_and_run(command, bundle, small_cohort, tmp_path):
    out, case = tmp_path / "mine.safetensors", small_cohort / "case_0"
    ran = command("import", bundle, "--out", out, "--check", case, "--trained-on", small_cohort)
    assert ran.status == 0
    assert float(ran.out.partition("Dice ")[2][:4]) > 0.7
    for said in ("T1ce, T1, T2, FLAIR", "no uncertainty", "bayesianize", "calibrate", "No other"):
        assert said in ran.out
    assert ("--axes" in ran.err, "Warning" in ran.err) == (True, False)
    assert set(read_card(out).fitted_on) == {hashed(f"case_{number}") for number in range(4)}
    ran = command("predict", case, "--model", out, "--out", tmp_path / "results")
    for said in ("trained on a case of this name", "does not mean sure"):
        assert said in ran.out + ran.err
    assert "undecided: not known" in ran.out

    again, checkpoint = tmp_path / "again.safetensors", bundle / "models" / "model.pt"
    ran = command("import", checkpoint, *FLAGS, "--sequences", "t1ce,t1,t2,flair", "--out", again)
    assert "Unchecked" in ran.err
    assert file_fingerprint(again) == file_fingerprint(out)
    assert "a napari-pbnn model already" in command("import", out, "--out", tmp_path / "x").err


def test_the_check_finds_a_wrong_order(command, bundle, small_cohort, tmp_path):
    wrong = ("--sequences", "flair,t2,t1ce,t1", "--check", small_cohort / "case_0")
    ran = command("import", bundle, *wrong, "--out", tmp_path / "m.safetensors")
    assert float(ran.out.partition("Dice ")[2][:4]) < 0.3
    assert ran.err.partition("--sequences ")[2].split()[0].endswith(",flair")


def test_the_check_recommends_no_order_that_fails_too(command, bundle, small_cohort, tmp_path):
    """The truth is a sliver of the lesion: the right order gains on it, yet scores little."""
    case = shutil.copytree(small_cohort / "case_0", tmp_path / "case")
    (file,) = case.glob("*seg*")
    image = nib.load(file)
    places = np.argwhere(np.asarray(image.dataobj))
    sliver = np.zeros(image.shape, np.uint8)
    sliver[*places[: len(places) // 8].T] = 1
    nib.save(nib.Nifti1Image(sliver, image.affine), file)
    wrong = ("--sequences", "flair,t2,t1ce,t1", "--check", case)
    ran = command("import", bundle, *wrong, "--out", tmp_path / "m.safetensors")
    assert "that is low" in ran.err
    assert "--sequences" not in ran.err


def test_a_checkpoint_alone_is_told_all_that_it_lacks(command, bundle, tmp_path):
    checkpoint, out = bundle / "models" / "model.pt", ("--out", tmp_path / "m.safetensors")
    ran = command("import", checkpoint, *out)
    lacking = ("--network", "--sequences", "--normalisation", "--activation", "--tumour")
    assert ran.status == 2 and all(flag in ran.err for flag in lacking)
    assert "--sequences" in command("import", bundle, "--order", "flair,t1,t1ce,t2", *out).err
    assert "Name each argument" in command("import", bundle, "--network", "UNet(3, 4)", *out).err
    assert "itself" in command("import", checkpoint, "--out", checkpoint, "--overwrite").err
    assert not list(tmp_path.iterdir())


def test_an_imported_card_and_a_bundle_are_read_without_torch(imported_3d, bundle, tmp_path):
    imported_3d.save(tmp_path / "m.safetensors")
    code = """
import pathlib, sys
from napari_pbnn.models.model_file import file_fingerprint
from napari_pbnn.models.importing.bundle import is_bundle
model, bundle = map(pathlib.Path, sys.argv[1:])
print(file_fingerprint(model), is_bundle(bundle), "torch" in sys.modules)
"""
    command = [sys.executable, "-c", code, tmp_path / "m.safetensors", bundle]
    printed = subprocess.check_output(command, encoding="utf-8")
    assert printed.split() == [imported_3d.fingerprint, "True", "False"]
