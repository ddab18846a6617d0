import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from cohort_fixtures import made_result
from scipy import stats

from napari_pbnn.evaluation.entries import Entry, labels
from napari_pbnn.evaluation.evaluation import Evaluation, Scored
from napari_pbnn.evaluation.groups import Split
from napari_pbnn.evaluation.outputs import write_cases
from napari_pbnn.evaluation.report.page import render_page
from napari_pbnn.evaluation.saved_scores import Record
from napari_pbnn.evaluation.scoring import score_result
from napari_pbnn.evaluation.summary import summarise
from napari_pbnn.runs.inputs import Skipped

NAMES = ["=1+1", "<b>bold</b>", "c", "d", "e"]


@pytest.fixture(scope="module")
def summary():
    """`full` has its last case withheld; `$plain$` has one pass, and lacks the first case."""
    full, plain = {}, {}
    for seed, name in enumerate(NAMES):
        result, _, trust = made_result(seed)
        scores = score_result(result, None if name == "e" else trust)
        full[name] = Record(scores, "training" if name == "c" else "", [], "cpu")
        if seed:
            plain[name] = Record(score_result(made_result(seed, 1)[0]), "", [], "cpu")
    entry = Entry.of(result.model, result.settings, 0.5)
    entries = [Scored("full", entry, full), Scored("$plain$", entry, plain)]
    evaluation = Evaluation(NAMES, entries, [Skipped("<i>", "It is <empty>.")])
    return summarise(evaluation, [Split("<site>", {"@north": NAMES[:1], "south": NAMES[1:]})])


def column(model, name):
    return np.array([case[name] for case in model["per_case"].values()], float)


def test_cohort_figures_follow_from_the_cases(summary):
    full = summary["models"][0]
    dice, expected = column(full, "dice"), column(full, "expected_dice")
    assert full["metrics"]["dice"]["value"] == pytest.approx(dice.mean())
    assert full["metrics"]["dice"]["min"] == dice.min()
    assert full["metrics"]["interval_coverage"]["n"] == 4
    assert list(full["withheld"].values()) == [["e"]]
    correlation = full["rank_correlation_with_dice"]["expected_dice"]["value"]
    assert correlation == pytest.approx(stats.spearmanr(expected[:4], dice[:4])[0])
    risk, closeness = (column(full, f"auprc_{name}")[:4] for name in ("error_risk", "closeness"))
    gain = full["auprc_over_closeness"]["error_risk"]["value"]
    assert gain == pytest.approx(risk.mean() / closeness.mean())


def test_cases_are_referred_in_the_order_of_their_doubt(summary):
    full = summary["models"][0]
    dice, at = column(full, "dice"), summary["retained"].index(0.6)
    kept = {order: c["dice"][at]["value"] for order, c in full["referral"]["cases"].items()}
    assert (
        kept
        == pytest.approx(
            {
                "expected_dice": dice[1:4].mean(),  # The withheld case goes first.
                "agreement": dice[column(full, "agreement").argsort()[2:]].mean(),
                "entropy_per_voxel": dice[column(full, "entropy_per_voxel").argsort()[:3]].mean(),
                "random": dice.mean(),
                "ideal": np.sort(dice)[2:].mean(),
            }
        )
    )


def test_pairs_and_splits_use_their_own_cases(summary):
    full, plain = (column(model, "dice") for model in summary["models"])
    (pair,) = summary["paired"]
    assert (pair["model"], pair["minus"], pair["n"]) == ("$plain$", "full", 4)
    assert pair["metrics"]["dice"]["value"] == pytest.approx((plain - full[1:]).mean())
    north, south = summary["splits"][1]["groups"]
    assert north["metrics"]["full"]["dice"]["value"] == full[0]
    assert north["metrics"]["$plain$"]["dice"]["value"] is None
    assert south["metrics"]["full"]["dice"]["value"] == pytest.approx(full[1:].mean())
    warnings = " ".join(summary["warnings"])
    assert "trained on 1 of these cases" in warnings
    assert "only 4 of the 5 cases" in warnings


def test_the_page_stands_alone_and_keeps_text_as_text(summary):
    page = render_page(summary)
    assert f"<td>{summary['models'][0]['metrics']['dice']['value']:.3f}<" in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(link.startswith("data:image/svg+xml") for link in links) == 11
    assert all(link.startswith("data:") or f'id="{link[1:]}"' in page for link in links)
    for text in ("<b>bold</b>", "<empty>", "<site>"):
        assert text not in page
        assert text.replace("<", "&lt;").replace(">", "&gt;") in page


def test_the_csv_holds_no_formula(summary, tmp_path):
    write_cases(summary, tmp_path / "cases.csv")
    rows = list(csv.DictReader((tmp_path / "cases.csv").read_text("utf-8").splitlines()))
    assert (len(rows), rows[0]["case"], rows[0]["group: <site>"]) == (9, "'=1+1", "'@north")
    errors = [float(row["volume_error_ml"]) for row in rows[:5]]
    assert errors == pytest.approx(column(summary["models"][0], "volume_error_ml"))
    assert (rows[4]["expected_dice"], rows[4]["withheld"]) == ("", "1")


def test_labels_say_what_tells_entries_apart():
    result = made_result(0)[0]
    entry = Entry.of(result.model, result.settings, 0.5)
    assert labels([entry, replace(entry, samples=9), replace(entry, method="dropout")]) == [
        "made, posterior, 4 samples",
        "made, posterior, 9 samples",
        "made, dropout",
    ]
    assert labels([entry, replace(entry, fingerprint="1" * 64, method="dropout")]) == [
        "made (00000000), posterior",
        "made (11111111), dropout",
    ]


def test_an_unfitted_posterior_is_named_in_plain_words():
    result = made_result(0)[0]
    records = {"c": Record(score_result(result), "", ["unfitted-posterior"], "cpu")}
    scored = Scored("start", Entry.of(result.model, result.settings, 0.5), records)
    (said,) = (w for w in summarise(Evaluation(["c"], [scored], []))["warnings"] if "fit" in w)
    assert said.startswith("'start'") and "MOPED's start, with no fitting" in said
