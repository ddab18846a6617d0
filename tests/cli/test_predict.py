import json
import shutil
import zipfile
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from cohort_fixtures import slab
from model_fixtures import write_case

from napari_pbnn import api
from napari_pbnn.cli.printing import summary_lines
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.folder import open_result
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.uncertainty.mask_rule import MaskRule

QUICK = ("--samples", 2, "--device", "cpu")


def summary(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


def test_a_cohort_gives_what_the_api_gives(command, slabs, tmp_path):
    ran = command("predict", slabs, "--out", tmp_path, *QUICK, "--seed", 5, "--threshold", 0.4)
    assert ran.status == 0
    assert sorted(each.name for each in tmp_path.iterdir()) == ["case_0", "case_1", "case_2"]
    expected = api.predict(
        slabs / "case_1", load_model(), samples=2, seed=5, threshold=0.4, device="cpu"
    )
    written = nib.load(tmp_path / "case_1" / "probability.nii.gz").get_fdata(dtype=np.float32)
    np.testing.assert_array_equal(written.T, expected.probability)
    assert f"{expected.volume_ml:.1f} mL (whole tumour with oedema)" in ran.out
    assert f"Dice {expected.metrics.dice:.3f}" in ran.out
    assert ran.out.count("Needs review.\n") == 3  # The reasons stand once, after "Withheld".
    assert INTENDED_USE in ran.out


def test_calibrated_read_outs_are_printed(small_result):
    trust = Assessment(("Unlike the training scans.",), "", None, None, None, (8.04, 12.0), 0.8)
    lines = list(summary_lines(small_result.summary() | trust.summary()))
    assert "90% volume interval: 8.0 to 12.0 mL" in lines
    assert "Expected Dice: 0.80" in lines
    assert "Needs review. Unlike the training scans." in lines
    assert any(line.startswith("Warning: This case is synthetic") for line in lines)


@pytest.mark.parametrize("by_flags", [False, True])
def test_loose_files_are_one_case(command, slabs, tmp_path, by_flags):
    files = {role: slabs / "case_0" / f"case_0_{role}.nii.gz" for role in SEQUENCES}
    given = [f"--{role}={file}" if by_flags else file for role, file in files.items()]
    assert "Give a CASE" in command("predict", "--out", tmp_path).err
    assert command("predict", *given, "--out", tmp_path, *QUICK).status == 0
    assert len(list(tmp_path.iterdir())) == 1


def test_bad_cases_stop_no_other(command, slabs, tmp_path):
    broken = shutil.copytree(slabs / "case_0", tmp_path / "broken")
    (broken / "case_0_t2.nii.gz").write_bytes(b"not an image")
    (tmp_path / "empty").mkdir()
    given = (broken, tmp_path / "absent", tmp_path / "empty", slabs / "case_1")
    ran = command("predict", *given, "--out", tmp_path / "out", *QUICK)
    assert ran.status == 2
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["case_1"]
    for words in ("3 of 4", "case_0_t2.nii.gz", "absent does not exist", "empty: "):
        assert words in ran.err
    assert "Traceback" not in ran.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--samples", 0), "samples must be"),
        (("--threshold", 1.5), "threshold must"),
        (("--threshold", "nan"), "threshold must"),
        (("--uncertainty-threshold", -1), "uncertainty threshold"),
        (("--model", "absent"), "no model file"),
        (("--method", "ensemble"), "cannot be sampled by ensemble"),
        (("--device", "abacus"), "no device"),
        (("--cluster", ""), "needs a scheduler's address"),
    ],
)
def test_bad_settings_are_refused_first(command, slabs, tmp_path, samplers, flags, words):
    ran = command("predict", slabs, "--out", tmp_path / "out", *flags)
    assert (ran.status, ran.err.count(words), samplers) == (2, 1, [])
    assert not (tmp_path / "out").exists()


def test_earlier_results_are_refused_kept_or_replaced(command, slabs, tmp_path, samplers):
    run = ("predict", slabs, "--out", tmp_path, *QUICK)
    command("predict", slabs / "case_2", "--out", tmp_path, *QUICK)
    samplers.clear()
    ran = command(*run)
    assert (ran.status, samplers) == (2, [])
    assert "--overwrite" in ran.err

    assert command(*run, "--resume").status == 0
    assert samplers == [("case_0", 0), ("case_1", 0)]
    assert command(*run, "--resume", "--seed", 1).status == 2
    assert summary(tmp_path / "case_2")["seed"] == 0
    assert command(*run, "--overwrite", "--seed", 1).status == 0
    assert summary(tmp_path / "case_2")["seed"] == 1


def test_resuming_keeps_no_result_of_another_rule_for_masks(
    command, slabs, default_model, tmp_path
):
    file = tmp_path / "own.safetensors"
    run = ("predict", slabs / "case_0", "--out", tmp_path, *QUICK, "--model", file, "--resume")
    statuses = []
    for least in (0, 0, 1):
        rule = MaskRule(piece_ml=least, piece_probability=0, main_ml=9, tumour_ml=0, enhancing_ml=0)
        card = default_model.card.model_copy(update={"mask_rule": rule})
        Model(card, default_model.members).save(file)
        statuses.append((ran := command(*run)).status)
    assert (statuses, "other scans, model or settings" in ran.err) == ([0, 0, 2], True)


def test_the_scans_folder_is_never_a_destination(command, slabs, samplers):
    ran = command("predict", slabs, "--out", slabs, "--overwrite", *QUICK)
    assert (ran.status, samplers) == (2, [])
    assert "not a saved result" in ran.err


def test_cases_of_one_name_get_a_folder_each(command, slabs, tmp_path):
    first = write_case(slab(0), tmp_path / "north" / "Case")
    second = write_case(slab(1), tmp_path / "south" / "case")
    assert command("predict", first, second, "--out", tmp_path / "out", *QUICK).status == 0
    folders = list((tmp_path / "out").iterdir())
    assert len({folder.name.lower() for folder in folders}) == 2
    assert len({open_result(folder).case.fingerprint for folder in folders}) == 2


def test_a_saved_result_gets_only_its_missing_samples(command, slabs, tmp_path, samplers):
    own = ("--seed", 7, "--threshold", 0.3, "--exact")
    command("predict", slabs / "case_0", "--out", tmp_path, *QUICK, *own)
    saved = tmp_path / "case_0"
    ran = command(
        "predict", saved, "--out", tmp_path, "--samples", 5, "--device", "cpu", "--overwrite"
    )
    assert samplers == [("case_0", 0), ("case_0", 2)]
    assert "Added 3 samples" in ran.out
    at_once = api.predict(
        slabs / "case_0", load_model(), samples=5, seed=7, exact=True, device="cpu"
    )
    np.testing.assert_allclose(open_result(saved).probability, at_once.probability, atol=1e-5)
    assert summary(saved)["threshold"] == 0.3

    ran = command("predict", saved, "--out", tmp_path / "other", *QUICK, "--seed", 0)
    assert "afresh" in ran.out
    assert summary(tmp_path / "other" / "case_0")["seed"] == 0


def test_a_saved_result_never_changes_model_unasked(command, slabs, tmp_path):
    model = load_model()
    next(model.network.parameters()).data += 0.01
    Model(model.card, model.members).save(tmp_path / "own.safetensors")
    own = ("--model", tmp_path / "own.safetensors")
    command("predict", slabs / "case_0", "--out", tmp_path / "a", *QUICK, *own)
    more = ("predict", tmp_path / "a", "--out", tmp_path / "b", "--samples", 3)
    ran = command(*more)
    assert ran.status == 2
    assert "--model" in ran.err
    assert "Added 1 sample" in command(*more, *own).out


def test_pseudonyms_keep_names_off_the_disk(command, tmp_path):
    for name in ("Lovelace", "Babbage"):  # The same scans, and so the same pseudonym.
        write_case(replace(slab(0), name=name), tmp_path / "in" / name)
    out = tmp_path / "out"
    ran = command("predict", tmp_path / "in", "--out", out, "--pseudonyms", *QUICK)
    first, second = sorted(out.iterdir())
    assert f"Babbage -> {first}\n" in ran.out
    assert f"Lovelace -> {second}\n" in ran.out
    for file in out.glob("*/*"):
        content = str(file).encode() + file.read_bytes()
        if file.suffix == ".npz":
            with zipfile.ZipFile(file) as archive:
                content += b"".join(archive.read(name) for name in archive.namelist())
        assert b"Lovelace" not in content
        assert b"Babbage" not in content
