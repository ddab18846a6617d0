import csv
import re
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
from cohort_fixtures import made_result
from model_fixtures import three_region_result
from scipy import stats

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.evaluation.answer import answer
from napari_pbnn.evaluation.entries import Entry, labels
from napari_pbnn.evaluation.evaluation import Evaluation, Scored
from napari_pbnn.evaluation.groups import Split
from napari_pbnn.evaluation.outputs import Page, render_page, write_outputs
from napari_pbnn.evaluation.report import plots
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
    entry = Entry.of_result(result)
    entries = [Scored("full", entry, full), Scored("$plain$", entry, plain)]
    evaluation = Evaluation(NAMES, entries, [Skipped("<i>", "It is <empty>.")])
    return summarise(evaluation, [Split("<site>", {"@north": NAMES[:1], "south": NAMES[1:]})])


def column(model, name):
    return np.array([case[name] for case in model["per_case"].values()], float)


def rows_of(page):
    """The text of the cells in the first row that has each heading."""
    rows = {}
    for heading, cells in re.findall(r'<th scope="row">(.*?)</th>(.*?)</tr>', page, re.DOTALL):
        texts = [re.sub("<.*?>", " ", each) for each in re.findall("<td.*?>(.*)</td>", cells)]
        rows.setdefault(unescape(heading), [unescape(text).strip() for text in texts])
    return rows


def summary_of(**records):
    result = made_result(0)[0]
    scored = Scored("model", Entry.of_result(result), records)
    return summarise(Evaluation(list(records), [scored], []))


def record_of(result):
    return Record(score_result(result), "", [each.code for each in result.warnings], "cpu")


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


def test_cases_are_referred_in_the_order_of_their_uncertainty(summary):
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


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(plots, "write_plots", lambda *_: {})


def table_of(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def test_the_page_opens_with_its_answer_and_folds_the_rest(summary, tmp_path, no_plots):
    page = render_page(Page(summary, tmp_path))
    opening = page[: page.index('<details class="section"')]
    said = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", unescape(opening), re.DOTALL))
    assert list(said) == ["Overlap", "Difference", "Errors", "Uncertainty", "Trust"]
    full, plain = (column(model, "dice") for model in summary["models"])
    assert f"A: Over 5 cases, mean Dice is {full.mean():.2f} (" in said["Overlap"]
    assert "too few cases to tell B from A" in said["Difference"]
    (pair,) = summary["paired"]
    six = pair | {"metrics": {"dice": pair["metrics"]["dice"] | {"n": 6}}}
    assert "B is worse for the whole tumour" in answer(summary | {"paired": [six]})["Difference"]
    assert f"{(plain - full[1:]).mean():+.3f} (" in said["Difference"]
    held = np.nansum(column(summary["models"][0], "interval_coverage"))
    assert f"in {held:.0f} of 4 cases, and is withheld in 1" in said["Trust"]
    listed = dict.fromkeys(row[:-3] for row in rows_of(opening) if row[-3:-1] == ",\xa0")
    assert list(listed) == [NAMES[n] for n in np.minimum(full, [1, *plain]).argsort()]
    assert rows_of(opening)["B minus A, paired"][0].startswith(f"{(plain - full[1:]).mean():+.3f}")
    assert not re.search('<details class="section"[^>]* open', page)
    for text in ("<b>bold</b>", "<empty>", "<site>"):
        assert text not in page
        assert text.replace("<", "&lt;").replace(">", "&gt;") in page


def test_the_answer_counts_the_errors_among_the_most_uncertain_voxels():
    result = made_result(0)[0]
    brain = result.case.brain
    wrong = (result.prediction != result.truth)[brain][
        np.argsort(abs(result.probability - 0.5)[brain])
    ]
    said = summary_of(one=record_of(result))["answer"]["Uncertainty"]
    share = float(re.search(r"entropy hold (\d+)%", said)[1]) / 100
    assert share == pytest.approx(wrong[: round(0.02 * wrong.size)].sum() / wrong.sum(), abs=0.01)


def test_a_cohort_without_tumour_still_gets_an_answer():
    result = made_result(0)[0]
    healthy = replace(result, case=replace(result.case, truth=result.truth & False))
    said = summary_of(right=record_of(healthy.at(0.9999999)))["answer"]
    assert said["Overlap"] == "Tumour is predicted in 0 of 1 case without any."
    both = summary_of(right=record_of(healthy.at(0.9999999)), wrong=record_of(healthy))
    assert "predicted in 1 of 2 cases" in both["answer"]["Overlap"]


def test_every_plot_has_its_numbers_and_real_text(summary, tmp_path):
    (tmp_path / "plots").mkdir()
    for name in ("referral-cases-C.pdf", "mine.txt"):
        (tmp_path / "plots" / name).touch()
    write_outputs(summary, tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    means = [f"{column(model, 'dice').mean():.3f}" for model in summary["models"]]
    rows = rows_of(page[page.index('id="segmentation"') :])
    assert [cell.split()[0] for cell in rows["Dice"]] == means
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(link.startswith("data:image/svg+xml") for link in links) == 11
    files = {f"plots/{file.name}" for file in (tmp_path / "plots").iterdir()}
    assert files == {"plots/mine.txt", *(link for link in links if not link.startswith("data:"))}
    assert len(files) == 1 + 2 * 11

    svg = ElementTree.parse(tmp_path / "plots" / "segmentation.svg")
    assert {"B: $plain$", "True volume (mL)"} <= {x.text for x in svg.findall(".//{*}text")}
    dots = [
        x for x in table_of(tmp_path / "plots" / "segmentation.csv") if x["series"] == "A: full"
    ]
    assert [row["case"] for row in dots] == 2 * ["'=1+1", *NAMES[1:]]
    for axis, name in {"x": "truth_ml", "y": "dice"}.items():
        drawn = [float(row[axis]) for row in dots[5:]]
        assert drawn == pytest.approx(column(summary["models"][0], name))


def test_referral_is_drawn_over_the_papers_range_and_close_up(summary):
    first, *_ = summary["models"]
    rates = {"value": 0.01}
    summary = summary | {"models": [first | {"metrics": first["metrics"] | {"error_rate": rates}}]}
    figure = dict(plots.all_plots(summary))["referral-voxels-A"].figure()
    close, wide = (axes.lines[0].get_xdata() for axes in figure.axes[::4])
    assert (close[0], close[-1], len(close) > 8) == (0.96, 1, True)
    assert {0.5, 0.7, 1} < set(wide)


def test_the_reliability_legend_names_each_line_as_it_is_drawn(summary):
    figure = dict(plots.all_plots(summary))["calibration"].figure()
    (legend,) = figure.legends

    def look(line):
        return line.get_color(), line.get_linestyle()

    keys = {
        text.get_text(): look(line)
        for text, line in zip(legend.texts, legend.get_lines(), strict=True)
    }
    drawn = {look(line): line for line in figure.axes[0].lines}
    assert len(keys) == len(drawn) == len(figure.axes[0].lines)
    for label, (model, source) in {
        "A: full; mean probability": (0, "probability"),
        "A: full; probability implied by the error risk": (0, "risk"),
        "B: $plain$; mean probability": (1, "probability"),
    }.items():
        bins = summary["models"][model]["reliability"][f"{source}_brain"]
        assert list(drawn[keys[label]].get_ydata()) == [each["frequency"] for each in bins]
    assert drawn[keys["perfect calibration"]].get_slope() == 1


def test_regions_reach_the_json_the_csv_and_the_page(tmp_path, no_plots):
    case = made_result(0)[0].case
    core = case.truth & np.roll(case.truth, 4, axis=2)
    case = case.with_truth({"whole": case.truth, "core": core, "enhancing": core & False})
    three = three_region_result(case)
    summary = summary_of(three=record_of(three), one=record_of(made_result(1)[0]))
    dice = three.for_region("core").metrics.dice
    estimate = summary["models"][0]["metrics"]["dice_core"]
    assert (estimate["value"], estimate["n"]) == (dice, 1)
    write_outputs(summary, tmp_path)
    first, second = table_of(tmp_path / "cases.csv")
    assert (float(first["dice_core"]), second["dice_core"]) == (pytest.approx(dice), "")
    assert "The truth has no enhancing tumour" in first["warning_messages"]
    rows = rows_of((tmp_path / "report.html").read_text("utf-8"))
    assert rows["A: model"][1] == f"{dice:.3f} n = 1"
    assert rows["three"][1:3] == [f"{dice:.3f}", "\N{EN DASH} both empty"]


def test_warnings_and_empty_truths_are_told_in_sentences(tmp_path, no_plots):
    """`old` is as version 0.1 stored it, with a code and no sentence."""
    result = made_result(0)[0]
    warning = CaseWarning("misaligned", "T2 lies 4 mm from <T1>.")
    case = replace(result.case, truth=result.truth & False, warnings=(warning,))
    reason = "The input has a warning (tumour-at-edge)."
    old = Record(
        replace(score_result(result), warnings={}, withheld=reason), "", ["tumour-at-edge"], "cpu"
    )
    summary = summary_of(new=record_of(replace(result, case=case)), old=old)
    page = render_page(Page(summary, tmp_path))
    rows, said = rows_of(page[page.index('id="segmentation"') :]), " ".join(summary["warnings"])
    assert not re.search("misaligned|tumour-at-edge|truth-empty", page)
    assert warning.message in rows["new"][-1] and warning.message in said
    assert "touches the edge" in rows["old"][-1] and "touches the edge" in said
    assert rows["new"][0] == "0.000 empty truth"
    assert rows["Dice"][0].endswith("1 with an empty truth")


def test_the_csv_holds_no_formula(summary, tmp_path, no_plots):
    write_outputs(summary, tmp_path)
    rows = table_of(tmp_path / "cases.csv")
    assert (len(rows), rows[0]["case"], rows[0]["group: <site>"]) == (9, "'=1+1", "'@north")
    errors = [float(row["volume_error_ml"]) for row in rows[:5]]
    assert errors == pytest.approx(column(summary["models"][0], "volume_error_ml"))
    assert (rows[4]["expected_dice"], rows[4]["withheld"]) == ("", "1")


def test_labels_say_what_tells_entries_apart():
    result = made_result(0)[0]
    entry = Entry.of_result(result)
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
    scored = Scored("start", Entry.of_result(result), records)
    (said,) = (w for w in summarise(Evaluation(["c"], [scored], []))["warnings"] if "fit" in w)
    assert said.startswith("'start'") and "MOPED's start, with no fitting" in said
