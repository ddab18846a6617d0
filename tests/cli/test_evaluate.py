import csv
import json
import shutil
import socket
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from cohort_fixtures import made_result, slab
from model_fixtures import write_case

from napari_pbnn.evaluation import cluster, outputs
from napari_pbnn.evaluation.report import plots
from napari_pbnn.models.card import Architecture, Card, Training
from napari_pbnn.models.model import Model, build_network
from napari_pbnn.uncertainty.calibration import case_key

QUICK = ("--samples", 2, "--device", "cpu")


@pytest.fixture(autouse=True)
def no_page(monkeypatch, request):
    """Plots take seconds, so only one test here draws them."""
    if "page" not in request.node.name:
        monkeypatch.setattr(outputs, "render_page", lambda _: "")


def tiny_model(file, seed=0, members=1, **fields):
    card = Card(architecture=Architecture(width=2, growth=1), members=members, **fields)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        Model(card, tuple(build_network(card) for _ in range(members))).save(file)
    return file


def read(folder):
    return json.loads((folder / "evaluation.json").read_bytes())


def labels(folder):
    return [model["label"] for model in read(folder)["models"]]


def test_a_cohort_gives_a_page_a_csv_and_json(command, slabs, tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "all_plots", lambda x, every=plots.all_plots: [next(every(x))])
    (tmp_path / "sites.csv").write_text("id;site\ncase_0;north\ncase_1;south\ncase_2;north\n")
    split = ("--table", tmp_path / "sites.csv", "--by", "site")
    ran = command("evaluate", slabs, "--out", tmp_path, *QUICK, *split, "--plots", "pdf")
    assert ran.status == 0
    assert b"/FontFile2" in (tmp_path / "plots" / "segmentation.pdf").read_bytes()  # TrueType text
    with (tmp_path / "cases.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["group: site"] for row in rows] == ["north", "south", "north"]
    dice = f"{np.mean([float(row['dice']) for row in rows]):.3f}"
    assert f"Dice: {dice}" in ran.out
    assert f"<td>{dice}<" in (tmp_path / "report.html").read_text(encoding="utf-8")

    command("predict", slabs, "--out", tmp_path / "saved", *QUICK)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outputs, "render_page", lambda _: "")
        command("evaluate", tmp_path / "saved", "--out", tmp_path / "again", *split)
    assert read(tmp_path / "again") == read(tmp_path)


def test_saved_results_are_paired_by_content_and_not_sampled(command, tmp_path, samplers):
    made_result(0)[0].save(tmp_path / "four" / "a")
    made_result(0, samples=2)[0].save(tmp_path / "two" / "b")
    run = ("evaluate", tmp_path / "four", tmp_path / "two", "--out", tmp_path / "out")
    assert command(*run, "--threshold", 0.3).status == 0
    found = read(tmp_path / "out")
    assert (found["cases"], found["paired"][0]["n"], samplers) == (["a"], 1, [])
    assert found["models"][0]["metrics"]["dice"]["value"] == made_result(0)[0].at(0.3).metrics.dice
    assert "--samples cannot apply" in command(*run, "--samples", 100).err


def test_only_what_has_changed_is_sampled_again(command, slabs, tmp_path, samplers):
    cohort = shutil.copytree(slabs, tmp_path / "cohort")
    model, out = tiny_model(tmp_path / "m.safetensors"), tmp_path / "out"

    def sampled(*flags):
        samplers.clear()
        assert command("evaluate", cohort, "--out", out, "--model", model, *flags).status == 0
        return [name for name, _ in samplers]

    assert len(sampled()) == 3
    first = read(out)
    assert (sampled(), read(out)) == ([], first)

    file = cohort / "case_1" / "case_1_seg.nii.gz"
    truth = nib.load(file)
    nib.save(nib.Nifti1Image(np.roll(truth.dataobj, 1, axis=0), truth.affine), file)
    assert sampled() == []
    before, after = (each["models"][0]["per_case"] for each in (first, read(out)))
    assert [case for case in before if before[case] != after[case]] == ["case_1"]

    for name in ("case_1", "case_2"):
        shutil.rmtree(cohort / name)
    for record in out.glob("scores/*-*.json"):
        record.write_text("{")
    assert (sampled("--overwrite"), read(out)["models"][0]["per_case"]) == (
        [],
        {"case_0": before["case_0"]},
    )
    tiny_model(model, seed=1)
    assert (sampled(), labels(out)) == (["case_0"], ["m, deterministic"])
    tiny_model(model, seed=1, calibration={"held_out": [case_key("case_0")]})
    assert (sampled(), labels(out)) == ([], ["m, deterministic"])
    assert "calibrated on 1 of these cases" in read(out)["warnings"][0]

    assert sampled("--method", "dropout", "--samples", 2) == ["case_0"]
    assert labels(out) == ["m, deterministic", "m, dropout"]
    assert (sampled("--overwrite"), labels(out)) == ([], ["m, deterministic"])


def test_models_and_methods_are_paired_where_they_suit(command, slabs, tmp_path):
    steps = {"steps": 1, "batch": 1, "crop": 1, "learning_rate": 1, "drop_sequence": 0, "seed": 0}
    one = tiny_model(tmp_path / "one.safetensors", training=Training(cases=("case_0",), **steps))
    two = tiny_model(tmp_path / "two.safetensors", members=2)
    models = ("--model", one, "--model", two, "--model", f"{two}:deterministic,ensemble-dropout")
    methods = ("--method", "dropout", "--method", "ensemble")
    ran = command("evaluate", slabs / "case_0", "--out", tmp_path, *QUICK, *models, *methods)
    assert labels(tmp_path) == [
        "one, dropout",
        "two, dropout",
        "two, ensemble",
        "two, deterministic",
        "two, ensemble-dropout",
    ]
    assert "one cannot be sampled by ensemble" in ran.err
    assert "'one, dropout' was trained on 1 of these cases" in ran.err
    assert len(read(tmp_path)["paired"]) == 10


def test_bad_cases_are_skipped_and_listed(command, tmp_path, samplers):
    cohort, case = tmp_path / "cohort", slab(0)
    for name in ("good", "twin", "cut", "unlabelled", "flipped"):
        write_case(case, cohort / name)
    (cohort / "cut" / "cut_t1.nii.gz").write_bytes(b"")
    (cohort / "unlabelled" / "unlabelled_seg.nii.gz").unlink()
    flipped = nib.Nifti1Image(case.truth.T.astype(np.uint8), np.eye(4))
    nib.save(flipped, cohort / "flipped" / "flipped_seg.nii.gz")
    (cohort / "gone").symlink_to(tmp_path / "nowhere")
    ran = command("evaluate", cohort, tmp_path / "absent", "--out", tmp_path / "out", *QUICK)
    for name in ("evaluation.json", "cases.csv"):
        assert tmp_path.name not in (tmp_path / "out" / name).read_text(encoding="utf-8")
    found = read(tmp_path / "out")
    assert (ran.status, found["cases"], samplers) == (2, ["good"], [("good", 0)])
    reasons = {each["case"]: each["reason"] for each in found["skipped"]}
    for name, words in {
        "cut": "cut_t1.nii.gz",
        "flipped": "header",
        "gone": "link",
        "absent": "does not exist",
        "twin": "copy of good",
        "unlabelled": "no true segmentation",
    }.items():
        assert words in reasons[name]
        assert words in ran.err.partition(f"\n  {name}: ")[2].splitlines()[0]

    ran = command("evaluate", cohort / "cut", "--out", tmp_path / "none", *QUICK)
    assert (ran.status, (tmp_path / "none").exists()) == (2, False)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--method", "magic"), "no method 'magic'"),
        (("--method", "ensemble"), "cannot be sampled by ensemble"),
        (("--method", "posterior", "--method", "ensemble"), "applies to none"),
        (("--model", "default:ensemble"), "cannot be sampled by ensemble"),
        (("--threshold", 0), "threshold must"),
        (("--by", "site"), "needs --table"),
        (("--by", "site", "--table", "absent.csv"), "cannot be read"),
    ],
)
def test_bad_settings_are_refused_first(command, slabs, tmp_path, samplers, flags, words):
    ran = command("evaluate", slabs, "--out", tmp_path / "out", *flags)
    assert (ran.status, samplers, (tmp_path / "out").exists()) == (2, [], False)
    assert words in ran.err


def test_nothing_else_is_replaced_unasked(command, tmp_path):
    first, second = (made_result(seed)[0].save(tmp_path / f"r{seed}") for seed in range(2))
    (tmp_path / "cases.csv").write_text("mine")
    assert command("evaluate", first, "--out", tmp_path, "--overwrite").status == 2
    assert (tmp_path / "cases.csv").read_text() == "mine"
    command("evaluate", first, "--out", tmp_path / "out")
    assert "another cohort" in command("evaluate", second, "--out", tmp_path / "out").err
    assert read(tmp_path / "out")["cases"] == ["r0"]


def test_a_cluster_that_does_not_answer_is_named(command, slabs, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        ran = command("evaluate", slabs, "--out", tmp_path, "--cluster", address)
    assert ran.status == 2
    assert f"No Dask scheduler answers at {address}" in ran.err


def test_another_cohort_never_replaces_the_report_unasked(command, tmp_path):
    first, second = (tmp_path / name for name in ("first", "second"))
    for seed, folder in enumerate((first / "a", first / "b", second / "a", second / "b")):
        made_result(seed)[0].save(folder)
    out = ("--out", tmp_path / "out")
    command("evaluate", first, *out)
    before = read(tmp_path / "out")
    for cohort in ([second], [first / "a"], [first / "a", second / "b"], [first, "--only", "b"]):
        ran = command("evaluate", *cohort, *out)
        assert (ran.status, "another cohort" in ran.err) == (2, True)
        assert read(tmp_path / "out") == before
    made_result(4)[0].save(first / "c")
    assert command("evaluate", first, *out).status == 0
    assert command("evaluate", second, *out, "--overwrite").status == 0


def test_a_broken_result_among_others_is_listed(command, tmp_path):
    for seed, name in enumerate(("good", "stateless", "site/deeper")):
        made_result(seed)[0].save(tmp_path / "in" / name)
    (tmp_path / "in" / "stateless" / "state.npz").unlink()
    (tmp_path / "in" / "gone").symlink_to(tmp_path / "nowhere")
    assert command("evaluate", tmp_path / "in", "--out", tmp_path / "out").status == 2
    found = read(tmp_path / "out")
    assert sorted(found["cases"]) == ["deeper", "good"]
    assert sorted(each["case"] for each in found["skipped"]) == ["gone", "stateless"]


def test_a_truth_whose_regions_change_is_scored_again(command, regions_result, tmp_path):
    case, run = regions_result.case, ("evaluate", tmp_path / "a", "--out", tmp_path / "out")
    regions_result.save(tmp_path / "a")
    command(*run)
    assert "kept from earlier runs: 1" in command(*run).err
    swapped = case.with_truth({"whole": case.truth, "core": case.truth & ~case.truth_of("core")})
    replace(regions_result, case=swapped).save(tmp_path / "a", overwrite=True)
    ran = command(*run)
    assert (ran.status, "kept from earlier runs" in ran.err) == (0, False)


def test_the_same_scans_with_other_predictions_are_no_copies(command, tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    for name, shift in {"p01": 0, "p02": 1, "p03": 1, "p04": 0}.items():
        truth = nib.load(write_case(slab(0), tmp_path / "in" / name) / f"{name}_seg.nii.gz")
        mask = nib.Nifti1Image(np.roll(truth.dataobj, shift, axis=0), truth.affine)
        nib.save(mask, theirs / f"{name}.nii.gz")
    (theirs / "p04.nii.gz").write_bytes(b"cut")
    command("evaluate", tmp_path / "in", "--out", tmp_path / "out", "--predictions", theirs)
    found = read(tmp_path / "out")
    dice = {case: values["dice"] for case, values in found["models"][0]["per_case"].items()}
    assert (list(dice), dice["p01"] == 1 > dice["p02"]) == (["p01", "p02"], True)
    assert [each["case"] for each in found["skipped"]] == ["p03", "p04"]
