import csv
import json
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from error_fixtures import blocks, case_of, write_two_models

from napari_pbnn.cli.main import main
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.gallery.cohort import error_gallery
from napari_pbnn.evaluation.gallery.paired import paired_comparison
from napari_pbnn.metrics import bootstrap
from napari_pbnn.plotting.slices import pixels
from napari_pbnn.review.tags import TagBook

TRUTH, CALLED, _ = blocks()


def rows_of(file):
    with file.open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def evaluate(*arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
        patch.setattr("napari_pbnn.evaluation.outputs.render_page", lambda *_, **__: "")
        main(["evaluate", *map(str, arguments)])


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """An evaluation whose scans and results are gone, so that nothing can be read or sampled."""
    cohort, report = tmp_path_factory.mktemp("cohort"), tmp_path_factory.mktemp("report")
    evaluate(*write_two_models(cohort), "--out", report)
    shutil.rmtree(cohort)
    tags = TagBook.at(report)
    tags.add(case_of(TRUTH), "=<b>vessel", voxel=(4, 5, 53))  # A corner of the false lesion.
    tags.add(case_of(TRUTH), "on no error", voxel=(0, 0, 0))
    return report


def test_the_counts_add_up_to_the_scores(report, command, tmp_path):
    ran = command("gallery", report, "--out", tmp_path, "--most", 1)
    assert "faulty, posterior: the main kind of error is margin, with 57% of the wrong" in ran.out
    assert "0.6 mL is missed. Next is confusion, with 22%." in ran.out
    kinds = {r["kind"]: r for r in rows_of(tmp_path / "kinds.csv") if "faulty" in r["model"]}
    columns = ("errors", "hesitant_errors", "volume_ml", "scattered_ml", "ml_per_case")
    assert {kind: [float(row[name]) for name in columns] for kind, row in kinds.items()} == {
        "missed lesion": [1, 0, 0.102, 0.002, 0.051],
        "false lesion": [1, 1, 0.18, 0, 0.09],
        "margin": [1, 0, 0.768, 0.128, 0.384],
        "confusion": [1, 0, 0.3, 0, 0.15],
    }
    errors = rows_of(tmp_path / "errors.csv")
    for scores in rows_of(report / "cases.csv"):
        own = [e for e in errors if (e["model"], e["case"]) == (scores["label"], scores["case"])]
        for ending in ("", "_core", "_enhancing"):
            wrong = float(scores[f"missed_ml{ending}"]) + float(scores[f"overcalled_ml{ending}"])
            assert sum(float(e[f"wrong_ml{ending}"]) for e in own) == pytest.approx(wrong)
    assert {row["tags"] for row in errors} == {"", "'=<b>vessel"}
    page = (tmp_path / "gallery.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 6
    assert "=&lt;b&gt;vessel" in page and "<b>vessel" not in page
    assert "--overwrite" in command("gallery", report, "--out", tmp_path).err


@pytest.mark.parametrize(
    ("filters", "voxels"),
    [
        ({"model": "faulty"}, [640, 300, 180, 100, 128, 2]),
        ({"kind": "false-lesion"}, [180, 180]),
        ({"model": "1", "min_ml": 0.1, "max_ml": 0.3}, [300, 180, 100]),
        ({"model": "bett", "confidence": "confident"}, [640]),
        ({"tag": "=<B>Vessel "}, [180, 180]),
        ({"tag": "on no error"}, []),
        ({"model": "faulty", "region": "enhancing"}, [300, 180]),
        ({"only": "T*"}, [640]),
    ],
)
def test_filters(report, filters, voxels):
    found = error_gallery(report, **filters)
    assert [round(1000 * row["volume_ml"]) for row in found.table()] == voxels
    assert sum(row["volume_ml"] or 0 for row in found.counts()) == pytest.approx(sum(voxels) / 1000)


def test_a_thumbnail_shows_its_error_on_its_own_scan(report):
    (each,) = error_gallery(report, kind="missed lesion", min_ml=0.1).errors
    thumbnail, index = each.saved.thumbnail(each.number), each.error.voxel[0]
    scan = case_of(TRUTH).sequences["flair"][index, 30:35, 40:45]
    assert np.corrcoef(thumbnail.scan[thumbnail.codes > 0], scan.ravel())[0, 1] > 0.999
    red, green, _ = pixels(thumbnail.figure(64))[32, 32].tolist()
    assert red > green + 60


def test_two_models_are_paired_as_the_report_pairs_them(report, command, tmp_path):
    ran = command("paired", report, "--a", "better", "--out", tmp_path)
    assert "do not tell them apart: A leads in 1 and B in 1 of 2 cases" in ran.out
    rows = rows_of(tmp_path / "paired.csv")
    columns = ("case", "a_right_ml", "b_right_ml", "both_wrong_ml")
    assert [[row[name] for name in columns] for row in rows] == [
        ["one", "0.87", "0", "0.18"],
        ["two", "0", "0.64", "0"],
    ]
    assert float(rows[1]["difference"]) == pytest.approx(2 * 2662 / (2662 + 3302) - 1)
    reported = json.loads((report / "evaluation.json").read_bytes())["paired"][0]["metrics"]["dice"]
    ours = [float(rows[0][f"mean_{name}"]) for name in ("difference", "low", "high")]
    assert ours == pytest.approx([reported[name] for name in ("value", "low", "high")])
    assert (tmp_path / "paired.html").read_text(encoding="utf-8").count("image/jpeg") == 2

    core = paired_comparison(report, metric="missed_ml_core")  # Here the lower is the better.
    assert [(case.case, round(case.difference, 3)) for case in core.cases] == [
        ("two", 0),
        ("one", 0.4),
    ]
    assert core.cases[1].right_ml == pytest.approx([0, 0.4, 0.18])
    assert core.cases[1].thumbnails()[0] is None
    assert (core.cases[1].thumbnails()[1][1].codes == 2).sum() >= 50


@pytest.mark.parametrize(
    ("leads", "metric", "verdict"),
    [
        ([0.1], "dice", "So few cases"),
        ([0.1] * 5, "dice", "So few cases"),
        ([0.1] * 6, "dice", "A is better"),
        ([-0.1] * 6, "dice", "B is better"),
        ([0.1] * 6, "missed_ml", "B is better"),
        ([0.1, -0.1] * 3, "dice", "These cases do not"),
    ],
)
def test_no_model_is_called_better_on_fewer_than_six_cases(report, leads, metric, verdict):
    paired = replace(paired_comparison(report, metric=metric), mean=bootstrap.mean(leads))
    assert verdict in paired.answer


def test_what_a_plain_mask_cannot_tell_is_not_zero(tmp_path):
    *_, scans = write_two_models(tmp_path)
    (theirs := tmp_path / "theirs").mkdir()
    for name in ("one", "two"):
        mask = nib.Nifti1Image(np.uint8(CALLED.T > 0), np.diag([-1.0, -1.0, 1.0, 1.0]))
        nib.save(mask, theirs / f"{name}.nii")
    evaluate(scans, "--predictions", theirs, "--out", tmp_path / "out")
    _, false, _, confusion = error_gallery(tmp_path / "out").counts()
    assert (false["errors"], false["confident_errors"], false["confident_ml"]) == (2, None, None)
    assert (confusion["cases"], confusion["errors"], confusion["volume_ml"]) == (0, None, None)
    with pytest.raises(PbnnError, match="has one model"):
        paired_comparison(tmp_path / "out")


def test_evaluating_again_mends_lost_errors_and_adds_the_scans(tmp_path, new_user):
    results, _, *scans = write_two_models(tmp_path / "far" / "away")
    new_user()  # Saving has left the images in the cache.
    run = (shutil.move(results, tmp_path / "results"), "--out", out := tmp_path / "out")
    evaluate(*run)
    next((out / "scores").glob("*.npz")).write_bytes(b"PK")
    assert "errors of 1 cases" in error_gallery(out).notes[0]
    evaluate(*run)
    (note,) = error_gallery(out).notes
    assert "--scans" in note
    evaluate(*run, *scans)
    assert error_gallery(out).notes == []


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("no kind 'rim'", ("gallery", "--kind", "rim")),
        ("from 2 to 1 mL", ("gallery", "--min-ml", 2, "--max-ml", 1)),
        ("1: faulty, posterior; 2: better", ("gallery", "--of-model", "posterior")),
        ("named three", ("gallery", "--only", "three")),
        ("are both", ("paired", "--a", 1, "--b", "faulty")),
        ("no metric", ("paired", "--metric", "truth_ml")),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(report, command, tmp_path, words, arguments):
    ran = command(arguments[0], report, *arguments[1:], "--out", tmp_path / "out")
    assert (ran.status, words in ran.err, any(tmp_path.iterdir())) == (2, True, False)


def test_an_evaluation_without_kept_errors_is_still_paired(report, tmp_path):
    """So release 0.1 wrote it."""
    old = shutil.copytree(report, tmp_path / "old", ignore=shutil.ignore_patterns("*.npz"))
    with pytest.raises(PbnnError, match="Run `evaluate` again"):
        error_gallery(old)
    paired = paired_comparison(old)
    assert paired.answer == paired_comparison(report).answer
    assert paired.table()[0]["a_right_ml"] is None and "were not kept" in paired.notes[0]
