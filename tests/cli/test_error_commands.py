import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from cohort_fixtures import made_result, slab
from model_fixtures import write_case

from napari_pbnn.api import predict
from napari_pbnn.evaluation import outputs
from napari_pbnn.evaluation.scoreboard import read_evaluation
from napari_pbnn.runs.error_kinds import classify_errors

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def write_mask(file, mask):
    file.parent.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(mask.T.astype(np.uint8), LPS), file)


@pytest.fixture
def theirs(tmp_path):
    """Three cases, with masks for the first two and for a stranger."""
    for seed in range(3):
        write_case(made_result(seed)[0].case, tmp_path / "cohort" / f"case_{seed}")
    for seed, name in enumerate(("case_0", "case_1", "stray")):
        truth = made_result(seed)[0].case.truth
        write_mask(tmp_path / "theirs" / f"{name}.nii.gz", np.roll(truth, 4, axis=2))
    return tmp_path / "theirs"


def test_predictions_need_no_model_and_the_unmatched_are_listed(
    command, theirs, tmp_path, monkeypatch
):
    monkeypatch.setattr("napari_pbnn.models.model_file._FOLDER", tmp_path / "no models")
    monkeypatch.delenv("NAPARI_PBNN_MODELS")
    ran = command(
        "evaluate", tmp_path / "cohort", "--predictions", theirs, "--out", tmp_path / "out"
    )
    assert ran.status == 2  # A case was left out.
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    for words in ("without a prediction (1): case_2", "(1): stray.nii.gz", "has no uncertainty"):
        assert words in ran.err and words in page
    assert "AUPRC" not in ran.out

    (board,) = read_evaluation(tmp_path / "out")
    result = board.read("case_1")
    truth = made_result(1)[0].case.truth
    dice = (truth & np.roll(truth, 4, axis=2)).sum() / truth.sum()
    assert board.cases["case_1"]["dice"] == result.metrics.dice == pytest.approx(dice)
    assert tuple(board.worst("case_1")) == tuple(classify_errors(result).errors[0].voxel)
    assert not board.differs("case_1", result)
    write_mask(theirs / "case_1.nii.gz", truth)
    assert "has changed" in board.differs("case_1", board.read("case_1"))


def test_scores_follow_the_files_and_pair_with_a_model(command, theirs, tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "render_page", lambda _: "")
    run = ("evaluate", tmp_path / "cohort", "--predictions", theirs, "--out", tmp_path / "out")
    assert "--samples cannot apply" in command(*run, "--samples", 2).err
    command(*run)
    write_mask(theirs / "case_0.nii.gz", made_result(0)[0].case.truth)
    (theirs / "case_1.nii.gz").unlink()
    ran = command(*run, "--method", "deterministic", "--device", "cpu")
    imported, ours = read_evaluation(tmp_path / "out")
    assert {case: each["dice"] for case, each in imported.cases.items()} == {"case_0": 1}
    assert "equals the truth" in ran.err
    assert (len(ours.cases), ours.locations.model) == (3, "default")
    assert ours.read("case_2").name == "case_2"


def test_explain_writes_shares_and_maps(command, slabs, tmp_path):
    case, out = slab(0), tmp_path / "why"
    run = ("explain", slabs / "case_0", "--out", out, "--samples", 3, "--device", "cpu")
    assert command(*run, "--every", 4).status == 0
    found = json.loads((out / "explanation.json").read_bytes())
    shares = found["uncertainty_share"]
    assert (found["format_version"], list(shares)) == (1, ["t1", "t1ce", "t2", "flair"])
    assert sum(shares.values()) == pytest.approx(1)
    assert sorted(file.name for file in out.iterdir()) == found["files"]
    sums = {n: (nib.load(out / f"uncertainty_{n}.nii.gz").get_fdata() ** 2).sum() for n in shares}
    assert sums["flair"] / sum(sums.values()) == pytest.approx(shares["flair"], abs=1e-5)

    assert "--overwrite" in command(*run).err
    region = case.truth.copy()
    region[np.flatnonzero(region.any(axis=(1, 2)))[1:]] = False
    write_mask(tmp_path / "mask.nii", region)
    assert command(*run, "--region", tmp_path / "mask.nii", "--overwrite").status == 0
    assert np.array_equal(nib.load(out / "region.nii.gz").get_fdata().T, region)
    assert "needs a saved result" in command(*run, "--finding", 1, "--overwrite").err
    assert "3 cases" in command("explain", slabs, "--out", tmp_path / "other").err


def test_explain_says_what_it_does_not_explain(command, default_model, tmp_path):
    case = made_result(0)[0].case
    case = replace(case, sequences={k: v for k, v in case.sequences.items() if k != "t2"})
    predict(case, default_model, method="deterministic", device="cpu").save(tmp_path / "saved")
    flags = ("--samples", 2, "--every", 8, "--device", "cpu")
    ran = command("explain", tmp_path / "saved", "--out", tmp_path / "why", *flags)
    assert "T2: missing" in ran.out
    assert "whose method is deterministic" in ran.err


def test_figures_are_written_without_a_display(command, slabs, theirs, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    saved = made_result(0)[0].save(tmp_path / "saved")
    index = int(np.flatnonzero(slab(0).brain.any(axis=(1, 2)))[0])
    for name, (start, *arguments) in {
        "a.pdf": (b"%PDF", saved, "--plane", "sagittal"),
        "b.png": (b"\x89PNG", slabs / "case_0", "--slice", index, "--samples", 2),
        "c.svg": (b"<?xml", tmp_path / "cohort" / "case_0", "--predictions", theirs),
    }.items():
        assert command("figure", *arguments, "--out", tmp_path / name).status == 0
        assert (tmp_path / name).read_bytes().startswith(start)
    for words in ("20 mm", "+1 missed", "A plain mask", "theirs, imported mask"):
        assert words in (tmp_path / "c.svg").read_text(encoding="utf-8")
    for words, flags in {
        "--overwrite": ("--out", tmp_path / "a.pdf"),
        ".svg or .pdf": ("--out", tmp_path / "a.gif"),
        "from 0 to 7": ("--out", tmp_path / "d.png", "--slice", 8),
    }.items():
        assert words in command("figure", saved, *flags).err


def test_a_figure_takes_lists_a_second_model_and_several_files(command, theirs, tmp_path):
    result = made_result(0)[0]
    saved = replace(result, case=result.case.renamed("case_0")).save(tmp_path / "saved")
    flags = (
        "--slice",
        "3,4",
        "--panels",
        "paired",
        "--colour",
        "a-right=#123456",
        "--width-mm",
        85,
    )
    outs = ("--out", tmp_path / "a.svg", "--out", tmp_path / "a.csv")
    assert command("figure", saved, "--versus", theirs, *flags, *outs).status == 0
    assert "#123456" in (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert (tmp_path / "a.csv").read_text().count("theirs, imported mask") == 2
    assert command("figure", saved, "--plot", "threshold", "--out", tmp_path / "b.csv").status == 0
    assert f"\n0.5,{result.volume_ml:.8g}," in (tmp_path / "b.csv").read_text()
    for words, flags in {
        "whole numbers": ("--slice", "3-5"),
        "only flags of size": ("--plot", "referral", "--zoom"),
        "--versus": ("--panels", "paired"),
    }.items():
        assert words in command("figure", saved, *flags, "--out", tmp_path / "c.png").err


def test_view_refuses_before_a_window_opens(command, theirs, tmp_path):
    case = tmp_path / "cohort" / "case_2"
    ran = command("view", case, "--predictions", theirs)
    assert (ran.status, "named after case_2" in ran.err, "stray" in ran.err) == (2, True, True)
    assert "--seed cannot apply" in command("view", case, "--predictions", theirs, "--seed", 1).err
    (tmp_path / "mine.png").write_text("mine")
    assert "--overwrite" in command("view", case, "--screenshot", tmp_path / "mine.png").err
    assert (tmp_path / "mine.png").read_text() == "mine"


def test_only_hands_no_case_the_prediction_of_another(command, theirs, tmp_path):
    (tmp_path / "cohort" / "case_1").rename(tmp_path / "cohort" / "case_0_b")
    for file in list(theirs.iterdir()):
        file.rename(file.with_name(file.name.replace(".nii", "_b.nii")))
    given = (tmp_path / "cohort", "--only", "case_0", "--predictions", theirs, "--out")
    for name, out in (("evaluate", "out"), ("figure", "a.png")):
        ran = command(name, *given, tmp_path / out)
        assert (ran.status, "named after case_0." in ran.err) == (2, True)


def test_a_smaller_region_is_explained(command, regions_model, small_cohort, tmp_path):
    regions_model.save(model := tmp_path / "three.safetensors")
    asked = (small_cohort / "case_0", "--model", model, "--samples", 2, "--device", "cpu")
    found = {}
    for region in ("whole", "core"):
        out = tmp_path / region
        assert command("explain", *asked, "--tumour-region", region, "--out", out).status == 0
        found[region] = json.loads((out / "explanation.json").read_bytes())
    assert found["core"]["tumour_region"] == "core"
    assert found["core"]["region_ml"] == found["whole"]["region_ml"]
    assert found["core"]["without"] != found["whole"]["without"]
    ran = command("figure", *asked, "--tumour-regions", "rim", "--out", tmp_path / "a.png")
    assert (ran.status, "only whole, core, enhancing" in ran.err) == (2, True)
